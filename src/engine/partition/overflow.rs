//! A lane that fills the window has its overflow parked as `waiting`, so that the other lanes can be read and sent.
//!
//! Parking costs a commit for each of the lane's messages, so it is done only where that is small beside a reply, and
//! only as far as it finds other lanes.

use std::time::Duration;

use super::{Engine, Message};
use crate::model::{Lane, Now, Offset};

/// A quicker target drains a lane sooner from the window.
const LEAST_REPLY: Duration = Duration::from_millis(5);
/// A lane has filled the window only if its head has waited there this long.
const PATIENCE: Duration = Duration::from_secs(1);
/// How many records are parked in search of other lanes when none has shown.
const SEARCH: u32 = 16_384;
/// A lane whose rows do not move for this long beyond a try's timeout is parked as any stopped lane is.
const STILL_MOVING: Duration = Duration::from_secs(5);

impl Engine {
    fn is_half_full(&self) -> bool {
        let unsaved = self.journal.unsaved();
        self.store.queue_rows + unsaved.parks >= self.policy.max_parked / 2
            || self.store.queue_bytes + unsaved.park_bytes >= self.policy.max_parked_bytes / 2
    }

    /// Takes note of a row's try. Near the limits any lane that is being worked off leaves its records in the window.
    pub(super) fn note_row_tried(&mut self, lane: Option<Lane>, route: usize, goes_on: bool, now: Now) {
        let Some(lane) = lane else { return };
        let was_moving = self.busy_lanes.moving.remove(&lane).is_some();
        if goes_on && (was_moving || (self.window.lane_len(Some(lane)) > 0 && self.is_half_full())) {
            self.mark_moving(lane, route, now);
        }
    }

    /// For the simulation, which must reach this.
    #[cfg(test)]
    pub fn has_parked_overflow(&self) -> bool {
        self.busy_lanes.searched > 0
    }

    fn mark_moving(&mut self, lane: Lane, route: usize, now: Now) {
        let timeout = self.routes.get(route).map_or(Duration::ZERO, |(route, _)| route.timeout);
        self.busy_lanes.moving.insert(lane, now.uptime + timeout + STILL_MOVING);
    }

    pub(super) fn park_overflow(&mut self, now: Now) {
        self.busy_lanes.moving.retain(|_, until| now.uptime < *until);
        while self.window_is_crowded(now)
            && self.busy_lanes.searched < SEARCH
            && self.has_room()
            && !self.is_half_full()
            && let Some(offset) = self.next_overflow(now)
        {
            if let Some((lane, route)) = self.window.get(offset).and_then(|it| Some((it.lane?, it.route)))
                && !self.window.is_parked(lane)
            {
                self.mark_moving(lane, route, now);
            }
            self.busy_lanes.searched += 1;
            self.window.pick(offset);
            self.park(offset);
        }
        self.wake_by(self.busy_lanes.moving.values().copied().min());
    }

    fn next_overflow(&self, now: Now) -> Option<Offset> {
        let is_open = |route: &usize| !self.is_closed(*route);
        if let Some(behind) = self.window.behind().find(|it| self.busy_lanes.is_moving(it) && is_open(&it.route)) {
            return Some(behind.offset);
        } else if self.busy_lanes.usual_reply < LEAST_REPLY {
            return None;
        }
        let long = (self.window.len() / if self.busy_lanes.finds_others() { 16 } else { 2 }).max(2);
        let fills = |head: &Message| self.window.lane_len(head.lane) >= long && now.uptime >= head.arrived + PATIENCE;
        (0..self.routes.len()).filter(is_open).find_map(|route| {
            let places = self.policy.concurrency.min(self.routes[route].0.gate.lock().headroom());
            let free = places.checked_sub(self.in_flight.requests + 1)?;
            // With a head for every free place, more lanes would gain nothing.
            self.window.heads(route, None).nth(free).is_none().then_some(())?;
            self.window.heads(route, None).find(|offset| self.window.get(*offset).is_some_and(fills))
        })
    }
}
