//! Moves the rows that an earlier release grouped into the groups of their causes.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use super::{
    Result, Store,
    checkpoint::lock_cursors,
    encoding::json,
    row::Row,
    sql::Sql,
    tally::{self, Tally},
};
use crate::model::{ErrorCause, Instance, ParkedId, Status};

/// Small enough for checkpoints to pass between two chunks.
const CHUNK_ROWS: usize = 250;
const CHUNK_BYTES: u64 = 8 << 20;

/// A row that has an error and no cause.
pub struct Unnamed {
    pub id: ParkedId,
    instance: Instance,
    pub error: String,
    pub reply: Option<String>,
    pub key: Option<Bytes>,
    /// Of the revision that failed.
    pub payload: Option<Bytes>,
}

impl Store {
    /// One chunk, oldest first.
    pub async fn unnamed(&self, after: ParkedId) -> Result<Vec<Unnamed>> {
        let mut db = self.db.read().await?;
        let next = Sql::new(
            "SELECT id, stored_bytes FROM parked WHERE error IS NOT NULL AND error_name IS NULL AND id > ?
             ORDER BY id LIMIT ?",
        );
        let (mut ids, mut bytes) = (Vec::<ParkedId>::new(), 0);
        for row in db.rows(next.bind(after).bind(CHUNK_ROWS)).await? {
            ids.push(row.get("id")?);
            bytes += row.get::<u64>("stored_bytes")?;
            if bytes >= CHUNK_BYTES {
                break;
            }
        }
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let content = Sql::new(
            "SELECT p.id, p.queue, p.part, p.error, p.record_key, t.reply, COALESCE(r.unwrapped, r.value) AS payload
             FROM parked p
             LEFT JOIN tries t ON t.id = (SELECT MAX(a.id) FROM tries a WHERE a.parked_id = p.id AND a.error = p.error)
             LEFT JOIN revisions r ON r.parked_id = p.id AND r.revision = COALESCE(t.revision, p.revision)
             WHERE p.id IN (?) ORDER BY p.id",
        );
        let read = |row: &Row| {
            let (error, reply, key) = (row.get("error")?, row.get("reply")?, row.get("record_key")?);
            Ok(Unnamed {
                id: row.get("id")?,
                instance: row.instance()?,
                error,
                reply,
                key,
                payload: row.get("payload")?,
            })
        };
        db.rows(content.bind(&ids[..])).await?.iter().map(read).collect()
    }

    /// A row that has had another error in the meantime is left as it is.
    pub async fn regroup(&self, causes: &[(Unnamed, ErrorCause)]) -> Result<()> {
        let by_id: BTreeMap<_, _> = causes.iter().map(|(row, cause)| (row.id, (row, cause))).collect();
        let instances: BTreeSet<_> = causes.iter().map(|(row, _)| &row.instance).collect();
        let mut tx = self.db.begin().await?;
        lock_cursors(&mut tx, instances.into_iter()).await?;
        let current = Sql::new("SELECT id, status, error, error_group, error_name FROM parked WHERE id IN (?)");
        let (mut tallies, mut updates) = (BTreeMap::<_, Tally>::new(), Vec::new());
        for now in tx.rows(current.bind(Vec::from_iter(by_id.keys().map(|id| id.0)))).await? {
            let Some((row, cause)) = by_id.get(&now.get::<ParkedId>("id")?) else { continue };
            if now.get::<Option<String>>("error_name")?.is_some() || now.get::<String>("error")? != row.error {
                continue;
            }
            let (status, was): (Status, _) = (now.get("status")?, now.get("error_group")?);
            tallies.entry(&row.instance).or_default().moved(
                Some((status, was)),
                (status, Some(cause.group.clone())),
                0,
            );
            let update = Sql::new("UPDATE parked SET error_group = ?, error_name = ?, error_values = ? WHERE id = ?");
            updates.push(update.bind(&*cause.group).bind(&*cause.name).bind(json(&cause.values)).bind(row.id));
        }
        tx.each(updates).await?;
        tally::save(&mut tx, &Vec::from_iter(tallies.iter().map(|(instance, tally)| (*instance, tally)))).await?;
        tx.commit().await
    }
}
