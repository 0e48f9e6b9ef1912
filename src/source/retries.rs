//! Sends a source's parked messages again. One that makes several is sent only if each of them can be.

use std::collections::HashMap;

use super::{
    batches::{BatchSize, Batches},
    message::SourceMessage,
    session::SourceSession,
    writer::Unwritten,
};
use crate::{
    config::Origin,
    model::{Claimed, Mark, ParkedId, Record},
    store::Stored,
};

/// One result for each row.
pub async fn send(
    session: &SourceSession<'_>,
    rows: &[Claimed],
    mut stored: HashMap<ParkedId, Stored>,
) -> Vec<Result<(), Unwritten>> {
    let mark = |row: &Claimed| Mark::of([session.store.id().to_owned(), format!("{}-{}", row.id.0, row.revision)]);
    let parked = Vec::from_iter(rows.iter().map(|row| (mark(row), row.revision, stored.remove(&row.id))));
    let settings = session.runner.settings.clone();
    let convert = move || {
        let format = if let Origin::Directory(source) = &settings.origin { source.format.as_ref() } else { None };
        let convert = |(mark, revision, stored): (Mark, u32, Option<Stored>)| {
            let missing =
                || SourceMessage::faulty(Record::default(), "its payload is missing from the database".into());
            let messages = stored.map(|stored| SourceMessage::from_parked(stored.record, revision, format));
            messages
                .unwrap_or_else(|| vec![missing()])
                .into_iter()
                .map(move |it| SourceMessage { mark: Some(mark), ..it })
        };
        Vec::from_iter(parked.into_iter().flat_map(convert))
    };
    let (messages, mut results) = (tokio::task::spawn_blocking(convert).await.unwrap_or_default(), HashMap::new());
    let mut batches = Batches::new(messages, session.runner.splitting.clone(), BatchSize::PLAIN);
    while let Ok(Some(batch)) = batches.next_batch().await {
        results.extend(send_batch(session, &batch).await);
    }
    let cut_short = || Err(Unwritten::Outage("its conversion was cut short".into()));
    rows.iter().map(|row| results.remove(&mark(row)).unwrap_or_else(cut_short)).collect()
}

async fn send_batch(session: &SourceSession<'_>, batch: &[SourceMessage]) -> Vec<(Mark, Result<(), Unwritten>)> {
    let writer = &session.runner.writer;
    let mut encoded = writer.encode(&Vec::from_iter(batch)).await.into_iter();
    let (mut results, mut groups) = (Vec::new(), Vec::new());
    for messages in batch.chunk_by(|one, other| one.mark == other.mark) {
        let Some(mark) = messages[0].mark else { continue };
        let records = Vec::from_iter(encoded.by_ref().take(messages.len()));
        match records.into_iter().map(|record| Ok((mark, record?))).collect::<Result<Vec<_>, Unwritten>>() {
            Ok(records) => groups.push((mark, records)),
            Err(unwritten) => results.push((mark, Err(unwritten))),
        }
    }
    let slices = Vec::from_iter(groups.iter().map(|(_, records)| &records[..]));
    let written = if session.runner.settings.exactly_once && !slices.is_empty() {
        let mut once = session.retry_writer.lock().await;
        let written = once.get_or_insert_with(|| writer.once("retry", session.store)).write_groups(&slices).await;
        written.into_iter().map(|result| result.map_err(Unwritten::from)).collect()
    } else {
        writer.write_groups(&slices).await
    };
    results.extend(groups.iter().map(|(mark, _)| *mark).zip(written));
    results
}
