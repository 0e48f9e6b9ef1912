//! How the end points stand, by what tries have shown, and when one needs a person.

use std::{collections::BTreeMap, time::Duration};

use super::{causes, facts};
use crate::{
    model::{AlertKind, EndpointName, EndpointState, EndpointStatus, Evidence, Failure, Timestamp},
    parts::Parts,
    store::{self, AlertCondition, PartitionRow},
};

/// An outage may well pass by itself within this time.
const PATIENCE: Duration = Duration::from_secs(60);

struct Standing {
    evidence: Evidence,
    paused_at: Option<Timestamp>,
    is_probed: bool,
    /// It has been seen to fail for long, or messages may be waiting for it.
    matters: bool,
}

/// `rows` are in order.
async fn standings<'a>(parts: &'a Parts, rows: &[PartitionRow]) -> store::Result<BTreeMap<&'a EndpointName, Standing>> {
    let (paused, mut stored) = (parts.store.paused_endpoints().await?, parts.store.evidence().await?);
    let reports = rows.iter().filter(|row| row.owner.is_some()).filter_map(|row| row.report.as_ref());
    let outages = Vec::from_iter(reports.flat_map(|report| &report.outages));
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
        let (paused_at, has_lasted) =
            (paused.get(name).copied(), |it: &Failure| it.latest_at.since(it.since) >= PATIENCE);
        let is_probed = paused_at.is_none() && live().any(|outage| outage.is_awaited);
        let matters = evidence.failure.as_ref().is_some_and(|it| has_lasted(it) || may_be_awaited(parts, rows, name));
        all.insert(name, Standing { evidence, paused_at, is_probed, matters });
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
    let status = |(name, Standing { evidence, paused_at, is_probed, matters }): (&EndpointName, Standing)| {
        let last_tried_at = evidence.last_tried_at();
        let (state, reason, since) = match evidence.failure {
            _ if paused_at.is_some() => {
                (EndpointState::Paused, Some(causes::endpoint_paused(name).reason()), paused_at)
            }
            Some(failure) if matters || now.since(failure.latest_at) < PATIENCE => {
                (EndpointState::Down, Some(failure.reason), Some(failure.since))
            }
            Some(failure) => (EndpointState::Unknown, Some(failure.reason), None),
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
        let Failure { since, reason, .. } = standing.evidence.failure.filter(|_| is_used(name))?;
        let reason = causes::clause(&reason);
        let message = format!(
            "end point {name} is down: {reason}. Its messages wait and use no tries. Mend the target, and they go on by \
             themselves; this clears when one of them is answered"
        );
        let early = !standing.matters || standing.paused_at.is_some() || Timestamp::now().since(since) < PATIENCE;
        Some(AlertCondition { early, ..AlertCondition::new(AlertKind::EndpointDown, name, None, message) })
    };
    Ok(standings(parts, rows).await?.into_iter().filter_map(alert).collect())
}
