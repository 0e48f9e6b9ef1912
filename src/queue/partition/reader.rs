//! Keeps a reader open on a partition while its engine wants records, of the right size and on a client that works.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::opening::{Opening, Verdict};
use crate::{
    engine::Engine,
    kafka::{self, FetchSize, Leader, Polled, Reader},
    model::{Cause, Halt, Instance, LeaderEpoch, Now, Offset, ReadMark, Record, Trouble, Uptime, Watchdog},
    queue::{fault::trouble, state::Queue, topic_state::TopicState},
};

/// A reader that is not wanted for this long is closed, which frees its prefetch and stops its fetching.
const IDLE_LIMIT: Duration = Duration::from_secs(3);
const RETRY_AFTER: Duration = Duration::from_secs(1);
const LOOK_AGAIN: Duration = Duration::from_millis(500);
/// How long a reader may bring nothing although its leader has more: at first, and at most.
const STALL_PATIENCE: (Duration, Duration) = (Duration::from_secs(10), Duration::from_secs(120));
/// The same when the leader has changed, which a client that waits for a frozen broker is slow to learn, or when the
/// reader fails.
const FAULT_PATIENCE: (Duration, Duration) = (Duration::from_millis(700), Duration::from_secs(20));

pub enum Read {
    Record(Record, Option<LeaderEpoch>),
    /// There is nothing more below this offset.
    End(Offset),
}

/// An open reader, and how far it has come.
struct Open {
    reader: Reader,
    next: Offset,
    mark: Option<ReadMark>,
    /// It had nothing the last time it was asked.
    drained: bool,
    /// When the reader was first seen to have run dry, and who led the partition when it last brought something.
    dry_since: Option<Instant>,
    leader: Option<Leader>,
    /// Kafka has records that the reader has not brought.
    is_overdue: bool,
    /// The partition has been without an answer since the reader last brought something.
    has_lost_leader: bool,
}

pub struct PartitionReader {
    queue: Arc<Queue>,
    instance: Instance,
    topic_id: Option<String>,
    unchecked: Option<(String, Option<String>)>,
    open: Option<Open>,
    opening: bool,
    out_of_range: bool,
    /// That of the latest reader with a backlog.
    busy_size: FetchSize,
    failure: Option<Trouble>,
    has_progressed: bool,
    stalls: Watchdog,
    faults: Watchdog,
    wanted_at: Uptime,
    retry_at: Uptime,
}

impl PartitionReader {
    /// `accepted` is the commit that a seek accepted.
    pub fn new(
        queue: &Arc<Queue>,
        instance: &Instance,
        topic_id: Option<String>,
        store: &str,
        accepted: Option<String>,
    ) -> Self {
        Self {
            queue: queue.clone(),
            instance: instance.clone(),
            topic_id,
            unchecked: Some((store.into(), accepted)),
            open: None,
            opening: false,
            out_of_range: false,
            busy_size: FetchSize::Tiny,
            failure: None,
            has_progressed: false,
            stalls: Watchdog::new(STALL_PATIENCE),
            faults: Watchdog::new(FAULT_PATIENCE),
            wanted_at: Uptime::ZERO,
            retry_at: Uptime::ZERO,
        }
    }

    /// Whether the consumer group's position is ours to overwrite.
    pub fn may_mirror(&self) -> bool {
        self.unchecked.is_none()
    }

    pub fn has_backlog(&self) -> bool {
        self.open.as_ref().is_some_and(|open| open.reader.size() != FetchSize::Idle)
    }

    /// Passes on what Kafka last said of the topic.
    pub fn observe(&mut self, engine: &mut Engine, assigned: bool) {
        let (topic, partition) = (self.queue.topic_state(), self.instance.partition);
        if !assigned || topic.is_other_topic_than(self.topic_id.as_ref()) {
            self.open = None;
        } else if let Some(marks) = topic.watermarks(partition) {
            engine.handle_end(marks.end);
        }
        engine.set_retention(topic.retention);
        let unassigned = || Trouble { cause: Cause::Joining, reason: "Kafka has not assigned it to any node".into() };
        let fault = topic.fault_of(partition).map(|fault| fault.trouble());
        engine.set_unreadable(fault.or_else(|| (!assigned).then(unassigned)).or_else(|| self.failure.clone()));
    }

