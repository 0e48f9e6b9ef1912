//! Says why a partition is not moving, since when, and what would free it. Status and alerts use the same words.

use std::time::Duration;

use super::facts::Facts;
use crate::{
    model::{
        Cause, Condition, EndpointName, Halt, Loss, Mode, Overtaken, PartitionState as State, Remedy, Status, Stuck,
        Timestamp, Trouble, roughly,
    },
    store::{BlockingMessage, Fingerprint},
};

/// How long a start, a rebalance or a takeover may well take.
const JOINING: Duration = Duration::from_secs(25);

pub struct Stop {
    pub cause: Cause,
    /// With no command and no time of day.
    pub explanation: String,
    pub remedy: Option<Remedy>,
    /// When it ends by itself.
    pub until: Option<Timestamp>,
}

impl Stop {
    fn new(cause: Cause, explanation: impl Into<String>) -> Self {
        Self { cause, explanation: explanation.into(), remedy: None, until: None }
    }

    fn with(self, remedy: Remedy) -> Self {
        Self { remedy: Some(remedy), ..self }
    }

    /// For a reader who has a shell.
    pub fn reason(&self) -> String {
        let joint = if self.cause == Cause::RetryTimed { "," } else { " until" };
        let until = self.until.map(|at| format!("{joint} {at}")).unwrap_or_default();
        format!("{}{until}{}", self.explanation, self.remedy.as_ref().map(Remedy::command).unwrap_or_default())
    }
}

pub struct Standing {
    pub state: State,
    pub stop: Option<Stop>,
    pub since: Option<Timestamp>,
}

/// The first cause wins: what an operator chose, then what needs an operator, then what may pass by itself.
pub fn explain(facts: &Facts) -> Standing {
    let Facts { row, queue, .. } = facts;
    let reported = row.report.as_ref().map(|report| report.since);
    let is = |state, stop, since| Standing { state, stop: Some(stop), since };
    if !facts.is_active() {
        let key = format!("queues.{}.active", queue.name());
        let stop = Stop::new(Cause::Inactive, "active = false in the configuration");
        is(State::Inactive, stop.with(Remedy::ChangeSetting { key }), None)
    } else if let Some(halt) = row.memo.halt {
        is(State::Error, halted(facts, halt), reported)
    } else if row.paused_at.is_some() {
        let resume = Remedy::ResumeQueue { queue: queue.name().clone() };
        is(State::Paused, Stop::new(Cause::Paused, "paused by an operator").with(resume), row.paused_at)
    } else if let Some(outage) = facts.outage.as_ref().filter(|_| !facts.is_elsewhere()) {
        is(State::Error, troubled(facts, outage.trouble()), Some(outage.since))
    } else if let Some(refusal) = &row.refusal {
        is(State::Error, Stop::new(Cause::CannotSave, format!("its progress cannot be saved: {refusal}")), None)
    } else if let Some(stop) =
        superseded(facts).filter(|_| row.owner.is_none() && !facts.queue.in_store.borrow().has_owners)
    {
        is(State::Unassigned, stop, row.lease_until)
    } else if let Some(fault) = facts.kafka_fault().filter(|_| !facts.is_elsewhere()) {
        is(State::Error, troubled(facts, fault.trouble()), Some(fault.since))
    } else if row.owner.is_none() {
        is(State::Unassigned, unowned(facts), row.lease_until)
    } else {
        as_reported(facts)
    }
}

/// What the owner last said.
fn as_reported(facts: &Facts) -> Standing {
    let (Facts { row, queue, .. }, report) = (facts, facts.row.report.as_ref());
    let (condition, reported) = (report.map_or(&Condition::Running, |it| &it.condition), report.map(|it| it.since));
    let is = |state, stop, since| Standing { state, stop: Some(stop), since };
    let until = report.and_then(|report| report.until);
    match (condition, &facts.blocker) {
        (Condition::TakingOver, _) => {
            let stop = Stop::new(Cause::TakingOver, "waiting a few seconds for the former owner's lease to end");
            is(State::Unassigned, stop, reported)
        }
        (Condition::Full, _) => is(State::Blocked, full(facts), reported),
        (Condition::EndpointDown(endpoint), _) => {
            let (stop, since) = endpoints_down(facts, endpoint);
            is(State::EndpointDown, stop, since.or(reported))
        }
        (Condition::EndpointPaused(endpoint), _) => is(State::Paused, endpoint_paused(endpoint, until), reported),
        (Condition::EndpointClosed(endpoint), _) => is(State::Paused, endpoint_closed(endpoint, until), reported),
        (_, Some(blocker)) if queue.settings.mode == Mode::Sequential => {
            is(State::Blocked, stopped(blocker), Some(blocker.parked_at))
        }
        (Condition::Unreadable(reason), _) => {
            let cause = report.and_then(|report| report.cause).unwrap_or(Cause::KafkaError);
            is(State::Error, troubled(facts, Trouble { cause, reason: reason.clone() }), reported)
        }
        (_, blocker) => {
            let state = if *condition == Condition::Idle { State::Idle } else { State::Running };
            let behind = |overtaken: &Overtaken| row.cursor.as_ref().is_some_and(|at| at.next < overtaken.committed);
            match (blocker, row.memo.overtaken.filter(behind)) {
                (Some(blocker), _) => {
                    let stop = stopped(blocker);
                    let explanation = format!("a lane is stopped: {}", stop.explanation);
                    is(state, Stop { cause: Cause::LaneStopped, explanation, ..stop }, Some(blocker.parked_at))
                }
                (None, Some(overtaken)) => {
                    let skip = Stop::new(Cause::Resending, format!("{}. A seek passes over them", resent(overtaken)));
                    is(state, skip.with(seek(facts, overtaken.committed)), Some(overtaken.noticed_at))
                }
                (None, None) => match row.memo.stuck.filter(|_| report.is_some_and(|report| report.stays_stuck)) {
                    Some(stuck) => {
                        let stop = self::stuck(facts, stuck);
                        let explanation =
                            format!("a message keeps finding its end point unavailable. {}", stop.explanation);
                        is(state, Stop { cause: Cause::MessageUnavailable, explanation, ..stop }, Some(stuck.since))
                    }
                    None => Standing { state, stop: None, since: reported },
                },
            }
        }
    }
}

