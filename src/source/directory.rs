//! The `directory` source. A file is moved aside only once each of its messages is in Kafka or parked.
//!
//! The position in the file under way is saved with the cursor, so neither a stop nor a failed move repeats it.

use std::time::{Duration, SystemTime};

use tokio::time::sleep;

use super::{
    folder::{self, Entry, LISTING_LIMIT},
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
    let (mut producer, mut outcome) = (None, Condition::Idle);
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
            outcome = run(session, source, &mut producer).await?.map_or(Condition::Idle, Condition::Unreadable);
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
) -> Result<Option<String>, Halted> {
    let (before, largest) =
        (SystemTime::now() - source.min_age, session.runner.settings.max_message_size.max(PARK_LIMIT));
    loop {
        let settings = source.clone();
        let mut listing = session.unless_told(on_disk(move || folder::list(&settings, before, largest))).await??;
        // The file under way goes first, even if an older one has turned up, since there is one position.
        let begun = session.pending.lock().memo.file.clone();
        listing.files.sort_by_key(|file| !begun.as_ref().is_some_and(|at| at.is_in(&file.start())));
        for file in &listing.files {
            let producer = match &mut *producer {
                Some(producer) => producer,
                none => none.insert(session.producer().await?),
            };
            send(session, source, producer, file, largest).await?;
        }
        if listing.files.len() < LISTING_LIMIT {
            return Ok(listing.passed_over.map(|reason| session.fit_to_show(reason)));
        }
    }
}

async fn send(
    session: &SourceSession<'_>,
    source: &DirectorySource,
    producer: &Producer,
    file: &Entry,
    largest: u64,
) -> Result<(), Halted> {
    let begun = session.pending.lock().memo.file.clone().filter(|at| at.is_in(&file.start()));
    // An empty file is a message too, though its start is its end.
    let mut is_sent = begun.as_ref().is_some_and(|at| at.bytes == at.size);
    let mut at = begun.unwrap_or_else(|| file.start());
    while !is_sent {
        let (file, from, by_lines) = (file.clone(), at.clone(), source.lines);
        let read = on_disk(move || match by_lines {
            true => file.lines(from, largest),
            false => Ok(file.whole()?.map(|whole| (vec![whole], FilePosition { bytes: file.size, ..from }))),
        });
        let Some((batch, end)) = session.unless_told(read).await?? else { return Ok(()) };
        session.forward(producer, batch, Condition::Running).await?;
        (is_sent, at) = (end.bytes == end.size, end);
        session.pending.lock().memo.file = Some(at.clone());
    }
    let (file, done) = (file.clone(), source.done_directory.clone());
    on_disk(move || file.move_to(&done)).await?;
    session.pending.lock().memo.file = None;
    Ok(())
}

async fn on_disk<T: Send + 'static>(call: impl FnOnce() -> Result<T, String> + Send + 'static) -> Result<T, Halted> {
    match tokio::time::timeout(DISK_LIMIT, tokio::task::spawn_blocking(call)).await {
        Ok(Ok(result)) => result.map_err(Halted::Fault),
        Ok(Err(error)) => Err(Halted::Fault(error.to_string())),
        Err(_) => Err(Halted::Fault(format!("the file system did not answer within {DISK_LIMIT:?}; check its mount"))),
    }
}
