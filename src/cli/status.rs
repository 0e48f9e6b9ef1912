//! `siding status`: how every queue stands, then what is not moving and what would free it.

use std::time::Duration;

use anyhow::Result;
use serde::Serialize;

use super::{
    Client,
    arguments::Paging,
    output::{brief, messages, number, optional, printable, relative, table},
};
use crate::model::{
    Alert, AlertKind, EndpointState, EndpointStatus, ErrorGroup, PartitionState, PartitionStatus, QueueStatus,
    SourceStatus, Timestamp, roughly, variant_name,
};

const ALERTS_SHOWN: usize = 10;
const GROUPS_SHOWN: u64 = 5;

#[derive(Serialize)]
struct Status {
    queues: Vec<QueueStatus>,
    endpoints: Vec<EndpointStatus>,
    sources: Vec<SourceStatus>,
    alerts: Vec<Alert>,
}

pub async fn run(client: &Client) -> Result<()> {
    let all = Paging { limit: u64::MAX, after: None };
    let status = Status {
        queues: client.list(&["queues"], &(), &all).await?.items,
        endpoints: client.list(&["endpoints"], &(), &all).await?.items,
        sources: client.list(&["sources"], &(), &all).await?.items,
        alerts: client.list(&["alerts"], &(), &all).await?.items,
    };
    let parked =
        status.queues.iter().map(|queue| queue.parked).chain(status.sources.iter().map(|source| source.parked));
    let failed: i64 = parked.map(|parked| parked.hold + parked.retry).sum();
    let mut causes = None;
    if failed > 0 && !client.json {
        let (failures, largest) = ([("status", "retry,hold")], Paging { limit: GROUPS_SHOWN, after: None });
        causes = causes_of(&client.list(&["error-groups"], &failures, &largest).await?.items, failed);
    }
    let mut sections = Vec::new();
    if !status.queues.is_empty() {
        sections.extend([overview(&status.queues), endpoints(&status.endpoints)]);
    }
    if !status.sources.is_empty() {
        sections.push(super::source::overview(&status.sources));
    }
    let concerns: Vec<_> =
        [stoppages(&status), causes, alerts(&status), warnings(&status.queues)].into_iter().flatten().collect();
    if concerns.is_empty() {
        sections.push("Nothing needs attention.".into());
    }
    sections.extend(concerns);
    client.print(&status, sections.join("\n\n"))
}

fn overview(queues: &[QueueStatus]) -> String {
    let partitions = || queues.iter().flat_map(|queue| &queue.partitions);
    let first_node = partitions().find_map(|partition| partition.node.as_ref());
    let several_nodes = partitions().any(|partition| partition.node.is_some() && partition.node.as_ref() != first_node);
    let mut rows = Vec::new();
    for queue in queues {
        let (name, mode) = (queue.name.to_string(), variant_name(&queue.mode));
        for (index, partition) in queue.partitions.iter().enumerate() {
            let once = |text: &String| if index == 0 { text.clone() } else { String::new() };
            let behind = partition.lag != Some(0);
            let age = partition.oldest_unread_at.filter(|_| behind).map(|time| roughly(Timestamp::now().since(time)));
            let left =
                partition.retention_left_seconds.filter(|_| behind).map(|left| roughly(Duration::from_secs(left)));
            rows.push([
                once(&name),
                once(&mode),
                partition.instance.clone(),
                variant_name(&partition.state),
                partition.lag.map_or_else(|| "?".into(), number),
                number(partition.parked.retry),
                number(partition.parked.hold),
                number(partition.parked.waiting),
                optional(age),
                optional(left),
                optional(partition.next_run_at.map(relative)),
                optional(partition.node.as_ref().filter(|_| several_nodes)),
            ]);
        }
    }
    let headings = [
        "QUEUE",
        "MODE",
        "INSTANCE",
        "STATE",
        ">LAG",
        ">RETRY",
        ">HOLD",
        ">WAITING",
        "OLDEST",
        "EXPIRES IN",
        "NEXT RUN",
        "NODE",
    ];
    table(headings, rows)
}

fn endpoints(endpoints: &[EndpointStatus]) -> String {
    let states = endpoints.iter().map(|endpoint| format!("{} {}", endpoint.name, variant_name(&endpoint.state)));
    format!("End points: {}", states.collect::<Vec<_>>().join(", "))
}

fn entry(subject: &str, state: &str, since: Option<Timestamp>, reason: Option<&str>) -> String {
    let lasted = optional(since.map(|since| format!(" for {}", roughly(Timestamp::now().since(since)))));
    format!("  {subject}: {state}{lasted}{}", optional(reason.map(|reason| format!("\n    {}", printable(reason)))))
}

