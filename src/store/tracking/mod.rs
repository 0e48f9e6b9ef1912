//! Records what becomes of tracked messages, always in the transaction that makes it so.

mod find;
mod period;

pub use self::{find::TrackedScope, period::Period};

use std::collections::HashMap;

use bytes::Bytes;

use super::{
    Result, Store,
    connection::Connection,
    sql::{Sql, Value},
    submission::{Submission, Writing},
};
use crate::model::{
    Action, EventKind, HISTORY_LIMIT, Lane, OutcomeKind, ParkedId, Proof, QueueName, SEARCH_LIMIT, Timestamp, Try,
    storable_text, variant_name,
};

const BYTES_PER_PURGE: u64 = 32 << 20;
const ROWS_PER_PURGE: usize = 2000;

/// Stored, so it must never change.
pub(super) fn search_hash(search: &str) -> i64 {
    Lane::of(search.trim().to_lowercase().as_bytes()).0
}

fn sha256(proof: &Proof) -> Option<Bytes> {
    proof.sha256.map(|digest| Bytes::copy_from_slice(&digest))
}

/// Call this once the checkpoints' new rows have their ids.
pub(super) async fn record(tx: &mut Connection, writings: &[Writing<'_>]) -> Result<()> {
    let (mut rows, mut first_tries, mut tries) = (Vec::<[Value; 16]>::new(), Vec::new(), HashMap::new());
    let mut with_others = HashMap::new();
    for Writing { submission, generation, parked, .. } in writings {
        let Submission { instance, tracking_events: Some(events), details, .. } = submission else { continue };
        rows.extend(events.iter().map(|event| {
            [
                (&instance.queue).into(),
                generation.into(),
                instance.partition.into(),
                event.offset.into(),
                event.search.first().map(String::as_str).into(),
                event.search.first().map(|value| search_hash(value)).into(),
                event.received_at.into(),
                event.closed_at.into(),
                parked.get(&event.offset).copied().into(),
                event.endpoint.as_ref().into(),
                event.payload.clone().into(),
                event.system.as_deref().map(|name| storable_text(name.as_bytes(), SEARCH_LIMIT)).into(),
                event.interface.as_deref().into(),
                event.is_masked.then_some(true).into(),
                event.proof.as_deref().and_then(sha256).into(),
                event.proof.as_ref().and_then(|proof| proof.receipt.as_deref()).into(),
            ]
        }));
        let several = events.iter().filter(|event| event.search.len() > 1);
        with_others.extend(several.map(|event| ((instance.clone(), event.offset), &event.search[1..])));
        first_tries.extend(parked.iter().filter_map(|(offset, id)| Some((*id, &details.get(offset)?.tries))));
        tries.extend(submission.tries.iter().map(|(id, tries)| (*id, tries)));
    }
    let insert = "INSERT INTO tracked (queue, generation, part, record_offset, search, search_hash, received_at,
        closed_at, parked_id, endpoint, payload, system, interface, is_masked, sha256, receipt)";
    let returning = if with_others.is_empty() { "" } else { "RETURNING id, queue, part, record_offset" };
    let mut others = Vec::<[Value; 4]>::new();
    for row in tx.insert(insert, rows, returning).await? {
        let (id, place): (i64, _) = (row.get("id")?, (row.instance()?, row.get("record_offset")?));
        let values = with_others.get(&place).copied().unwrap_or_default().iter().zip(1_i64..);
        others.extend(
            values.map(|(value, place)| [id.into(), place.into(), value.as_str().into(), search_hash(value).into()]),
        );
    }
    tx.insert("INSERT INTO tracked_values (tracked_id, place, search, search_hash)", others, "").await?;
    write_events(tx, first_tries).await?;
    settle(tx, &tries).await
}

/// A row that was parked before its queue was tracked stays untracked.
async fn settle(tx: &mut Connection, tries: &HashMap<ParkedId, &Vec<Try>>) -> Result<()> {
    let counts = |attempt: &Try| attempt.outcome != OutcomeKind::Unavailable;
    let tried: Vec<_> = tries.iter().filter(|(_, tries)| tries.iter().any(counts)).map(|(id, _)| *id).collect();
    if tried.is_empty() {
        return Ok(());
    }
    let known = Sql::new("SELECT parked_id FROM tracked WHERE parked_id IS NOT NULL AND parked_id IN (?)");
    let ids: Vec<ParkedId> = tx.column(known.bind(&tried[..])).await?;
    write_events(tx, ids.iter().filter_map(|id| Some((*id, *tries.get(id)?))).collect()).await?;
    let close = Sql::new(
        "UPDATE tracked SET closed_at = ? WHERE parked_id IS NOT NULL AND parked_id IN (?)
         AND NOT EXISTS (SELECT 1 FROM parked p WHERE p.id = tracked.parked_id AND p.resolved_at IS NULL)",
    );
    let now = tx.now().await?;
    tx.run(close.bind(now).bind(&ids[..])).await?;
    prune(tx, &ids).await
}

