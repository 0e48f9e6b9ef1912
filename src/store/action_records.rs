//! The record of each action on messages: how far it has come, and which messages it took.

use super::{
    Audit, Store,
    connection::Connection,
    error::Result,
    row::Row,
    sql::{Dialect, Sql, Value},
};
use crate::model::{
    ActedMessage, ActionId, ActionProgress, ActionRecord, ActionState, AuditEntry, ParkedId, QueueName,
};

/// How many of its messages an audit entry names.
const NAMED: usize = 5;

impl Store {
    /// Opens the record of the action that confirms a selection. `Err` has the action that confirmed it before.
    pub async fn begin_action(
        &self,
        selection: &str,
        audit: &Audit,
        queues: &[QueueName],
        (total, skipped): (u64, u64),
    ) -> Result<std::result::Result<ActionId, Option<ActionId>>> {
        let mut tx = self.db.begin().await?;
        let id = audit.insert_action(&mut tx, queues, (total, skipped), &self.identity.process).await?;
        let take =
            Sql::new("UPDATE selections SET action_id = COALESCE(action_id, ?) WHERE id = ? RETURNING action_id");
        let taker = tx.column(take.bind(id).bind(selection)).await?.pop();
        if taker != Some(id) {
            return Ok(Err(taker));
        }
        tx.commit().await.map(|()| Ok(id))
    }

    /// No chunk of the action is committed after this.
    pub async fn stop_action(&self, id: ActionId) -> Result<()> {
        let mut tx = self.db.begin().await?;
        tx.run(Sql::new("UPDATE actions SET process = NULL WHERE id = ?").bind(id)).await?;
        tx.commit().await
    }

    /// SQLite has one process at a time, whatever lease the one before it left.
    fn select_action(&self, dialect: Dialect, id: ActionId) -> Sql {
        let sql = Sql::new(
            "SELECT a.*, CAST(CASE WHEN a.process = ? OR (? = 1 AND EXISTS (SELECT 1 FROM nodes n WHERE n.process = a.process
             AND n.lease_until > ?)) THEN 1 ELSE 0 END AS BIGINT) AS is_alive FROM actions a WHERE a.id = ?",
        );
        sql.bind(&*self.identity.process).bind(dialect == Dialect::Postgres).bind(Value::Now(0)).bind(id)
    }

    pub async fn action(&self, id: ActionId) -> Result<Option<ActionRecord>> {
        let mut db = self.db.read().await?;
        let read = |row: Row| {
            Ok(ActionRecord {
                id,
                at: row.get("at")?,
                actor: row.get("actor")?,
                action: row.get("action")?,
                queues: row.get::<String>("queues")?.split_terminator(',').map(QueueName::from).collect(),
                target: row.get("target")?,
                note: row.get("note")?,
                progress: progress(&row)?,
            })
        };
        db.row(self.select_action(db.dialect, id)).await?.map(read).transpose()
    }

    /// Oldest first, starting above the id `after`.
    pub async fn acted_messages(&self, id: ActionId, after: ParkedId, limit: usize) -> Result<Vec<ActedMessage>> {
        let sql = Sql::new("SELECT * FROM acted WHERE action_id = ? AND parked_id > ? ORDER BY parked_id LIMIT ?");
        let read = |row: &Row| {
            Ok(ActedMessage {
                id: row.get("parked_id")?,
                queue: row.get("queue")?,
                partition: row.get("part")?,
                offset: row.get("record_offset")?,
                revision: row.get("revision")?,
                status: row.get("status")?,
            })
        };
        self.db.read().await?.rows(sql.bind(id).bind(after).bind(limit)).await?.iter().map(read).collect()
    }

    /// Gives the entries of actions on messages their progress and their first messages.
    pub(super) async fn with_actions(
        &self,
        db: &mut Connection,
        mut entries: Vec<AuditEntry>,
    ) -> Result<Vec<AuditEntry>> {
        let of_action = |entry: &AuditEntry| Some((entry.action_id?, entry.queue.clone()?));
        let asked = Vec::from_iter(entries.iter().filter_map(of_action));
        let first = |(id, queue): &(ActionId, QueueName)| {
            let sql =
                Sql::new("SELECT parked_id FROM acted WHERE action_id = ? AND queue = ? ORDER BY parked_id LIMIT ?");
            sql.bind(*id).bind(queue).bind(NAMED)
        };
        let messages = db.each(Vec::from_iter(asked.iter().map(first))).await?;
        let actions = db.each(Vec::from_iter(asked.iter().map(|(id, _)| self.select_action(db.dialect, *id)))).await?;
        let answers = messages.into_iter().zip(actions);
        for (entry, (messages, action)) in entries.iter_mut().filter(|entry| of_action(entry).is_some()).zip(answers) {
            entry.parked_ids = messages.iter().map(|row| row.get("parked_id")).collect::<Result<_>>()?;
            entry.progress = action.first().map(progress).transpose()?;
        }
        Ok(entries)
    }
}

fn progress(row: &Row) -> Result<ActionProgress> {
    let (total, count, skipped): (u64, u64, u64) = (row.get("total")?, row.get("done")?, row.get("skipped")?);
    let state = match (row.get::<Option<String>>("process")?, row.get("is_alive")?) {
        _ if count + skipped >= total => ActionState::Done,
        (None, _) => ActionState::Stopped,
        (Some(_), true) => ActionState::Running,
        (Some(_), false) => ActionState::Interrupted,
    };
    Ok(ActionProgress { state, total, count, skipped })
}
