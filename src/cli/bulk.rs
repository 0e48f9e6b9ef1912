//! Previews a bulk action, asks, and then has the service act on exactly what was shown.

use anyhow::{Result, bail, ensure};
use reqwest::{Method, header::ACCEPT};

use super::{
    Client, Usage,
    output::{brief, can_ask, confirm, local_time, messages, number, printable, progress, tell},
};
use crate::{
    api::{NDJSON, Problem},
    model::{Filter, ParkedId, Status},
    ops::{BulkAction, BulkChunk, BulkRequest, BulkResult, Preview},
};

/// As in "would retry", and as in "Retried".
pub fn verbs(action: BulkAction) -> (&'static str, &'static str) {
    match action {
        BulkAction::Retry => ("retry", "Retried"),
        BulkAction::Hold => ("hold", "Held"),
        BulkAction::Delete => ("delete", "Deleted"),
        BulkAction::Reopen => ("reopen", "Reopened"),
        BulkAction::Edit => ("correct", "Corrected"),
        BulkAction::Undo => ("undo it for", "Undone for"),
        BulkAction::Note => ("add the note to", "Added the note to"),
        BulkAction::Assign => ("assign", "Assigned"),
    }
}

/// What is to be known about a selection beyond its count, as sentences.
pub fn remarks(action: BulkAction, preview: &Preview) -> Vec<String> {
    let waiting = preview.statuses.get(&Status::Waiting).filter(|_| action == BulkAction::Delete);
    let unchanged = match action {
        BulkAction::Undo => "cannot be: they have been sent, changed or purged since",
        _ => "would not change",
    };
    let counts = [
        (waiting.copied().unwrap_or(0), "of them have not failed, and are only waiting their turn"),
        (preview.behind, "of them wait behind the others"),
        (preview.unchanged, unchanged),
        (preview.unreadable, "cannot be read or cannot take the change"),
    ];
    counts.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{} {what}.", number(*count))).collect()
}

/// The first of the messages, with what an edit would change, and the first that it cannot read.
pub fn show_sample(preview: &Preview) {
    for sampled in &preview.sample {
        let message = &sampled.message;
        let key = message.business_key.as_deref().or(message.key.as_deref()).unwrap_or("no key");
        let about = if sampled.differences.is_empty() { message.error.as_deref().unwrap_or_default() } else { "" };
        let line = format!("  {}  {}  {}  {}", message.id, brief(key, 40), message.status.as_str(), brief(about, 80));
        tell(printable(line.trim_end()));
        for difference in &sampled.differences {
            let path = difference.path.as_ref().map(|path| format!("{path}: ")).unwrap_or_default();
            tell(printable(&format!("      {path}{:?} -> {:?}", difference.before, difference.after)));
        }
    }
    for unreadable in &preview.problems {
        tell(printable(&format!("  {}  is left alone: {}", unreadable.id, brief(&unreadable.problem, 200))));
    }
}

/// Asks whether to go ahead with a preview, and gives the request its selection.
pub fn agree(request: &mut BulkRequest, previewed: BulkResult) -> Result<()> {
    let mut plan = format!("{} {}", verbs(request.action).0, messages(previewed.count));
    if request.filter != Filter::default() {
        plan += &format!(" with {}", request.filter);
    }
    if request.retry {
        plan += " and retry them";
    }
    plan += &request.at.map(|at| format!(" at {}", local_time(at))).unwrap_or_default();
    let preview = previewed.preview.unwrap_or_default();
    show_sample(&preview);
    let remarks: String = remarks(request.action, &preview).iter().map(|remark| format!(" {remark}")).collect();
    if !can_ask() {
        return Err(Usage(format!("this would {plan}.{remarks} Add --yes to go ahead")).into());
    }
    request.selection = previewed.selection;
    confirm(&format!("This will {plan}.{remarks} Go ahead?"))
}

/// Gives the result, and the messages that were acted on.
pub async fn run(client: &Client, mut request: BulkRequest, yes: bool) -> Result<(BulkResult, Vec<ParkedId>)> {
    if request.dry_run || !(yes || request.selection.is_some()) {
        let trial = BulkRequest { dry_run: true, ..request.clone() };
        let previewed: BulkResult = client.post(&["parked", "bulk"], &trial).await?;
        if request.dry_run || previewed.count == 0 {
            return Ok((previewed, Vec::new()));
        }
        agree(&mut request, previewed)?;
    }
    let start = client.request(Method::POST, client.url(&["parked", "bulk"])).header(ACCEPT, NDJSON).json(&request);
    let mut response = client.send(start).await?;
    let (bar, mut unread) = (progress(verbs(request.action).1, 0), Vec::new());
    let (mut result, mut done, mut is_complete) = (BulkResult::default(), Vec::new(), false);
    while let Some(bytes) = response.chunk().await.map_err(|error| client.explain(error))? {
        unread.extend_from_slice(&bytes);
        while let Some(end) = unread.iter().position(|byte| *byte == b'\n') {
            let line: Vec<_> = unread.drain(..=end).collect();
            let Ok(BulkChunk { so_far, total, ids }) = serde_json::from_slice(&line) else {
                bail!(serde_json::from_slice::<Problem>(&line)?.detail);
            };
            is_complete = so_far.count + so_far.skipped == total;
            bar.set_length(total);
            bar.set_position(so_far.count + so_far.skipped);
            result = BulkResult { preview: result.preview.or(so_far.preview), ..so_far };
            done.extend(ids);
        }
    }
    let by = if result.stopped { "someone stopped the action" } else { "the service stopped" };
    ensure!(is_complete, "{by} after {}; run the command again for the rest", messages(result.count));
    Ok((result, done))
}
