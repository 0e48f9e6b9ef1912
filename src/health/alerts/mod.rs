//! The conditions that need a person, worked out afresh from the same facts as status.

mod parked;
pub mod shares;
pub mod silence;

use std::time::Duration;

use super::{
    causes::{self, Stop},
    endpoints,
    facts::{self, Facts},
    sources,
};
use crate::{
    config::Endpoint,
    model::{
        Alert, AlertKind as Kind, Condition, Halt, Mode, PartitionState, QueueName, Remedy, Status, Timestamp, roughly,
        variant_name,
    },
    parts::Parts,
    store::{self, AlertCondition, PartitionRow, Store},
};

/// What may well pass by itself gets this long to do so.
const PATIENCE: Duration = Duration::from_secs(60);
const ERROR_PATIENCE: Duration = Duration::from_secs(10);
const UNAVAILABLE_PATIENCE: Duration = Duration::from_secs(300);
/// A continuous queue carries on past a loss, so nothing else would ever clear its alert.
const LOSS_SHOWN: Duration = Duration::from_secs(24 * 3600);
/// A few rounds, so that one slow node does not clear what only it can see.
const LINGER: Duration = Duration::from_secs(3);

/// `seen` holds the conditions of the node itself. `rows` are in order.
pub async fn update(parts: &Parts, rows: &[PartitionRow], mut seen: Vec<AlertCondition>) -> store::Result<()> {
    let all = facts::gather(parts, &Vec::from_iter(parts.queues.values().cloned()), rows).await?;
    seen.extend(silence::conditions(parts, &all).await?);
    for partitions in all {
        seen.extend(of_queue(&partitions));
        seen.extend(parked::of_queue(&parts.store, &partitions).await?);
        seen.extend(partitions.iter().flat_map(|facts| of_partition(facts, parts)));
    }
    for source in sources::status(parts, rows) {
        seen.extend(sources::alert(&source, parts.started_at));
        if source.parked.hold + source.parked.retry > 0 {
            seen.extend(parked::by_group(&parts.store, &source.name, false).await?);
        }
    }
    seen.extend(endpoints::alerts(parts, rows).await?);
    for condition in &mut seen {
        condition.recipients = recipients(parts, condition);
    }
    for alert in parts.store.reconcile_alerts(seen, LINGER).await? {
        let (kind, subject) = (variant_name(&alert.kind), alert.subject);
        match alert.cleared_at {
            None => tracing::warn!(kind, subject, text = alert.message, "alert opened"),
            Some(_) => tracing::info!(kind, subject, "alert cleared"),
        }
    }
    Ok(())
}

/// The one alert that cannot be stored, and so has the id 0. Each node has its own.
pub fn of_database(store: &Store, node: &str) -> Option<Alert> {
    let outage = store.outage().filter(|outage| Timestamp::now().since(outage.since) >= ERROR_PATIENCE)?;
    let message = format!("{node} can save nothing, so it has stopped delivering: {}. Nothing is lost", outage.error);
    Some(Alert {
        id: 0,
        kind: Kind::DatabaseDown,
        queue: None,
        subject: node.into(),
        explanation: Some(message.clone()),
        message,
        remedy: None,
        opened_at: outage.since,
        cleared_at: None,
        notice_error: None,
    })
}

/// An alert about an end point concerns every queue that delivers to it, and one about a node concerns all. A recipient of
/// only some messages is left to [`shares`].
fn recipients(parts: &Parts, AlertCondition { kind, queue, subject, .. }: &AlertCondition) -> Vec<String> {
    let delivers_there = |name: &QueueName| {
        parts.queues.get(name).is_some_and(|queue| queue.processor.endpoints().iter().any(|used| **used == **subject))
    };
    let concerns = |name: &QueueName| match queue {
        Some(queue) => queue == name,
        None => *kind != Kind::EndpointDown || delivers_there(name),
    };
    let all = parts.settings.recipients.iter().filter(|recipient| recipient.interest.is_none());
    let concerned = all.filter(|recipient| recipient.queues.as_ref().is_none_or(|queues| queues.iter().any(concerns)));
    concerned.map(|recipient| recipient.name.clone()).collect()
}

