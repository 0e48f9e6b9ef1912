//! Writes the audit trail, in the transaction of the action itself.

use super::{
    Result, Store,
    connection::Connection,
    sql::{Sql, Value},
};
use crate::model::{ActionId, Actor, ParkedId, QueueName, Timestamp};

const READING_WINDOW: std::time::Duration = std::time::Duration::from_mins(10);

/// The audit entry of one action. A bulk action writes it with each chunk, and its count grows.
#[derive(Debug)]
pub struct Audit {
    pub(super) actor: Actor,
    action: &'static str,
    queue: Option<QueueName>,
    parked: Option<ParkedId>,
    target: String,
    id: Option<i64>,
    /// Set for an action on messages, once that has a record.
    action_id: Option<ActionId>,
    retry_at: Option<Timestamp>,
}

impl Audit {
    pub fn new(actor: &Actor, action: &'static str, queue: Option<&QueueName>, target: String) -> Self {
        Self {
            actor: actor.clone(),
            action,
            queue: queue.cloned(),
            parked: None,
            target,
            id: None,
            action_id: None,
            retry_at: None,
        }
    }

    pub fn of_message(actor: &Actor, action: &'static str, queue: &QueueName, id: ParkedId) -> Self {
        Self { parked: Some(id), ..Self::new(actor, action, Some(queue), format!("parked message {id}")) }
    }

    /// The entry, for one queue, of the action whose record is open. `parked` is its message, if it has only one.
    pub fn part_of(&self, action: ActionId, queue: &QueueName, parked: Option<ParkedId>) -> Self {
        let entry = Self::new(&self.actor, self.action, Some(queue), self.target.clone());
        Self { action_id: Some(action), parked, retry_at: self.retry_at, ..entry }
    }

    /// For an action that may set a retry for a time.
    pub fn due(self, retry_at: Option<Timestamp>) -> Self {
        Self { retry_at, ..self }
    }

    pub fn action_id(&self) -> Option<ActionId> {
        self.action_id
    }

    pub(super) async fn insert_action(
        &self,
        tx: &mut Connection,
        queues: &[QueueName],
        (total, skipped): (u64, u64),
        process: &str,
    ) -> Result<ActionId> {
        let insert = Sql::new(
            "INSERT INTO actions (at, actor, action, queues, target, note, total, done, skipped, process)
             VALUES (?, ?, ?, ?, ?, ?, ?, 0, ?, ?) RETURNING id",
        );
        let insert = insert.bind(Value::Now(0)).bind(&*self.actor.name).bind(self.action).bind(queues.join(","));
        let insert =
            insert.bind(&*self.target).bind(self.actor.note.as_deref()).bind(total).bind(skipped).bind(process);
        Ok(tx.column(insert).await?.pop().ok_or(sqlx::Error::RowNotFound)?)
    }

    /// Records messages as they are now, before the action changes them. `None` if the action has been stopped.
    pub(super) async fn write_action(
        &mut self,
        tx: &mut Connection,
        ids: &[ParkedId],
        skipped: usize,
    ) -> Result<Option<ActionId>> {
        let total = (ids.len() + skipped) as u64;
        let action = match self.action_id {
            Some(action) => action,
            None => self.insert_action(tx, self.queue.as_slice(), (total, 0), "").await?,
        };
        let count = Sql::new(
            "UPDATE actions SET done = done + ?, skipped = skipped + ? WHERE id = ? AND process IS NOT NULL RETURNING id",
        );
        self.action_id = Some(action);
        if tx.row(count.bind(ids.len()).bind(skipped).bind(action)).await?.is_none() {
            return Ok(None);
        } else if !ids.is_empty() {
            let keep = Sql::new(
                "INSERT INTO acted (action_id, parked_id, queue, part, record_offset, revision, status, turn, retry_at)
                 SELECT ?, id, queue, part, record_offset, revision, status, turn, retry_at FROM parked WHERE id IN (?)",
            );
            tx.run(keep.bind(action).bind(ids)).await?;
            self.write(tx, ids.len() as i64).await?;
        }
        Ok(Some(action))
    }

    /// Once it has been written.
    pub fn id(&self) -> Option<i64> {
        self.id
    }

    pub(super) async fn write(&mut self, tx: &mut Connection, count: i64) -> Result<()> {
        if let Some(id) = self.id {
            return tx.run(Sql::new("UPDATE audit SET count = count + ? WHERE id = ?").bind(count).bind(id)).await;
        }
        let insert = Sql::new(
            "INSERT INTO audit (at, actor, action, queue, parked_id, target, count, note, action_id, retry_at)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
        );
        let insert = insert.bind(tx.now().await?).bind(&*self.actor.name).bind(self.action).bind(self.queue.as_ref());
        let insert = insert.bind(self.parked).bind(&*self.target).bind(count).bind(self.actor.note.as_deref());
        self.id = tx.column(insert.bind(self.action_id).bind(self.retry_at)).await?.pop();
        Ok(())
    }
}

impl Store {
    /// For an action that changes nothing else in the store.
    pub async fn record(&self, mut audit: Audit) -> Result<()> {
        let mut tx = self.db.begin().await?;
        audit.write(&mut tx, 1).await?;
        tx.commit().await
    }

    /// A page that refreshes itself reads the same again and again, and an export reads page after page. So a recent
    /// entry that says the same is used again, and its count grows if `adds_up`.
    pub async fn record_reading(&self, mut audit: Audit, count: usize, adds_up: bool) -> Result<()> {
        let mut tx = self.db.begin().await?;
        let recent = Sql::new(
            "SELECT id FROM audit WHERE at > ? AND actor = ? AND action = ? AND target = ? AND COALESCE(queue, '') = ?",
        );
        let recent = recent.bind(tx.now().await? - READING_WINDOW).bind(&*audit.actor.name).bind(audit.action);
        let recent = recent.bind(&*audit.target).bind(audit.queue.as_deref().unwrap_or_default());
        audit.id = tx.column(recent).await?.pop();
        if audit.id.is_none() || adds_up {
            audit.write(&mut tx, count as i64).await?;
        }
        tx.commit().await
    }
}
