//! Times the stuck message. An outage, a pause or a change of owner says nothing about the message, and does not count.

use std::time::Duration;

use super::Engine;
use crate::model::{Now, Offset, Uptime};

/// A message that is turned away for less than this may only have met a hiccup.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub struct StuckTime {
    offset: Offset,
    route: usize,
    counted: Duration,
    /// `None` while the message cannot be sent.
    counting_from: Option<Uptime>,
}

impl Engine {
    /// A try on `route` has just been turned away. A message that a former owner left stuck is not timed before that.
    pub(super) fn start_stuck_time(&mut self, offset: Offset, route: usize) {
        if self.stuck_time.is_none_or(|time| time.offset != offset) {
            self.stuck_time = Some(StuckTime { offset, route, counted: Duration::ZERO, counting_from: None });
        }
    }

    pub(super) fn count_stuck_time(&mut self, now: Now) {
        self.stuck_time =
            self.stuck_time.filter(|time| self.memo.stuck.is_some_and(|stuck| stuck.offset == time.offset));
        let Some(time) = self.stuck_time else { return };
        // A node that has lost its lease may have been frozen all the while.
        let has_lease = self.journal.holds_lease(self.policy.lease, now);
        let passed = time.counting_from.filter(|_| has_lease).map(|from| now.uptime.saturating_sub(from));
        let counted = time.counted + passed.unwrap_or_default();
        let counting_from = (has_lease && self.is_working(now) && !self.is_closed(time.route)).then_some(now.uptime);
        self.stuck_time = Some(StuckTime { counted, counting_from, ..time });
        self.wake_by(counting_from.filter(|_| counted < PATIENCE).map(|from| from + (PATIENCE - counted)));
    }

    pub(super) fn stays_stuck(&self) -> bool {
        self.stuck_time.is_some_and(|time| time.counted >= PATIENCE)
    }
}
