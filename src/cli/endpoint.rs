//! `siding endpoint` and `siding systems`.

use anyhow::Result;
use serde_json::json;

use super::{
    Client,
    arguments::{Endpoint, EndpointControl, Paging},
    output::{brief, moment, number, optional, relative, table},
};
use crate::{
    model::{EndpointStatus, Glob, InterfaceStatus, variant_name},
    ops::Page,
};

pub async fn run(client: &Client, command: Endpoint) -> Result<()> {
    let (EndpointControl { name, note }, until, action, done) = match command {
        Endpoint::Pause { control, until } => (control, until, "pause", "Paused"),
        Endpoint::Resume(control) => (control, None, "resume", "Resumed"),
    };
    let mut body = until.map_or_else(|| json!({ "note": note }), |until| json!({ "note": note, "until": until }));
    let until = optional(until.map(|until| format!(" until {} ({})", moment(until), relative(until))));
    if Glob::new(&name).literal().is_some() {
        let status: EndpointStatus = client.post(&["endpoints", &name, action], &body).await?;
        return client.print(&status, format!("{done} end point {}{until}.", status.name));
    }
    body["pattern"] = name.into();
    let matched: Page<EndpointStatus> = client.post(&["endpoints", action], &body).await?;
    let names = Vec::from_iter(matched.items.iter().map(|endpoint| &*endpoint.name));
    let noun = if names.len() == 1 { "end point" } else { "end points" };
    client.print(&matched, format!("{done} {noun} {}{until}.", names.join(", ")))
}

pub async fn systems(client: &Client, paging: &Paging) -> Result<()> {
    let page = client.list::<InterfaceStatus>(&["systems"], &(), paging).await?;
    let row = |it: &InterfaceStatus| {
        [
            brief(&it.system, 40),
            brief(&it.interface, 40),
            it.queue.to_string(),
            variant_name(&it.state),
            format!("{:.1}", it.delivered_per_second),
            number(it.last_hour.delivered),
            number(it.parked.hold),
            number(it.parked.retry),
            number(it.parked.waiting),
            it.last_delivered_at.map_or_else(|| "never".into(), relative),
        ]
    };
    client.print_page(&page, "No message has named a system or an interface yet.", |all| {
        let headings = [
            "SYSTEM",
            "INTERFACE",
            "QUEUE",
            "STATE",
            ">A SECOND",
            ">LAST HOUR",
            ">HOLD",
            ">RETRY",
            ">WAITING",
            "LAST DELIVERY",
        ];
        table(headings, all.iter().map(row))
    })
}