fn stoppages(status: &Status) -> Option<String> {
    let mut entries = Vec::new();
    for endpoint in status.endpoints.iter().filter(|endpoint| endpoint.state != EndpointState::Up) {
        // Where a partition waits for it, that partition's reason says the same and more.
        let reason = endpoint.reason.as_deref().filter(|reason| !reasons(status).any(|told| told.contains(reason)));
        entries.push(entry(
            &format!("end point {}", endpoint.name),
            &variant_name(&endpoint.state),
            endpoint.since,
            reason,
        ));
    }
    for queue in &status.queues {
        let is_moving =
            |partition: &PartitionStatus| matches!(partition.state, PartitionState::Running | PartitionState::Idle);
        // Partitions that stand still for one reason are told once.
        for alike in queue.partitions.chunk_by(|a, b| (a.state, &a.reason) == (b.state, &b.reason)) {
            let subject = match alike {
                [only] => only.instance.clone(),
                [first, .., last] if alike.len() < queue.partitions.len() => {
                    format!("{} to {}", first.instance, last.instance)
                }
                _ => queue.name.to_string(),
            };
            let PartitionStatus { state, reason, since, .. } = &alike[0];
            if !is_moving(&alike[0]) {
                entries.push(entry(&subject, &variant_name(state), *since, reason.as_deref()));
            }
        }
        // The longest stopped lane stands for the others, which the causes count.
        let with_stopped_lane =
            queue.partitions.iter().filter(|partition| is_moving(partition) && partition.reason.is_some());
        if let Some(oldest) = with_stopped_lane.min_by_key(|partition| partition.since) {
            entries.push(entry(&oldest.instance, "partly stopped", oldest.since, oldest.reason.as_deref()));
        }
        let error = queue
            .error
            .as_deref()
            .filter(|error| !queue.partitions.iter().any(|it| it.reason.as_deref() == Some(error)));
        entries.extend(error.map(|error| entry(&queue.name, "error", None, Some(error))));
    }
    for SourceStatus { name, state, since, reason, .. } in status.sources.iter().filter(|it| it.reason.is_some()) {
        entries.push(entry(&format!("source {name}"), &variant_name(state), *since, reason.as_deref()));
    }
    section("Not moving", &entries)
}

fn reasons(status: &Status) -> impl Iterator<Item = &str> {
    let partitions = status.queues.iter().flat_map(|queue| &queue.partitions).map(|partition| &partition.reason);
    partitions.chain(status.sources.iter().map(|source| &source.reason)).filter_map(Option::as_deref)
}

fn section(heading: &str, entries: &[String]) -> Option<String> {
    (!entries.is_empty()).then(|| format!("{heading}\n{}", entries.join("\n")))
}

fn causes_of(groups: &[ErrorGroup], failed: i64) -> Option<String> {
    let width = groups.first().map_or(0, |largest| number(largest.count).len());
    let line = |ErrorGroup { count, queues, example, .. }: &ErrorGroup| {
        format!("  {:>width$} in {}: {}", number(*count), queues.join(","), brief(example, 100))
    };
    let mut entries: Vec<_> = groups.iter().map(line).collect();
    let command = if groups.is_empty() { "list" } else { "groups" };
    entries.push(format!("  To work through them: siding parked {command}"));
    section(&format!("{} failed or on hold", messages(failed.unsigned_abs())), &entries)
}

fn warnings(queues: &[QueueStatus]) -> Option<String> {
    let line = |queue: &QueueStatus| Some(format!("  {}: {}", queue.name, printable(queue.warning.as_ref()?)));
    section("Warnings", &queues.iter().filter_map(line).collect::<Vec<_>>())
}

fn alerts(status: &Status) -> Option<String> {
    let told = |alert: &Alert| {
        let is_repeat = matches!(alert.kind, AlertKind::MessagesHeld | AlertKind::MessagesFailing)
            || reasons(status).any(|told| alert.message.contains(told));
        let kind = variant_name(&alert.kind).replace('_', " ");
        entry(&alert.subject, &kind, Some(alert.opened_at), Some(&*alert.message).filter(|_| !is_repeat))
    };
    let mut entries: Vec<_> = status.alerts.iter().take(ALERTS_SHOWN).map(told).collect();
    if status.alerts.len() > ALERTS_SHOWN {
        entries.push(format!("  and {} more: siding alerts list", status.alerts.len() - ALERTS_SHOWN));
    }
    section("Alerts", &entries)
}
