//! A source's side of the checkpoint conversation: it renews the lease, parks, and retries what operators ask for.
//!
//! A source has one cursor row, as partition 0. Its parked rows have no lane, so none of them stops another message.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures_util::{StreamExt as _, stream::FuturesUnordered};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::{
    batches::BatchSize,
    retries,
    session::{Lease, PendingCheckpoint, SourceSession},
    writer::Unwritten,
};
use crate::{
    codec,
    grouping::Words,
    model::{
        Checkpoint, Claim, Claimed, Cursor, Due, Epoch, OutcomeKind, Park, ParkedId, Settlement, Standing, Status,
        Timestamp, Try, millis,
    },
    store::{Detail, Diagnoses, Fingerprint, Reply, Store, Stored, Submission},
};

/// How stale the count and the position in a file may be. A store with one node has a far longer lease.
const SAVE_EVERY: Duration = Duration::from_secs(1);
const SAVE_AGAIN: Duration = Duration::from_millis(250);
const RETRY_ROWS: usize = 200;
/// Longer than the producer for retries waits for Kafka.
const CLAIM_LASTS: Duration = Duration::from_secs(30);
const AFTER_OUTAGE: Duration = Duration::from_secs(5);

type Settled = Vec<(Settlement, Try)>;

/// Returns when fenced, or once `done` and everything is saved.
pub async fn keep(session: &SourceSession<'_>, store: &Store, epoch: Epoch, done: &CancellationToken) {
    let (settings, mut retrying) = (&session.runner.settings, FuturesUnordered::new());
    let mut next = Checkpoint { epoch, ..Checkpoint::default() };
    let (mut settled, mut claims) = (Settled::new(), Vec::new());
    loop {
        next.sequence += 1;
        next.release = done.is_cancelled() && retrying.is_empty() && claims.is_empty();
        let checkpoint = Checkpoint { claims: std::mem::take(&mut claims), ..next.clone() };
        let (submission, committed) = {
            let mut pending = session.pending.lock();
            (
                Arc::new(submission(session, &mut pending, checkpoint, std::mem::take(&mut settled))),
                pending.committed.take(),
            )
        };
        let (asked, reply) = loop {
            let asked = Instant::now();
            // The store reports its own faults.
            match store.save(submission.clone()).await {
                Ok(reply) => break (asked, reply),
                Err(_) => sleep(SAVE_AGAIN).await,
            }
        };
        let Some(Reply { saved, stored }) = reply.filter(|_| !next.release) else { return };
        next.version = saved.controls.version;
        session.lease.send_replace(Lease {
            lease_until: asked + store.lease(),
            paused: saved.controls.paused,
            full: saved.queue_rows >= settings.max_parked || saved.queue_bytes >= settings.max_parked_bytes,
            run_requested_at: saved.controls.run_requested_at,
        });
        committed.map(|committed| committed.send(()));

        if !saved.claimed.is_empty() {
            retrying.push(retry(session, saved.claimed, stored));
        } else if retrying.is_empty() && !saved.controls.paused && !session.stop.is_cancelled() {
            let now = Timestamp::now();
            let claim = |due| Claim {
                due: Due { at: now, ..due },
                rows: RETRY_ROWS,
                bytes: BatchSize::PLAIN.bytes,
                lasts: CLAIM_LASTS,
            };
            claims.extend(saved.due.into_iter().find(|due| due.at <= now).map(claim));
        }
        if claims.is_empty() {
            tokio::select! {
                Some(results) = retrying.next() => settled = results,
                () = done.cancelled(), if retrying.is_empty() => {}
                () = session.written.notified() => {}
                () = session.runner.changed.notified() => {}
                () = sleep(SAVE_EVERY.min(store.lease() / 3)) => {}
            }
        }
    }
}

fn submission(
    session: &SourceSession,
    pending: &mut PendingCheckpoint,
    mut checkpoint: Checkpoint,
    settled: Settled,
) -> Submission {
    let (settings, mut details, mut tries) = (&session.runner.settings, HashMap::new(), HashMap::new());
    for mut message in pending.parks.drain(..) {
        let (fault, record) = (message.fault.take(), message.into_parked());
        let standing = Standing {
            status: Status::Hold,
            tries: 1,
            due_at: Timestamp::ZERO,
            endpoint: None,
            breaks: 0,
            setbacks: 0,
            failures: 0,
        };
        checkpoint.parks.push(Park { offset: record.offset, lane: None, size: record.size(), standing });
        let error = fault.map(|fault| session.fit_to_show(session.runner.writer.hide_values_of(&record, fault)));
        let diagnosis = error.as_deref().map(|error| Box::new(Words::diagnosis(error)));
        let tries = vec![attempt(Timestamp::now(), OutcomeKind::Invalid, 0, error)];
        let [system, interface, _] = codec::labels(&record);
        let (system, interface) = (system.or(settings.system.clone()), interface.or(settings.interface.clone()));
        details.insert(record.offset, Detail { record, system, interface, tries, diagnosis, ..Detail::default() });
    }
    let mut diagnoses = Diagnoses::default();
    for (settlement, attempt) in settled {
        diagnoses.of_rows.extend(attempt.error.as_deref().map(|error| (settlement.id, Words::diagnosis(error))));
        tries.insert(settlement.id, vec![attempt]);
        checkpoint.settlements.push(settlement);
    }
    let (cursor, memo, report) = (Cursor::at(pending.taken), pending.memo.clone(), pending.report.clone());
    Submission {
        instance: session.runner.instance(),
        fingerprint: Arc::new(Fingerprint::Source),
        checkpoint: Checkpoint { cursor, memo, report, ..checkpoint },
        details,
        tries,
        diagnoses,
        tracking_events: None,
        losses: Vec::new(),
        endpoints: Arc::new([]),
        keep_runs: (0, 0),
    }
}

fn attempt(started_at: Timestamp, outcome: OutcomeKind, revision: u32, error: Option<String>) -> Try {
    Try {
        started_at,
        duration_ms: millis(Timestamp::now().since(started_at)),
        outcome,
        revision,
        error,
        reply: None,
        rule: None,
        proof: None,
    }
}

async fn retry(session: &SourceSession<'_>, rows: Vec<Claimed>, stored: HashMap<ParkedId, Stored>) -> Settled {
    let started_at = Timestamp::now();
    let records: HashMap<_, _> = stored.iter().map(|(id, stored)| (*id, stored.record.clone())).collect();
    let results = retries::send(session, &rows, stored).await;
    let hidden =
        |id, fault| records.get(&id).iter().fold(fault, |fault, it| session.runner.writer.hide_values_of(it, fault));
    let settle = |(Claimed { id, revision, standing, .. }, result): (Claimed, Result<(), Unwritten>)| {
        let (status, outcome, error) = match result {
            Ok(()) => (Status::Delivered, OutcomeKind::Delivered, None),
            Err(Unwritten::Invalid(fault)) => (Status::Hold, OutcomeKind::Invalid, Some(hidden(id, fault))),
            Err(Unwritten::Outage(cause)) => (Status::Retry, OutcomeKind::Unavailable, Some(cause)),
        };
        session.runner.sent.inc_by((status == Status::Delivered).into());
        let (tries, due_at) = (standing.tries + u32::from(status == Status::Hold), Timestamp::now() + AFTER_OUTAGE);
        let settlement =
            Settlement { id, lane: None, revision, standing: Standing { status, tries, due_at, ..standing } };
        (settlement, attempt(started_at, outcome, revision, error.map(|error| session.fit_to_show(error))))
    };
    rows.into_iter().zip(results).map(settle).collect()
}