async fn write_events(tx: &mut Connection, history: Vec<(ParkedId, &Vec<Try>)>) -> Result<()> {
    let row = |id: ParkedId, attempt: &Try| -> Option<[Value; 5]> {
        let event = match attempt.outcome {
            OutcomeKind::Delivered => EventKind::Delivered,
            OutcomeKind::Skipped => EventKind::Skipped,
            OutcomeKind::Failed | OutcomeKind::Invalid => EventKind::Error,
            OutcomeKind::Unavailable => return None,
        };
        let at = attempt.started_at.0.saturating_add(attempt.duration_ms);
        let detail = match (&attempt.rule, &attempt.error, event) {
            (Some(rule), Some(error), EventKind::Delivered) => Some(format!("by rule {}, after {error}", rule.name)),
            (_, error, _) => error.clone(),
        };
        let revision = Some(attempt.revision).filter(|revision| *revision > 0);
        Some([id.into(), at.into(), variant_name(&event).into(), detail.into(), revision.into()])
    };
    let rows: Vec<_> =
        history.iter().flat_map(|(id, tries)| tries.iter().filter_map(|attempt| row(*id, attempt))).collect();
    tx.insert("INSERT INTO tracked_events (parked_id, at, event, detail, revision)", rows, "").await?;
    let prove = |(id, tries): &(ParkedId, &Vec<Try>)| {
        let proof = tries.iter().rev().find_map(|attempt| attempt.proof.as_deref())?;
        let update = Sql::new(
            "UPDATE tracked SET sha256 = ?, receipt = ?, endpoint = ? WHERE parked_id IS NOT NULL AND parked_id = ?",
        );
        Some(update.bind(sha256(proof)).bind(proof.receipt.as_deref()).bind(proof.endpoint.as_ref()).bind(*id))
    };
    tx.each(Vec::from_iter(history.iter().filter_map(prove))).await.map(drop)
}

/// Keeps a message's first event and its latest ones, as its history of tries does.
async fn prune(tx: &mut Connection, ids: &[ParkedId]) -> Result<()> {
    let sql = Sql::new(
        "DELETE FROM tracked_events WHERE id IN (SELECT id FROM (SELECT id,
         row_number() OVER (PARTITION BY parked_id ORDER BY id DESC) AS age, MIN(id) OVER (PARTITION BY parked_id) AS oldest
         FROM tracked_events WHERE parked_id IN (?)) AS numbered WHERE age > ? AND id > oldest)",
    );
    tx.run(sql.bind(ids).bind(HISTORY_LIMIT)).await
}

/// An operator's action on these rows, which may or may not be tracked.
pub(super) async fn acted(tx: &mut Connection, action: Action, ids: &[ParkedId], actor: &str) -> Result<()> {
    let event = match action {
        Action::Delete => EventKind::Deleted,
        Action::Reopen => EventKind::Reopened,
        Action::Retry | Action::Hold => return Ok(()),
    };
    let now = tx.now().await?;
    let update = Sql::new(
        "UPDATE tracked SET closed_at = ? WHERE parked_id IS NOT NULL AND parked_id IN (?) RETURNING parked_id",
    );
    let ids: Vec<ParkedId> = tx.column(update.bind((action == Action::Delete).then_some(now)).bind(ids)).await?;
    if ids.is_empty() {
        return Ok(());
    }
    let insert =
        Sql::new("INSERT INTO tracked_events (parked_id, at, event, detail) SELECT value, ?, ?, ? FROM (?) AS list");
    tx.run(insert.bind(now).bind(variant_name(&event)).bind(format!("by {actor}")).bind(&ids[..])).await?;
    prune(tx, &ids).await
}

/// Call this once these rows, which may or may not be tracked, have their new revisions.
pub(super) async fn edited(tx: &mut Connection, ids: &[ParkedId], actor: &str) -> Result<()> {
    let update = Sql::new(
        "UPDATE tracked SET revision = (SELECT p.revision FROM parked p WHERE p.id = tracked.parked_id),
         edited_payload = CASE WHEN payload IS NOT NULL THEN (SELECT COALESCE(r.unwrapped, r.value) FROM parked p
           JOIN revisions r ON r.parked_id = p.id AND r.revision = p.revision
           WHERE p.id = tracked.parked_id AND p.revision > 0) END
         WHERE parked_id IS NOT NULL AND parked_id IN (?) RETURNING parked_id",
    );
    let ids: Vec<ParkedId> = tx.column(update.bind(ids)).await?;
    if ids.is_empty() {
        return Ok(());
    }
    let insert = Sql::new(
        "INSERT INTO tracked_events (parked_id, at, event, detail, revision)
         SELECT id, ?, ?, ?, revision FROM parked WHERE id IN (?)",
    );
    let insert = insert.bind(tx.now().await?).bind(variant_name(&EventKind::Edited)).bind(format!("by {actor}"));
    tx.run(insert.bind(&ids[..])).await?;
    prune(tx, &ids).await
}

impl Store {
    /// Forgets the queue's messages that were closed before `before`, a chunk to a transaction.
    pub async fn purge_tracked(&self, queue: &QueueName, before: Timestamp) -> Result<()> {
        loop {
            let due = Sql::new(
                "SELECT id, CAST(COALESCE(length(payload), 0) + COALESCE(length(edited_payload), 0) AS BIGINT) AS size FROM tracked
                 WHERE queue = ? AND closed_at IS NOT NULL AND closed_at < ? ORDER BY closed_at LIMIT ?",
            );
            let (mut ids, mut bytes) = (Vec::<i64>::new(), 0);
            let rows = self.db.read().await?.rows(due.bind(queue).bind(before).bind(ROWS_PER_PURGE)).await?;
            for row in rows {
                ids.push(row.get("id")?);
                bytes += row.get::<u64>("size")?;
                if bytes >= BYTES_PER_PURGE {
                    break;
                }
            }
            if ids.is_empty() {
                return Ok(());
            }
            let mut tx = self.db.begin().await?;
            // Adding zero makes the planner go by the ids. A message may have been reopened since they were read.
            let delete = Sql::new("DELETE FROM tracked WHERE id IN (?) AND closed_at + 0 < ? RETURNING parked_id");
            let parked: Vec<Option<ParkedId>> = tx.column(delete.bind(ids).bind(before)).await?;
            let parked: Vec<_> = parked.into_iter().flatten().collect();
            tx.run(Sql::new("DELETE FROM tracked_events WHERE parked_id IN (?)").bind(&parked[..])).await?;
            tx.commit().await?;
        }
    }
}
