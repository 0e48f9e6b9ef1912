//! Applies one checkpoint: the cursor, parked rows and their status changes, all or nothing.

use std::{collections::HashMap, sync::Arc};

use super::{
    Audit, Identity, Result, Stored, claims,
    connection::{Connection, Db, Row},
    encoding::{finished_json, json},
    lanes, parking,
    sql::Sql,
    tally::Tally,
    tracking::{self, TrackingEvent},
};
use crate::model::{
    Actor, Checkpoint, EndpointName, Instance, Loss, Offset, ParkedId, Record, Run, Saved, Try, variant_name,
};

/// A checkpoint with the payloads and texts that the engine never sees.
#[derive(Debug)]
pub struct Submission {
    pub instance: Instance,
    pub checkpoint: Checkpoint,
    /// One for each of the checkpoint's parks.
    pub details: HashMap<Offset, Detail>,
    /// The tries behind its settlements.
    pub tries: HashMap<ParkedId, Vec<Try>>,
    /// `None` unless the queue is tracked.
    pub tracking_events: Option<Vec<TrackingEvent>>,
    pub losses: Vec<Loss>,
    pub endpoints: Arc<[EndpointName]>,
    /// For the partition's instance, and for the retry instance.
    pub keep_runs: (u32, u32),
}

#[derive(Debug, Default)]
pub struct Detail {
    pub record: Record,
    /// The payload, if the value is an envelope.
    pub unwrapped: Option<bytes::Bytes>,
    pub system: Option<String>,
    pub interface: Option<String>,
    pub tries: Vec<Try>,
}

#[derive(Debug)]
pub struct Reply {
    pub saved: Saved,
    /// The content of each claimed row.
    pub stored: HashMap<ParkedId, Stored>,
}

const RETURNING: &str = "RETURNING generation, topic_id, version, paused_at, run_requested_at, hold_next,
    retry_rows, hold_rows, waiting_rows,
    (SELECT CAST(SUM(c.retry_rows + c.hold_rows + c.waiting_rows) AS BIGINT) FROM cursors c WHERE c.queue = ?) AS queue_rows,
    (SELECT CAST(SUM(c.open_bytes) AS BIGINT) FROM cursors c WHERE c.queue = ?) AS queue_bytes";

/// Which state of the cursor a write expects.
enum Expected {
    Earlier,
    /// Earlier, with nothing parked and no operator's action to answer.
    Quiet,
    Written,
}

/// Saves in one statement a checkpoint that only moves the cursor, as a sequential partition's does after nearly every
/// message. `None` if there is more to it, and then nothing is written.
pub(super) async fn apply_quiet(db: &Db, me: &Identity, submission: &Submission) -> Result<Option<Reply>> {
    let Submission { checkpoint: Checkpoint { parks, settlements, claims, runs, .. }, tracking_events, losses, .. } =
        submission;
    let has_rows = !parks.is_empty() || !settlements.is_empty() || !claims.is_empty();
    if has_rows
        || !runs.is_empty()
        || !losses.is_empty()
        || tracking_events.as_ref().is_some_and(|some| !some.is_empty())
    {
        return Ok(None);
    }
    let mut link = db.write().await?;
    let Some(row) = write_cursor(&mut link, me, submission, Expected::Quiet).await? else { return Ok(None) };
    link.commit().await?;
    let (controls, queue_rows, queue_bytes) = (row.controls()?, row.get("queue_rows")?, row.get("queue_bytes")?);
    Ok(Some(Reply { saved: Saved { controls, queue_rows, queue_bytes, ..Saved::default() }, stored: HashMap::new() }))
}

