//! Registers the configured queues and sources, and gives each partition its first position.

use std::collections::BTreeMap;

use super::{
    Store,
    checkpoint::lock_cursors,
    connection::Connection,
    error::Result,
    identity::random_id,
    row::Row,
    servers::Purpose,
    sql::{Sql, Value},
    submission::Fingerprint,
};
use crate::model::{Instance, Offset, Partition, QueueName};

/// What a configuration has, as far as the store must agree.
#[derive(Default)]
pub struct Registration {
    /// What is to be written.
    pub new: BTreeMap<QueueName, Fingerprint>,
    /// What the configuration also has, and leaves as the store has it. `None` stands for everything else.
    pub kept: Option<Vec<QueueName>>,
}

/// A change that open parked rows forbid.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conflict {
    pub name: QueueName,
    /// `queues` or `sources`.
    pub section: &'static str,
    /// The key that has changed, or `None` for a queue or source that is gone.
    pub key: Option<&'static str>,
    pub message: String,
}

/// Each queue and source that has ever been registered, with how many open rows it has.
pub(super) const REGISTERED: &str = "SELECT queues.*,
    (SELECT CAST(COALESCE(SUM(retry_rows + hold_rows + waiting_rows), 0) AS BIGINT) FROM cursors WHERE queue = name) AS open
    FROM queues ORDER BY name";

fn fingerprint(row: &Row) -> Result<(QueueName, Fingerprint)> {
    Ok((row.get("name")?, Fingerprint::from_columns(row.get("topic")?, row.get("ordering")?)))
}

impl Registration {
    /// `registered` are the rows of [`REGISTERED`].
    pub(super) fn started(&self, registered: &[Row]) -> Result<BTreeMap<QueueName, Option<String>>> {
        let mut started = BTreeMap::new();
        for row in registered {
            let ((name, was), partitions) = (fingerprint(row)?, row.get::<Option<Partition>>("first_partitions")?);
            if self.new.get(&name).is_some_and(|now| now.columns().0 == was.columns().0) {
                // A database that has yet to be migrated lacks the column.
                started.extend(partitions.map(|_| (name, row.get("first_start").unwrap_or_default())));
            }
        }
        Ok(started)
    }

    /// `registered` are the rows of [`REGISTERED`].
    pub(super) fn conflicts(&self, registered: &[Row]) -> Result<Vec<Conflict>> {
        let mut conflicts = Vec::new();
        for row in registered {
            let ((name, was), open) = (fingerprint(row)?, row.get::<i64>("open")?);
            let now = self.new.get(&name);
            if open > 0 && (now.is_some() || self.kept.as_ref().is_some_and(|kept| !kept.contains(&name))) {
                conflicts.extend(conflict(name, &was, now, open));
            }
        }
        Ok(conflicts)
    }
}

impl Store {
    /// What [`Self::register`] would refuse just now.
    pub async fn conflicts(&self, registration: &Registration) -> Result<Vec<Conflict>> {
        registration.conflicts(&self.db.read().await?.rows(Sql::new(REGISTERED)).await?)
    }

    /// Writes nothing if a change would strand or reorder open parked rows. Otherwise any node that still has a
    /// queue's former topic or ordering can neither take its partitions nor park in them.
    pub async fn register(&self, registration: &Registration) -> Result<Vec<Conflict>> {
        let mut tx = self.db.begin().await?;
        // Nodes that start together take turns here.
        tx.run(Sql::new("UPDATE store SET id = id")).await?;
        let mut registered = tx.rows(Sql::new(REGISTERED)).await?;
        let (mut changed, mut moved) = (Vec::new(), Vec::new());
        for row in &registered {
            let (name, was) = fingerprint(row)?;
            let Some(now) = registration.new.get(&name).filter(|now| **now != was) else { continue };
            moved.extend((now.columns().0 != was.columns().0).then(|| name.clone()));
            changed.push(name);
        }
        if !changed.is_empty() {
            // A running owner may be about to park, so the rows are counted again once it cannot.
            let mut instances = tx
                .rows(Sql::new("SELECT queue, part FROM cursors"))
                .await?
                .iter()
                .map(Row::instance)
                .collect::<Result<Vec<_>>>()?;
            instances.retain(|instance| changed.contains(&instance.queue));
            instances.sort();
            lock_cursors(&mut tx, instances.iter()).await?;
            registered = tx.rows(Sql::new(REGISTERED)).await?;
        }
        let conflicts = registration.conflicts(&registered)?;
        if !conflicts.is_empty() {
            return Ok(conflicts);
        }
        for queue in &moved {
            forget_positions(&mut tx, queue).await?;
        }
        let row = |(name, fingerprint): (&QueueName, &Fingerprint)| -> [Value; 3] {
            let (topic, ordering) = fingerprint.columns();
            [name.into(), topic.into(), ordering.into()]
        };
        tx.insert(
            "INSERT INTO queues (name, topic, ordering)",
            Vec::from_iter(registration.new.iter().map(row)),
            "ON CONFLICT (name) DO UPDATE SET topic = excluded.topic, ordering = excluded.ordering",
        )
        .await?;
        tx.commit().await.map(|()| Vec::new())
    }

