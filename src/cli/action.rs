//! `siding audit` and `siding parked action`: what has been done, and how far it came.

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use super::{
    Client,
    arguments::{Audit, Paging},
    output::{self, brief, moment, number, optional, table},
};
use crate::{
    model::{ActedMessage, ActionProgress, ActionRecord, ActionState, AuditEntry, AuditFilter, variant_name},
    ops::Page,
};

fn standing(progress: ActionProgress) -> String {
    let (count, total) = (number(progress.count), number(progress.total));
    format!("{}: {count} of {total}", variant_name(&progress.state))
}

pub async fn audit(client: &Client, Audit { queue, actor, action, period, format, paging }: Audit) -> Result<()> {
    let filter = AuditFilter { queue, actor, action, since: period.since, until: period.until };
    if let Some(format) = format {
        return client.download(&["audit", format.file()], &filter).await;
    }
    let page = client.list(&["audit"], &filter, &paging).await?;
    let is_filtered = filter.actor.is_some() || filter.action.is_some() || filter.since.or(filter.until).is_some();
    let row = |entry: &AuditEntry| {
        let AuditEntry { at, actor, action, queue, target, count, note, .. } = entry.clone();
        let mut named = Vec::from_iter(entry.parked_ids.iter().map(ToString::to_string));
        named.extend((!named.is_empty() && count > named.len() as i64).then(|| "…".into()));
        let state = entry.progress.filter(|progress| progress.state != ActionState::Done).map(standing);
        let action = entry.retry_at.map_or(action.clone(), |at| {
            format!("{action} {} {}", if entry.action == "pause" { "until" } else { "at" }, moment(at))
        });
        let (id, target, note) = (optional(entry.action_id), brief(&target, 120), brief(&optional(note), 120));
        [moment(at), actor, action, id, optional(queue), number(count), optional(state), target, named.join(","), note]
    };
    client.print_page(&page, if is_filtered { "No entry matches." } else { "The audit trail is empty." }, |entries| {
        let headings = ["WHEN", "WHO", "ACTION", ">ID", "QUEUE", ">COUNT", "STATE", "ON", "MESSAGES", "NOTE"];
        table(headings, entries.iter().map(row))
    })
}

#[derive(Serialize)]
struct Shown {
    #[serde(flatten)]
    record: ActionRecord,
    messages: Page<ActedMessage>,
}

pub async fn show(client: &Client, id: i64, stop: bool, paging: &Paging) -> Result<()> {
    let id = id.to_string();
    let record: ActionRecord = match stop {
        true => client.post(&["actions", &id, "stop"], &json!({})).await?,
        false => client.get(&["actions", &id]).await?,
    };
    let messages = client.list(&["actions", &id, "messages"], &[(); 0], paging).await?;
    if client.json {
        return output::json(&Shown { record, messages });
    }
    let ActionRecord { at, actor, action, target, progress, .. } = record;
    let (target, at, standing) = (output::printable(&target), moment(at), standing(progress));
    output::say(format!("Action {id}: {action} of {target}\nBy {actor} at {at}; {standing}\n"))?;
    let row = |message: &ActedMessage| {
        let (instance, status) = (message.queue.instance(message.partition), message.status.as_str().into());
        [message.id.to_string(), instance.to_string(), message.offset.to_string(), status, message.revision.to_string()]
    };
    client.print_page(&messages, "It has taken no message.", |messages| {
        table([">ID", "INSTANCE", ">OFFSET", "STATUS BEFORE", ">REVISION BEFORE"], messages.iter().map(row))
    })
}
