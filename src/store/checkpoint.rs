//! Applies checkpoints: cursors, parked rows and their status changes, all or nothing.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use super::{
    audit::Audit,
    claims,
    connection::{Connection, Db},
    encoding::{finished_json, json},
    error::Result,
    identity::Identity,
    lanes, parking,
    row::Row,
    rules,
    servers::Purpose,
    sql::{Dialect, Sql, Value},
    submission::{Reply, Submission, Writing},
    tally, tracking,
    writer::Request,
};
use crate::model::{Actor, Checkpoint, Instance, QueueName, RunKind, Saved, millis, variant_name};

/// A queue's open rows and their bytes, given its name twice.
const TOTALS: &str = "(SELECT CAST(SUM(c.retry_rows + c.hold_rows + c.waiting_rows) AS BIGINT) FROM cursors c
    WHERE c.queue = ?) AS queue_rows, (SELECT CAST(SUM(c.open_bytes) AS BIGINT) FROM cursors c WHERE c.queue = ?) AS queue_bytes";

/// Which state of the cursor a write expects.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Expected {
    Earlier,
    /// Earlier, with nothing parked and no operator's action to answer.
    Quiet,
    /// The same, and not locked: a statement that waited for one row while it held others could deadlock.
    QuietAndFree,
    Written,
}

impl Request for Submission {
    /// `None` if the epoch has passed.
    type Answer = Option<Reply>;

    fn instance(&self) -> &Instance {
        &self.instance
    }

    async fn commit(db: &Arc<Db>, me: &Identity, submissions: &[&Self]) -> Result<Vec<Option<Reply>>> {
        let mut link = db.connect(Purpose::Own).await?;
        let mut replies = apply_quiet(&mut link, me, submissions).await?;
        let rest = submissions.iter().zip(&replies).filter(|(_, reply)| reply.is_none());
        let rest: Vec<_> = rest.map(|(submission, _)| *submission).collect();
        if !rest.is_empty() {
            link = link.begin().await?;
            let more = apply(&mut link, me, &rest).await?;
            replies.iter_mut().filter(|reply| reply.is_none()).zip(more).for_each(|(slot, reply)| *slot = reply);
        }
        link.commit().await?;
        Ok(replies)
    }
}

fn only_moves_the_cursor(submission: &Submission) -> bool {
    let Submission { checkpoint: Checkpoint { parks, settlements, claims, runs, .. }, tracking_events, losses, .. } =
        submission;
    let has_rows = !parks.is_empty() || !settlements.is_empty() || !claims.is_empty();
    !has_rows
        && submission.diagnoses.rule_matches.is_empty()
        && runs.is_empty()
        && losses.is_empty()
        && tracking_events.as_ref().is_none_or(Vec::is_empty)
}

/// Saves in one statement checkpoints that only move their cursors, as a sequential partition's does after nearly every
/// message. Where there is more to one, nothing of it is written.
async fn apply_quiet(link: &mut Connection, me: &Identity, submissions: &[&Submission]) -> Result<Vec<Option<Reply>>> {
    let expected = match (submissions.len(), link.dialect) {
        _ if !submissions.iter().all(|submission| only_moves_the_cursor(submission)) => None,
        (1, _) => Some(Expected::Quiet),
        (_, Dialect::Postgres) => Some(Expected::QuietAndFree),
        (_, Dialect::Sqlite) => None,
    };
    let Some(expected) = expected else { return Ok(submissions.iter().map(|_| None).collect()) };
    let rows = write_cursors(link, me, submissions, expected).await?;
    let totals = totals(link, submissions, &rows).await?;
    let reply = |(submission, row): (&&Submission, Option<Row>)| {
        let (Some(row), Some(&(queue_rows, queue_bytes))) = (row, totals.get(&submission.instance.queue)) else {
            return Ok(None);
        };
        let saved = Saved { controls: row.controls()?, queue_rows, queue_bytes, ..Saved::default() };
        Ok(Some(Reply { saved, ..Reply::default() }))
    };
    submissions.iter().zip(rows).map(reply).collect()
}