/// Names `first`, and every other end point that is down and that one of the partition's messages is for.
fn endpoints_down(facts: &Facts, first: &EndpointName) -> (Stop, Option<Timestamp>) {
    let outages = facts.row.report.iter().flat_map(|report| &report.outages);
    let awaited = Vec::from_iter(outages.filter(|outage| outage.is_awaited || outage.endpoint == *first));
    let each = awaited.iter().map(|it| format!("end point {} is down: {}", it.endpoint, clause(&it.reason)));
    let each = each.reduce(|all, next| format!("{all}; and {next}"));
    let each = each.unwrap_or_else(|| format!("end point {first} is down"));
    let down =
        format!("{each}. Siding keeps probing {} and uses no tries.", if awaited.len() > 1 { "them" } else { "it" });
    let stop = match facts.row.memo.stuck.map(|stuck| self::stuck(facts, stuck)) {
        Some(stuck) => Stop { explanation: format!("{down} {}", stuck.explanation), ..stuck },
        None => Stop::new(Cause::EndpointDown, down),
    };
    let stored = awaited.iter().filter_map(|it| Some(facts.evidence.get(&it.endpoint)?.failure.as_ref()?.since));
    (stop, awaited.iter().map(|outage| outage.since).chain(stored).min())
}

pub fn troubled(facts: &Facts, Trouble { cause, reason }: Trouble) -> Stop {
    let remedy = match cause {
        Cause::NoTopic => Some(Remedy::CreateTopic { topic: facts.queue.settings.topic.clone() }),
        Cause::DatabaseSlow => Some(Remedy::ChangeSetting { key: "service.lease".into() }),
        _ => None,
    };
    Stop { remedy, ..Stop::new(cause, reason) }
}

/// Another consumer is blamed only if the group has answered, and has given the partition to someone else.
fn unowned(facts: &Facts) -> Stop {
    let Facts { row, in_group, .. } = facts;
    let is_assigned = in_group.assigned.contains(&row.instance.partition);
    let waited = facts.now.since(row.lease_until.unwrap_or_default().max(facts.expected_since));
    match &row.silent_owner {
        Some(node) if !row.is_ours => Stop::new(
            Cause::OwnerSilent,
            format!("node {node} has stopped renewing its lease. Another takes over within about half a minute"),
        ),
        _ if in_group.joined && !is_assigned && waited >= JOINING => Stop::new(
            Cause::OtherConsumer,
            "the consumer group has given it to another member, and no node that uses this database has it. Look for \
             another consumer in the queue's group, such as a Siding with its own database",
        ),
        _ if is_assigned => Stop::new(Cause::Joining, "this node is about to take it"),
        _ => Stop::new(Cause::Joining, "waiting for the consumer group to give it to a node"),
    }
}

/// Why this node does not work the queue, if another has changed it.
pub fn superseded(facts: &Facts) -> Option<Stop> {
    let (key, theirs) = match facts.queue.in_store.borrow().superseded_by.as_ref()? {
        Fingerprint::Queue { topic, .. } if *topic != facts.queue.settings.topic => {
            ("topic", format!("topic = {topic:?}"))
        }
        Fingerprint::Queue { ordering, .. } => ("order_by", ordering.clone()),
        Fingerprint::Source => ("topic", "a source of the same name".into()),
    };
    let explanation = format!(
        "another node has changed the queue to {theirs}, so this node does not work it. Give every node the same \
         configuration. If no node works the queue for 30 s, this one takes it back"
    );
    let key = format!("queues.{}.{key}", facts.queue.name());
    Some(Stop::new(Cause::ConfigurationDiffers, explanation).with(Remedy::ChangeSetting { key }))
}

