//! `siding track`

use std::io::IsTerminal as _;

use anyhow::Result;
use reqwest::Method;

use super::{
    Usage,
    arguments::{ExportFormat, Period, Track, TrackCommand},
    client::Client,
    output::{self, optional, printable, printable_block},
    reconcile,
};
use crate::{
    expr,
    model::{TrackedEvent, TrackedMessage, TrackedPage, variant_name},
    ops::{Page, PeriodQuery, ReconcileQuery, TrackedFilter},
};

pub async fn run(client: &Client, Track { command, search, queue, payload, edited, paging }: Track) -> Result<()> {
    let search = match (command, search) {
        (None, search) => search.unwrap_or_default(),
        (Some(_), Some(_)) => return Err(Usage("give a value to search for, or a command, and not both".into()).into()),
        (Some(TrackCommand::Export { period: Period { since, until }, system, interface, status, format }), _) => {
            let format = format.unwrap_or(if client.json { ExportFormat::Jsonl } else { ExportFormat::Csv });
            let filter = TrackedFilter { queue: queue.clone(), since, until, system, interface, status };
            client.download(&["tracking", format.file()], &filter).await?;
            let gaps = client.request(Method::GET, client.url(&["tracking", "gaps"])).query(&PeriodQuery {
                queue,
                since,
                until,
            });
            client.fetch::<Page<String>>(gaps).await?.items.iter().for_each(|gap| output::tell(printable(gap)));
            return Ok(());
        }
        (Some(TrackCommand::Reconcile { file, column, period: Period { since, until }, format }), _) => {
            return reconcile::run(client, &file, ReconcileQuery { column, queue, since, until }, format).await;
        }
    };
    if payload {
        return print_payload(client, &search, edited).await;
    }
    let mut page = client.list(&["tracking"], &[("search", Some(&search)), ("queue", queue.as_ref())], &paging).await?;
    if page.items.is_empty() && paging.after.is_none() {
        let found = first_page(client, &search, queue.as_deref()).await?;
        if found.items.is_empty() {
            let spots: String = found.blind_spots.iter().map(|spot| format!("\n  - {}", printable(spot))).collect();
            return client
                .print(&found, format!("No tracked message has that value or id. It may still have come, if{spots}"));
        }
        page = Page { items: found.items, next: found.next };
    }
    client
        .print_page(&page, "There are no more.", |messages| messages.iter().map(story).collect::<Vec<_>>().join("\n\n"))
}

async fn first_page(client: &Client, search: &str, queue: Option<&str>) -> Result<TrackedPage> {
    let mut url = client.url(&["tracking"]);
    url.query_pairs_mut().append_pair("search", search).extend_pairs(queue.map(|queue| ("queue", queue)));
    client.fetch(client.request(Method::GET, url)).await
}

async fn print_payload(client: &Client, id: &str, edited: bool) -> Result<()> {
    let mut url = client.url(&["tracking", id, "payload"]);
    url.set_query(edited.then_some("edited=true"));
    let response = client.send(client.request(Method::GET, url)).await?;
    let bytes = response.bytes().await.map_err(|error| client.explain(error))?;
    if !edited && first_page(client, id, None).await?.items.iter().any(|it| it.id == id && it.revision > 0) {
        output::tell("This is the payload as it was received. It was edited afterwards: add --edited for that one.");
    }
    match std::io::stdout().is_terminal() {
        true => output::write(printable_block(&expr::readable(&bytes, None)).as_bytes()),
        false => output::write(&bytes),
    }
}

fn story(message: &TrackedMessage) -> String {
    let TrackedMessage { id, queue, partition, offset, .. } = message;
    let search = optional(message.search.as_ref().map(|search| format!("{}  ", printable(search))));
    let endpoint = optional(message.endpoint.as_ref().map(|endpoint| format!(", for {endpoint}")));
    let mut lines = vec![format!("{search}{id}  ({}, offset {offset}{endpoint})", queue.instance(*partition))];
    for TrackedEvent { event, at, detail, revision } in &message.events {
        let revision = optional(revision.map(|revision| format!("revision {revision}  ")));
        let line = format!("  {at}  {:9}  {revision}{}", variant_name(event), printable(&optional(detail.as_ref())));
        lines.push(line.trim_end().into());
    }
    let others = Some(message.other_values.join(", ")).filter(|others| !others.is_empty());
    for (label, value) in [
        ("Its other records", others.map(|it| output::brief(&it, 300))),
        ("Receipt", message.receipt.clone()),
        ("SHA-256 of what was sent", message.sha256.clone()),
    ] {
        lines.extend(value.map(|value| format!("  {label}: {}", printable(&value))));
    }
    if message.revision > 0 {
        let command = optional(message.edited_payload_size.map(|_| format!(": siding track {id} --payload --edited")));
        lines.push(format!("  It was edited, and revision {} replaces what was received{command}", message.revision));
    }
    if let Some((parked, status)) = message.parked_id.zip(message.parked_status).filter(|(_, status)| status.is_open())
    {
        lines.push(format!("  It is parked as {}: siding parked show {parked}", status.as_str()));
    }
    lines.join("\n")
}
