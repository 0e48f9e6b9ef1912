//! Examines stored errors again: those that an earlier release grouped, and those from before a queue's mask.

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
use crate::model::{ErrorCause, Header, Instance, ParkedId, QueueName, Status};

/// Small enough for checkpoints to pass between two chunks.
const CHUNK_ROWS: usize = 250;
const CHUNK_BYTES: u64 = 8 << 20;

/// A row that has an error and no cause.
pub struct Unnamed {
    pub id: ParkedId,
    pub instance: Instance,
    pub system: Option<String>,
    pub interface: Option<String>,
    pub headers: Vec<Header>,
    pub error: String,
    pub reply: Option<String>,
    pub key: Option<Bytes>,
    /// Of the revision that failed.
    pub payload: Option<Bytes>,
}

impl Store {
    /// If the queue's `masks` have changed, its errors lose their causes, and so are examined again.
    pub async fn note_masks(&self, queue: &QueueName, masks: &str) -> Result<()> {
        let differs = Sql::new("SELECT name FROM queues WHERE name = ? AND masks <> ?").bind(queue).bind(masks);
        if self.db.read().await?.row(differs).await?.is_none() {
            return Ok(());
        }
        let mut after = Some(ParkedId(0)).filter(|_| !masks.is_empty());
        while let Some(above) = after {
            let next =
                Sql::new("SELECT id, queue, part FROM parked WHERE id > ? AND queue || '' = ? ORDER BY id LIMIT ?");
            let rows = self.db.read().await?.rows(next.bind(above).bind(queue).bind(4 * CHUNK_ROWS)).await?;
            let ids: Vec<ParkedId> = rows.iter().map(|row| row.get("id")).collect::<Result<_>>()?;
            let mut tx = self.db.begin().await?;
            lock_cursors(&mut tx, rows.iter().map(Row::instance).collect::<Result<BTreeSet<_>>>()?.iter()).await?;
            let forget = Sql::new("UPDATE parked SET error_name = NULL, error_values = NULL WHERE id IN (?)");
            tx.run(forget.bind(&ids[..])).await?;
            tx.commit().await?;
            after = ids.last().copied();
        }
        let mut tx = self.db.begin().await?;
        tx.run(Sql::new("UPDATE queues SET masks = ? WHERE name = ?").bind(masks).bind(queue)).await?;
        tx.commit().await
    }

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
            "SELECT p.id, p.queue, p.part, p.error, p.system, p.interface, p.headers, p.record_key, t.reply, COALESCE(r.unwrapped, r.value) AS payload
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
                system: row.get("system")?,
                interface: row.get("interface")?,
                headers: row.get("headers")?,
                error,
                reply,
                key,
                payload: row.get("payload")?,
            })
        };
        db.rows(content.bind(&ids[..])).await?.iter().map(read).collect()
    }

    /// Each row comes with its error as it is to be kept. One that has had another in the meantime is left as it is.
    pub async fn regroup(&self, causes: &[(Unnamed, String, ErrorCause)]) -> Result<()> {
        let by_id: BTreeMap<_, _> = causes.iter().map(|(row, error, cause)| (row.id, (row, error, cause))).collect();
        let instances: BTreeSet<_> = causes.iter().map(|(row, ..)| &row.instance).collect();
        let mut tx = self.db.begin().await?;
        lock_cursors(&mut tx, instances.into_iter()).await?;
        let current = Sql::new("SELECT id, status, error, error_group, error_name FROM parked WHERE id IN (?)");
        let (mut tallies, mut updates) = (BTreeMap::<_, Tally>::new(), Vec::new());
        for now in tx.rows(current.bind(Vec::from_iter(by_id.keys().map(|id| id.0)))).await? {
            let Some((row, error, cause)) = by_id.get(&now.get::<ParkedId>("id")?) else { continue };
            if now.get::<Option<String>>("error_name")?.is_some() || now.get::<String>("error")? != row.error {
                continue;
            }
            let (status, was): (Status, _) = (now.get("status")?, now.get("error_group")?);
            tallies.entry(&row.instance).or_default().moved(
                Some((status, was)),
                (status, Some(cause.group.clone())),
                0,
            );
            let update =
                Sql::new("UPDATE parked SET error = ?, error_group = ?, error_name = ?, error_values = ? WHERE id = ?")
                    .bind(error.as_str());
            updates.push(update.bind(&*cause.group).bind(&*cause.name).bind(json(&cause.values)).bind(row.id));
        }
        tx.each(updates).await?;
        let event = |(row, error, _): &(Unnamed, String, ErrorCause)| {
            let update = Sql::new("UPDATE tracked_events SET detail = ? WHERE parked_id = ? AND event = 'error'");
            (row.error != *error).then(|| update.bind(error.as_str()).bind(row.id))
        };
        tx.each(Vec::from_iter(causes.iter().filter_map(event))).await?;
        tally::save(&mut tx, &Vec::from_iter(tallies.iter().map(|(instance, tally)| (*instance, tally)))).await?;
        tx.commit().await
    }
}
