//! A simulated request on its way to the target and back, with the checks on whether it should have been sent.

use std::collections::BTreeSet;

use super::{
    node::{Owned, batch_key, route},
    promises::{Answer, Key},
    target::{self, Health, Nature},
    world::{Event, Owner, Reply, World},
};
use crate::{
    engine::Slot,
    model::{Outcome, OutcomeKind},
};

#[derive(Debug)]
pub struct Request {
    pub items: Vec<(Slot, Key, Outcome)>,
    /// The target gave one answer for all.
    pub whole: bool,
    /// Those that follow another of their lane in this request. The target sees them only if it takes them all.
    followers: BTreeSet<Key>,
}

fn idempotency_key(key: Key) -> String {
    format!("{}-{}", key.partition, key.offset)
}

impl World {
    pub fn send(&mut self, owned: &mut Owned, slots: &[Slot]) -> Result<(), String> {
        let Owner { partition, epoch, .. } = owned.owner;
        let identify = |slot: &Slot| match slot {
            Slot::Record(offset) => (*offset, 0),
            Slot::Row(id) => owned.rows[id],
        };
        let messages: Vec<_> = slots
            .iter()
            .map(identify)
            .map(|(offset, revision)| (self.message(Key { partition, offset }), revision))
            .collect();
        self.trace(format_args!("{:?} sends {slots:?}: {messages:?}", owned.owner));
        if std::mem::replace(&mut self.senders[partition as usize], epoch) > epoch {
            return Err(format!("{slots:?} was sent by a former owner after its successor had begun"));
        }
        let destinations: BTreeSet<_> = messages
            .iter()
            .map(|(message, revision)| (route(*message, *revision), batch_key(message.offset)))
            .collect();
        let (destination, _) = *destinations.first().unwrap();
        if destinations.len() > 1 || slots.len() > self.scenario.largest_batch() {
            return Err(format!("{slots:?} cannot share a request"));
        }
        owned.in_flight.insert(slots[0], destination);
        self.check_limits(owned, destination)?;

        let (health, atomic) =
            (self.health[messages[0].0.route], self.scenario.batch.is_some_and(|batch| batch.atomic));
        let (mut lanes, mut followers, mut answers) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
        for (message, revision) in &messages {
            let key = Key { partition, offset: message.offset };
            answers.push(target::answer(
                health,
                if *revision > 0 { Nature::Good } else { message.nature },
                &mut self.rng,
            ));
            if atomic && message.lane.is_some_and(|lane| !lanes.insert(lane)) {
                followers.insert(key);
            } else {
                self.ledger.began(key, &idempotency_key(key));
            }
        }
        let troubles = || answers.iter().map(|(outcome, _)| *outcome).filter(|outcome| *outcome != Outcome::Delivered);
        let away = troubles().find(|outcome| outcome.kind() == OutcomeKind::Unavailable);
        let for_all =
            away.or((atomic || health == Health::Broken).then(|| troubles().next().unwrap_or(Outcome::Delivered)));
        let mut items = Vec::new();
        for ((slot, (message, _)), (own, _)) in slots.iter().zip(&messages).zip(&answers) {
            let (key, outcome) = (Key { partition, offset: message.offset }, for_all.unwrap_or(*own));
            // Sharing a request with a bad message is never held against a good one, unless a repeat is forbidden.
            let is_shared = matches!(outcome, Outcome::InProgress { .. });
            let blamed = if is_shared || self.scenario.hold_on_timeout && outcome.broke() { outcome } else { *own };
            *self.blame.entry(key).or_default() += u32::from(
                blamed.broke() || matches!(blamed, Outcome::Failed(_) | Outcome::Invalid | Outcome::InProgress { .. }),
            );
            items.push((*slot, key, outcome));
        }
        let takes = answers.iter().map(|(_, takes)| *takes).max().unwrap();
        self.after(takes, Event::Answered(owned.owner, Request { items, whole: for_all.is_some(), followers }));
        Ok(())
    }

    fn check_limits(&mut self, owned: &Owned, destination: Option<usize>) -> Result<(), String> {
        let (scenario, node) = (&self.scenario, &self.nodes[owned.owner.node]);
        if owned.in_flight.len() > scenario.policy.concurrency + if scenario.routes > 1 { scenario.routes } else { 0 } {
            return Err("a request was sent beyond concurrency".into());
        }
        let Some(gate) = destination.map(|route| node.routes[route].gate.clone()) else { return Ok(()) };
        let requests = node.owned.values().chain([owned]).flat_map(|owned| owned.in_flight.values());
        let at_gate = requests.filter(|other| **other == destination).count();
        if scenario.limits.max_in_flight.is_some_and(|most| at_gate > most) || gate.lock().is_paused() {
            return Err("a request was sent beyond max_in_flight, or to a paused end point".into());
        }
        self.note("probe", gate.lock().down().is_some());
        Ok(())
    }

    pub fn answered(&mut self, owner: Owner, request: Request) {
        for (_, key, outcome) in &request.items {
            let answer = match outcome {
                Outcome::Delivered => Answer::Accepted,
                Outcome::Unavailable { .. } | Outcome::TimedOut | Outcome::InProgress { .. } => Answer::Unavailable,
                _ => Answer::Refused,
            };
            if request.followers.contains(key) {
                if answer != Answer::Accepted {
                    continue;
                }
                self.ledger.began(*key, &idempotency_key(*key));
            }
            self.ledger.ended(*key, answer);
            self.accounted.extend((answer == Answer::Accepted).then_some(*key));
        }
        self.reply(owner, Reply::Outcome(request));
    }
}
