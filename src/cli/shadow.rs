//! `siding serve --shadow` and `siding shadow report`

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context as _, Result};

use super::{
    client::Client,
    config_files,
    output::{self, brief, messages, moment, number, optional, table},
};
use crate::{
    app,
    config::Shadow,
    model::{RecordPlace, ShadowHeld, ShadowKey, ShadowQueue, ShadowReport, ShadowRoute},
    node,
};

pub async fn serve(files: &[PathBuf], once_and_watch: (bool, bool), json: bool) -> Result<ExitCode> {
    let folder =
        tempfile::TempDir::with_prefix("siding-shadow-").context("cannot make a folder for the shadow's database")?;
    let settings = node::load_shadow(&config_files(files), &Shadow::new(folder.path()))?;
    app::serve(settings, once_and_watch, |report| print(&report, json)).await
}

pub async fn report(client: &Client) -> Result<()> {
    print(&client.get(&["shadow"]).await?, client.json)
}

fn print(report: &ShadowReport, json: bool) -> Result<()> {
    if json {
        return output::json(report);
    }
    let queues = Vec::from_iter(report.queues.iter().map(of_queue));
    output::say(format!("This is a shadow: nothing was sent.\n\n{}", queues.join("\n\n")))
}

fn places(examples: &[RecordPlace]) -> String {
    Vec::from_iter(examples.iter().map(|it| format!("{}:{}", it.partition, it.offset))).join(" ")
}

fn of_queue(queue: &ShadowQueue) -> String {
    let unread = queue.lag.map_or("an unknown number".into(), number);
    let mut parts = vec![format!(
        "{}: {} read since {}, and {unread} unread",
        queue.queue,
        messages(queue.read),
        moment(queue.since)
    )];
    let route = |ShadowRoute { address, endpoint, would_send, would_skip, would_hold }: &ShadowRoute| {
        let [system, interface] = [&address.system, &address.interface].map(|name| name.clone().unwrap_or("-".into()));
        let route = address.route.map_or("none".into(), |number| number.to_string());
        [
            system,
            interface,
            route,
            optional(endpoint.as_ref()),
            number(*would_send),
            number(*would_skip),
            number(*would_hold),
        ]
    };
    let held = |ShadowHeld { error, rule, count, examples, .. }: &ShadowHeld| {
        [number(*count), places(examples), optional(rule.as_ref()), brief(error, 300)]
    };
    let key = |ShadowKey { key, count }: &ShadowKey| {
        [brief(key, 60), number(*count), format!("{}%", 100 * count / queue.read.max(1))]
    };
    if !queue.routes.is_empty() {
        parts.push(table(
            ["SYSTEM", "INTERFACE", ">ROUTE", "END POINT", ">SEND", ">SKIP", ">HOLD"],
            queue.routes.iter().map(route),
        ));
    }
    if !queue.held.is_empty() {
        parts.push(table([">WOULD BE HELD", "PARTITION:OFFSET", "RULE", "WHY"], queue.held.iter().map(held)));
    }
    if queue.without_lane > 0 {
        let (count, examples) = (messages(queue.without_lane), places(&queue.without_lane_examples));
        parts
            .push(format!("With no lane, and so in no order: {count}, such as {examples}. `order_by` gives them one."));
    }
    if !queue.busiest_keys.is_empty() {
        let count = if queue.are_keys_exact { ">MESSAGES" } else { ">AT LEAST" };
        parts.push(table(["BUSIEST KEY", count, ">SHARE"], queue.busiest_keys.iter().map(key)));
    }
    parts.join("\n\n")
}
