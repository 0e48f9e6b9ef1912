//! `siding status`: how every queue stands, then what is not moving and what would free it.

use std::{cmp::Reverse, time::Duration};

use anyhow::Result;
use indexmap::IndexMap;

use super::{
    Client,
    arguments::Paging,
    output::{brief, messages, moment, number, optional, printable, relative, table},
    selection::Status,
};
use crate::model::{
    Alert, AlertKind, Cause, EndpointState, EndpointStatus, ErrorGroup, PartitionState, PartitionStatus, QueueName,
    QueueStatus, SourceStatus, TimedRetries, Timestamp, ValueTrouble, roughly, variant_name,
};

const ALERTS_SHOWN: usize = 10;
const GROUPS_SHOWN: usize = 5;
const SUBJECTS_SHOWN: usize = 5;

pub async fn run(client: &Client, patterns: &[String], only_problems: bool) -> Result<()> {
    let all = Paging { limit: u64::MAX, after: None };
    let mut status = Status {
        queues: client.list(&["queues"], &(), &all).await?.items,
        endpoints: client.list(&["endpoints"], &(), &all).await?.items,
        sources: client.list(&["sources"], &(), &all).await?.items,
        alerts: client.list(&["alerts"], &(), &all).await?.items,
    };
    status.keep_matching(patterns)?;
    let matching = status.queues.len();
    if only_problems {
        status.keep_problems();
    }
    let timed: i64 = timed_retries(&status).map(|(_, timed)| timed.count).sum();
    let failed = status.parked().map(|(_, parked)| parked.hold + parked.retry).sum::<i64>() - timed;
    let mut causes = None;
    if failed > 0 && !client.json {
        causes = causes_of(&largest_groups(client, &status, patterns.is_empty()).await?, failed);
    }
    let mut sections = Vec::new();
    if !status.queues.is_empty() {
        sections.push(overview(&status.queues));
        sections.extend((!status.endpoints.is_empty()).then(|| endpoints(&status.endpoints)));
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
    sections.extend(due_later(&status));
    if only_problems {
        sections.push(format!("Queues with a problem: {} of {}.", number(status.queues.len()), number(matching)));
    }
    client.print(&status, sections.join("\n\n"))
}

/// Over all queues, or else over those of `status` that have the most failed messages.
async fn largest_groups(client: &Client, status: &Status, of_all: bool) -> Result<Vec<ErrorGroup>> {
    let mut failing = Vec::from_iter(status.parked().filter(|(_, parked)| parked.hold + parked.retry > 0));
    failing.sort_by_key(|(_, parked)| Reverse(parked.hold + parked.retry));
    let queues =
        if of_all { vec![None] } else { failing.iter().take(GROUPS_SHOWN).map(|(name, _)| Some(&***name)).collect() };
    let (mut groups, largest) = (Vec::<ErrorGroup>::new(), Paging { limit: GROUPS_SHOWN as u64, after: None });
    for queue in queues {
        let failures = [("status", Some("retry,hold")), ("queue", queue)];
        groups.extend(client.list(&["error-groups"], &failures, &largest).await?.items);
    }
    groups.iter_mut().for_each(|group| group.count -= group.marks.timed as i64);
    groups.retain(|group| group.count > 0);
    groups.sort_by_key(|group| Reverse(group.count));
    groups.truncate(GROUPS_SHOWN);
    Ok(groups)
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
    let states =
        endpoints.iter().map(|EndpointStatus { name, state, last_tried_at, until, .. }| match (state, last_tried_at) {
            (EndpointState::Unknown, None) => format!("{name} unknown (it has not answered yet)"),
            (EndpointState::Unknown, Some(at)) => {
                format!("{name} unknown (it was down when last tried, {})", relative(*at))
            }
            _ => {
                format!("{name} {}{}", variant_name(state), optional(until.map(|at| format!(" until {}", moment(at)))))
            }
        });
    format!("End points: {}", states.collect::<Vec<_>>().join(", "))
}

fn entry(subject: &str, state: &str, since: Option<Timestamp>, reason: Option<&str>) -> String {
    let lasted = optional(since.map(|since| format!(" for {}", roughly(Timestamp::now().since(since)))));
    format!("  {subject}: {state}{lasted}{}", optional(reason.map(|reason| format!("\n    {}", printable(reason)))))
}

fn stoppages(status: &Status) -> Option<String> {
    let mut entries = Vec::new();
    let closed = Vec::from_iter(status.endpoints.iter().filter(|endpoint| endpoint.state.is_closed()));
    for EndpointStatus { name, state, since, reason, queues, last_tried_at, is_probed, .. } in &closed {
        // Where a partition waits for it and can wait for no other, that partition's reason says the same and more.
        let has_no_other =
            |queue: &QueueStatus| closed.iter().filter(|it| it.queues.contains(&queue.name)).count() == 1;
        let mut users = status.queues.iter().filter(|queue| queues.contains(&queue.name) && has_no_other(queue));
        let waits = |it: &PartitionStatus| {
            matches!(it.cause, Some(Cause::EndpointDown | Cause::EndpointPaused | Cause::EndpointClosed))
        };
        let is_told = users.any(|queue| queue.partitions.iter().any(waits));
        let unprobed = last_tried_at.filter(|_| *state == EndpointState::Down && !is_probed);
        let unprobed =
            optional(unprobed.map(|at| format!(" (last tried {}; nothing is being sent to it)", relative(at))));
        let reason = reason.as_ref().filter(|_| !is_told).map(|reason| format!("{reason}{unprobed}"));
        entries.push(entry(&format!("end point {name}"), &variant_name(state), *since, reason.as_deref()));
    }
    for EndpointStatus { name, troubled_values, .. } in &status.endpoints {
        for ValueTrouble { value, state, reason, since } in troubled_values.iter().filter(|it| it.since.is_some()) {
            let subject = format!("end point {name} for {:?}", brief(value, 60));
            entries.push(entry(&subject, &variant_name(state), *since, reason.as_deref()));
        }
    }
    // What stands still for one reason is told once, as when Kafka is away from hundreds of queues.
    let mut stopped = IndexMap::<_, (Vec<String>, _)>::new();
    for queue in &status.queues {
        let mut add = |subject, state, since, reason| {
            stopped.entry((state, reason)).or_insert((Vec::new(), since)).0.push(subject)
        };
        let is_moving =
            |partition: &PartitionStatus| matches!(partition.state, PartitionState::Running | PartitionState::Idle);
        for alike in queue.partitions.chunk_by(|a, b| (a.state, &a.reason) == (b.state, &b.reason)) {
            let subject = match alike {
                [only] => only.instance.clone(),
                [first, .., last] if alike.len() < queue.partitions.len() => {
                    format!("{} to {}", first.instance, last.instance)
                }
                _ => queue.name.to_string(),
            };
            let PartitionStatus { state, reason, since, .. } = &alike[0];
            if !is_moving(&alike[0]) && alike[0].cause != Some(Cause::RetryTimed) {
                add(subject, variant_name(state), *since, reason.as_deref());
            }
        }
        // The longest stopped lane stands for the others, which the causes count.
        let with_stopped_lane =
            queue.partitions.iter().filter(|partition| is_moving(partition) && partition.reason.is_some());
        if let Some(oldest) = with_stopped_lane.min_by_key(|partition| partition.since) {
            add(oldest.instance.clone(), "partly stopped".into(), oldest.since, oldest.reason.as_deref());
        }
        if queue.error.is_some() && queue.partitions.iter().all(|partition| partition.state != PartitionState::Error) {
            add(queue.name.to_string(), "error".into(), None, queue.error.as_deref());
        }
    }
    for ((state, reason), (subjects, since)) in stopped {
        let (shown, rest) = subjects.split_at(subjects.len().min(SUBJECTS_SHOWN));
        let more = optional((!rest.is_empty()).then(|| format!(" and {} more", number(rest.len()))));
        entries.push(entry(&(shown.join(", ") + &more), &state, since, reason));
    }
    for SourceStatus { name, state, since, reason, .. } in status.sources.iter().filter(|it| it.reason.is_some()) {
        entries.push(entry(&format!("source {name}"), &variant_name(state), *since, reason.as_deref()));
    }
    section("Not moving", &entries)
}

fn section(heading: &str, entries: &[String]) -> Option<String> {
    (!entries.is_empty()).then(|| format!("{heading}\n{}", entries.join("\n")))
}

fn causes_of(groups: &[ErrorGroup], failed: i64) -> Option<String> {
    let width = groups.first().map_or(0, |largest| number(largest.count).len());
    let line = |ErrorGroup { count, queues, name, .. }: &ErrorGroup| {
        format!("  {:>width$} in {}: {}", number(*count), queues.join(","), brief(name, 160))
    };
    let mut entries: Vec<_> = groups.iter().map(line).collect();
    let command = if groups.is_empty() { "list" } else { "groups" };
    entries.push(format!("  To work through them: siding parked {command}"));
    section(&format!("{} failed or on hold", messages(failed.unsigned_abs())), &entries)
}

fn timed_retries(status: &Status) -> impl Iterator<Item = (&QueueName, TimedRetries)> {
    let of_queues = status.queues.iter().filter_map(|queue| Some((&queue.name, queue.timed_retries?)));
    of_queues.chain(status.sources.iter().filter_map(|source| Some((&source.name, source.timed_retries?))))
}

fn due_later(status: &Status) -> Option<String> {
    let line = |(name, TimedRetries { count, first_at, last_at }): (&QueueName, TimedRetries)| {
        let last = optional((last_at != first_at).then(|| format!(", the last at {}", moment(last_at))));
        format!("  {name}: {} at {} ({}){last}", messages(count.unsigned_abs()), moment(first_at), relative(first_at))
    };
    let partitions = status.queues.iter().flat_map(|queue| &queue.partitions);
    let waits = partitions.filter(|partition| partition.cause == Some(Cause::RetryTimed)).filter_map(|partition| {
        Some(format!(
            "  {} waits until {} for message {}",
            partition.instance,
            moment(partition.retry_at?),
            partition.blocked_by?
        ))
    });
    section("To be retried at a set time", &Vec::from_iter(timed_retries(status).map(line).chain(waits)))
}

fn warnings(queues: &[QueueStatus]) -> Option<String> {
    let line = |queue: &QueueStatus| Some(format!("  {}: {}", queue.name, printable(queue.warning.as_ref()?)));
    section("Warnings", &queues.iter().filter_map(line).collect::<Vec<_>>())
}

fn alerts(status: &Status) -> Option<String> {
    let told = |alert: &Alert| {
        use AlertKind::*;
        // The sections above have these.
        let is_repeat = match alert.kind {
            MessagesHeld | MessagesFailing | PartitionBlocked | LaneStopped | SeekNeeded | QueueError => true,
            LimitReached => alert.queue.is_some(),
            _ => false,
        };
        let kind = variant_name(&alert.kind).replace('_', " ");
        entry(&alert.subject, &kind, Some(alert.opened_at), Some(&*alert.message).filter(|_| !is_repeat))
    };
    let mut pressing = Vec::from_iter(&status.alerts);
    pressing.sort_by_key(|alert| alert.kind.rank());
    let mut entries: Vec<_> = pressing.into_iter().take(ALERTS_SHOWN).map(told).collect();
    if status.alerts.len() > ALERTS_SHOWN {
        entries.push(format!("  and {} more: siding alerts list", status.alerts.len() - ALERTS_SHOWN));
    }
    section("Alerts", &entries)
}