async fn apply(tx: &mut Connection, me: &Identity, submissions: &[&Submission]) -> Result<Vec<Option<Reply>>> {
    // Locked in order, and before the statement that compares the queue's ordering looks at that.
    lock_cursors(tx, submissions.iter().map(|submission| &submission.instance)).await?;
    let mut rows = write_cursors(tx, me, submissions, Expected::Earlier).await?;
    let mut totals = totals(tx, submissions, &rows).await?;
    let mut writings = Vec::new();
    for (submission, row) in
        submissions.iter().zip(&rows).filter_map(|(submission, row)| Some((submission, row.as_ref()?)))
    {
        let (generation, topic_id) = (row.get::<String>("generation")?.into(), row.get("topic_id")?);
        let (tally, parked, ruled) = Default::default();
        writings.push(Writing { submission, generation, topic_id, tally, parked, ruled });
    }
    totals.extend(take_up_repeats(tx, me, submissions, &mut rows).await?);
    write(tx, me, &mut writings).await?;

    let mut added = HashMap::new();
    for Writing { submission: Submission { instance, .. }, tally, .. } in &writings {
        let (rows, bytes) = totals.entry(instance.queue.clone()).or_default();
        (*rows, *bytes) = (rows.saturating_add_signed(tally.rows.total()), bytes.saturating_add_signed(tally.bytes));
        added.insert(instance, tally.rows.total());
    }
    let mut replies = Vec::new();
    for (Submission { instance, .. }, row) in submissions.iter().zip(rows) {
        let (queue_rows, queue_bytes) = totals.get(&instance.queue).copied().unwrap_or_default();
        let reply = |row: Row| -> Result<Reply> {
            let open = row.counts()?.total() + added.get(instance).unwrap_or(&0);
            let saved = Saved { controls: row.controls()?, open, queue_rows, queue_bytes, ..Saved::default() };
            Ok(Reply { saved, ..Reply::default() })
        };
        replies.push(row.map(reply).transpose()?);
    }
    let owners =
        submissions.iter().zip(&mut replies).filter_map(|(submission, reply)| Some((*submission, reply.as_mut()?)));
    let mut owners: Vec<_> = owners.collect();
    lanes::report_freed(tx, &mut owners).await?;
    owners.retain(|(_, reply)| reply.saved.open > 0);
    claims::take(tx, &mut owners).await?;
    claims::report_due(tx, &mut owners).await?;
    Ok(replies)
}

/// SQLite's transaction has the whole database already.
pub(super) async fn lock_cursors(tx: &mut Connection, sorted: impl Iterator<Item = &Instance> + Send) -> Result<()> {
    let lock = |instance| Sql::new("SELECT 1 FROM cursors WHERE queue = ? AND part = ? FOR UPDATE").at(instance);
    let locks: Vec<_> = sorted.filter(|_| tx.dialect == Dialect::Postgres).map(lock).collect();
    tx.each(locks).await.map(drop)
}

type Totals = HashMap<QueueName, (u64, u64)>;

/// Fills in the row of each checkpoint that is in already. Its reply was lost, and with that the rows that it claimed.
async fn take_up_repeats(
    tx: &mut Connection,
    me: &Identity,
    submissions: &[&Submission],
    rows: &mut [Option<Row>],
) -> Result<Totals> {
    let unwritten = submissions.iter().zip(&*rows).filter(|(_, row)| row.is_none());
    let unwritten: Vec<_> = unwritten.map(|(submission, _)| *submission).collect();
    let found = write_cursors(tx, me, &unwritten, Expected::Written).await?;
    let totals = totals(tx, &unwritten, &found).await?;
    let repeats = unwritten.iter().zip(&found).filter(|(_, row)| row.is_some()).map(|(submission, _)| *submission);
    claims::undo(tx, &repeats.collect::<Vec<_>>()).await?;
    rows.iter_mut().filter(|row| row.is_none()).zip(found).for_each(|(slot, row)| *slot = row);
    Ok(totals)
}

