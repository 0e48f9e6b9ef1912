//! `siding track`

use std::io::IsTerminal as _;

use anyhow::Result;
use reqwest::Method;

use super::{
    arguments::Track,
    client::Client,
    output::{self, optional, printable, printable_block},
};
use crate::{
    expr,
    model::{TrackedEvent, TrackedMessage, variant_name},
};

pub async fn run(client: &Client, Track { search, queue, payload, paging }: Track) -> Result<()> {
    if payload {
        let response = client.send(client.request(Method::GET, client.url(&["tracking", &search, "payload"]))).await?;
        let bytes = response.bytes().await.map_err(|error| client.explain(error))?;
        return match std::io::stdout().is_terminal() {
            true => output::write(printable_block(&expr::readable(&bytes, None)).as_bytes()),
            false => output::write(&bytes),
        };
    }
    let page = client.list(&["tracking"], &[("search", Some(search)), ("queue", queue)], &paging).await?;
    let nothing = "No tracked message has that value or id. One that is still in Kafka is not tracked yet.";
    client.print_page(&page, nothing, |messages| messages.iter().map(story).collect::<Vec<_>>().join("\n\n"))
}

fn story(message: &TrackedMessage) -> String {
    let TrackedMessage { id, queue, partition, offset, .. } = message;
    let search = optional(message.search.as_ref().map(|search| format!("{}  ", printable(search))));
    let endpoint = optional(message.endpoint.as_ref().map(|endpoint| format!(", for {endpoint}")));
    let mut lines = vec![format!("{search}{id}  ({}, offset {offset}{endpoint})", queue.instance(*partition))];
    for TrackedEvent { event, at, detail } in &message.events {
        let line = format!("  {at}  {:9}  {}", variant_name(event), printable(&optional(detail.as_ref())));
        lines.push(line.trim_end().into());
    }
    if let Some((parked, status)) = message.parked_id.zip(message.parked_status).filter(|(_, status)| status.is_open())
    {
        lines.push(format!("  It is parked as {}: siding parked show {parked}", status.as_str()));
    }
    lines.join("\n")
}
