//! Moves records into the store, within `max_parked` and `max_parked_bytes`. Only a lane's head is ever parked, so
//! rows are parked in their lane's order.

use std::time::Duration;

use super::{Engine, Message, Phase, Slot};
use crate::model::{Mode, Now, Offset, Park, Status};

/// A record that moves on within this time is in no danger, however old its timestamp.
const RESCUE_PATIENCE: Duration = Duration::from_secs(1);
/// The most rows in one checkpoint, which keeps a commit short.
const MOST_PARKS: u64 = 1000;

impl Engine {
    /// At the limit that all the queue's partitions share.
    pub(super) fn is_full(&self) -> bool {
        let unsaved = self.journal.unsaved();
        self.store.queue_rows + unsaved.parks >= self.policy.max_parked
            || self.store.queue_bytes + unsaved.park_bytes >= self.policy.max_parked_bytes
    }

    /// Each partition parks only a small share of the limits before it asks the store how the others stand.
    pub(super) fn must_save_parks(&self) -> bool {
        let (unsaved, shares) = (self.journal.unsaved(), 10 * self.policy.partitions.max(1));
        unsaved.parks >= (self.policy.max_parked / shares).clamp(1, MOST_PARKS)
            || unsaved.park_bytes >= (self.policy.max_parked_bytes / shares).max(1)
    }

    /// How many more records can be parked, even if every try under way fails.
    pub(super) fn room(&self) -> u64 {
        self.policy
            .max_parked
            .saturating_sub(self.store.queue_rows + self.journal.unsaved().parks + self.in_flight.records)
    }

    pub(super) fn has_room(&self) -> bool {
        self.room() > 0 && !self.is_full() && !self.must_save_parks()
    }

    /// Parks a picked record as it stands. One that a rule has resolved is in no lane, since nothing waits for it.
    pub(super) fn park(&mut self, offset: Offset) {
        let is_open = self.window.get(offset).is_some_and(|message| message.standing.status.is_open());
        let Some(message) = self.window.remove(offset, is_open.then_some(self.journal.sequence + 1)) else { return };
        self.offsets.finish(offset);
        self.split.remove(&Slot::Record(offset));
        let pending = &mut self.journal.pending;
        pending.parks += 1;
        pending.park_bytes += message.size;
        pending.memory += message.memory;
        let lane = message.lane.filter(|_| is_open);
        self.journal.parks.push(Park { offset, lane, size: message.size, standing: message.standing });
    }

    pub(super) fn park_waiting(&mut self, now: Now) {
        if self.journal.confirmed_at.is_none() || (self.phase != Phase::Working && self.memo.halt.is_none()) {
            return;
        }
        self.watch_retention(now);
        // A halted partition's records may be the only copies left.
        let rescue = if self.memo.halt.is_some() { Offset::MAX } else { self.reader.rescue_until };
        let running = if self.policy.mode == Mode::Continuous { self.record_limit(now) } else { 0 };
        let crowded = self.routes.len() > 1 && self.window_is_full();
        // A closed end point's records stay in Kafka until they keep those of the others from being read.
        let limit_of = |route: usize| if crowded && self.is_closed(route) { rescue.max(running) } else { rescue };
        let limits: Vec<_> = (0..=self.routes.len()).map(limit_of).collect();
        self.park_overflow(now);
        while self.has_room() {
            let limit_of = |message: &Message| {
                if self.busy_lanes.is_moving(message) { limits[message.route] } else { rescue.max(running) }
            };

            let waiting = |(route, limit): (usize, &Offset)| {
                let held_back = || self.window.held_back(route).find(|offset| offset < limit);
                let ready = self.window.candidate(route, *limit, true).map(|(_, offset)| offset);
                ready.or_else(|| (*limit > self.offsets.lowest()).then(held_back)?)
            };
            let behind = self
                .window
                .behind()
                .take_while(|message| message.offset < rescue.max(running))
                .find(|message| message.offset < limit_of(message))
                .map(|message| message.offset);
            let Some(offset) = behind.or_else(|| limits.iter().enumerate().find_map(waiting)) else { break };
            self.window.pick(offset);
            self.park(offset);
        }
    }

    /// Starts a rescue of the backlog once its oldest record has lived half its time.
    fn watch_retention(&mut self, now: Now) {
        let (Some(oldest), Some(retention)) = (self.window.oldest(), self.reader.retention) else { return };
        let Some(timestamp) = oldest.timestamp.filter(|_| self.memo.has_run && self.policy.active) else { return };
        let at = now.uptime_at(timestamp + retention / 2).max(oldest.arrived + RESCUE_PATIENCE);
        if at <= now.uptime {
            self.reader.rescue_until = self.reader.end;
        } else {
            self.wake_by(Some(at));
        }
    }

    /// Answers an operator's `hold-next`, once the message is here and no try of it is under way.
    pub(super) fn hold_next(&mut self) {
        let Some(named) = self.store.controls.hold_next else { return };
        let offset = self.store.hold_instead.unwrap_or(named);
        let row = self.rows.iter().find(|(_, row)| row.offset == offset).map(|(id, row)| (*id, row.flight.is_some()));
        let slot = match row {
            Some((id, false)) => Some(Slot::Row(id)),
            Some((_, true)) => return,
            None if self.window.pick(offset) => Some(Slot::Record(offset)),
            None if !self.offsets.is_finished(offset)
                || self.memo.stuck.is_some_and(|stuck| stuck.offset == offset) =>
            {
                return;
            }
            // It was delivered, or failed, in the meantime.
            None => None,
        };
        if let Some(slot) = slot {
            if let Some(message) = self.message_mut(slot) {
                message.standing.status = Status::Hold;
            }
            self.memo.stuck.take_if(|stuck| stuck.offset == offset);
            self.put_away(slot);
        }
        self.journal.held = self.store.controls.hold_next.take();
        self.store.hold_instead = None;
    }
}
