//! Keeps what a preview chose, so that any node can act on exactly that.

use std::{collections::HashSet, time::Duration};

use bytes::Bytes;

use super::{
    Store,
    error::Result,
    identity::random_id,
    row::Row,
    sql::{Sql, Value},
    transitions::Current,
};
use crate::model::{ActionId, Instance, Lane, ParkedId, QueueName, Record, Status, millis};

/// How long a preview can be confirmed for.
pub const SELECTION_LIFE: Duration = Duration::from_secs(3600);
/// An actor's older previews are dropped.
pub const SELECTIONS_KEPT: usize = 20;
/// A confirmed selection is read for as long as its action runs.
const CONFIRMED_LIFE: Duration = Duration::from_secs(86_400);
const FOLLOWERS_AT_ONCE: usize = 25_000;

/// A row as a preview sees it.
pub struct Seen {
    pub id: ParkedId,
    pub queue: QueueName,
    pub system: Option<String>,
    pub status: Status,
    pub revision: u32,
    /// Differs once the row has been edited, acted on, or has failed for another cause.
    pub stamp: i64,
    /// Of all its revisions.
    pub bytes: u64,
}

pub struct StoredSelection {
    pub actor: String,
    pub plan: String,
    pub confirmed_by: Option<ActionId>,
}

impl Store {
    /// Those of `ids` that exist, in order. Pass a chunk.
    pub async fn seen(&self, ids: &[ParkedId]) -> Result<Vec<Seen>> {
        let seen = |row: Current| {
            let (stamp, bytes) = (row.stamp(), row.stored_bytes.unsigned_abs());
            Seen {
                id: row.id,
                queue: row.instance.queue,
                system: row.system,
                status: row.status,
                revision: row.revision,
                stamp,
                bytes,
            }
        };
        Ok(Current::read(&mut self.db.read().await?, ids).await?.into_iter().map(seen).collect())
    }

    /// The open messages that come after any of `ids` in its lane. `ids` are in order; the answer may hold some of them.
    pub async fn behind(&self, ids: &[ParkedId]) -> Result<Vec<ParkedId>> {
        let (mut db, mut lanes, mut found) = (self.db.read().await?, HashSet::new(), Vec::new());
        let later = |(instance, lane, after): &(Instance, Lane, ParkedId)| {
            let sql = Sql::new(
                "SELECT id FROM parked WHERE queue = ? AND part = ? AND lane BETWEEN ? AND ? AND lane IS NOT NULL
                 AND resolved_at IS NULL AND id > ? ORDER BY lane, id LIMIT ?",
            );
            sql.at(instance).bind(*lane).bind(*lane).bind(*after).bind(FOLLOWERS_AT_ONCE)
        };
        for chunk in ids.chunks(1000) {
            let rows = Current::read(&mut db, chunk).await?.into_iter().filter(|row| row.status.is_open());
            let heads = rows.filter_map(|row| Some((row.instance, row.lane?, row.id)));
            let mut asked = Vec::from_iter(heads.filter(|(instance, lane, _)| lanes.insert((instance.clone(), *lane))));
            while !asked.is_empty() {
                let answers = db.each(Vec::from_iter(asked.iter().map(later))).await?;
                for ((instance, lane, _), rows) in std::mem::take(&mut asked).into_iter().zip(answers) {
                    let ids = rows.iter().map(|row| row.get("id")).collect::<Result<Vec<ParkedId>>>()?;
                    asked.extend(ids.get(FOLLOWERS_AT_ONCE - 1).map(|last| (instance, lane, *last)));
                    found.extend(ids);
                }
            }
        }
        Ok(found)
    }

