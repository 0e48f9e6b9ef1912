//! The `directory` source. A file is moved aside only once each of its messages is in Kafka or parked.
//!
//! The position in the file under way is saved with the cursor, so neither a stop nor a failed move repeats it.

use std::{
    collections::HashSet,
    time::{Duration, SystemTime},
};

use super::{
    batches::BatchSize,
    folder::{self, Entry, LISTING_LIMIT, Refusals},
    forward::Output,
    session::{Halted, SourceSession},
};
use crate::{
    config::DirectorySource,
    model::{Condition, FilePosition},
};

/// The most bytes that are read to be parked, unless `max_message_size` is higher.
const PARK_LIMIT: u64 = 64 << 20;
/// A file system that hangs for this long is reported.
const DISK_LIMIT: Duration = Duration::from_secs(60);

pub async fn read(session: &SourceSession<'_>, source: &DirectorySource) -> Result<(), Halted> {
    let (mut output, mut refusals, mut outcome) = (None, Refusals::new(), Condition::Idle);
    // A crash may have left marks, which the first run must clear even if it finds no file.
    if session.runner.settings.exactly_once {
        output = Some(session.output().await?);
    }
    loop {
        if let Some(due) = session.due_run(&source.schedule) {
            outcome =
                run(session, source, &mut output, &mut refusals).await?.map_or(Condition::Idle, Condition::Unreadable);
            session.finish_run(due);
        }
        if !session.rest(&outcome).await? {
            return Ok(());
        }
    }
}

/// Sends the files that are finished by now. Says why, if it passed one over.
async fn run(
    session: &SourceSession<'_>,
    source: &DirectorySource,
    output: &mut Option<Output>,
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
        let mut rest = &listing.files[..];
        while let Some(file) = rest.first() {
            let output = match &mut *output {
                Some(output) => output,
                none => none.insert(session.output().await?),
            };
            if source.is_whole() && matches!(output, Output::Once(_)) {
                rest = &rest[send_together(session, source, output, rest).await?..];
                continue;
            } else if let Some(refusal) = send(session, source, output, file, largest).await? {
                listing.passed_over = Some(file.passed_over(&refusal));
                refusals.insert(file.clone(), refusal);
            }
            rest = &rest[1..];
        }
        if listing.files.len() < LISTING_LIMIT {
            if let Some(output) = output.as_mut().filter(|_| listing.passed_over.is_none() && !listing.has_unfinished) {
                output.forget(|_| true).await?;
            }
            return Ok(listing.passed_over.map(|reason| session.fit_to_show(reason)));
        }
    }
}

/// Says why, if the file cannot be cut into lines or rows. A file that changes meanwhile is left for a later run.
async fn send(
    session: &SourceSession<'_>,
    source: &DirectorySource,
    output: &mut Output,
    file: &Entry,
    largest: u64,
) -> Result<Option<String>, Halted> {
    let (begun, own) = (session.pending.lock().memo.file.clone().filter(|at| at.is_in(&file.start())), file.clone());
    if !source.is_whole() {
        let (at, format, size) = (begun.unwrap_or_else(|| file.start()), source.format.clone(), output.batch_size());
        let from = at.clone();
        let mut open = match session.unless_told(on_disk(move || own.open(&from, format.as_ref(), largest))).await?? {
            Some(Ok(open)) => open,
            unopened => return Ok(unopened.and_then(Result::err)),
        };
        note_position(session, at).await?;
        while !open.is_at_end {
            let read = on_disk(move || Ok(open.next_batch(size)?.map(|batch| (batch, open))));
            let Some((batch, rest)) = session.unless_told(read).await?? else { return Ok(None) };
            session.forward(output, batch).await?;
            note_position(session, rest.position()).await?;
            open = rest;
        }
        output.forget(|_| true).await?;
    } else if begun.is_none_or(|at| at.bytes != at.size) {
        let Some(whole) = session.unless_told(on_disk(move || own.whole())).await?? else { return Ok(None) };
        session.forward(output, vec![whole]).await?;
        note_position(session, FilePosition { bytes: file.size, ..file.start() }).await?;
    }
    let (file, done) = (file.clone(), source.done_directory.clone());
    on_disk(move || file.move_to(&done)).await?;
    session.pending.lock().memo.file = None;
    Ok(None)
}

/// With `exactly_once` it is saved at once, since only the latest messages are known by their marks.
async fn note_position(session: &SourceSession<'_>, at: FilePosition) -> Result<(), Halted> {
    session.pending.lock().memo.file = Some(at);
    if session.runner.settings.exactly_once { session.save().await } else { Ok(()) }
}

/// Sends the first of `files` whole in one transaction, and says how many. Their marks stand in for a position.
async fn send_together(
    session: &SourceSession<'_>,
    source: &DirectorySource,
    output: &mut Output,
    files: &[Entry],
) -> Result<usize, Halted> {
    // No more than a plain batch, since `DISK_LIMIT` is for all of them together.
    let (mut taken, mut bytes) = (Vec::new(), 0);
    while let Some(file) = files.get(taken.len()).filter(|_| BatchSize::PLAIN.has_room(taken.len(), bytes)) {
        bytes += file.size;
        taken.push(file.clone());
    }
    let (count, done) = (taken.len(), source.done_directory.clone());
    let read = on_disk(move || {
        let read = taken.into_iter().filter_map(|file| Some(file.whole().transpose()?.map(|whole| (whole, file))));
        read.collect::<Result<(Vec<_>, Vec<_>), _>>()
    });
    let (messages, sent) = session.unless_told(read).await??;
    let marks = HashSet::<_>::from_iter(sent.iter().map(Entry::mark));
    session.forward(output, messages).await?;
    on_disk(move || sent.iter().try_for_each(|file| file.move_to(&done))).await?;
    output.forget(|mark| marks.contains(mark)).await.map(|()| count)
}

async fn on_disk<T: Send + 'static>(call: impl FnOnce() -> Result<T, String> + Send + 'static) -> Result<T, Halted> {
    match tokio::time::timeout(DISK_LIMIT, tokio::task::spawn_blocking(call)).await {
        Ok(Ok(result)) => result.map_err(Halted::Fault),
        Ok(Err(error)) => Err(Halted::Fault(error.to_string())),
        Err(_) => Err(Halted::Fault(format!("the file system did not answer within {DISK_LIMIT:?}; check its mount"))),
    }
}