    pub async fn fingerprints(&self) -> Result<BTreeMap<QueueName, Fingerprint>> {
        self.db
            .read()
            .await?
            .rows(Sql::new("SELECT name, topic, ordering FROM queues"))
            .await?
            .iter()
            .map(fingerprint)
            .collect()
    }

    /// How many partitions the topic had when the queue first started, if it has, and each that has a position, with
    /// whether the topic's id is stored beside that.
    pub async fn placed(&self, queue: &QueueName) -> Result<(Option<Partition>, Vec<(Partition, bool)>)> {
        let sql = Sql::new(
            "SELECT first_partitions, part, topic_id FROM queues LEFT JOIN cursors ON queue = name AND next_offset IS NOT NULL
             WHERE name = ?",
        );
        let (mut first, mut placed) = (None, Vec::new());
        for row in self.db.read().await?.rows(sql.bind(queue)).await? {
            first = row.get("first_partitions")?;
            let has_id = row.get::<Option<String>>("topic_id")?.is_some();
            placed.extend(row.get::<Option<Partition>>("part")?.map(|partition| (partition, has_id)));
        }
        Ok((first, placed))
    }

    /// The `start` that gave the queue its positions, if one is known to have.
    pub async fn first_start(&self, queue: &QueueName) -> Result<Option<String>> {
        let sql = Sql::new("SELECT first_start FROM queues WHERE name = ? AND first_start IS NOT NULL").bind(queue);
        Ok(self.db.read().await?.column(sql).await?.pop())
    }

    /// Does nothing once the queue has positions.
    pub async fn set_first_start(&self, queue: &QueueName, start: Option<String>) -> Result<()> {
        let sql = Sql::new("UPDATE queues SET first_start = ? WHERE name = ? AND first_partitions IS NULL");
        self.db.connect(Purpose::Write).await?.run(sql.bind(start).bind(queue)).await
    }

    /// Gives each of the partitions its start, unless it has a position. False if the store has another topic for the
    /// queue, and then nothing is written.
    pub async fn place(
        &self,
        queue: &QueueName,
        topic: &Placement<'_>,
        starts: &[(Partition, Offset)],
    ) -> Result<bool> {
        let mut tx = self.db.begin().await?;
        let first = Sql::new(
            "UPDATE queues SET first_partitions = COALESCE(first_partitions, ?) WHERE name = ? AND topic = ?
             RETURNING paused_at",
        );
        let first = first.bind(topic.partitions).bind(queue).bind(topic.fingerprint.columns().0);
        let Some(registered) = tx.row(first).await? else { return Ok(false) };
        let paused_at: Option<i64> = registered.get("paused_at")?;
        let row = |(partition, start): &(Partition, Offset)| -> [Value; 6] {
            [queue.into(), (*partition).into(), random_id().into(), paused_at.into(), (*start).into(), topic.id.into()]
        };
        tx.insert(
            "INSERT INTO cursors (queue, part, generation, paused_at, next_offset, topic_id)",
            Vec::from_iter(starts.iter().map(row)),
            "ON CONFLICT (queue, part) DO UPDATE SET next_offset = COALESCE(cursors.next_offset, excluded.next_offset),
             topic_id = COALESCE(cursors.topic_id, excluded.topic_id)",
        )
        .await?;
        tx.commit().await.map(|()| true)
    }
}

/// The topic in which positions are given.
pub struct Placement<'a> {
    pub fingerprint: &'a Fingerprint,
    pub id: Option<&'a str>,
    pub partitions: Partition,
}

fn conflict(name: QueueName, was: &Fingerprint, now: Option<&Fingerprint>, open: i64) -> Option<Conflict> {
    let (kind, section) = if *was == Fingerprint::Source { ("source", "sources") } else { ("queue", "queues") };
    let (key, change, undo) = match (was, now) {
        (_, Some(now)) if now == was => return None,
        (Fingerprint::Queue { topic, .. }, Some(Fingerprint::Queue { topic: other, .. })) if topic != other => {
            (Some("topic"), "has another topic", format!("Go back to topic = {topic:?}"))
        }
        (Fingerprint::Queue { ordering, .. }, Some(Fingerprint::Queue { .. })) => {
            (Some("order_by"), "orders them another way", format!("Go back to {ordering}"))
        }
        _ => (None, "is no longer in the configuration", format!("Put [{kind}s.{name}] back")),
    };
    let plural = if open == 1 { "" } else { "s" };
    let message = format!(
        "{kind} {name} has {open} parked message{plural} but {change}. {undo}, deliver or delete them, and then make the change"
    );
    Some(Conflict { name, section, key, message })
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
