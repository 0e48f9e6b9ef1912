//! `siding parked show`: one message, and what would move it.

use std::io::{self, IsTerminal as _};

use anyhow::Result;
use bytes::Bytes;
use reqwest::Method;

use super::{
    Client,
    output::{self, brief, moment, number, optional, printable, printable_block, relative, table},
};
use crate::{
    api::TOMBSTONE_HEADER,
    expr,
    model::{AuditEntry, ParkedDetail, Status, Try},
};

const PAYLOAD_SHOWN: usize = 4096;

/// `None` for a tombstone.
pub async fn payload(client: &Client, id: i64, revision: Option<u32>) -> Result<Option<Bytes>> {
    let request = client.request(Method::GET, client.url(&["parked", &id.to_string(), "payload"]));
    let response = client.send(request.query(&[("revision", revision)])).await?;
    let is_null = response.headers().contains_key(TOMBSTONE_HEADER);
    Ok(Some(response.bytes().await.map_err(|error| client.explain(error))?).filter(|_| !is_null))
}

pub async fn payload_only(client: &Client, id: i64, revision: Option<u32>) -> Result<()> {
    let bytes = payload(client, id, revision).await?.unwrap_or_default();
    if io::stdout().is_terminal() {
        return output::write(printable_block(&expr::readable(&bytes, None)).as_bytes());
    }
    output::write(&bytes)
}

pub async fn run(client: &Client, id: i64, revision: Option<u32>) -> Result<()> {
    let detail: ParkedDetail = client.get(&["parked", &id.to_string()]).await?;
    if client.json {
        return output::json(&detail);
    }
    let revision = revision.unwrap_or(detail.message.revision);
    let value = payload(client, id, Some(revision)).await?;
    output::say(facts(&detail))?;
    if !detail.history.is_empty() {
        let row = |attempt: &Try| {
            let said = brief(attempt.error.as_deref().or(attempt.reply.as_deref()).unwrap_or_default(), 100);
            let (took, outcome) = (format!("{} ms", attempt.duration_ms), attempt.outcome.as_str().into());
            let rule = optional(attempt.rule.as_ref().map(|rule| rule.told()));
            [moment(attempt.started_at), took, attempt.revision.to_string(), outcome, said, rule]
        };
        let tries = table(["TRIED", ">TOOK", ">REVISION", "OUTCOME", "ANSWER", "RULE"], detail.history.iter().map(row));
        output::say(format!("\n{tries}"))?;
    }
    if !detail.audit.is_empty() {
        let row = |entry: &AuditEntry| {
            let (id, with) = (optional(entry.action_id), (entry.count > 1).then(|| brief(&entry.target, 100)));
            [
                moment(entry.at),
                entry.action.clone(),
                id,
                entry.actor.clone(),
                optional(with),
                optional(entry.note.as_ref()),
            ]
        };
        let actions = table(["WHEN", "ACTION", ">ID", "WHO", "AMONG", "NOTE"], detail.audit.iter().map(row));
        output::say(format!("\n{actions}"))?;
    }
    let Some(value) = value else { return output::say(format!("\nPayload, revision {revision}: null (a tombstone)")) };
    output::say(format!("\nPayload, revision {revision}, {} bytes:", number(value.len())))?;
    output::write(printable_block(&expr::readable(&value[..value.len().min(PAYLOAD_SHOWN)], None)).as_bytes())?;
    if value.len() > PAYLOAD_SHOWN {
        output::say(format!("… for all of it: siding parked show {id} --payload --revision {revision}"))?;
    }
    Ok(())
}

fn facts(detail: &ParkedDetail) -> String {
    let (message, id) = (&detail.message, detail.message.id);
    let next = match (message.status, detail.behind, detail.due_at) {
        (Status::Hold, ..) => Some(format!("siding parked edit {id} --retry, or siding parked retry|delete {id}")),
        (Status::Deleted, ..) => Some(format!("siding parked reopen {id}, to bring it back")),
        (Status::Retry, None, Some(due)) => {
            Some(format!("it is due {}; siding parked retry {id} sends it now", relative(due)))
        }
        _ => None,
    };
    let cut = |text: &Option<String>| text.as_deref().map(|text| brief(text, 200));
    let mut facts = vec![
        (
            "Message",
            Some(format!("{id}, from offset {} of {}", message.offset, message.queue.instance(message.partition))),
        ),
        ("Status", Some(message.status.as_str().into())),
        ("Behind", detail.behind.map(|head| format!("message {head}, which must be delivered or deleted first"))),
        ("Tries", Some(message.tries.to_string())),
        ("Parked", Some(format!("{} ({})", moment(message.parked_at), relative(message.parked_at)))),
        ("Key", cut(&message.key)),
        ("Business", cut(&message.business_key).filter(|_| message.business_key != message.key)),
        ("Assignee", cut(&message.assignee)),
        ("Note", message.note.clone()),
        ("System", cut(&message.system)),
        ("Interface", cut(&message.interface)),
        ("End point", message.endpoint.as_ref().map(ToString::to_string)),
    ];
    for header in &detail.headers {
        let value = cut(&header.value).unwrap_or_else(|| "(null)".into());
        facts.push(("Header", Some(format!("{}: {value}", brief(&header.name, 200)))));
    }
    facts.push(("Error", message.error.clone()));
    let named = detail.error_fields.iter().map(|it| format!("{} = {}", it.field.path(), brief(&it.value, 200)));
    facts.extend(named.map(|field| ("Field", Some(field))));
    facts.extend([("Rule", message.rule.clone()), ("Advice", detail.advice.clone())]);
    facts.extend([("Group", message.error_group.clone()), ("Next", next)]);
    let lines = facts.into_iter().filter_map(|(label, value)| Some(format!("{label:10} {}", printable(&value?))));
    lines.collect::<Vec<_>>().join("\n")
}