pub(super) async fn apply(tx: &mut Connection, me: &Identity, submission: &Submission) -> Result<Option<Reply>> {
    let Submission { instance, checkpoint, .. } = submission;
    let mut tally = Tally::default();
    let row = if let Some(row) = write_cursor(tx, me, submission, Expected::Earlier).await? {
        parking::settle(tx, submission, &mut tally).await?;
        let parked = parking::park(tx, submission, &row, &mut tally).await?;
        tracking::record(tx, submission, &row, &parked).await?;
        tally.save(tx, instance).await?;
        for run in &checkpoint.runs {
            write_run(tx, me, submission, run).await?;
        }
        for loss in &submission.losses {
            let target = format!("offsets {} to {} of {instance}, which Kafka discarded unread", loss.first, loss.last);
            let actor = Actor { name: me.node.clone(), note: None };
            Audit::new(&actor, "records_lost", Some(&instance.queue), target)
                .write(tx, loss.last - loss.first + 1)
                .await?;
        }
        row
    } else if let Some(row) = write_cursor(tx, me, submission, Expected::Written).await? {
        // It is in already, but the reply was lost, and with it the rows that it claimed.
        claims::undo(tx, instance, checkpoint.sequence).await?;
        row
    } else {
        return Ok(None);
    };

    let controls = row.controls()?;
    let open = row.counts()?.total() + tally.rows.total();
    let mut touched: Vec<_> = checkpoint.settlements.iter().filter_map(|settlement| settlement.lane).collect();
    if controls.version != checkpoint.version {
        touched.extend(lanes::deleted_since(tx, instance, checkpoint.version).await?);
    }
    let freed = lanes::empty_among(tx, instance, touched).await?;
    let (mut claimed, mut stored, mut due) = (Vec::new(), HashMap::new(), Vec::new());
    if open > 0 {
        for claim in checkpoint.claims.iter().filter(|_| !controls.paused) {
            claimed.extend(claims::take(tx, instance, checkpoint.sequence, claim, &mut stored).await?);
        }
        due = claims::due(tx, instance, &submission.endpoints).await?;
    }
    let queue_rows = row.get::<u64>("queue_rows")?.saturating_add_signed(tally.rows.total());
    let queue_bytes = row.get::<u64>("queue_bytes")?.saturating_add_signed(tally.bytes);
    Ok(Some(Reply { saved: Saved { controls, claimed, due, freed, open, queue_rows, queue_bytes }, stored }))
}

async fn write_cursor(
    tx: &mut Connection,
    me: &Identity,
    Submission { instance, checkpoint, .. }: &Submission,
    expected: Expected,
) -> Result<Option<Row>> {
    let now = tx.now().await?;
    let sql = Sql::new(
        "UPDATE cursors SET sequence = ?, next_offset = ?, finished = ?, memo = ?, report = ?, owner = ?, lease_until = ?,
         hold_next = NULLIF(hold_next, ?) WHERE queue = ? AND part = ? AND epoch = ?",
    )
    .bind(checkpoint.sequence)
    .bind(checkpoint.cursor.next)
    .bind(finished_json(&checkpoint.cursor))
    .bind(json(&checkpoint.memo))
    .bind(json(&checkpoint.report))
    .bind((!checkpoint.release).then_some(&*me.process))
    .bind(if checkpoint.release { now } else { now + me.lease })
    .bind(checkpoint.held)
    .at(instance)
    .bind(checkpoint.epoch.0);
    let sql = match expected {
        Expected::Earlier => sql.push("AND sequence < ?"),
        Expected::Quiet => {
            let sql = sql.push("AND retry_rows + hold_rows + waiting_rows = 0 AND version = ?");
            sql.bind(checkpoint.version).push("AND sequence < ?")
        }
        Expected::Written => sql.push("AND sequence = ?"),
    };
    tx.row(sql.bind(checkpoint.sequence).push(RETURNING).bind(&instance.queue).bind(&instance.queue)).await
}

async fn write_run(tx: &mut Connection, me: &Identity, submission: &Submission, run: &Run) -> Result<()> {
    let (instance, kind) = (&submission.instance, variant_name(&run.kind));
    let keep = match run.kind {
        crate::model::RunKind::Instance => submission.keep_runs.0,
        crate::model::RunKind::Retry => submission.keep_runs.1,
    };
    let upsert = Sql::new(
        "INSERT INTO runs (queue, part, kind, fired_at, started_at, finished_at, delivered, failed, node)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (queue, kind, part, fired_at) DO UPDATE SET
         finished_at = excluded.finished_at, delivered = excluded.delivered, failed = excluded.failed, node = excluded.node",
    );
    let upsert = upsert.at(instance).bind(&*kind).bind(run.fired_at).bind(run.started_at).bind(run.finished_at);
    tx.run(upsert.bind(run.delivered).bind(run.failed).bind(&*me.node)).await?;
    let prune = Sql::new(
        "DELETE FROM runs WHERE queue = ? AND part = ? AND kind = ? AND fired_at <=
         (SELECT fired_at FROM runs WHERE queue = ? AND part = ? AND kind = ? ORDER BY fired_at DESC LIMIT 1 OFFSET ?)",
    );
    tx.run(prune.at(instance).bind(&*kind).at(instance).bind(&*kind).bind(keep)).await
}
