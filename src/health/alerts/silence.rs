//! Finds the interfaces that have sent nothing for longer than their `silent_after`.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    config::{Queue, Settings},
    health::facts::Facts,
    model::{AlertKind, InterfaceId, Timestamp, Traffic, roughly},
    parts::Parts,
    store::{self, AlertCondition},
};

/// An interface that no route names in full counts as busy once it has sent this many messages.
const BUSY_AFTER: u64 = 10;

/// Letter case is ignored, as it is by routes.
pub fn subject(InterfaceId { system, interface, queue }: &InterfaceId) -> String {
    format!("{queue}/{}/{}", system.to_uppercase(), interface.to_uppercase())
}

pub async fn conditions(parts: &Parts, all: &[Vec<Facts>]) -> store::Result<Vec<AlertCondition>> {
    let is_watched = |queue: &Queue| {
        queue.any_active()
            && queue
                .processor
                .routes
                .iter()
                .map(|it| &it.silent_after)
                .chain([&queue.silent_after])
                .any(Option::is_some)
    };
    let watched = Vec::from_iter(all.iter().filter(|it| it.first().is_some_and(|it| is_watched(&it.queue.settings))));
    let traffic = if watched.is_empty() { BTreeMap::new() } else { parts.store.traffic().await? };
    Ok(watched.into_iter().flat_map(|partitions| of_queue(partitions, &traffic, parts.started_at)).collect())
}

fn of_queue(
    partitions: &[Facts],
    traffic: &BTreeMap<InterfaceId, Traffic>,
    started_at: Timestamp,
) -> Vec<AlertCondition> {
    let (queue, now) = (&partitions[0].queue.settings, partitions[0].now);
    // A message that is still unread may be one of theirs, so silence is known only up to the oldest such.
    let read_to = |facts: &Facts| if facts.lag()? == 0 { Some(now) } else { facts.oldest_unread_at() };
    let known_until = partitions.iter().filter(|facts| facts.is_active()).map(read_to).min().flatten();
    let condition = |(subject, (id, read, last)): (String, (InterfaceId, u64, Option<Timestamp>))| {
        let limits = queue.silent_after(&id.system, &id.interface).filter(|_| read >= BUSY_AFTER)?;
        let since = last.unwrap_or(started_at);
        let shortest = limits.values().flatten().min()?;
        let is_due = |limit| {
            known_until.is_some_and(|until| until.since(since) >= limit)
                && limits.holds_throughout(now - limit, now, |it| it.is_some())
        };
        let name =
            [&id.system, &id.interface].map(|name| if name.is_empty() { "(none)".into() } else { name.to_uppercase() });
        let heard = if last.is_some() { "" } else { ", which is as long as this node has been running" };
        let message = format!(
            "interface {} of system {} has sent nothing to queue {} for {}{heard}. Ask whether the sender is working; this \
             clears with its next message",
            name[1],
            name[0],
            queue.name,
            roughly(now.since(since))
        );
        let condition = AlertCondition::new(AlertKind::InterfaceSilent, subject, Some(&queue.name), message);
        // Only a message clears it: not the end of the hours in which it is watched, and not a restart.
        (last.is_none() || now.since(since) >= shortest)
            .then_some(AlertCondition { early: !limits.at(now).is_some_and(is_due), ..condition })
    };
    candidates(queue, traffic).into_iter().filter_map(condition).collect()
}

/// By subject, each with how many messages it has sent, and when the last was read.
fn candidates(
    queue: &Queue,
    traffic: &BTreeMap<InterfaceId, Traffic>,
) -> BTreeMap<String, (InterfaceId, u64, Option<Timestamp>)> {
    let seen =
        traffic.iter().filter(|(id, _)| id.queue == queue.name).map(|(id, it)| (id.clone(), it.read, it.last_read_at));
    let named = named(queue).map(|id| (id, BUSY_AFTER, None));
    let mut all = BTreeMap::new();
    for (id, read, last) in seen.chain(named) {
        let (_, total, latest) = all.entry(subject(&id)).or_insert((id, 0, None));
        (*total, *latest) = (*total + read, last.max(*latest));
    }
    all
}

/// Those that a route with `silent_after` names in full.
fn named(queue: &Queue) -> impl Iterator<Item = InterfaceId> {
    queue.processor.routes.iter().filter(|route| route.silent_after.is_some()).filter_map(|route| {
        let [system, interface] =
            [&route.address.system, &route.address.interface].map(|it| Some(it.as_ref()?.literal()?.to_uppercase()));
        Some(InterfaceId { system: system?, interface: interface?, queue: queue.name.clone() })
    })
}

/// The interfaces that are expected to send, and are not among `known`.
pub fn never_seen<T>(settings: &Settings, known: &BTreeMap<InterfaceId, T>) -> Vec<InterfaceId> {
    let known = BTreeSet::from_iter(known.keys().map(subject));
    settings.queues.iter().flat_map(|queue| named(queue)).filter(|id| !known.contains(&subject(id))).collect()
}