    /// The headers and the present value of those of `ids` that exist, each with its revision. Mind their sizes.
    pub async fn records(&self, ids: &[ParkedId]) -> Result<Vec<(ParkedId, u32, Record)>> {
        let sql = Sql::new(
            "SELECT p.id, p.revision, p.headers, r.value FROM parked p
             JOIN revisions r ON r.parked_id = p.id AND r.revision = p.revision WHERE p.id IN (?)",
        );
        let read = |row: &Row| {
            let record = Record { headers: row.get("headers")?, ..Record::of(row.get::<Option<Bytes>>("value")?) };
            Ok((row.get("id")?, row.get("revision")?, record))
        };
        self.db.read().await?.rows(sql.bind(ids)).await?.iter().map(read).collect()
    }

    /// An empty selection, which cannot be confirmed until it has a plan.
    pub async fn new_selection(&self, actor: &str) -> Result<String> {
        let (mut tx, id) = (self.db.begin().await?, random_id() + &random_id());
        let drop_older = Sql::new(
            "DELETE FROM selections WHERE actor = ? AND action_id IS NULL AND id NOT IN
             (SELECT id FROM selections WHERE actor = ? AND action_id IS NULL ORDER BY made_at DESC LIMIT ?)",
        );
        tx.run(drop_older.bind(actor).bind(actor).bind(SELECTIONS_KEPT - 1)).await?;
        let insert = Sql::new("INSERT INTO selections (id, actor, made_at) VALUES (?, ?, ?)");
        tx.run(insert.bind(&*id).bind(actor).bind(Value::Now(0))).await?;
        tx.commit().await.map(|()| id)
    }

    pub async fn add_to_selection(&self, id: &str, chunk: usize, queue: &QueueName, entries: String) -> Result<()> {
        let mut tx = self.db.begin().await?;
        let insert = Sql::new(
            "INSERT INTO selected (selection, chunk, queue, entries) SELECT id, ?, ?, ? FROM selections WHERE id = ?",
        );
        tx.run(insert.bind(chunk).bind(queue).bind(entries).bind(id)).await?;
        tx.commit().await
    }

    pub async fn finish_selection(&self, id: &str, plan: String) -> Result<()> {
        let mut tx = self.db.begin().await?;
        tx.run(Sql::new("UPDATE selections SET plan = ? WHERE id = ?").bind(plan).bind(id)).await?;
        tx.commit().await
    }

    pub async fn selection(&self, id: &str) -> Result<Option<StoredSelection>> {
        let sql =
            Sql::new("SELECT actor, plan, action_id FROM selections WHERE id = ? AND plan IS NOT NULL AND made_at > ?");
        let row = self.db.read().await?.row(sql.bind(id).bind(Value::Now(-millis(SELECTION_LIFE)))).await?;
        row.map(|row| {
            Ok(StoredSelection {
                actor: row.get("actor")?,
                plan: row.get("plan")?,
                confirmed_by: row.get("action_id")?,
            })
        })
        .transpose()
    }

    /// One chunk's queue and entries.
    pub async fn selected(&self, id: &str, chunk: usize) -> Result<Option<(QueueName, String)>> {
        let sql = Sql::new("SELECT queue, entries FROM selected WHERE selection = ? AND chunk = ?");
        let row = self.db.read().await?.row(sql.bind(id).bind(chunk)).await?;
        row.map(|row| Ok((row.get("queue")?, row.get("entries")?))).transpose()
    }

    pub(super) async fn purge_selections(&self) -> Result<()> {
        let stale = Sql::new(
            "SELECT id FROM selections WHERE made_at < ? AND (made_at < ? OR NOT EXISTS (SELECT 1 FROM actions a
             WHERE a.id = selections.action_id AND a.process IS NOT NULL AND a.done + a.skipped < a.total))",
        );
        let stale = stale.bind(Value::Now(-millis(SELECTION_LIFE))).bind(Value::Now(-millis(CONFIRMED_LIFE)));
        let ids: Vec<String> = self.db.read().await?.column(stale).await?;
        for id in ids {
            let mut tx = self.db.begin().await?;
            tx.run(Sql::new("DELETE FROM selections WHERE id = ?").bind(id)).await?;
            tx.commit().await?;
        }
        Ok(())
    }
}
