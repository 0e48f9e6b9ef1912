//! `siding parked retry|hold|delete|reopen`, by ids or by a filter.

use std::{process::ExitCode, time::Duration};

use anyhow::{Result, bail};
use reqwest::{Method, header::ACCEPT};
use serde::Serialize;
use serde_json::json;

use super::{
    Client, Usage,
    arguments::Selection,
    client::Refusal,
    exit_status,
    output::{can_ask, confirm, messages, printable, progress, tell},
    wait::{self, Waited},
};
use crate::{
    api::{NDJSON, Problem},
    model::{Action, Filter, ParkedDetail, ParkedId, ParkedMessage},
    ops::{BulkChunk, BulkRequest, BulkResult},
};

#[derive(Default, Serialize)]
pub struct Report {
    count: u64,
    skipped: u64,
    #[serde(flatten)]
    waited: Option<Waited>,
    #[serde(skip)]
    ids: Vec<ParkedId>,
}

fn past(action: Action) -> &'static str {
    match action {
        Action::Retry => "Retried",
        Action::Hold => "Held",
        Action::Delete => "Deleted",
        Action::Reopen => "Reopened",
    }
}

/// With `patience`, it waits for the outcomes until nothing has moved for that long.
pub async fn run(
    client: &Client,
    action: Action,
    selection: Selection,
    patience: Option<Duration>,
) -> Result<ExitCode> {
    let Selection { ids, limit, dry_run, yes, note, filter } = selection;
    let (filter, named) = (Filter::from(filter), !ids.is_empty());
    let mut report = if named {
        by_ids(client, action, ids, dry_run, note).await?
    } else if filter == Filter::default() {
        let example = "such as --queue cqin or --error-group GROUP";
        return Err(Usage(format!("say which messages to {}: give ids, or a filter {example}", action.as_str())).into());
    } else {
        by_filter(client, BulkRequest { action, filter, limit, dry_run, note }, yes).await?
    };
    let mut text = match dry_run {
        true => format!("Would {} {}.", action.as_str(), messages(report.count)),
        false => format!("{} {}.", past(action), messages(report.count)),
    };
    if !named && report.skipped > 0 {
        text += &format!(" Left {} being sent or changed meanwhile.", messages(report.skipped));
    }
    if let Some(patience) = patience.filter(|_| !dry_run) {
        let waited = wait::outcomes(client, std::mem::take(&mut report.ids), patience).await?;
        text += &format!(" {waited}");
        report.waited = Some(waited);
    }
    client.print(&report, text)?;
    Ok(exit_status(!(named && report.skipped > 0) && report.waited.is_none_or(|waited| waited.all_delivered())))
}

pub async fn one(client: &Client, action: Action, id: i64, note: Option<&str>) -> Result<ParkedMessage> {
    client.post(&["parked", &id.to_string(), action.as_str()], &json!({ "note": note })).await
}

/// A message that is refused does not stop the others.
async fn by_ids(
    client: &Client,
    action: Action,
    mut ids: Vec<i64>,
    dry_run: bool,
    note: Option<String>,
) -> Result<Report> {
    // A lane's first message goes last: once it is retried or deleted, those behind it may be sent.
    ids.sort_unstable_by(|a, b| b.cmp(a));
    ids.dedup();
    if action == Action::Hold {
        ids.reverse();
    }
    let mut report = Report::default();
    for id in ids {
        let done = if dry_run {
            would_apply(client, action, id).await
        } else {
            one(client, action, id, note.as_deref()).await
        };
        match done {
            Ok(message) => report.ids.push(message.id),
            Err(error)
                if error.downcast_ref::<Refusal>().is_some_and(|refusal| [404, 409].contains(&refusal.status)) =>
            {
                tell(format!("error: {}", printable(&error.to_string())));
                report.skipped += 1;
            }
            Err(error) if report.ids.is_empty() => return Err(error),
            Err(error) => return Err(error.context(format!("stopped at message {id}, after {}", report.ids.len()))),
        }
    }
    Ok(Report { count: report.ids.len() as u64, ..report })
}

async fn would_apply(client: &Client, action: Action, id: i64) -> Result<ParkedMessage> {
    let message = client.get::<ParkedDetail>(&["parked", &id.to_string()]).await?.message;
    if action.applies_to().contains(&message.status) {
        return Ok(message);
    }
    let detail =
        format!("message {id} has the status {}, to which {} does not apply", message.status.as_str(), action.as_str());
    Err(Refusal { status: 409, detail }.into())
}

async fn by_filter(client: &Client, mut request: BulkRequest, yes: bool) -> Result<Report> {
    if request.dry_run || !yes {
        let trial = BulkRequest { dry_run: true, ..request.clone() };
        let BulkResult { count, .. } = client.post(&["parked", "bulk"], &trial).await?;
        if request.dry_run || count == 0 {
            return Ok(Report { count, ..Report::default() });
        }
        let plan = format!("{} {} with {}", request.action.as_str(), messages(count), request.filter);
        if !can_ask() {
            return Err(Usage(format!("this would {plan}; add --yes to go ahead")).into());
        }
        confirm(&format!("This will {plan}. Go ahead?"))?;
        // No more than was agreed to, whatever has been parked since.
        request.limit = Some(count);
    }
    let start = client.request(Method::POST, client.url(&["parked", "bulk"])).header(ACCEPT, NDJSON).json(&request);
    let mut response = client.send(start).await?;
    let (bar, mut report, mut unread) = (progress(past(request.action), 0), Report::default(), Vec::new());
    let mut complete = false;
    while let Some(bytes) = response.chunk().await.map_err(|error| client.explain(error))? {
        unread.extend_from_slice(&bytes);
        while let Some(end) = unread.iter().position(|byte| *byte == b'\n') {
            let line: Vec<_> = unread.drain(..=end).collect();
            let Ok(BulkChunk { so_far: BulkResult { count, skipped }, total, ids }) = serde_json::from_slice(&line)
            else {
                bail!(serde_json::from_slice::<Problem>(&line)?.detail);
            };
            (report.count, report.skipped, complete) = (count, skipped, count + skipped == total);
            report.ids.extend(ids);
            bar.set_length(total);
            bar.set_position(count + skipped);
        }
    }
    anyhow::ensure!(
        complete,
        "the service stopped after {}; run the command again for the rest",
        messages(report.count)
    );
    Ok(report)
}
