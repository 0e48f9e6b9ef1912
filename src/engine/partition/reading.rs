//! What to read from Kafka, and what to make of records that are no longer there.

use std::time::Duration;

use super::{Arrival, Decoding, Engine, Message, Phase, Room};
use crate::model::{
    Halt, Lane, Loss, Misses, Mode, Now, Offset, Overtaken, ReadMark, Standing, Status, Timestamp, Trouble,
};

/// Enough to find other keys behind a busy one, and few enough that a cursor's ranges stay small.
const CONTINUOUS_WINDOW: usize = 4096;
const SEQUENTIAL_WINDOW: usize = 256;
const LEAST_SUPPLY: usize = 32;

impl Engine {
    /// The memory that its messages may take. One more always fits, so that no size can stall it.
    pub fn set_max_memory(&mut self, bytes: u64) {
        self.reader.max_memory = bytes;
    }

    pub fn set_retention(&mut self, retention: Option<Duration>) {
        self.reader.retention = retention;
    }

    /// Why Kafka cannot be read, while it cannot.
    pub fn set_unreadable(&mut self, trouble: Option<Trouble>) {
        self.reader.unreadable = trouble;
    }

    pub fn set_decoding(&mut self, decoding: Decoding) {
        self.reader.decoding = decoding;
    }

    /// The offset from which a new reader should start.
    pub fn position(&self) -> Offset {
        self.offsets.position()
    }

    pub fn halted(&self) -> Option<Halt> {
        self.memo.halt
    }

    /// How far the log has been read, by this owner or an earlier one.
    pub fn read_mark(&self) -> Option<ReadMark> {
        self.memo.read_mark
    }

    /// A record has been read, whether or not it was finished already.
    pub fn handle_read_mark(&mut self, mark: ReadMark) {
        if self.memo.read_mark.is_none_or(|known| known.end <= mark.end) {
            self.memo.read_mark = Some(mark);
        }
    }

    /// Another consumer has committed this offset. True if that is news.
    pub fn handle_foreign_commit(&mut self, committed: Offset, now: Now) -> bool {
        let position = self.offsets.lowest();
        let is_news = committed > position && self.memo.overtaken.is_none_or(|known| known.committed != committed);
        if is_news {
            self.memo.overtaken = Some(Overtaken { position, committed, noticed_at: now.wall });
        }
        is_news
    }

    /// Counts a record in which `order_by`, or tracking's `search`, found no value.
    pub fn count_misses(&mut self, unordered: bool, unsearchable: bool, now: Now) {
        for (missed, misses) in [(unordered, &mut self.memo.unordered), (unsearchable, &mut self.memo.unsearchable)] {
            if missed {
                Misses::add(misses, now.wall);
            }
        }
    }

    pub fn has_messages(&self) -> bool {
        self.window.len() > 0 || !self.rows.is_empty()
    }

    /// What its records and its claimed rows take up.
    pub fn memory_used(&self) -> u64 {
        self.record_memory() + self.rows.values().map(|row| row.memory).sum::<u64>()
    }

    fn record_memory(&self) -> u64 {
        self.window.bytes() + self.journal.unsaved().memory
    }

    pub(super) fn window_size(&self) -> usize {
        match self.policy.mode {
            Mode::Continuous => CONTINUOUS_WINDOW.max(4 * self.policy.concurrency).max(4 * self.largest_batch()),
            Mode::Sequential => SEQUENTIAL_WINDOW.max(2 * self.largest_batch()),
        }
    }

    pub(super) fn window_is_full(&self) -> bool {
        let memory = self.record_memory();
        self.window.len() >= self.window_size() || (memory > 0 && memory >= self.reader.max_memory - self.row_memory())
    }

    /// Records that cannot be sent now may soon keep others from being read.
    pub(super) fn window_is_crowded(&self, now: Now) -> bool {
        let is_large = self.window.bytes() > (self.reader.max_memory - self.row_memory()) / 4 * 3;
        (is_large || self.window.len() > self.window_size() / 4 * 3)
            && self.policy.mode == Mode::Continuous
            && self.position() < self.record_limit(now).min(self.reader.end)
            && !self.is_supplied()
    }

    /// Every end point has plenty to send next. Records read further ahead would only leave the processor's cache.
    pub(super) fn is_supplied(&self) -> bool {
        let plenty = 2 * self.policy.concurrency.max(self.largest_batch()).max(LEAST_SUPPLY);
        self.window.fewest_fresh(self.routes.len()) >= plenty
    }

    pub(super) fn is_blocked(&self) -> bool {
        self.policy.mode == Mode::Sequential && self.window.is_parked(Lane::WHOLE)
    }

