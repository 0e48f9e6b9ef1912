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
    Alert, EndpointState, EndpointStatus, ErrorGroup, PartitionState, PartitionStatus, QueueStatus, Timestamp, roughly,
    variant_name,
};

const ALERTS_SHOWN: usize = 10;
const GROUPS_SHOWN: u64 = 5;

#[derive(Serialize)]
struct Status {
    queues: Vec<QueueStatus>,
    endpoints: Vec<EndpointStatus>,
    alerts: Vec<Alert>,
}

pub async fn run(client: &Client) -> Result<()> {
    let all = Paging { limit: u64::MAX, after: None };
    let status = Status {
        queues: client.list(&["queues"], &(), &all).await?.items,
        endpoints: client.list(&["endpoints"], &(), &all).await?.items,
        alerts: client.list(&["alerts"], &(), &all).await?.items,
    };
    let failed: i64 = status.queues.iter().map(|queue| queue.parked.hold + queue.parked.retry).sum();
    let mut causes = None;
    if failed > 0 && !client.json {
        let (failures, largest) = ([("status", "retry,hold")], Paging { limit: GROUPS_SHOWN, after: None });
        causes = Some(causes_of(&client.list(&["error-groups"], &failures, &largest).await?.items, failed));
    }
    let mut sections = vec![overview(&status.queues), endpoints(&status.endpoints)];
    let concerns: Vec<_> = [stoppages(&status), causes, alerts(&status.alerts)].into_iter().flatten().collect();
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
        if queue.partitions.is_empty() {
            let mut row: [String; 12] = Default::default();
            (row[0], row[1]) = (name.clone(), mode.clone());
            row[3] = if queue.error.is_some() { "error" } else { "starting" }.into();
            rows.push(row);
        }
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
        let subject = format!("end point {}", endpoint.name);
        entries.push(entry(&subject, &variant_name(&endpoint.state), endpoint.since, endpoint.reason.as_deref()));
    }
    for queue in &status.queues {
        let is_told =
            |error: &&str| queue.partitions.iter().any(|it| it.reason.as_ref().is_some_and(|it| it.contains(error)));
        let error = queue.error.as_deref().filter(|error| !is_told(error));
        entries.extend(error.map(|error| entry(&queue.name, "error", None, Some(error))));
        entries.extend(queue.warning.as_deref().map(|warning| entry(&queue.name, "warning", None, Some(warning))));
        // Partitions that stand still for one reason are told once.
        for alike in queue.partitions.chunk_by(|a, b| (a.state, &a.reason) == (b.state, &b.reason)) {
            let PartitionStatus { state, reason, since, instance, parked, .. } = &alike[0];
            let subject = match alike {
                [_] => instance.clone(),
                _ if alike.len() == queue.partitions.len() => queue.name.to_string(),
                _ => format!("{instance} to {}", alike[alike.len() - 1].instance),
            };
            match (state, reason) {
                (PartitionState::Running | PartitionState::Idle, None) => {}
                (PartitionState::Idle, Some(_)) if parked.total() == 0 => {}
                (PartitionState::Running | PartitionState::Idle, Some(reason)) => {
                    entries.push(format!("  {subject}: {}", printable(reason)));
                }
                _ => entries.push(entry(&subject, &variant_name(state), *since, reason.as_deref())),
            }
        }
    }
    (!entries.is_empty()).then(|| format!("Not moving\n{}", entries.join("\n")))
}

fn causes_of(groups: &[ErrorGroup], failed: i64) -> String {
    let width = groups.first().map_or(0, |largest| number(largest.count).len());
    let line = |group: &ErrorGroup| {
        format!(
            "  {:>width$} in {}: {}\n",
            number(group.count),
            group.queues.join(","),
            printable(&brief(&group.example, 100))
        )
    };
    let lines: String = groups.iter().map(line).collect();
    format!(
        "{} failed or on hold\n{lines}  To work through them: siding parked groups",
        messages(failed.unsigned_abs())
    )
}

fn alerts(alerts: &[Alert]) -> Option<String> {
    let told =
        |alert: &Alert| entry(&alert.subject, &variant_name(&alert.kind), Some(alert.opened_at), Some(&alert.message));
    let mut entries: Vec<_> = alerts.iter().take(ALERTS_SHOWN).map(told).collect();
    if alerts.len() > ALERTS_SHOWN {
        entries.push(format!("  and {} more: siding status --json", alerts.len() - ALERTS_SHOWN));
    }
    (!entries.is_empty()).then(|| format!("Alerts\n{}", entries.join("\n")))
}
