//! A simulated request on its way to the target and back, with the checks on whether it should have been sent.

use std::collections::BTreeSet;

use super::{
    faults::Fault,
    node::{Owned, route},
    promises::{Answer, Key},
    scenario::Message,
    target::{self, Health, Nature},
    world::{Event, Owner, Reply, World},
};
use crate::{
    engine::Slot,
    model::{Outcome, OutcomeKind, ParkedId, Status},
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
            Slot::Row(id) => (owned.rows[id].0, self.content(*id, owned.rows[id].1)),
        };
        let messages: Vec<_> = slots
            .iter()
            .map(identify)
            .map(|(offset, content)| (self.message(Key { partition, offset }), content))
            .collect();
        self.trace(format_args!("{:?} sends {slots:?}: {messages:?}", owned.owner));
        if std::mem::replace(&mut self.senders[partition as usize], epoch) > epoch {
            return Err(format!("{slots:?} was sent by a former owner after its successor had begun"));
        }
        for slot in slots {
            if let Slot::Row(id) = slot {
                self.check_row(owned, *id)?;
            }
        }
        let destinations: BTreeSet<_> = messages
            .iter()
            .map(|(message, content)| (route(*message, *content), self.scenario.routing(*message)))
            .map(|(route, it)| (route, it.batch_key, it.isolated))
            .collect();
        let destination = destinations.first().unwrap().0;
        if destinations.len() > 1 || slots.len() > self.scenario.largest_batch() {
            return Err(format!("{slots:?} cannot share a request"));
        }
        owned.in_flight.insert(slots[0], destination);
        self.check_limits(owned, destination)?;

        let (health, atomic) = (self.health_for(messages[0].0), self.scenario.batch.is_some_and(|batch| batch.atomic));
        let (mut lanes, mut followers, mut answers) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
        for (message, content) in &messages {
            let key = Key { partition, offset: message.offset };
            answers.push(target::answer(
                health,
                if *content > 0 { Nature::Good } else { message.nature },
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

    fn health_for(&self, message: Message) -> Health {
        let is_own = message.route == 0 && message.customer() == 0 && self.health[0] == Health::Up;
        if is_own { self.customer_health } else { self.health[message.route] }
    }

    /// A parked message goes out as its operator last left it, and not before the time that they set.
    fn check_row(&mut self, owned: &Owned, id: ParkedId) -> Result<(), String> {
        let Some(row) = self.store.rows.get(&id) else { return Ok(()) };
        let (revision, time) = (owned.rows[&id].1, self.not_before.get(&id).copied());
        if revision != row.revision() {
            return Err(format!("{id:?} was sent at revision {revision}, and is at {}", row.revision()));
        }
        // A node goes by its own clock.
        if time.is_some_and(|time| self.time() < time) && !self.scenario.faults.contains(&Fault::ClockJump) {
            return Err(format!("{id:?} was sent before the time of its retry"));
        }
        let cases = [
            ("corrected while it waited", row.content() > 0 && row.standing.status == Status::Waiting),
            ("sent after its correction was undone", row.content() == 0 && revision > 0),
            ("sent at its time", time.is_some()),
        ];
        cases.into_iter().for_each(|(case, reached)| self.note(case, reached));
        Ok(())
    }

    fn check_limits(&mut self, owned: &Owned, destination: Option<usize>) -> Result<(), String> {
        let (scenario, node) = (&self.scenario, &self.nodes[owned.owner.node]);
        let probes = if scenario.is_isolated {
            scenario.policy.concurrency + scenario.routes
        } else if scenario.routes > 1 {
            scenario.routes
        } else {
            0
        };
        if owned.in_flight.len() > scenario.policy.concurrency + probes {
            return Err("a request was sent beyond concurrency".into());
        }
        let Some(gate) = destination.map(|route| node.routes[route].gate.clone()) else { return Ok(()) };
        let requests = node.owned.values().chain([owned]).flat_map(|owned| owned.in_flight.values());
        let at_gate = requests.filter(|other| **other == destination).count();
        let now = self.clock(owned.owner.node).wall;
        let is_paused = gate.lock().pause().is_some_and(|until| until.is_none_or(|until| now < until));
        if scenario.limits.max_in_flight.at(now).fixed().is_some_and(|most| at_gate > most)
            || is_paused
            || scenario.limits.closed.at(now)
        {
            return Err("a request was sent beyond max_in_flight, or to an end point that is paused or closed".into());
        }
        self.note("probe", gate.lock().down().is_some());
        Ok(())
    }

    pub fn answered(&mut self, owner: Owner, request: Request) {
        for (_, key, outcome) in &request.items {
            let answer = match outcome {
                Outcome::Delivered => Answer::Accepted,
                _ if outcome.kind() == OutcomeKind::Unavailable => Answer::Unavailable,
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