/// A target's words, for the middle of a sentence.
pub fn clause(text: &str) -> &str {
    text.strip_suffix('.').unwrap_or(text)
}

pub fn stopped(BlockingMessage { id, offset, status, error, due_at, retry_at, .. }: &BlockingMessage) -> Stop {
    if retry_at.is_some() {
        let explanation = format!("parked message {id} (offset {offset}) is to be retried at the time that was set");
        return Stop { until: *retry_at, ..Stop::new(Cause::RetryTimed, explanation) };
    }
    let error = clause(error.as_deref().unwrap_or("held by an operator"));
    let standing = match status {
        Status::Hold => "is on hold",
        _ if *due_at > Timestamp::now() => "failed and waits for its next try",
        _ => "failed and is due for another try",
    };
    let explanation = format!("parked message {id} (offset {offset}) {standing}: {error}");
    Stop::new(Cause::MessageFailed, explanation).with(Remedy::RepairMessage { id: *id })
}

pub fn stuck(facts: &Facts, Stuck { offset, since, .. }: Stuck) -> Stop {
    let (queue, partition) = (facts.queue.name().clone(), facts.row.instance.partition);
    let explanation = format!("Offset {offset} has been waiting for {}", roughly(facts.now.since(since)));
    Stop::new(Cause::EndpointDown, explanation).with(Remedy::HoldNext { queue, partition })
}

pub fn endpoint_paused(endpoint: &EndpointName, until: Option<Timestamp>) -> Stop {
    let resume = Remedy::ResumeEndpoint { endpoint: endpoint.clone() };
    Stop { until, ..Stop::new(Cause::EndpointPaused, format!("end point {endpoint} is paused")).with(resume) }
}

pub fn endpoint_closed(endpoint: &EndpointName, until: Option<Timestamp>) -> Stop {
    Stop { until, ..Stop::new(Cause::EndpointClosed, format!("end point {endpoint} is closed")) }
}

pub fn full(facts: &Facts) -> Stop {
    let queue = &facts.queue.settings;
    let explanation = format!(
        "the queue has reached max_parked ({}) or max_parked_bytes ({}) and reads no more. Raise the limit, or retry or \
         delete parked messages",
        queue.max_parked, queue.max_parked_bytes
    );
    Stop::new(Cause::QueueFull, explanation).with(Remedy::ReviewParked { queue: queue.name.clone() })
}

pub fn lost(Loss { first, last, .. }: Loss) -> String {
    format!("Kafka discarded offsets {first} to {last} before they were read")
}

pub fn resent(Overtaken { position, committed, .. }: Overtaken) -> String {
    format!(
        "another consumer in the group had committed offset {committed}, beyond Siding's position, so the target may get \
         offsets {position} to {} a second time",
        committed - 1
    )
}

fn seek(facts: &Facts, to: impl ToString) -> Remedy {
    Remedy::Seek { queue: facts.queue.name().clone(), partition: facts.row.instance.partition, to: to.to_string() }
}

pub fn halted(facts: &Facts, halt: Halt) -> Stop {
    let earliest = || "earliest".to_owned();
    let (cause, explanation, to) = match halt {
        Halt::RecordsLost => {
            (Cause::RecordsLost, facts.row.memo.loss.map_or_else(|| "records were lost".into(), lost), earliest())
        }
        Halt::TopicRecreated => {
            let explanation = "the topic was deleted and created again, so the stored position means nothing in it";
            (Cause::TopicRecreated, explanation.into(), earliest())
        }
        Halt::Truncated { end } => {
            (Cause::LogTruncated, format!("the partition ends at offset {end}, before the stored position"), earliest())
        }
        Halt::Diverged { at } => {
            let place = at.map_or_else(|| "below the stored position".into(), |at| format!("to offset {at}"));
            let explanation = format!(
                "Kafka has cut the log back {place}, as an unclean leader election does, so the offsets from there hold \
                 other messages than those that were read"
            );
            let unfinished = facts.row.cursor.as_ref().map(|cursor| cursor.next);
            (
                Cause::LogTruncated,
                explanation,
                at.map_or_else(earliest, |at| at.min(unfinished.unwrap_or(at)).to_string()),
            )
        }
        Halt::OtherStore { committed } => {
            let explanation = format!(
                "a Siding with another database committed offset {committed} to this consumer group. Either this \
                 database was replaced, and what the old one had parked is not here, or two nodes with separate SQLite \
                 files share the group"
            );
            (Cause::OtherDatabase, explanation, "committed".into())
        }
    };
    Stop::new(cause, format!("{explanation}. It waits for a seek")).with(seek(facts, to))
}