    pub fn wants_records(&self, now: Now) -> bool {
        if self.phase != Phase::Working
            || !self.policy.active
            || self.memo.halt.is_some()
            || self.is_supplied()
            || self.window_is_full()
            || self.reader.decoding != Decoding::Ready
        {
            return false;
        }
        self.position() < self.read_limit(now)
    }

    /// How much to read now, if anything.
    pub fn room_for_records(&self, now: Now) -> Option<Room> {
        let free = self.window_size().checked_sub(self.window.len()).filter(|_| self.wants_records(now))?;
        // While records are being finished, room for a good many will soon come.
        if free < self.window_size() / 8 && self.in_flight.records + self.journal.unsaved().sent as u64 > 0 {
            return None;
        }
        let wanted = usize::try_from(self.wanted_below(now).saturating_sub(self.position())).unwrap_or(0);
        let memory = (self.reader.max_memory - self.row_memory()).saturating_sub(self.record_memory());
        Some(Room { records: wanted.clamp(1, free), memory })
    }

    fn read_limit(&self, now: Now) -> Offset {
        // One record is read even when none may be sent: its age is what says how long the backlog has left.
        let peek = if self.window.len() == 0 { self.reader.end } else { 0 };
        peek.max(self.wanted_below(now))
    }

    /// The records below this offset are to be sent or rescued.
    fn wanted_below(&self, now: Now) -> Offset {
        let send = if self.is_blocked() { 0 } else { self.record_limit(now) };
        if self.is_full() { 0 } else { send.max(self.reader.rescue_until) }
    }

    /// False if it is finished or here already, and so need not be kept.
    pub fn handle_record(&mut self, arrival: Arrival, now: Now) -> bool {
        let Arrival { offset, lane, route, size, memory, routing, timestamp } = arrival;
        let unread = self.position()..offset;
        if !self.offsets.admit(offset) {
            return false;
        }
        if self.store.controls.hold_next.is_some_and(|named| unread.contains(&named)) {
            self.store.hold_instead = Some(offset);
        }
        self.reader.end = self.reader.end.max(offset + 1);
        let endpoint = route.map(|route| self.routes[route].0.endpoint.clone());
        self.busy_lanes.count_arrival(self.window.lane_len(lane) == 0);
        self.window.push(Message {
            offset,
            lane,
            route: route.unwrap_or(self.routes.len()),
            size,
            memory,
            routing,
            timestamp,
            revision: 0,
            standing: Standing {
                status: Status::Waiting,
                tries: 0,
                due_at: Timestamp::ZERO,
                endpoint,
                breaks: 0,
                failures: 0,
                setbacks: 0,
            },
            arrived: now.uptime,
            flight: None,
            rests_until: None,
            unavailable_since: None,
            known_bad: false,
        });
        true
    }

    /// The reader has nothing more below `offset`.
    pub fn handle_read_to(&mut self, offset: Offset) {
        self.offsets.pass_to(offset);
        self.handle_end(offset);
    }

    /// The partition reaches at least this far.
    pub fn handle_end(&mut self, end: Offset) {
        self.reader.end = self.reader.end.max(end);
    }

    /// Kafka has nothing below `start`, and no reader holds any of it.
    pub fn handle_start(&mut self, start: Offset, now: Now) {
        if !self.policy.active || self.memo.halt.is_some_and(|halt| halt != Halt::RecordsLost) {
            return;
        }
        self.memo.read_mark.take_if(|mark| mark.end < start);
        let reported = self.memo.loss.filter(|_| self.memo.halt.is_some()).map_or(0, |loss| loss.last + 1);
        for range in self.offsets.unread_below(start).into_iter().filter(|range| range.end > reported) {
            let loss = Loss { first: range.start.max(reported), last: range.end - 1, noticed_at: now.wall };
            let continues = |earlier: &Loss| earlier.last + 1 == loss.first || earlier.noticed_at == now.wall;
            let first = self.memo.loss.filter(continues).map_or(loss.first, |earlier| earlier.first);
            self.memo.loss = Some(Loss { first, ..loss });
            self.journal.losses.push(loss);
            if self.policy.mode == Mode::Sequential {
                self.halt(Halt::RecordsLost);
            }
        }
        if self.memo.halt.is_none() {
            self.offsets.pass_to(start);
        }
    }

    /// Reads no further until an operator seeks.
    pub fn halt(&mut self, halt: Halt) {
        if self.memo.halt.is_none() || halt == Halt::TopicRecreated {
            self.memo.halt = Some(halt);
        }
    }
}
