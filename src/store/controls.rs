//! Operators' requests to partitions and end points. They are stored, so they outlive a crash and reach any owner.

use std::{collections::HashMap, time::Duration};

use super::{Audit, Result, Store, actions, connection::Connection, queues::ensure_cursor, row::Row, sql::Sql};
use crate::model::{Actor, EndpointName, Instance, Offset, OwnerState, ParkedId, Partition, QueueName, Timestamp};

/// A program that sends as an operator must not drown the audit trail, so its further requests share the last entry.
const SENDS_PER_WINDOW: usize = 20;
const SENDS_WINDOW: Duration = Duration::from_secs(60);

/// The message that `hold-next` sets aside.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HoldNext {
    pub offset: Offset,
    /// Set if it was parked already and is now on hold. Otherwise the owner holds it, once any try under way has ended.
    pub held: Option<ParkedId>,
}

async fn target(tx: &mut Connection, queue: &QueueName, partition: Option<Partition>) -> Result<String> {
    let source = tx.row(Sql::new("SELECT name FROM queues WHERE name = ? AND topic = ''").bind(queue)).await?;
    Ok(match partition {
        Some(partition) => format!("partition {}", queue.instance(partition)),
        None if source.is_some() => format!("source {queue}"),
        None => format!("queue {queue}"),
    })
}

/// The one partition, or all that the queue has.
async fn instances(tx: &mut Connection, queue: &QueueName, partition: Option<Partition>) -> Result<Vec<Instance>> {
    if let Some(partition) = partition {
        ensure_cursor(tx, &queue.instance(partition)).await?;
        return Ok(vec![queue.instance(partition)]);
    }
    let partitions = tx.column(Sql::new("SELECT part FROM cursors WHERE queue = ? ORDER BY part").bind(queue)).await?;
    Ok(partitions.into_iter().map(|partition| queue.instance(partition)).collect())
}

impl Store {
    pub async fn set_paused(
        &self,
        queue: &QueueName,
        partition: Option<Partition>,
        paused: bool,
        actor: &Actor,
    ) -> Result<()> {
        let mut tx = self.db.begin().await?;
        let since = paused.then_some(tx.now().await?);
        if partition.is_none() {
            tx.run(Sql::new("UPDATE queues SET paused_at = ? WHERE name = ?").bind(since).bind(queue)).await?;
        }
        for instance in instances(&mut tx, queue, partition).await? {
            let sql = Sql::new(
                "UPDATE cursors SET version = version + 1, paused_at = CASE WHEN ? = 1 THEN COALESCE(paused_at, ?) END
                 WHERE queue = ? AND part = ?",
            );
            tx.run(sql.bind(paused).bind(since).at(&instance)).await?;
        }
        let action = if paused { "pause" } else { "resume" };
        Audit::new(actor, action, Some(queue), target(&mut tx, queue, partition).await?).write(&mut tx, 1).await?;
        self.commit_action(tx).await
    }

    /// Fires the instance and the retry instance now, whatever their schedules.
    pub async fn request_run(&self, queue: &QueueName, partition: Option<Partition>, actor: &Actor) -> Result<()> {
        let mut tx = self.db.begin().await?;
        let now = tx.now().await?;
        for instance in instances(&mut tx, queue, partition).await? {
            let sql =
                Sql::new("UPDATE cursors SET version = version + 1, run_requested_at = ? WHERE queue = ? AND part = ?");
            tx.run(sql.bind(now).at(&instance)).await?;
        }
        Audit::new(actor, "run", Some(queue), target(&mut tx, queue, partition).await?).write(&mut tx, 1).await?;
        self.commit_action(tx).await
    }

