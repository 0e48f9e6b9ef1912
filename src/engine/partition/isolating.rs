//! Lets the messages of an isolated value, or one that waits by itself, stand aside while the others go on.

use std::time::Duration;

use super::{Engine, Message, Slot, runs::ONCE_PATIENCE};
use crate::{
    engine::{gate::Admission, verdict},
    model::{IsolatedValue, Now, Offset, Uptime},
};

/// The parked messages of troubled values are looked at no faster than this many a second, in all.
const LOOKS_A_SECOND: f64 = 500.0;

impl Engine {
    fn admission_of(&self, route: usize, value: Option<&IsolatedValue>, now: Now) -> Admission {
        match value.zip(self.routes.get(route)).map(|(value, (_, pass))| pass.admits(value, now.uptime)) {
            // Probes take no place of `concurrency`, so they have a limit of their own.
            Some(Admission::Probe) if self.in_flight.probes >= self.policy.concurrency => Admission::Troubled(None),
            admission => admission.unwrap_or(Admission::Open),
        }
    }

    pub(super) fn admission(&self, message: &Message, now: Now) -> Admission {
        self.admission_of(message.route, message.routing.isolated.as_ref(), now)
    }

    /// Afterwards the route's next record, if it has one, is of a value that may be tried.
    pub(super) fn sort_by_value(&mut self, route: usize, probe: bool, now: Now) {
        let (limit, mut freed) = (self.record_limit(now), Vec::new());
        let mut waits = Vec::from_iter(
            self.rows.values().filter(|row| row.route == route).filter_map(|row| wait_of(self.admission(row, now))),
        );
        for value in self.window.values_aside(route) {
            let admission = self.admission_of(route, Some(value), now);
            match wait_of(admission) {
                Some(until) => waits.push(until),
                None => freed.extend(self.window.next_aside(route, value, limit, admission == Admission::Probe)),
            }
        }
        for offset in freed {
            self.window.pick(offset);
            self.window.offer(offset);
        }
        while let Some((_, offset)) = self.window.candidate(route, limit, probe)
            && let Some(until) = self.window.get(offset).and_then(|message| wait_of(self.admission(message, now)))
        {
            self.window.set_aside(offset);
            waits.push(until);
        }
        self.wake_by(waits.into_iter().flatten().min());
    }

    /// Parks the records that stand aside, if they keep others from being read or a single run from ending.
    pub(super) fn park_set_aside(&mut self, now: Now) {
        for route in 0..self.routes.len() {
            if self.window.held_back(route).next().is_none() || !self.is_working(now) {
                continue;
            }
            let gives_up = self.policy.once && !self.is_down(route);
            while self.has_room()
                && (gives_up || self.window_is_crowded(now))
                && let Some(offset) = self.next_to_park(route, gives_up, now)
            {
                self.window.pick(offset);
                self.defer(Slot::Record(offset), now);
                // The records behind it are parked next time round.
                self.wake_by(Some(now.uptime));
            }
        }
    }

    fn next_to_park(&self, route: usize, gives_up: bool, now: Now) -> Option<Offset> {
        let is_troubled = |value: &&_| matches!(self.admission_of(route, Some(value), now), Admission::Troubled(_));
        let troubled = self.window.values_aside(route).filter(is_troubled);
        let aside = troubled.filter_map(|value| self.window.next_aside(route, value, Offset::MAX, true));
        let has_waited = |message: &Message| !gives_up || now.uptime >= message.arrived + ONCE_PATIENCE;
        aside.chain(self.window.resting(route)).find(|offset| self.window.get(*offset).is_some_and(has_waited))
    }

    /// Hands a message to the store, to be looked at again later. One that is resting has its time already.
    pub(super) fn defer(&mut self, slot: Slot, now: Now) {
        let spread = Duration::from_secs_f64(self.store.queue_rows as f64 / LOOKS_A_SECOND * 2.0 * self.rng.f64());
        if let Some(Message { standing, .. }) = self.message_mut(slot).filter(|message| message.rests_until.is_none()) {
            standing.setbacks = standing.setbacks.saturating_add(1).max(2);
            standing.due_at = now.wall + verdict::setback_wait(standing.setbacks).max(spread);
        }
        self.put_away(slot);
    }
}

/// `None` if a try may start. Otherwise when to ask again, unless the gate will say.
pub(super) fn wait_of(admission: Admission) -> Option<Option<Uptime>> {
    match admission {
        Admission::Open | Admission::Probe => None,
        Admission::Busy(until) => Some(Some(until)),
        Admission::Troubled(until) => Some(until),
    }
}
