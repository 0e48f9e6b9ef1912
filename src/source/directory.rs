//! The `directory` source. A file is moved aside only once each of its messages is in Kafka or parked.
//!
//! The position in the file under way is saved with the cursor, so neither a stop nor a failed move repeats it.

use std::time::{Duration, SystemTime};

use tokio::time::sleep;

use super::{
    folder::{self, Entry, LISTING_LIMIT, Refusals},
    session::{Halted, SourceSession},
};
use crate::{
    config::DirectorySource,
    kafka::Producer,
    model::{Condition, FilePosition, Timestamp},
};

/// How often a source without a schedule looks, and how often one with a schedule reads the clock.
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// The most bytes that are read to be parked, unless `max_message_size` is higher.
const PARK_LIMIT: u64 = 64 << 20;
/// A file system that hangs for this long is reported.
const DISK_LIMIT: Duration = Duration::from_secs(60);

pub async fn read(session: &SourceSession<'_>, source: &DirectorySource) -> Result<(), Halted> {
    let (mut producer, mut refusals, mut outcome) = (None, Refusals::new(), Condition::Idle);
    loop {
        let (now, requested) = (Timestamp::now(), session.lease.borrow().run_requested_at);
        let is_due = {
            let pending = &mut *session.pending.lock();
            let next = pending.memo.instance.answered.and_then(|answered| source.schedule.next_after(answered));
            pending.report.next_firing_at = next;
            let is_asked = session.runner.once || requested != pending.memo.run_requested_at;
            is_asked || next.is_none_or(|next| next <= now)
        };
        if is_due {
            outcome = run(session, source, &mut producer, &mut refusals)
                .await?
                .map_or(Condition::Idle, Condition::Unreadable);
            let memo = &mut session.pending.lock().memo;
            (memo.instance.answered, memo.instance.last_started_at) = (Some(now), Some(now));
            memo.run_requested_at = requested;
        }
        match &outcome {
            Condition::Unreadable(reason) if session.runner.once => return Err(Halted::Fault(reason.clone())),
            _ if session.runner.once => return Ok(()),
            _ => session.report(outcome.clone()),
        }
        session.unless_told(sleep(LOOK_EVERY)).await?;
    }
}

/// Sends the files that are finished by now. Says why, if it passed one over.
async fn run(
    session: &SourceSession<'_>,
    source: &DirectorySource,
    producer: &mut Option<Producer>,
    refusals: &mut Refusals,
) -> Result<Option<String>, Halted> {
    let (before, largest) =
        (SystemTime::now() - source.min_age, session.runner.settings.max_message_size.max(PARK_LIMIT));
    loop {
        let (settings, mut known) = (source.clone(), std::mem::take(refusals));
        let list = on_disk(move || Ok((folder::list(&settings, &mut known, before, largest)?, known)));
        let (mut listing, known) = session.unless_told(list).await??;
        *refusals = known;
        // The file under way goes first, even if an older one has turned up, since there is one position.
        let begun = session.pending.lock().memo.file.clone();
        listing.files.sort_by_key(|file| !begun.as_ref().is_some_and(|at| at.is_in(&file.start())));
        for file in &listing.files {
            let producer = match &mut *producer {
                Some(producer) => producer,
                none => none.insert(session.producer().await?),
            };
            if let Some(refusal) = send(session, source, producer, file, largest).await? {
                listing.passed_over = Some(file.passed_over(&refusal));
                refusals.insert(file.clone(), refusal);
            }
        }
        if listing.files.len() < LISTING_LIMIT {
            return Ok(listing.passed_over.map(|reason| session.fit_to_show(reason)));
        }
    }
}

/// Says why, if the file cannot be split into lines. A file that changes meanwhile is left for a later run.
async fn send(
    session: &SourceSession<'_>,
    source: &DirectorySource,
    producer: &Producer,
    file: &Entry,
    largest: u64,
) -> Result<Option<String>, Halted> {
    let (begun, own) = (session.pending.lock().memo.file.clone().filter(|at| at.is_in(&file.start())), file.clone());
    if source.lines {
        let open = on_disk(move || own.lines(&begun.unwrap_or_default(), largest));
        let mut lines = match session.unless_told(open).await?? {
            Some(Ok(lines)) => lines,
            unopened => return Ok(unopened.and_then(Result::err)),
        };
        while !lines.is_at_end {
            let read = on_disk(move || Ok(lines.next_batch()?.map(|batch| (batch, lines))));
            let Some((batch, rest)) = session.unless_told(read).await?? else { return Ok(None) };
            session.forward(producer, batch, Condition::Running).await?;
            session.pending.lock().memo.file = Some(rest.position());
            lines = rest;
        }
    } else if begun.is_none_or(|at| at.bytes != at.size) {
        let Some(whole) = session.unless_told(on_disk(move || own.whole())).await?? else { return Ok(None) };
        session.forward(producer, vec![whole], Condition::Running).await?;
        session.pending.lock().memo.file = Some(FilePosition { bytes: file.size, ..file.start() });
    }
    let (file, done) = (file.clone(), source.done_directory.clone());
    on_disk(move || file.move_to(&done)).await?;
    session.pending.lock().memo.file = None;
    Ok(None)
}

async fn on_disk<T: Send + 'static>(call: impl FnOnce() -> Result<T, String> + Send + 'static) -> Result<T, Halted> {
    match tokio::time::timeout(DISK_LIMIT, tokio::task::spawn_blocking(call)).await {
        Ok(Ok(result)) => result.map_err(Halted::Fault),
        Ok(Err(error)) => Err(Halted::Fault(error.to_string())),
        Err(_) => Err(Halted::Fault(format!("the file system did not answer within {DISK_LIMIT:?}; check its mount"))),
    }
}