    /// What has arrived, without waiting.
    pub fn poll(&mut self, engine: &mut Engine, now: Now) -> Option<Read> {
        let open = self.open.as_mut()?;
        let polled = open.reader.poll();
        open.drained = polled.is_none();
        let read = match polled? {
            Polled::Record(record, epoch) => {
                open.next = record.offset + 1;
                if open.mark.is_none_or(|mark| mark.end <= open.next) {
                    open.mark = epoch.map(|leader_epoch| ReadMark { end: open.next, leader_epoch });
                }
                Read::Record(record, epoch)
            }
            Polled::End(offset) => {
                open.next = open.next.max(offset);
                Read::End(offset)
            }
            // Only records that were fetched ahead are gone.
            Polled::Diverged(Some(at)) if open.mark.is_none_or(|mark| at >= mark.end) && at >= open.next => {
                self.open = None;
                return None;
            }
            Polled::Diverged(at) => {
                self.open = None;
                self.halt(engine, Halt::Diverged { at });
                return None;
            }
            Polled::OutOfRange => {
                (self.open, self.out_of_range) = (None, true);
                return None;
            }
            Polled::Failed(error) => {
                if self.faults.stalled(Instant::now(), Instant::now()) {
                    open.reader.retire_client();
                }
                self.fail(engine, &error, now);
                return None;
            }
        };
        self.has_progressed = true;
        self.mended(engine);
        Some(read)
    }

    fn halt(&self, engine: &mut Engine, halt: Halt) {
        if let (Halt::Diverged { at }, None) = (halt, engine.halted()) {
            tracing::error!(instance = %self.instance, at, "Kafka has cut the log back below what was read; it waits for a seek");
        }
        engine.halt(halt);
    }

    fn mended(&mut self, engine: &mut Engine) {
        if self.failure.take().is_some() {
            tracing::info!(instance = %self.instance, "the partition can be read again");
            self.observe(engine, true);
        }
    }

    fn fail(&mut self, engine: &mut Engine, error: &kafka::Error, now: Now) {
        // The topic's monitor says and logs what it can see too.
        if self.queue.topic_state().watermarks(self.instance.partition).is_some() {
            if self.failure.replace(trouble(error)).is_none() {
                tracing::warn!(instance = %self.instance, "cannot read the partition: {error}");
            }
            engine.set_unreadable(self.failure.clone());
        }
        (self.open, self.retry_at) = (None, now.uptime + RETRY_AFTER);
    }

    /// Closes a reader that is not wanted, and replaces one that has stalled or is of the wrong size. `is_awaited` is
    /// whether the reader has just been asked for records.
    pub fn close_or_replace(&mut self, engine: &mut Engine, is_awaited: bool, prefetch: u64, now: Now) {
        if engine.wants_records(now) {
            self.wanted_at = now.uptime;
        } else if now.uptime >= self.wanted_at + IDLE_LIMIT {
            self.open = None;
        }
        let is_stalled = self.has_stalled(is_awaited);
        let Some(open) = &mut self.open else { return };
        if is_stalled {
            tracing::info!(instance = %self.instance, "the reader has lost its leader, or brings nothing that Kafka has, so it gets a new client");
            open.reader.retire_client();
        }
        let Some(size) = open.reader.better_size(prefetch).or(is_stalled.then(|| open.reader.size())) else { return };
        let (next, mark) = (open.next, open.mark);
        self.open_reader(engine, (next, mark), size, now);
    }

    fn has_stalled(&mut self, is_awaited: bool) -> bool {
        let Some(open) = &mut self.open else { return false };
        open.is_overdue = false;
        if !open.drained || !is_awaited {
            self.stalls.excused();
            self.faults.excused();
            return false;
        }
        let (topic, now) = (self.queue.topic_state(), Instant::now());
        let Some(log) = topic.log(self.instance.partition) else { return false };
        if std::mem::take(&mut self.has_progressed) {
            self.stalls.progressed();
            self.faults.progressed();
            (open.dry_since, open.has_lost_leader) = (None, false);
            open.leader.clone_from(&log.leader);
        }
        // Every client that knew a leader goes on waiting for it once it has died, so none waits until it is overdue.
        match topic.watermarks(self.instance.partition) {
            None => open.has_lost_leader = true,
            Some(_) if open.has_lost_leader && open.leader != log.leader => {
                self.queue.provider.retire_fetchers(log.leader_since.unwrap_or(now));
                return true;
            }
            Some(_) => {}
        }
        let dry_since = *open.dry_since.get_or_insert(now);
        // An end below the reader's position is news only if it was asked for after the reader had got there.
        let differs = |end| end > open.next || (end < open.next && log.asked.is_some_and(|asked| asked > dry_since));
        open.is_overdue = topic.watermarks(self.instance.partition).is_some_and(|marks| differs(marks.end));
        if !open.is_overdue {
            self.stalls.excused();
            self.faults.excused();
            return false;
        }
        let is_suspect = open.leader != log.leader || open.reader.has_retired_client();
        self.stalls.stalled(now, now) | (is_suspect && self.faults.stalled(now, now))
    }

