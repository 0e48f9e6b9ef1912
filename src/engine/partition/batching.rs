//! Gathers messages into one request. A batch holds one message of a lane, unless the target takes all or nothing.

use super::{Engine, Message, Slot};
use crate::{
    engine::Batching,
    model::{IsolatedValue, Mode, Now, Timestamp, Uptime},
};

/// A batch looks this many times its size for messages that fit, which bounds the search where few do.
const SEARCH: usize = 4;

struct Filling {
    slots: Vec<Slot>,
    most: usize,
    bytes_left: u64,
    key: u64,
    value: Option<IsolatedValue>,
}

impl Filling {
    /// The first always fits. `limit` is the largest batch that the message may be in.
    fn add(&mut self, slot: Slot, message: &Message, limit: usize) -> bool {
        let fits = self.slots.len() < self.most.min(limit)
            && message.size <= self.bytes_left
            && message.routing.batch_key == self.key
            && message.routing.isolated == self.value;
        if !fits && !self.slots.is_empty() {
            return false;
        }
        self.slots.push(slot);
        self.most = self.most.min(limit);
        self.bytes_left = self.bytes_left.saturating_sub(message.size);
        true
    }
}

impl Engine {
    pub(super) fn batching(&self, route: usize) -> Option<Batching> {
        self.routes.get(route)?.0.batch
    }

    pub(super) fn largest_batch(&self) -> usize {
        self.routes.iter().filter_map(|(route, _)| Some(route.batch?.max_messages)).max().unwrap_or(1)
    }

    /// The batch that starts with `first`, or when to try again for a fuller one. `Err(None)` waits for a checkpoint.
    pub(super) fn gather(
        &self,
        first: Slot,
        route: usize,
        batching: Batching,
        now: Now,
    ) -> Result<Vec<Slot>, Option<Uptime>> {
        let head = self.message(first).ok_or(None)?;
        let limit_of = |slot| self.split.get(&slot).copied().unwrap_or(usize::MAX);
        let mut most = batching.max_messages.min(limit_of(first));
        if self.policy.mode == Mode::Continuous {
            most = most.min(self.policy.max_unsaved);
        }
        let (key, value) = (head.routing.batch_key, head.routing.isolated.clone());
        let mut batch = Filling { slots: Vec::new(), most, bytes_left: batching.max_bytes, key, value };
        batch.add(first, head, most);

        if let Slot::Record(offset) = first {
            let limit = self.record_limit(now);
            let more_may_come = self.position() < limit && !self.window_is_full();
            let fresh = head.standing.due_at == Timestamp::ZERO && limit_of(first) == usize::MAX;
            let enough = self.window.len() - self.in_flight.records as usize >= most
                || self.window.bytes() >= batching.max_bytes;
            if fresh && more_may_come && !enough && now.uptime < head.arrived + batching.linger {
                return Err(Some(head.arrived + batching.linger));
            }
            // Every record in it may fail, and then needs a place in the store.
            batch.most = most.min(self.room().try_into().unwrap_or(usize::MAX));
            let others = self.window.heads(route, head.routing.isolated.as_ref());
            let others = others.filter(|other| *other != offset && *other < limit).take(SEARCH * most);
            for head in std::iter::once(offset).chain(others) {
                let lane = self.window.lane_from(head).take(if batching.atomic { most } else { 1 });
                for message in lane.skip(usize::from(head == offset)) {
                    let slot = Slot::Record(message.offset);
                    if message.route != route || message.offset >= limit || !batch.add(slot, message, limit_of(slot)) {
                        break;
                    }
                }
                if batch.slots.len() >= batch.most {
                    break;
                }
            }
        } else {
            for (id, row) in self
                .rows
                .iter()
                .filter(|(id, row)| row.route == route && row.flight.is_none() && Slot::Row(**id) != first)
            {
                batch.add(Slot::Row(*id), row, limit_of(Slot::Row(*id)));
            }
        }
        // Cutting it down to what `max_unsaved` allows now would make a trickle of small requests.
        let unsaved = self.in_flight.messages + self.journal.unsaved().sent;
        if unsaved > 0 && unsaved + batch.slots.len() > self.policy.max_unsaved {
            return Err(None);
        }
        batch.slots.sort_unstable();
        Ok(batch.slots)
    }
}