async fn write(tx: &mut Connection, me: &Identity, writings: &mut [Writing<'_>]) -> Result<()> {
    parking::settle(tx, writings).await?;
    parking::park(tx, writings).await?;
    tracking::record(tx, writings).await?;
    rules::record(tx, writings).await?;
    tally::save(tx, &Vec::from_iter(writings.iter().map(|it| (&it.submission.instance, &it.tally)))).await?;
    write_runs(tx, me, writings).await?;
    for Submission { instance, losses, .. } in Vec::from_iter(writings.iter().map(|writing| writing.submission)) {
        for loss in losses {
            let target = format!("offsets {} to {} of {instance}, which Kafka discarded unread", loss.first, loss.last);
            let actor = Actor { name: me.node.clone(), note: None };
            let mut audit = Audit::new(&actor, "records_lost", Some(&instance.queue), target);
            audit.write(tx, loss.last - loss.first + 1).await?;
        }
    }
    Ok(())
}

/// The row of each cursor that was as expected. The first of each queue brings the queue's totals.
async fn write_cursors(
    tx: &mut Connection,
    me: &Identity,
    submissions: &[&Submission],
    expected: Expected,
) -> Result<Vec<Option<Row>>> {
    let write = |(index, Submission { instance, checkpoint, fingerprint, .. }): (usize, &&Submission)| {
        let sql = Sql::new(
            "UPDATE cursors SET sequence = ?, next_offset = ?, finished = ?, memo = ?, report = ?, owner = ?,
             lease_until = ?, hold_next = NULLIF(hold_next, ?) WHERE queue = ? AND part = ? AND epoch = ?",
        )
        .bind(checkpoint.sequence)
        .bind(checkpoint.cursor.next)
        .bind(finished_json(&checkpoint.cursor))
        .bind(json(&checkpoint.memo))
        .bind(json(&checkpoint.report))
        .bind((!checkpoint.release).then_some(&*me.process))
        .bind(Value::Now(if checkpoint.release { 0 } else { millis(me.lease) }))
        .bind(checkpoint.held)
        .at(instance)
        .bind(checkpoint.epoch.0);
        let mut sql = match expected {
            Expected::Written => sql.push("AND sequence = ?"),
            Expected::Quiet | Expected::QuietAndFree => {
                let sql = sql.push("AND retry_rows + hold_rows + waiting_rows = 0 AND version = ?");
                sql.bind(checkpoint.version).push("AND sequence < ?")
            }
            Expected::Earlier => sql
                .push("AND (? = 1 OR (SELECT q.ordering FROM queues q WHERE q.name = ?) = ?)")
                .bind(checkpoint.parks.is_empty())
                .bind(&instance.queue)
                .bind(fingerprint.columns().1)
                .push("AND sequence < ?"),
        }
        .bind(checkpoint.sequence);
        if expected == Expected::QuietAndFree {
            let free = "AND EXISTS (SELECT 1 FROM cursors f WHERE f.queue = ? AND f.part = ? FOR UPDATE SKIP LOCKED)";
            sql = sql.push(free).at(instance);
        }
        let is_first = index == 0 || submissions[index - 1].instance.queue != instance.queue;
        let summed = is_first.then_some(&instance.queue);
        let sql = sql.push(
            "RETURNING generation, topic_id, version, paused_at, run_requested_at, hold_next, retry_rows, hold_rows,
             waiting_rows,",
        );
        sql.push(TOTALS).bind(summed).bind(summed)
    };
    let rows = tx.each(Vec::from_iter(submissions.iter().enumerate().map(write))).await?;
    Ok(rows.into_iter().map(|mut rows| rows.pop()).collect())
}

/// The totals of each queue that has a row among `rows`, from before this commit's changes.
async fn totals(tx: &mut Connection, submissions: &[&Submission], rows: &[Option<Row>]) -> Result<Totals> {
    let read = |row: &Row| -> Result<_> { Ok(row.get::<Option<u64>>("queue_rows")?.zip(row.get("queue_bytes")?)) };
    let mut known = HashMap::new();
    for (submission, row) in
        submissions.iter().zip(rows).filter_map(|(submission, row)| Some((submission, row.as_ref()?)))
    {
        known.entry(&submission.instance.queue).or_insert(read(row)?);
    }
    let missing: Vec<_> = known.iter().filter(|(_, total)| total.is_none()).map(|(queue, _)| *queue).collect();
    let asks = Vec::from_iter(missing.iter().map(|queue| Sql::new("SELECT").push(TOTALS).bind(*queue).bind(*queue)));
    for (queue, rows) in missing.into_iter().zip(tx.each(asks).await?) {
        known.insert(queue, rows.first().map(read).transpose()?.flatten());
    }
    Ok(known.into_iter().map(|(queue, total)| (queue.clone(), total.unwrap_or_default())).collect())
}

async fn write_runs(tx: &mut Connection, me: &Identity, writings: &[Writing<'_>]) -> Result<()> {
    // A run that changed twice is written once, as it stands.
    let (mut runs, mut kept) = (BTreeMap::new(), BTreeMap::new());
    for Submission { instance, checkpoint, keep_runs, .. } in writings.iter().map(|writing| writing.submission) {
        for run in &checkpoint.runs {
            let kind = variant_name(&run.kind);
            kept.insert(
                (instance, kind.clone()),
                if run.kind == RunKind::Instance { keep_runs.0 } else { keep_runs.1 },
            );
            let row: [Value; 9] = [
                (&instance.queue).into(),
                instance.partition.into(),
                kind.as_str().into(),
                run.fired_at.into(),
                run.started_at.into(),
                run.finished_at.into(),
                run.delivered.into(),
                run.failed.into(),
                me.node.as_str().into(),
            ];
            runs.insert((instance, kind, run.fired_at), row);
        }
    }
    tx.insert(
        "INSERT INTO runs (queue, part, kind, fired_at, started_at, finished_at, delivered, failed, node)",
        Vec::from_iter(runs.into_values()),
        "ON CONFLICT (queue, kind, part, fired_at) DO UPDATE SET finished_at = excluded.finished_at,
         delivered = excluded.delivered, failed = excluded.failed, node = excluded.node",
    )
    .await?;
    let prune = |((instance, kind), keep): ((&Instance, String), u32)| {
        let prune = Sql::new(
            "DELETE FROM runs WHERE queue = ? AND part = ? AND kind = ? AND fired_at <= (SELECT r.fired_at FROM runs r
             WHERE r.queue = ? AND r.part = ? AND r.kind = ? ORDER BY r.fired_at DESC LIMIT 1 OFFSET ?)",
        );
        prune.at(instance).bind(&*kind).at(instance).bind(&*kind).bind(keep)
    };
    tx.each(Vec::from_iter(kept.into_iter().map(prune))).await.map(drop)
}
