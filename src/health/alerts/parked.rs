//! The alerts about the parked messages of a continuous queue or a source: one for each kind of error, so that an old
//! one never silences a new one, and one for lanes that stay stopped.

use std::time::Duration;

use crate::{
    health::{causes, facts::Facts},
    model::{AlertKind as Kind, Mode, QueueName, Remedy, Status},
    store::{self, AlertCondition, Example, Store},
};

/// The most kinds of error of one queue that have an alert each. The rest share one.
const GROUPS_LIMIT: usize = 50;
const LANE_PATIENCE: Duration = Duration::from_secs(3600);

pub async fn of_queue(store: &Store, partitions: &[Facts]) -> store::Result<Vec<AlertCondition>> {
    let Some(first) = partitions.first().filter(|facts| facts.queue.settings.mode == Mode::Continuous) else {
        return Ok(Vec::new());
    };
    if partitions.iter().all(|facts| facts.row.parked.hold + facts.row.parked.retry == 0) {
        return Ok(Vec::new());
    }
    let (queue, unlimited) = (first.queue.name(), first.queue.settings.max_try_count.is_none());
    let mut found = by_group(store, queue, unlimited).await?;
    if partitions.iter().any(|facts| facts.row.parked.waiting > 0)
        && let Some(blocker) = store.lane_blocker(queue, first.now - LANE_PATIENCE).await?
    {
        let stop = causes::stopped(&blocker);
        let message = format!("{queue}: messages have waited for over an hour because {}", stop.explanation);
        found.push(AlertCondition {
            cause: blocker.cause(),
            ..AlertCondition::new(Kind::LaneStopped, queue, Some(queue), message).with(stop.remedy)
        });
    }
    Ok(found)
}

/// `queue` may be a source. With `unlimited` tries nothing is ever held, so a failure is announced at once.
pub async fn by_group(store: &Store, queue: &QueueName, unlimited: bool) -> store::Result<Vec<AlertCondition>> {
    // Those that have an alert keep it, whatever comes after them.
    let subjects = store.alert_subjects(queue).await?;
    let mut groups: Vec<_> =
        subjects.iter().filter_map(|subject| Some(subject.split_once('/')?.1.to_owned())).collect();
    groups.sort();
    groups.dedup();
    let mut crowded = false;
    for status in [Status::Hold].into_iter().chain(unlimited.then_some(Status::Retry)) {
        for group in store.groups_with(queue, status, GROUPS_LIMIT + 1).await? {
            if !groups.contains(&group) {
                crowded |= groups.len() >= GROUPS_LIMIT;
                groups.extend((!crowded).then_some(group));
            }
        }
    }

    let condition = |kind, standing: &str, Example { group, id, error }: &Example| {
        let message =
            format!("{queue} has messages {standing}, such as parked message {id}: {}", causes::clause(error));
        let remedy = Remedy::ReviewErrors { queue: queue.clone(), error_group: group.clone() };
        AlertCondition::new(kind, format!("{queue}/{group}"), Some(queue), message).with(remedy)
    };
    let held = store.examples(queue, Status::Hold, &groups).await?;
    let mut found: Vec<_> = held.iter().map(|example| condition(Kind::MessagesHeld, "on hold", example)).collect();
    groups.retain(|group| held.iter().all(|example| example.group != *group));
    for example in store.examples(queue, Status::Retry, &groups).await? {
        found.push(match unlimited {
            true => condition(Kind::MessagesFailing, "that fail and are retried without limit", &example),
            // An operator's retry has mended nothing until its messages stop failing.
            false => {
                AlertCondition { early: true, ..condition(Kind::MessagesHeld, "that are being retried", &example) }
            }
        });
    }
    if crowded {
        let message = format!("{queue} has too many kinds of error to announce each: {GROUPS_LIMIT} is the most");
        found.push(
            AlertCondition::new(Kind::MessagesHeld, queue, Some(queue), message)
                .with(Remedy::ReviewParked { queue: queue.clone() }),
        );
    }
    Ok(found)
}
