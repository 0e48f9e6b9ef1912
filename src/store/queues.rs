//! Registers the configured queues, and gives each partition its first position.

use super::{Error, Result, Store, connection::Connection, random_id, sql::Sql};
use crate::model::{Instance, Offset, Partition, QueueName};

/// The settings of a queue on which its parked rows depend.
#[derive(Clone, Debug)]
pub struct QueueFingerprint {
    pub queue: QueueName,
    pub topic: String,
    /// How lanes are chosen, as the config spells it.
    pub ordering: String,
}

impl QueueFingerprint {
    /// A source's rows are raw and have no lane, so any change to it leaves them sound.
    pub fn of_source(name: &QueueName) -> Self {
        Self { queue: name.clone(), topic: String::new(), ordering: String::new() }
    }

    fn is_source(&self) -> bool {
        self.topic.is_empty()
    }
}

impl Store {
    /// Refuses a configuration that would strand or reorder open parked rows.
    pub async fn register(&self, shapes: &[QueueFingerprint]) -> Result<()> {
        let mut tx = self.db.begin().await?;
        // Nodes that start together take turns here.
        tx.run(Sql::new("UPDATE store SET id = id")).await?;
        let known = Sql::new(
            "SELECT name, topic, ordering, (SELECT CAST(COALESCE(SUM(retry_rows + hold_rows + waiting_rows), 0) AS BIGINT)
             FROM cursors WHERE queue = name) AS open FROM queues ORDER BY name",
        );
        let mut refusals = Vec::new();
        for row in tx.rows(known).await? {
            let was =
                QueueFingerprint { queue: row.get("name")?, topic: row.get("topic")?, ordering: row.get("ordering")? };
            let now = shapes.iter().find(|shape| shape.queue == was.queue);
            let open: i64 = row.get("open")?;
            if open > 0 {
                refusals.extend(refusal(&was, now, open));
            } else if now.is_some_and(|now| now.topic != was.topic) {
                forget_positions(&mut tx, &was.queue).await?;
            }
        }
        if !refusals.is_empty() {
            return Err(Error::Refused(refusals.join("\n")));
        }
        for shape in shapes {
            let upsert = Sql::new(
                "INSERT INTO queues (name, topic, ordering) VALUES (?, ?, ?)
                 ON CONFLICT (name) DO UPDATE SET topic = excluded.topic, ordering = excluded.ordering",
            );
            tx.run(upsert.bind(&shape.queue).bind(&*shape.topic).bind(&*shape.ordering)).await?;
        }
        tx.commit().await
    }

    /// How many partitions the topic had when the queue first started, if it has.
    pub async fn first_partitions(&self, queue: &QueueName) -> Result<Option<Partition>> {
        let sql = Sql::new("SELECT first_partitions FROM queues WHERE name = ?").bind(queue);
        Ok(self.db.read().await?.column(sql).await?.pop().flatten())
    }

    /// Gives each partition that has no position its entry in `starts`, which covers the whole topic.
    pub async fn place(&self, queue: &QueueName, topic_id: Option<&str>, starts: &[Offset]) -> Result<()> {
        let mut tx = self.db.begin().await?;
        let first = Sql::new("UPDATE queues SET first_partitions = COALESCE(first_partitions, ?) WHERE name = ?");
        tx.run(first.bind(starts.len()).bind(queue)).await?;
        for (start, partition) in starts.iter().zip(0..) {
            let instance = queue.instance(partition);
            ensure_cursor(&mut tx, &instance).await?;
            let place = Sql::new(
                "UPDATE cursors SET next_offset = COALESCE(next_offset, ?), topic_id = COALESCE(topic_id, ?)
                 WHERE queue = ? AND part = ? AND (next_offset IS NULL OR topic_id IS NULL)",
            );
            tx.run(place.bind(*start).bind(topic_id).at(&instance)).await?;
        }
        tx.commit().await
    }
}

fn refusal(was: &QueueFingerprint, now: Option<&QueueFingerprint>, open: i64) -> Option<String> {
    let kind = if was.is_source() { "source" } else { "queue" };
    let (change, undo) = match now.filter(|now| now.is_source() == was.is_source()) {
        None => ("is no longer in the configuration", format!("Put [{kind}s.{}] back", was.queue)),
        Some(now) if now.topic != was.topic => ("has another topic", format!("Go back to topic = {:?}", was.topic)),
        Some(now) if now.ordering != was.ordering => {
            ("orders them another way", format!("Go back to {}", was.ordering))
        }
        Some(_) => return None,
    };
    Some(format!(
        "{kind} {queue} has {open} parked messages but {change}. {undo}, deliver or delete them (siding parked list \
         --queue {queue}), and then make the change",
        queue = was.queue
    ))
}

async fn forget_positions(tx: &mut Connection, queue: &QueueName) -> Result<()> {
    tx.run(Sql::new("UPDATE queues SET first_partitions = NULL WHERE name = ?").bind(queue)).await?;
    let reset = Sql::new(
        "UPDATE cursors SET next_offset = NULL, finished = '[]', topic_id = NULL, generation = ?, epoch = epoch + 1,
         hold_next = NULL, accepted_commit = NULL, memo = '{}', report = NULL WHERE queue = ?",
    );
    tx.run(reset.bind(random_id()).bind(queue)).await
}

pub(super) async fn ensure_cursor(tx: &mut Connection, instance: &Instance) -> Result<()> {
    let insert = Sql::new(
        "INSERT INTO cursors (queue, part, generation, paused_at)
         VALUES (?, ?, ?, (SELECT paused_at FROM queues WHERE name = ?)) ON CONFLICT DO NOTHING",
    );
    tx.run(insert.at(instance).bind(random_id()).bind(&instance.queue)).await
}
