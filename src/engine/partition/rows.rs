//! Claims parked rows that may be sent, and gives back those that were not sent in time.

use std::time::Duration;

use super::{Decoding, Engine, Message, Slot, isolating::wait_of};
use crate::{
    engine::gate::{Admission, Answer},
    model::{Claim, Claimed, Due, EndpointName, Now, ParkedId, Settlement, Status, Timestamp, Turn, Uptime},
};

/// A claimed row is sent within this time or not at all, so that its claim outlasts its try.
const SEND_WITHIN: Duration = Duration::from_secs(3);
const CLAIM_MARGIN: Duration = Duration::from_secs(1);

impl Engine {
    /// The part of the memory that is kept for claimed rows.
    pub(super) fn row_memory(&self) -> u64 {
        self.reader.max_memory / 4
    }

    pub(super) fn route_of(&self, endpoint: Option<&EndpointName>) -> usize {
        self.routes.iter().position(|(route, _)| Some(&route.endpoint) == endpoint).unwrap_or(self.routes.len())
    }

    /// Rows of this turn that are due by the returned time may be sent now.
    pub(super) fn cutoff(&self, turn: Turn, now: Now) -> Option<Timestamp> {
        match turn {
            _ if !self.is_working(now) => None,
            Turn::Urgent => Some(now.wall),
            Turn::Waiting => self.is_running(&self.runs.instance, now).then_some(now.wall),
            Turn::Retry if !self.is_running(&self.runs.retry, now) => None,
            Turn::Retry => {
                Some(self.runs.retry.run().map_or(now.wall, |run| run.started_at.max(self.runs.retry_cutoff)))
            }
        }
    }

    pub(super) fn sendable(&self, now: Now) -> impl Iterator<Item = &Due> {
        self.store.due.iter().filter(move |due| self.cutoff(due.turn, now).is_some_and(|cutoff| due.at <= cutoff))
    }

    /// The longest-waiting row of a route that is due but not claimed.
    pub(super) fn unclaimed(&self, route: usize, now: Now) -> Option<&Due> {
        self.sendable(now).filter(|due| self.route_of(due.endpoint.as_ref()) == route).min_by_key(|due| due.at)
    }

    pub(super) fn row_candidate(&self, route: usize, now: Now) -> Option<(Timestamp, ParkedId)> {
        let idle = self.rows.iter().filter(|(_, row)| row.route == route && row.flight.is_none());
        let admitted = idle.filter(|(_, row)| wait_of(self.admission(row, now)).is_none());
        admitted.map(|(id, row)| (row.standing.due_at, *id)).min()
    }

    /// Whether a claimed row waits for an isolated value that is in trouble.
    fn is_troubled(&self, row: &Message, now: Now) -> bool {
        row.flight.is_none() && matches!(self.admission(row, now), Admission::Troubled(_))
    }

    /// What the next checkpoint should claim.
    pub(super) fn claims(&self, now: Now) -> Vec<Claim> {
        let held: u64 = self.rows.values().map(|row| row.memory).sum();
        if (held > 0 && held >= self.row_memory()) || self.reader.decoding != Decoding::Ready {
            return Vec::new();
        }
        // A delivery makes the lane's next row its head in that same commit, so asking blindly saves a second one.
        let delivered = self
            .journal
            .settlements
            .iter()
            .filter(|done| done.lane.is_some() && done.standing.status == Status::Delivered);
        let likely = delivered
            .flat_map(|done| [Turn::Urgent, Turn::Waiting].map(|turn| (done.standing.endpoint.as_ref(), turn)));
        let mut wanted: Vec<_> =
            self.sendable(now).map(|due| (due.endpoint.as_ref(), due.turn)).chain(likely).collect();
        wanted.sort();
        wanted.dedup();
        let longest = self.routes.iter().map(|(route, _)| route.timeout).max().unwrap_or_default();
        let lasts = self.journal.expected_delay() + SEND_WITHIN + longest + CLAIM_MARGIN;
        let bytes = (self.row_memory() - held) / wanted.len().max(1) as u64;
        let claim = |(endpoint, turn): (Option<&EndpointName>, Turn)| {
            let rows = self.rows_wanted(self.route_of(endpoint), turn, now);
            let due = Due { endpoint: endpoint.cloned(), turn, at: self.cutoff(turn, now)? };
            (rows > 0).then_some(Claim { due, rows, bytes, lasts })
        };
        wanted.into_iter().filter_map(claim).collect()
    }

