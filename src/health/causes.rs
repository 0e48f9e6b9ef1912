//! Says why a partition is not moving, since when, and what would free it. Status and alerts use the same words.

use super::status::Facts;
use crate::{
    model::{Condition, EndpointName, Halt, Loss, Mode, PartitionState as State, Status, Stuck, Timestamp},
    store::BlockingMessage,
};

pub struct Explanation {
    pub state: State,
    pub reason: Option<String>,
    pub since: Option<Timestamp>,
}

/// The first cause wins: what an operator chose, then what needs an operator, then what may pass by itself.
pub fn explain(facts: &Facts) -> Explanation {
    let Facts { row, queue, .. } = facts;
    let name = queue.name();
    let (condition, reported) =
        row.report.as_ref().map_or((&Condition::Running, None), |report| (&report.condition, Some(report.since)));
    let is = |state, reason: String, since| Explanation { state, reason: Some(reason), since };
    if !facts.is_active() {
        return is(State::Inactive, "active = false in the configuration".into(), None);
    } else if let Some(halt) = row.memo.halt {
        return is(State::Error, halted(facts, halt), reported);
    } else if row.paused_at.is_some() {
        return is(
            State::Paused,
            format!("paused by an operator; to go on: siding queue resume {name}"),
            row.paused_at,
        );
    } else if let Some((error, since)) = &facts.error {
        return is(State::Error, error.clone(), Some(*since));
    } else if row.owner.is_none() {
        let reason = "no node that uses this database has it. That passes within seconds of a start or a rebalance; \
                      if it lasts, look for another consumer in the queue's group, such as a Siding with its own database";
        return is(State::Unassigned, reason.into(), row.lease_until);
    }
    match (condition, &facts.blocker) {
        (Condition::TakingOver, _) => {
            is(State::Unassigned, "waiting a few seconds for the former owner's lease to end".into(), reported)
        }
        (Condition::Full, _) => is(State::Blocked, full(facts), reported),
        (Condition::EndpointDown(endpoint), _) => {
            let outage =
                row.report.iter().flat_map(|report| &report.outages).find(|outage| outage.endpoint == *endpoint);
            let cause = outage.map_or("", |outage| clause(&outage.reason));
            let stuck = row.memo.stuck.map_or_else(String::new, |stuck| format!(" {}", self::stuck(facts, stuck)));
            let reason =
                format!("end point {endpoint} is down: {cause}. Siding keeps probing it and uses no tries.{stuck}");
            is(State::EndpointDown, reason, outage.map(|outage| outage.since).or(reported))
        }
        (Condition::EndpointPaused(endpoint), _) => is(State::Paused, endpoint_paused(endpoint), reported),
        (_, Some(blocker)) if queue.settings.mode == Mode::Sequential => {
            is(State::Blocked, stopped(blocker), Some(blocker.parked_at))
        }
        (Condition::Unreadable(reason), _) => is(State::Error, reason.clone(), reported),
        (_, blocker) => {
            let state = if *condition == Condition::Idle { State::Idle } else { State::Running };
            match blocker {
                Some(blocker) => is(state, format!("a lane is stopped: {}", stopped(blocker)), Some(blocker.parked_at)),
                None => Explanation { state, reason: None, since: reported },
            }
        }
    }
}

/// A target's words, for the middle of a sentence.
pub fn clause(text: &str) -> &str {
    text.strip_suffix('.').unwrap_or(text)
}

pub fn stopped(BlockingMessage { id, offset, status, error, due_at, .. }: &BlockingMessage) -> String {
    let error = clause(error.as_deref().unwrap_or("held by an operator"));
    let standing = match status {
        Status::Hold => "is on hold".to_owned(),
        _ if *due_at > Timestamp::now() => format!("failed and is not tried again before {due_at}"),
        _ => "failed and is due for another try".to_owned(),
    };
    format!(
        "parked message {id} (offset {offset}) {standing}: {error}. To free it: siding parked retry {id}, or edit or delete it"
    )
}

pub fn stuck(facts: &Facts, Stuck { offset, since, .. }: Stuck) -> String {
    let instance = &facts.row.instance;
    format!(
        "Offset {offset} has been waiting since {since}; if it is the cause, set it aside: siding queue hold-next {} --partition {}",
        instance.queue, instance.partition
    )
}

pub fn endpoint_paused(endpoint: &EndpointName) -> String {
    format!("end point {endpoint} is paused; to go on: siding endpoint resume {endpoint}")
}

pub fn full(facts: &Facts) -> String {
    let queue = &facts.queue.settings;
    format!(
        "the queue has reached max_parked ({}) or max_parked_bytes ({}) and reads no more. Retry or delete parked \
         messages (siding parked groups --queue {}), or raise the limit",
        queue.max_parked, queue.max_parked_bytes, queue.name
    )
}

pub fn lost(Loss { first, last, .. }: Loss) -> String {
    format!("Kafka discarded offsets {first} to {last} before they were read")
}

pub fn halted(facts: &Facts, halt: Halt) -> String {
    let (cause, to) = match halt {
        Halt::RecordsLost => (facts.row.memo.loss.map_or_else(|| "records were lost".into(), lost), "earliest"),
        Halt::TopicRecreated => {
            ("the topic was deleted and created again, so the stored position means nothing in it".into(), "earliest")
        }
        Halt::Truncated { end } => {
            (format!("the partition ends at offset {end}, before the stored position"), "earliest")
        }
        Halt::OtherStore { committed } => {
            let cause = format!(
                "a Siding with another database committed offset {committed} to this consumer group. Either this \
                 database was replaced, and what the old one had parked is not here, or two nodes with separate SQLite \
                 files share the group"
            );
            (cause, "committed")
        }
    };
    let instance = &facts.row.instance;
    format!(
        "{cause}. It waits for a seek: siding queue seek {} --partition {} --to {to}",
        instance.queue, instance.partition
    )
}