fn of_queue(partitions: &[Facts]) -> Vec<AlertCondition> {
    let Some(first) = partitions.first() else { return Vec::new() };
    let (queue, mut found) = (first.queue.name(), Vec::new());
    let active = partitions.iter().filter(|facts| facts.is_active());
    if active.clone().any(|facts| facts.row.report.as_ref().is_some_and(|report| report.condition == Condition::Full)) {
        let Stop { explanation, remedy, .. } = causes::full(first);
        found.push(
            AlertCondition::new(Kind::LimitReached, queue, Some(queue), format!("{queue}: {explanation}")).with(remedy),
        );
    }
    let errors = active.filter_map(|facts| {
        let unreadable =
            facts.row.report.as_ref().filter(|_| facts.row.owner.is_some()).and_then(|report| {
                match &report.condition {
                    Condition::Unreadable(reason) => Some((reason.clone(), report.since)),
                    _ => None,
                }
            });
        let refusal = facts.row.refusal.clone().map(|reason| (reason, facts.expected_since));
        refusal.or(facts.kafka_fault().map(|fault| (fault.error.to_string(), fault.since))).or(unreadable)
    });
    if let Some((error, since)) = errors.min_by_key(|(_, since)| *since) {
        let message = format!("{queue} cannot be read: {error}. Siding keeps trying");
        let early = first.now.since(since) < ERROR_PATIENCE;
        found.push(AlertCondition {
            early,
            ..AlertCondition::new(Kind::QueueError, queue, Some(queue), message).with(Remedy::CheckConnections)
        });
    }
    found
}

fn of_partition(facts: &Facts, parts: &Parts) -> Vec<AlertCondition> {
    let (row, instance, mut found) = (&facts.row, &facts.row.instance, Vec::new());
    if !facts.is_active() {
        return found;
    }
    let lasted = |since: Timestamp, patience| facts.now.since(since) >= patience;
    let expected = facts.expected_since;
    let about = |kind, message: String| {
        AlertCondition::new(kind, instance, Some(&instance.queue), format!("{instance}: {message}"))
    };
    let stopped = |kind, stop: Stop| about(kind, stop.explanation).with(stop.remedy);

    let settings = &facts.queue.settings;
    if let Some(blocker) =
        facts.blocker.as_ref().filter(|it| settings.mode == Mode::Sequential && it.retry_at.is_none())
    {
        let early =
            blocker.status != Status::Hold && settings.max_try_count.is_some() && !lasted(blocker.parked_at, PATIENCE);
        let blocked = stopped(Kind::PartitionBlocked, causes::stopped(blocker));
        found.push(AlertCondition { early, cause: blocker.cause(), ..blocked });
    }
    if let Some(stuck) = row.memo.stuck.filter(|stuck| stuck.suspected || lasted(stuck.since, UNAVAILABLE_PATIENCE)) {
        // After a window the message gets the usual time again.
        let has_been_open =
            |endpoint: &Endpoint| endpoint.limits.closed.holds_throughout(facts.now - PATIENCE, facts.now, |it| !it);
        let early =
            !facts.queue.processor.endpoints().iter().all(|name| has_been_open(&parts.settings.endpoints[name]));
        found.push(AlertCondition { early, ..stopped(Kind::MessageUnavailable, causes::stuck(facts, stuck)) });
    }
    let lost = |condition| {
        let cause = row.memo.loss.map(|loss| loss.first.to_string()).unwrap_or_default();
        AlertCondition { cause, ..condition }
    };
    found.extend(match (row.memo.halt, row.memo.loss) {
        (Some(Halt::RecordsLost), _) => {
            Some(lost(stopped(Kind::RecordsLost, causes::halted(facts, Halt::RecordsLost))))
        }
        (Some(halt), _) => Some(stopped(Kind::SeekNeeded, causes::halted(facts, halt))),
        (None, Some(loss)) if !lasted(loss.noticed_at, LOSS_SHOWN) => {
            Some(lost(about(Kind::RecordsLost, format!("{}. Ask their sender to send them again", causes::lost(loss)))))
        }
        (None, _) => None,
    });
    let mut add = |kind, message| found.push(about(kind, message));
    // A rescue starts at half the retention, so by now it has failed or was never possible.
    if let Some((left, _)) =
        facts.retention_left().zip(facts.topic.retention).filter(|(left, all)| *left < all.mul_f64(0.4))
    {
        let advice = "Run the queue, make room for parked messages, or raise the topic's retention";
        add(
            Kind::RetentionClosing,
            format!("Kafka may discard its oldest unread message in {}. {advice}", roughly(left)),
        );
    }
    let explanation = causes::explain(facts);
    let overdue = row
        .report
        .as_ref()
        .and_then(|report| report.next_firing_at)
        .filter(|at| lasted(*at.max(&parts.started_at), PATIENCE));
    match (explanation.state, overdue) {
        (PartitionState::Unassigned, _) if lasted(explanation.since.unwrap_or(expected).max(expected), PATIENCE) => {
            found.extend(explanation.stop.map(|stop| stopped(Kind::InstanceNotRunning, stop)));
        }
        (PartitionState::Idle, Some(at)) => add(
            Kind::InstanceNotRunning,
            format!("it should have run {} ago; see its node's log", roughly(facts.now.since(at))),
        ),
        _ => {}
    }
    found
}
