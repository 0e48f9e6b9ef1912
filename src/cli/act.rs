//! The commands of `siding parked` that act on messages, by their ids or by a filter.

use std::{process::ExitCode, time::Duration};

use anyhow::Result;
use serde::Serialize;

use super::{
    Client, Usage,
    arguments::{Confirming, Selection},
    bulk::{self, verbs},
    client::Refusal,
    exit_status,
    output::{local_time, messages, printable, tell},
    wait::{self, Waited},
};
use crate::{
    model::{Action, Filter, ParkedDetail, ParkedId, ParkedMessage, Undoable},
    ops::{ActionRequest, BulkAction, BulkRequest, BulkResult, NAMED_LIMIT, NamedMessage},
};

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    result: BulkResult,
    #[serde(flatten)]
    waited: Option<Waited>,
}

/// Completes `request` with the messages that the flags choose, and carries it out.
pub async fn on_selection(
    client: &Client,
    request: BulkRequest,
    Selection { ids, limit, confirming, filter }: Selection,
    patience: Option<Duration>,
) -> Result<ExitCode> {
    let named = ids.into_iter().map(|id| NamedMessage { id: ParkedId(id), revision: None });
    let request = BulkRequest { filter: filter.into(), messages: named.collect(), limit, ..request };
    run(client, request, confirming, patience).await
}

/// With `patience`, it waits for the outcomes until nothing has moved for that long.
pub async fn run(
    client: &Client,
    request: BulkRequest,
    Confirming { dry_run, yes, selection, note }: Confirming,
    patience: Option<Duration>,
) -> Result<ExitCode> {
    let (request, is_named) =
        (BulkRequest { dry_run, selection, note, ..request.clone() }, !request.messages.is_empty());
    if !is_named && request.filter == Filter::default() && request.action_id.is_none() && request.selection.is_none() {
        let (action, example) = (request.action.as_str(), "such as --queue cqin or --error-group GROUP");
        return Err(Usage(format!("say which messages to {action}: give ids, or a filter {example}")).into());
    }
    // An edit is worth a look even by ids, and no other action is.
    let (result, ids) = match is_named && request.action != BulkAction::Edit && request.selection.is_none() {
        true => by_ids(client, request.clone()).await?,
        false => bulk::run(client, request.clone(), yes).await?,
    };
    report(client, &request, result, ids, patience).await
}

/// Says what came of a request, and of the messages `ids` that it acted on.
pub async fn report(
    client: &Client,
    request: &BulkRequest,
    result: BulkResult,
    ids: Vec<ParkedId>,
    patience: Option<Duration>,
) -> Result<ExitCode> {
    let ((verb, past), many) = (verbs(request.action), messages(result.count));
    let mut text = match (request.dry_run, request.action, request.at.map(local_time)) {
        (true, ..) => format!("Would {verb} {many}."),
        (_, BulkAction::Retry, Some(at)) => format!("{many} will be retried at {at}."),
        (_, _, Some(at)) => format!("{past} {many}, to be retried at {at}."),
        _ if request.retry => format!("{past} and retried {many}."),
        _ => format!("{past} {many}."),
    };
    for (count, why) in [(result.left.changed, "that had changed meanwhile"), (result.left.being_sent, "being sent")] {
        if count > 0 {
            text += &format!(" Left {} {why}.", messages(count));
        }
    }
    let preview = result.preview.clone().unwrap_or_default();
    text.extend(bulk::remarks(request.action, &preview).iter().map(|remark| format!(" {remark}")));
    let mut waited = None;
    if let Some(patience) = patience.filter(|_| !request.dry_run) {
        text += &format!(" {}", waited.insert(wait::outcomes(client, ids, patience).await?));
    }
    if !client.json && (request.dry_run || preview.unreadable > 0) {
        bulk::show_sample(&preview);
    }
    let undo = result.action_id.filter(|_| result.count > 0 && Undoable::of(request.action.as_str()).is_some());
    let is_whole = request.messages.is_empty() || result.skipped + preview.unreadable == 0;
    client.print(&Report { result, waited }, text)?;
    if let Some(id) = undo.filter(|_| !client.json && waited.is_none()) {
        tell(format!("To take it back: siding parked undo {id}"));
    }
    Ok(exit_status(is_whole && waited.is_none_or(|waited| waited.all_delivered())))
}

pub async fn one(client: &Client, action: Action, id: ParkedId, request: &ActionRequest) -> Result<ParkedMessage> {
    client.post(&["parked", &id.to_string(), action.as_str()], request).await
}

/// `None`, with the reason told, if the message is missing or its state forbids it.
fn unless_refused<T>(answer: Result<T>) -> Result<Option<T>> {
    match answer {
        Err(error) if error.downcast_ref::<Refusal>().is_some_and(|refusal| [404, 409].contains(&refusal.status)) => {
            tell(format!("error: {}", printable(&error.to_string())));
            Ok(None)
        }
        answer => answer.map(Some),
    }
}

/// A message that is refused does not stop the others, which make one action for each thousand.
async fn by_ids(client: &Client, request: BulkRequest) -> Result<(BulkResult, Vec<ParkedId>)> {
    let mut ids = Vec::from_iter(request.messages.iter().map(|one| one.id));
    ids.sort_unstable();
    ids.dedup();
    if let (&[id], Some(action), false) = (&ids[..], request.action.of_status(), request.dry_run) {
        let asked = ActionRequest { note: request.note, revision: None, at: request.at };
        let done = unless_refused(one(client, action, id, &asked).await)?;
        let (count, action_id) = (u64::from(done.is_some()), done.as_ref().and_then(|message| message.action_id));
        let result = BulkResult { count, skipped: 1 - count, action_id, ..BulkResult::default() };
        return Ok((result, Vec::from_iter(done.map(|message| message.id))));
    }
    let mut fitting = Vec::new();
    for id in &ids {
        fitting.extend(unless_refused(would_apply(client, request.action, *id).await)?);
    }
    let mut chunks = Vec::from_iter(fitting.chunks(NAMED_LIMIT));
    if request.action == BulkAction::Delete {
        // Once a lane's first message is deleted, those behind it may be sent.
        chunks.reverse();
    }
    let (mut total, mut done) = (BulkResult::default(), Vec::new());
    for chunk in chunks {
        let (result, ids) =
            bulk::run(client, BulkRequest { messages: chunk.to_vec(), ..request.clone() }, true).await?;
        total = BulkResult { count: total.count + result.count, ..result };
        done.extend(ids);
    }
    Ok((BulkResult { skipped: ids.len() as u64 - total.count, ..total }, done))
}

async fn would_apply(client: &Client, action: BulkAction, id: ParkedId) -> Result<NamedMessage> {
    let message = client.get::<ParkedDetail>(&["parked", &id.to_string()]).await?.message;
    if action.of_status().is_none_or(|action| action.applies_to().contains(&message.status)) {
        return Ok(NamedMessage { id, revision: None });
    }
    let detail =
        format!("message {id} has the status {}, to which {} does not apply", message.status.as_str(), action.as_str());
    Err(Refusal { status: 409, detail }.into())
}