    fn rows_wanted(&self, route: usize, turn: Turn, now: Now) -> usize {
        let is_probe =
            |row: &Message| row.routing.isolated.is_some() && row.flight.is_some_and(|grant| grant.is_probe());
        let counts = |row: &&Message| row.route == route && !self.is_troubled(row, now) && !is_probe(row);
        let held = self.rows.values().filter(counts).count();
        let per_request = self.batching(route).map_or(1, |batching| batching.max_messages);
        let most = (self.policy.concurrency * per_request).min(self.policy.max_unsaved);
        let Some((_, pass)) = self.routes.get(route) else { return most.saturating_sub(held) };
        let (paused, down, headroom) = {
            let gate = pass.gate.lock();
            (gate.shut().is_some(), gate.down().is_some(), gate.headroom())
        };
        if paused {
            0
        } else if down {
            // A row is claimed only for the moment of its probe, so that operators can act on it the rest of the time.
            let next =
                self.unclaimed(route, now).filter(|due| due.turn == turn && held == 0 && self.may_start(route, now));
            let next =
                next.filter(|due| self.record_candidate(route, true, now).is_none_or(|(tried, _)| due.at < tried));
            next.is_some_and(|due| pass.ask(due.at, now) == Answer::Go).into()
        } else {
            most.min(headroom.saturating_mul(per_request)).saturating_sub(held)
        }
    }

    pub(super) fn accept(&mut self, row: Claimed, expected_at: Uptime) {
        // An operator may end a claim that ran out, so the store can hand over a row that is still ours.
        if self.rows.contains_key(&row.id) || self.journal.settles(row.id) {
            return;
        }
        let Claimed { id, offset, lane, size, memory, routing, revision, standing } = row;
        let message = Message {
            offset,
            lane,
            route: self.route_of(standing.endpoint.as_ref()),
            size,
            memory,
            routing,
            timestamp: None,
            revision,
            known_bad: standing.due_at != Timestamp::ZERO,
            standing,
            arrived: expected_at,
            flight: None,
            rests_until: None,
            unavailable_since: None,
        };
        self.rows.insert(id, message);
    }

    pub(super) fn release_rows(&mut self, now: Now) {
        let idle = self.rows.iter().filter(|(_, row)| row.flight.is_none());
        let idle = Vec::from_iter(idle.map(|(id, row)| (*id, row.arrived + SEND_WITHIN, self.is_troubled(row, now))));
        // A few of a troubled value's rows stay at hand for its next turn.
        let mut places = self.policy.concurrency;
        for (id, expiry, is_troubled) in idle {
            let has_place = !is_troubled || places > 0;
            places = places.saturating_sub(is_troubled.into());
            if is_troubled && self.is_working(now) && (now.uptime >= expiry || !has_place) {
                self.defer(Slot::Row(id), now);
            } else if now.uptime >= expiry || !self.is_working(now) {
                self.put_away(Slot::Row(id));
            } else {
                self.wake_by(Some(expiry));
            }
        }
    }

    /// Gives back, untried, a row that was just claimed and cannot be decoded yet.
    pub fn give_back(&mut self, id: ParkedId) {
        if self.rows.get(&id).is_some_and(|row| row.flight.is_none()) {
            self.put_away(Slot::Row(id));
        }
    }

    /// Hands a claimed row or a picked record to the store, as it stands.
    pub(super) fn put_away(&mut self, slot: Slot) {
        match slot {
            Slot::Record(offset) => self.park(offset),
            Slot::Row(id) => {
                let Some(Message { lane, revision, standing, .. }) = self.rows.remove(&id) else { return };
                self.journal.settlements.push(Settlement { id, lane, revision, standing });
            }
        }
    }
}
