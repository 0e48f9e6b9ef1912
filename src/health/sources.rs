//! How the sources that Siding runs stand, from their rows in the store, and when one needs a person.

use std::time::Duration;

use super::facts::rows_of;
use crate::{
    config::Source,
    model::{AlertKind, Condition, Remedy, SourceState, SourceStatus, Timestamp},
    parts::Parts,
    store::{AlertCondition, Outage, PartitionRow},
};

/// Long enough for a broker's restart or a takeover.
const PATIENCE: Duration = Duration::from_secs(60);

/// `rows` are in order.
pub fn status(parts: &Parts, rows: &[PartitionRow]) -> Vec<SourceStatus> {
    let outage = parts.store.outage();
    let of = |source: &Source| Some(of_source(source, rows_of(rows, &source.name).first()?, outage.as_ref()));
    parts.settings.sources.iter().filter_map(|source| of(source)).collect()
}

fn of_source(source: &Source, row: &PartitionRow, outage: Option<&Outage>) -> SourceStatus {
    let (name, report) = (&source.name, row.report.clone().unwrap_or_default());
    let (since, outage) = (Some(report.since), outage.filter(|_| row.is_ours || row.owner.is_none()));
    let (state, explanation, since): (_, Option<String>, _) = match report.condition {
        _ if !source.active => (SourceState::Inactive, Some("it has active = false in the configuration".into()), None),
        _ if row.paused_at.is_some() => (SourceState::Paused, Some("it is paused".into()), row.paused_at),
        _ if outage.is_some() => (SourceState::Error, outage.map(|it| it.error.to_string()), outage.map(|it| it.since)),
        _ if row.refusal.is_some() => (SourceState::Error, row.refusal.clone(), None),
        _ if row.owner.is_none() => {
            (SourceState::Unassigned, Some("no node runs it; one takes it within seconds".into()), row.lease_until)
        }
        Condition::Unreadable(reason) => (SourceState::Error, Some(reason), since),
        Condition::Full => {
            let explanation =
                "it has reached max_parked or max_parked_bytes; retry or delete some of its parked messages";
            (SourceState::Blocked, Some(explanation.into()), since)
        }
        Condition::Running => (SourceState::Running, None, since),
        Condition::Idle => (SourceState::Idle, None, since),
        _ => (SourceState::Starting, None, since),
    };
    let remedy = match state {
        SourceState::Paused => Some(Remedy::ResumeSource { source: name.clone() }),
        SourceState::Blocked => Some(Remedy::ReviewParked { queue: name.clone() }),
        _ => None,
    };
    let command = remedy.as_ref().map(Remedy::command).unwrap_or_default();
    SourceStatus {
        name: name.clone(),
        kind: source.origin.kind().into(),
        from: source.origin.to_string(),
        to: source.destination.to_string(),
        state,
        reason: explanation.as_ref().map(|explanation| format!("{explanation}{command}")),
        explanation,
        remedy,
        since,
        node: row.owner.clone(),
        taken: row.cursor.as_ref().map_or(0, |cursor| cursor.next),
        parked: row.parked,
        timed_retries: None,
        last_run_at: row.memo.instance.last_started_at,
        next_run_at: report.next_firing_at.filter(|_| state == SourceState::Idle),
    }
}

pub fn alert(source: &SourceStatus, started_at: Timestamp) -> Option<AlertCondition> {
    let (name, reason) = (&source.name, source.explanation.as_deref().unwrap_or_default());
    let lasted = Timestamp::now().since(source.since.unwrap_or(started_at).max(started_at)) >= PATIENCE;
    let stopped = match source.state {
        SourceState::Blocked => Some(AlertKind::LimitReached),
        SourceState::Error if lasted => Some(AlertKind::QueueError),
        SourceState::Unassigned if lasted => Some(AlertKind::InstanceNotRunning),
        _ => None,
    };
    stopped.map(|kind| {
        AlertCondition::new(kind, name, Some(name), format!("source {name}: {reason}")).with(source.remedy.clone())
    })
}
