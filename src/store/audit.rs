//! Writes the audit trail, in the transaction of the action itself.

use super::{Result, Store, connection::Connection, sql::Sql};
use crate::model::{Actor, ParkedId, QueueName};

/// The audit entry of one action. A bulk action writes it with each chunk, and its count grows.
#[derive(Debug)]
pub struct Audit {
    pub(super) actor: Actor,
    action: &'static str,
    queue: Option<QueueName>,
    parked: Option<ParkedId>,
    target: String,
    id: Option<i64>,
}

impl Audit {
    pub fn new(actor: &Actor, action: &'static str, queue: Option<&QueueName>, target: String) -> Self {
        Self { actor: actor.clone(), action, queue: queue.cloned(), parked: None, target, id: None }
    }

    pub fn of_message(actor: &Actor, action: &'static str, queue: &QueueName, id: ParkedId) -> Self {
        Self { parked: Some(id), ..Self::new(actor, action, Some(queue), format!("parked message {id}")) }
    }

    pub(super) async fn write(&mut self, tx: &mut Connection, count: i64) -> Result<()> {
        if let Some(id) = self.id {
            return tx.run(Sql::new("UPDATE audit SET count = count + ? WHERE id = ?").bind(count).bind(id)).await;
        }
        let insert = Sql::new(
            "INSERT INTO audit (at, actor, action, queue, parked_id, target, count, note)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
        );
        let insert = insert.bind(tx.now().await?).bind(&*self.actor.name).bind(self.action).bind(self.queue.as_ref());
        let insert = insert.bind(self.parked).bind(&*self.target).bind(count).bind(self.actor.note.as_deref());
        self.id = tx.column(insert).await?.pop();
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
}
