//! Starts tries: only under a live lease, within `concurrency` and `max_unsaved`, and with the gate's consent.

use super::{Action, Engine, Slot};
use crate::{
    engine::gate::{Admission, Grant},
    model::{Now, Offset, Timestamp},
};

impl Engine {
    pub(super) fn dispatch(&mut self, now: Now, actions: &mut Vec<Action>) {
        let routes = self.routes.len() + 1;
        let (mut route, mut idle) = (self.rotation.next_route, 0);
        while idle < routes {
            let started = self.start(route, now);
            route = (route + 1) % routes;
            if let Some(action) = started {
                actions.push(action);
                (self.rotation.next_route, idle) = (route, 0);
            } else {
                idle += 1;
            }
        }
        for route in 0..self.routes.len() {
            let look_again = self.routes[route].0.gate.lock().tick(now.uptime);
            self.wake_by(look_again);
        }
        if now.uptime < self.taking_over_until {
            self.wake_by(Some(self.taking_over_until));
        }
    }

    pub(super) fn is_down(&self, route: usize) -> bool {
        self.routes.get(route).is_some_and(|(route, _)| route.gate.lock().down().is_some())
    }

    /// Whether the route's end point is down, paused or in a closed window.
    pub(super) fn is_closed(&self, route: usize) -> bool {
        self.is_down(route) || self.routes.get(route).is_some_and(|(route, _)| route.gate.lock().shut().is_some())
    }

    fn is_isolated(&self, route: usize) -> bool {
        self.routes.get(route).is_some_and(|(route, _)| route.is_isolated)
    }

    pub(super) fn may_start(&self, route: usize, now: Now) -> bool {
        // Where there are other end points or isolated values, a probe that hangs must not take their place.
        let has_place = match self.routes.len() {
            0 | 1 if !self.is_isolated(0) => self.in_flight.requests < self.policy.concurrency,
            _ => self.in_flight.requests - self.in_flight.probes < self.policy.concurrency || self.is_down(route),
        };
        has_place
            && self.in_flight.messages + self.journal.unsaved().sent < self.policy.max_unsaved
            && self.is_working(now)
            && self.journal.holds_lease(self.policy.lease, now)
    }

    pub(super) fn record_candidate(&self, route: usize, probe: bool, now: Now) -> Option<(Timestamp, Offset)> {
        // A record may fail, so it is sent only while there is room to park it.
        self.window.candidate(route, self.record_limit(now), probe).filter(|_| self.has_room())
    }

    /// The message of this route that should go next, and when it was last tried. `None` for a slot means a row that
    /// has yet to be claimed.
    fn candidate(&self, route: usize, now: Now) -> Option<(Timestamp, Option<Slot>)> {
        let down = self.is_down(route);
        let record = self.record_candidate(route, down, now).map(|(tried, offset)| (tried, Some(Slot::Record(offset))));
        let row = self.row_candidate(route, now).map(|(tried, id)| (tried, Some(Slot::Row(id))));
        if down {
            let unclaimed = self.unclaimed(route, now).map(|due| (due.at, None));
            row.or_else(|| record.into_iter().chain(unclaimed).min_by_key(|(tried, _)| *tried))
        } else if self.rotation.records_first {
            record.or(row)
        } else {
            row.or(record)
        }
    }

    fn start(&mut self, route: usize, now: Now) -> Option<Action> {
        let may_start = self.may_start(route, now);
        if may_start && self.is_isolated(route) {
            self.sort_by_value(route, self.is_down(route), now);
        }
        let Some((tried, slot)) = may_start.then(|| self.candidate(route, now)).flatten() else {
            self.withdraw(route);
            return None;
        };
        let message = slot.and_then(|slot| self.message(slot));
        let probes_value = || message.is_some_and(|message| self.admission(message, now) == Admission::Probe);
        let batch = match (slot, self.batching(route)) {
            // A probe travels alone, so that whatever it finds is about the target or about that one message.
            (Some(slot), Some(_)) if self.is_down(route) || probes_value() => Some(vec![slot]),
            (Some(slot), Some(batching)) => match self.gather(slot, route, batching, now) {
                Ok(batch) => Some(batch),
                Err(until) => {
                    self.wake_by(until);
                    self.withdraw(route);
                    return None;
                }
            },
            _ => None,
        };
        let granted = match (slot, self.routes.get(route)) {
            (slot, None) => Ok((slot?, Grant::default())),
            (Some(slot), Some((_, pass))) => {
                pass.take(tried, self.message(slot)?.routing.isolated.as_ref(), now).map(|grant| (slot, grant))
            }
            (None, Some((_, pass))) => Err(pass.ask(tried, now).until()),
        };
        let (slot, grant) = granted.map_err(|until| self.wake_by(until)).ok()?;
        self.in_flight.start_request(grant.is_probe());
        self.rotation.records_first = matches!(slot, Slot::Row(_));
        Some(match batch {
            Some(slots) => {
                Action::SendBatch(slots.into_iter().map(|slot| (slot, self.take_off(slot, grant))).collect())
            }
            None => Action::Send { slot, number: self.take_off(slot, grant) },
        })
    }

    fn withdraw(&self, route: usize) {
        if let Some((_, pass)) = self.routes.get(route) {
            pass.withdraw();
        }
    }

    /// Marks a message as under way, and returns the number of this try.
    fn take_off(&mut self, slot: Slot, grant: Grant) -> u32 {
        self.in_flight.start_message(matches!(slot, Slot::Record(_)));
        if let Slot::Record(offset) = slot {
            self.window.pick(offset);
        }
        self.message_mut(slot).map_or(1, |message| {
            (message.flight, message.rests_until) = (Some(grant), None);
            message.standing.tries.saturating_add(1)
        })
    }
}
