//! How the end points stand, by what tries have shown, and when one needs a person.

use std::{collections::BTreeMap, time::Duration};

use super::{causes, facts};
use crate::{
    model::{AlertKind, EndpointName, EndpointState, EndpointStatus, Evidence, Failure, Timestamp, ValueTrouble},
    parts::Parts,
    store::{self, AlertCondition, PartitionRow},
};

/// An outage may well pass by itself within this time.
const PATIENCE: Duration = Duration::from_secs(60);

const THROTTLED: &str = "it has answered 429, so Siding sends as fast as it allows; no tries are used";

struct Standing {
    evidence: Evidence,
    /// When it began, and when it ends.
    pause: Option<(Timestamp, Option<Timestamp>)>,
    troubled_values: Vec<ValueTrouble>,
    is_probed: bool,
    /// It has been seen to fail for long, or messages may be waiting for it.
    matters: bool,
}

/// `rows` are in order.
async fn standings<'a>(parts: &'a Parts, rows: &[PartitionRow]) -> store::Result<BTreeMap<&'a EndpointName, Standing>> {
    let (paused, mut stored) = (parts.store.paused_endpoints().await?, parts.store.evidence().await?);
    let reports = rows.iter().filter(|row| row.owner.is_some()).filter_map(|row| row.report.as_ref());
    let outages = Vec::from_iter(reports.clone().flat_map(|report| &report.outages));
    let mut all = BTreeMap::new();
    for (name, target) in &parts.targets {
        let mut evidence = stored.remove(name).unwrap_or_default().join(target.route.gate.lock().evidence());
        let live = || outages.iter().filter(|outage| outage.endpoint == *name);
        // One node may fail to reach a target that answers another.
        if let Some(outage) = live().min_by_key(|outage| outage.since) {
            let (since, reason) = (outage.since, outage.reason.clone());
            let failure =
                evidence.failure.get_or_insert(Failure { since, latest_at: since, reason, by_refusals: false });
            failure.since = failure.since.min(since);
        }
        let (pause, has_lasted) = (paused.get(name).copied(), |it: &Failure| it.latest_at.since(it.since) >= PATIENCE);
        let is_probed = pause.is_none() && live().any(|outage| outage.is_awaited);
        let matters = evidence.failure.as_ref().is_some_and(|it| has_lasted(it) || may_be_awaited(parts, rows, name));
        let reported = reports.clone().flat_map(|report| &report.troubled_values).filter(|(of, _)| of == name);
        let mut troubled_values = Vec::from_iter(reported.map(|(_, trouble)| trouble.clone()));
        troubled_values
            .sort_by(|a, b| (&a.value, a.since.is_none(), a.since).cmp(&(&b.value, b.since.is_none(), b.since)));
        troubled_values.dedup_by(|later, first| later.value == first.value);
        troubled_values.truncate(ValueTrouble::MOST_NAMED);
        all.insert(name, Standing { evidence, pause, troubled_values, is_probed, matters });
    }
    Ok(all)
}

fn may_be_awaited(parts: &Parts, rows: &[PartitionRow], endpoint: &EndpointName) -> bool {
    parts.queues.values().filter(|queue| queue.processor.endpoints().contains(endpoint)).any(|queue| {
        let topic = queue.topic_state();
        facts::rows_of(rows, queue.name()).iter().any(|row| {
            row.parked.retry + row.parked.waiting > 0
                || facts::unread(&topic, row).is_none_or(|unread| !unread.is_empty())
        })
    })
}

/// `rows` are in order.
pub async fn status(parts: &Parts, rows: &[PartitionRow]) -> store::Result<Vec<EndpointStatus>> {
    let now = Timestamp::now();
    let status =
        |(name, Standing { evidence, pause, troubled_values, is_probed, matters }): (&EndpointName, Standing)| {
            let (last_tried_at, is_throttled) = (evidence.last_tried_at(), evidence.is_throttled(now));
            let closed = &parts.settings.endpoints[name].limits.closed;
            let (is_closed, changes_at) = (closed.at(now), closed.next_change(now));
            let until = pause.map_or(changes_at.filter(|_| is_closed), |(_, until)| until);
            let (state, reason, since) = match evidence.failure {
                _ if pause.is_some() => (
                    EndpointState::Paused,
                    Some(causes::endpoint_paused(name, until).reason()),
                    pause.map(|(at, _)| at),
                ),
                _ if is_closed => (EndpointState::Closed, Some(causes::endpoint_closed(name, until).reason()), None),
                Some(failure) if matters || now.since(failure.latest_at) < PATIENCE => {
                    (EndpointState::Down, Some(failure.reason), Some(failure.since))
                }
                Some(failure) => (EndpointState::Unknown, Some(failure.reason), None),
                None if is_throttled => (EndpointState::Throttled, Some(THROTTLED.into()), None),
                None if last_tried_at.is_some() => (EndpointState::Up, None, None),
                None => (EndpointState::Unknown, None, None),
            };
            let users = parts.queues.values().filter(|queue| queue.processor.endpoints().contains(name));
            EndpointStatus {
                name: name.clone(),
                kind: parts.targets[name].endpoint.kind().into(),
                state,
                reason,
                since,
                until,
                closes_at: changes_at.filter(|_| !is_closed),
                troubled_values,
                last_tried_at,
                is_probed,
                queues: users.map(|queue| queue.name().clone()).collect(),
                may_pause: false,
            }
        };
    Ok(standings(parts, rows).await?.into_iter().map(status).collect())
}

/// An alert that is open stays so until its end point has answered. `rows` are in order.
pub async fn alerts(parts: &Parts, rows: &[PartitionRow]) -> store::Result<Vec<AlertCondition>> {
    let is_used = |name: &EndpointName| parts.queues.values().any(|queue| queue.processor.endpoints().contains(name));
    let alert = |(name, standing): (&EndpointName, Standing)| {
        let down = Vec::from_iter(standing.troubled_values.iter().filter(|it| it.since.is_some()));
        let (whom, since, reason, matters) = match (standing.evidence.failure, down.iter().min_by_key(|it| it.since)) {
            _ if !is_used(name) => return None,
            (Some(failure), _) => (String::new(), failure.since, failure.reason, standing.matters),
            (None, first) => {
                let values = Vec::from_iter(down.iter().map(|it| format!("{:?}", it.value))).join(", ");
                (format!(" for {values}"), first?.since?, first?.reason.clone()?, true)
            }
        };
        let reason = causes::clause(&reason);
        let message = format!(
            "end point {name} is down{whom}: {reason}. Its messages wait and use no tries. Mend the target, and they go on \
             by themselves; this clears when one of them is answered"
        );
        // A target that was closed gets the usual time to come back.
        let (now, closed) = (Timestamp::now(), &parts.settings.endpoints[name].limits.closed);
        let is_excused =
            standing.pause.is_some() || !closed.holds_throughout(now - PATIENCE, now, |is_closed| !is_closed);
        let early = !matters || is_excused || now.since(since) < PATIENCE;
        Some(AlertCondition { early, ..AlertCondition::new(AlertKind::EndpointDown, name, None, message) })
    };
    Ok(standings(parts, rows).await?.into_iter().filter_map(alert).collect())
}
