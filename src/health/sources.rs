//! How the sources that Siding runs stand, from their rows in the store, and when one needs a person.

use std::time::Duration;

use crate::{
    config::Source,
    model::{AlertKind, Condition, SourceState, SourceStatus, Timestamp},
    node::Node,
    store::{self, AlertCondition, PartitionRow},
};

/// Long enough for a broker's restart or a takeover.
const PATIENCE: Duration = Duration::from_secs(60);

impl Node {
    pub async fn sources(&self) -> store::Result<Vec<SourceStatus>> {
        if self.sources.is_empty() {
            return Ok(Vec::new());
        }
        let rows = self.store.partitions().await?;
        let of = |source: &Source| Some(status(source, rows.iter().find(|row| row.instance.queue == source.name)?));
        Ok(self.sources.iter().filter_map(|source| of(&source.settings)).collect())
    }
}

fn status(source: &Source, row: &PartitionRow) -> SourceStatus {
    let (name, report) = (&source.name, row.report.clone().unwrap_or_default());
    let since = Some(report.since);
    let (state, reason, since) = match report.condition {
        _ if !source.active => (SourceState::Inactive, Some("it has active = false in the configuration".into()), None),
        _ if row.paused_at.is_some() => {
            (SourceState::Paused, Some(format!("it is paused; to go on: siding source resume {name}")), row.paused_at)
        }
        _ if row.owner.is_none() => {
            (SourceState::Unassigned, Some("no node runs it; one takes it within seconds".into()), row.lease_until)
        }
        Condition::Unreadable(reason) => (SourceState::Error, Some(reason), since),
        Condition::Full => {
            let advice = format!("retry or delete some: siding parked groups --queue {name}");
            (SourceState::Blocked, Some(format!("it has reached max_parked or max_parked_bytes; {advice}")), since)
        }
        Condition::Running => (SourceState::Running, None, since),
        Condition::Idle => (SourceState::Idle, None, since),
        _ => (SourceState::Starting, None, since),
    };
    SourceStatus {
        name: name.clone(),
        kind: source.origin.kind().into(),
        from: source.origin.to_string(),
        to: source.destination.to_string(),
        state,
        reason,
        since,
        node: row.owner.clone(),
        taken: row.cursor.as_ref().map_or(0, |cursor| cursor.next),
        parked: row.parked,
        last_run_at: row.memo.instance.last_started_at,
        next_run_at: report.next_firing_at.filter(|_| state == SourceState::Idle),
    }
}

pub fn alert(source: &SourceStatus, started_at: Timestamp) -> Option<AlertCondition> {
    let (name, reason) = (&source.name, source.reason.as_deref().unwrap_or_default());
    let lasted = Timestamp::now().since(source.since.unwrap_or(started_at).max(started_at)) >= PATIENCE;
    let stopped = match source.state {
        SourceState::Blocked => Some(AlertKind::LimitReached),
        SourceState::Error if lasted => Some(AlertKind::QueueError),
        SourceState::Unassigned if lasted => Some(AlertKind::InstanceNotRunning),
        _ => None,
    };
    stopped.map(|kind| AlertCondition::new(kind, name, Some(name), format!("source {name}: {reason}")))
}