    fn open_reader(
        &mut self,
        engine: &mut Engine,
        (next, mark): (Offset, Option<ReadMark>),
        size: FetchSize,
        now: Now,
    ) {
        // A client fetches a partition for one reader at a time.
        self.open = None;
        let (topic, partition) = (self.queue.topic_state(), self.instance.partition);
        if size != FetchSize::Idle {
            self.busy_size = size;
        }
        match self.queue.provider.read((self.queue.topic.name(), partition), next, mark, size) {
            Ok(reader) => {
                let leader = topic.log(partition).and_then(|log| log.leader.clone());
                self.open = Some(Open {
                    reader,
                    next,
                    mark,
                    drained: false,
                    dry_since: None,
                    leader,
                    is_overdue: false,
                    has_lost_leader: false,
                });
            }
            Err(error) => self.fail(engine, &error, now),
        }
    }

    /// The checks that come before a reader, if one is wanted or the cursor is in doubt. Their verdict goes to
    /// [`Self::checked`]. The reader then starts from the engine's position.
    pub fn due_checks(&mut self, engine: &Engine, assigned: bool, now: Now) -> Option<Opening> {
        if self.open.is_some() || self.opening || !assigned || now.uptime < self.retry_at {
            return None;
        }
        let (topic, position) = (self.queue.topic_state(), engine.position());
        if !engine.wants_records(now) && !self.is_in_doubt(engine, &topic) {
            return None;
        }
        self.opening = true;
        let (queue, partition, topic_id) = (self.queue.clone(), self.instance.partition, self.topic_id.clone());
        Some(Opening {
            queue,
            partition,
            position,
            topic_id,
            unchecked: self.unchecked.clone(),
            out_of_range: self.out_of_range,
        })
    }

    fn is_in_doubt(&self, engine: &Engine, topic: &TopicState) -> bool {
        let vanished = topic.watermarks(self.instance.partition).is_some_and(|marks| marks.start > engine.position());
        let has_changed = vanished || topic.is_other_topic_than(self.topic_id.as_ref());
        match engine.halted() {
            None => has_changed || self.unchecked.is_some(),
            Some(Halt::RecordsLost) => has_changed,
            Some(Halt::Diverged { .. } | Halt::Truncated { .. }) => topic.is_other_topic_than(self.topic_id.as_ref()),
            Some(Halt::TopicRecreated | Halt::OtherStore { .. }) => false,
        }
    }

    pub fn checked(&mut self, engine: &mut Engine, verdict: kafka::Result<Verdict>, now: Now) {
        self.opening = false;
        let (start, end, foreign_commit) = match verdict {
            Ok(Verdict::Sound { start, end, foreign_commit }) => (start, end, foreign_commit),
            Ok(Verdict::Halt(halt)) => return self.halt(engine, halt),
            Err(error) => return self.fail(engine, &error, now),
        };
        if let Some(committed) = foreign_commit.filter(|committed| engine.handle_foreign_commit(*committed, now)) {
            tracing::warn!(
                instance = %self.instance,
                "another consumer in the group has committed offset {committed}, beyond Siding's position; what lies \
                 between is sent again"
            );
        }
        let was_out_of_range = std::mem::take(&mut self.out_of_range);
        self.unchecked = None;
        engine.handle_start(start, now);
        let position = engine.position();
        if position < start {
            self.retry_at = now.uptime + RETRY_AFTER;
        } else if engine.wants_records(now) {
            let size = if position < end { self.busy_size } else { FetchSize::Idle };
            self.open_reader(engine, (position, engine.read_mark()), size, now);
            // A broker that keeps refusing an offset that it says it has must not be asked in a tight loop.
            self.retry_at = if was_out_of_range { now.uptime + RETRY_AFTER } else { self.retry_at };
        } else {
            self.mended(engine);
        }
    }

    /// When to look again without being woken.
    pub fn deadline(&self, engine: &Engine, now: Now) -> Option<Uptime> {
        match &self.open {
            Some(_) if !engine.wants_records(now) => Some(self.wanted_at + IDLE_LIMIT),
            Some(open) => (open.is_overdue || open.reader.size() != FetchSize::Idle).then_some(now.uptime + LOOK_AGAIN),
            None => Some(self.retry_at).filter(|at| *at > now.uptime),
        }
    }

    /// Completes when there may be something to read.
    pub async fn readable(&self) {
        match &self.open {
            Some(open) if open.drained => open.reader.arrival().await,
            Some(_) => {}
            None => std::future::pending().await,
        }
    }
}