    /// Sets aside the message that status names as stuck, or else the next unread one below `end`.
    pub async fn hold_next(&self, instance: &Instance, end: Option<Offset>, actor: &Actor) -> Result<Option<HoldNext>> {
        let mut tx = self.db.begin().await?;
        let Some(row) = actions::lock(&mut tx, instance).await? else { return Ok(None) };
        let stuck = row.get::<OwnerState>("memo")?.stuck;
        let unread = row.cursor()?.map(|cursor| cursor.next).filter(|next| end.is_some_and(|end| *next < end));
        let Some(offset) = stuck.map(|stuck| stuck.offset).or(unread) else { return Ok(None) };
        let mut audit = Audit::new(actor, "hold_next", Some(&instance.queue), format!("offset {offset} of {instance}"));
        let mut held = None;
        if let Some(id) = stuck.and_then(|stuck| stuck.parked) {
            held = actions::hold_locked(&mut tx, id, &mut audit).await?.then_some(id);
        }
        if held.is_none() {
            let sql = Sql::new("UPDATE cursors SET hold_next = ? WHERE queue = ? AND part = ?");
            tx.run(sql.bind(offset).at(instance)).await?;
            audit.write(&mut tx, 1).await?;
        }
        self.commit_action(tx).await?;
        Ok(Some(HoldNext { offset, held }))
    }

    /// `Some` pauses them all, until a time if one is given. `None` resumes them.
    pub async fn set_endpoints_paused(
        &self,
        names: &[EndpointName],
        pause: Option<Option<Timestamp>>,
        actor: &Actor,
    ) -> Result<()> {
        let mut tx = self.db.begin().await?;
        let now = tx.now().await?;
        tx.run(Sql::new("DELETE FROM paused_endpoints WHERE ends_at <= ?").bind(now)).await?;
        for name in names {
            let (action, sql) = match pause {
                Some(until) => {
                    let insert = Sql::new(
                        "INSERT INTO paused_endpoints (paused_at, ends_at, name) VALUES (?, ?, ?)
                         ON CONFLICT (name) DO UPDATE SET ends_at = excluded.ends_at",
                    );
                    ("pause", insert.bind(now).bind(until))
                }
                None => ("resume", Sql::new("DELETE FROM paused_endpoints WHERE name = ?")),
            };
            tx.run(sql.bind(name)).await?;
            let mut audit = Audit::new(actor, action, None, format!("end point {name}")).due(pause.flatten());
            audit.write(&mut tx, 1).await?;
            tx.run(Sql::new("UPDATE audit SET endpoint = ? WHERE id = ?").bind(name).bind(audit.id())).await?;
        }
        self.commit_action(tx).await
    }

    /// Audits messages that were written to a queue. `what` says which.
    pub async fn record_sent(&self, queue: &QueueName, what: String, count: usize, actor: &Actor) -> Result<()> {
        let mut tx = self.db.begin().await?;
        let recent = Sql::new(
            "SELECT id FROM audit WHERE at > ? AND action = 'send' AND queue = ? AND actor = ? ORDER BY id + 0 DESC",
        );
        let recent = recent.bind(tx.now().await? - SENDS_WINDOW).bind(queue).bind(&*actor.name);
        let recent: Vec<i64> = tx.column(recent).await?;
        if recent.len() < SENDS_PER_WINDOW {
            Audit::new(actor, "send", Some(queue), what).write(&mut tx, count as i64).await?;
        } else {
            let add = Sql::new("UPDATE audit SET count = count + ?, target = ? WHERE id = ?").bind(count);
            tx.run(add.bind(format!("messages to queue {queue}, in several requests")).bind(recent[0])).await?;
        }
        tx.commit().await
    }

    /// Each with when its pause began, and when it ends.
    pub async fn paused_endpoints(&self) -> Result<Pauses> {
        let sql = Sql::new("SELECT name, paused_at, ends_at FROM paused_endpoints WHERE").push(STILL_PAUSED);
        pauses(&self.db.read().await?.rows(sql.bind(Timestamp::now())).await?)
    }
}

/// When each end point was paused, and when that ends by itself.
pub type Pauses = HashMap<EndpointName, (Timestamp, Option<Timestamp>)>;
pub(super) const STILL_PAUSED: &str = "(ends_at IS NULL OR ends_at > ?)";

/// A row with no name is no pause.
pub(super) fn pauses(rows: &[Row]) -> Result<Pauses> {
    let pause = |row: &Row| {
        let Some(name) = row.get::<Option<String>>("name")? else { return Ok(None) };
        Ok(Some((name.as_str().into(), (row.get("paused_at")?, row.get("ends_at")?))))
    };
    rows.iter().map(pause).filter_map(Result::transpose).collect()
}
