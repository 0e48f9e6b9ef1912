//! The conditions that need a person, worked out afresh from the same facts as status.

use std::time::Duration;

use super::{Node, reasons, status::Facts};
use crate::{
    model::{AlertKind as Kind, Condition, Halt, Mode, PartitionState, Status, Timestamp, roughly, variant_name},
    store::{self, AlertCondition},
};

/// What may well pass by itself gets this long to do so.
const PATIENCE: Duration = Duration::from_secs(60);
const ERROR_PATIENCE: Duration = Duration::from_secs(10);
const UNAVAILABLE_PATIENCE: Duration = Duration::from_secs(300);
/// A continuous queue carries on past a loss, so nothing else would ever clear its alert.
const LOSS_SHOWN: Duration = Duration::from_secs(24 * 3600);
/// A few rounds, so that one slow node does not clear what only it can see.
const LINGER: Duration = Duration::from_secs(3);

pub async fn update(node: &Node) -> store::Result<()> {
    let mut seen = Vec::new();
    for partitions in node.facts().await? {
        seen.extend(of_queue(&partitions));
        seen.extend(partitions.iter().flat_map(|facts| of_partition(facts, node.started_at)));
    }
    for alert in node.store.reconcile_alerts(seen, LINGER).await? {
        let (kind, subject) = (variant_name(&alert.kind), alert.subject);
        match alert.cleared_at {
            None => tracing::warn!(kind, subject, text = alert.message, "alert opened"),
            Some(_) => tracing::info!(kind, subject, "alert cleared"),
        }
    }
    Ok(())
}

fn of_queue(partitions: &[Facts]) -> Vec<AlertCondition> {
    let Some(first) = partitions.first() else { return Vec::new() };
    let (queue, mut found) = (first.queue.name(), Vec::new());
    let mut add = |kind, message| {
        found.push(AlertCondition { kind, subject: queue.to_string(), queue: Some(queue.clone()), message })
    };
    let held: i64 = partitions.iter().map(|facts| facts.row.parked.hold).sum();
    if held > 0 && first.queue.settings.mode == Mode::Continuous {
        add(
            Kind::MessagesHeld,
            format!("{queue} has {held} on hold. To see why: siding parked groups --queue {queue}"),
        );
    }
    let mut active = partitions.iter().filter(|facts| facts.is_active());
    if active.clone().any(|facts| facts.row.report.as_ref().is_some_and(|report| report.condition == Condition::Full)) {
        add(Kind::LimitReached, format!("{queue}: {}", reasons::full(first)));
    }
    let error = active.find_map(|facts| {
        let unreadable =
            facts.row.report.as_ref().filter(|_| facts.row.owner.is_some()).and_then(|report| {
                match &report.condition {
                    Condition::Unreadable(reason) => Some((reason.clone(), report.since)),
                    _ => None,
                }
            });
        facts.error.clone().or(unreadable).filter(|(_, since)| facts.now.since(*since) >= ERROR_PATIENCE)
    });
    if let Some((error, _)) = error {
        add(Kind::QueueError, format!("{queue} cannot be read: {error}"));
    }
    found
}

fn of_partition(facts: &Facts, started_at: Timestamp) -> Vec<AlertCondition> {
    let (row, instance, mut found) = (&facts.row, &facts.row.instance, Vec::new());
    if !facts.is_active() {
        return found;
    }
    let lasted = |since: Timestamp, patience| facts.now.since(since) >= patience;
    for outage in row.report.iter().flat_map(|report| &report.outages).filter(|_| row.owner.is_some()) {
        if lasted(outage.since, PATIENCE) {
            let message =
                format!("end point {} is down: {}. Its messages wait and use no tries", outage.endpoint, outage.reason);
            found.push(AlertCondition {
                kind: Kind::EndpointDown,
                subject: outage.endpoint.to_string(),
                queue: None,
                message,
            });
        }
    }
    let mut add = |kind, message: String| {
        let (subject, queue) = (instance.to_string(), Some(instance.queue.clone()));
        found.push(AlertCondition { kind, message: format!("{subject}: {message}"), subject, queue });
    };

    let blocker = facts.stopper.as_ref().filter(|_| facts.queue.settings.mode == Mode::Sequential);
    if let Some(blocker) =
        blocker.filter(|blocker| blocker.status == Status::Hold || lasted(blocker.parked_at, PATIENCE))
    {
        add(Kind::PartitionBlocked, reasons::stopped(blocker));
    }
    if let Some(stuck) = row.memo.stuck.filter(|stuck| stuck.suspected || lasted(stuck.since, UNAVAILABLE_PATIENCE)) {
        add(Kind::MessageUnavailable, reasons::stuck(facts, stuck));
    }
    match (row.memo.halt, row.memo.loss) {
        (Some(Halt::RecordsLost), _) => add(Kind::RecordsLost, reasons::halted(facts, Halt::RecordsLost)),
        (Some(halt), _) => add(Kind::SeekNeeded, reasons::halted(facts, halt)),
        (None, Some(loss)) if !lasted(loss.noticed_at, LOSS_SHOWN) => {
            add(Kind::RecordsLost, format!("{}. Ask their sender to send them again", reasons::lost(loss)));
        }
        (None, _) => {}
    }
    // A rescue starts at half the retention, so by now it has failed or was never possible.
    if let Some((left, _)) =
        facts.retention_left().zip(facts.survey.retention).filter(|(left, all)| *left < all.mul_f64(0.4))
    {
        let advice = "Run the queue, make room for parked messages, or raise the topic's retention";
        add(
            Kind::RetentionClosing,
            format!("Kafka may discard its oldest unread message in {}. {advice}", roughly(left)),
        );
    }
    let explanation = reasons::explain(facts);
    let overdue = row
        .report
        .as_ref()
        .and_then(|report| report.next_firing_at)
        .filter(|at| lasted(*at.max(&started_at), PATIENCE));
    match (explanation.state, overdue) {
        (PartitionState::Unassigned, _)
            if lasted(explanation.since.unwrap_or(started_at).max(started_at), PATIENCE) =>
        {
            add(Kind::InstanceNotRunning, explanation.reason.unwrap_or_default());
        }
        (PartitionState::Idle, Some(at)) => {
            add(Kind::InstanceNotRunning, format!("it should have run at {at}; see its node's log"))
        }
        _ => {}
    }
    found
}
