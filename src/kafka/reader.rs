//! Reads one partition in order from a given offset. Reading slowly needs no pause: a full prefetch stops the fetching.

use std::time::{Duration, Instant};

use rdkafka::error::RDKafkaErrorCode as Code;

use super::{
    diagnosis::Diagnosis,
    error::{Error, Result},
    fetch_size::FetchSize,
    fetchers::Seat,
    ffi::fetch::{Fetched, PartitionQueue},
};
use crate::model::{LeaderEpoch, Offset, Partition, ReadMark, Record};

/// What librdkafka spends on a fetched record beyond its bytes.
const RECORD_OVERHEAD: u64 = 320;
/// A reader that has had no backlog for this long goes back to the idle size.
const KEPT_UP: Duration = Duration::from_secs(10);
/// How long a reader that works stays with a client that another reader has retired.
const RETIRED_LIMIT: Duration = Duration::from_secs(20);

#[derive(Debug)]
pub enum Polled {
    Record(Record, Option<LeaderEpoch>),
    /// Everything below this offset has been read, though the last offsets may have held no record.
    End(Offset),
    /// Kafka does not have the next offset. The reader is of no more use.
    OutOfRange,
    /// The log is not the one that was read before, from this offset if Kafka said. The reader is of no more use.
    Diverged(Option<Offset>),
    /// Open a new reader to try again: after some errors librdkafka would carry on past what it could not read.
    Failed(Error),
}

/// What was waiting in the queue at one moment. Taking all of that shows how large the fetches are once inflated.
#[derive(Default)]
struct Load {
    left: usize,
    bytes: u64,
    last: Offset,
}

pub struct Reader {
    // Dropped in this order: fetching stops before the seat is free for another reader.
    queue: PartitionQueue,
    seat: Seat,
    diagnosis: Diagnosis,
    topic: String,
    read_before: Option<ReadMark>,
    load: Load,
    /// The bytes of the latest whole load that left a backlog, until a size has been chosen from it.
    measured: Option<u64>,
    behind_at: Instant,
}

impl Reader {
    pub(super) fn open(
        seat: Seat,
        diagnosis: &Diagnosis,
        (topic, partition): (&str, Partition),
        from: Offset,
        read_before: Option<ReadMark>,
    ) -> Result<Self> {
        // The mark's epoch is known to reach only as far as the mark. Between there and `from` was no record.
        let (from, epoch) = read_before.map_or((from, None), |mark| (from.min(mark.end), Some(mark.leader_epoch)));
        let queue = PartitionQueue::start(seat.client(), (topic, partition), from, epoch);
        Ok(Self {
            queue: queue.map_err(|code| diagnosis.explain_code(code, topic))?,
            seat,
            diagnosis: diagnosis.clone(),
            topic: topic.into(),
            read_before,
            load: Load::default(),
            measured: None,
            behind_at: Instant::now(),
        })
    }

    /// What has arrived, without waiting.
    pub fn poll(&mut self) -> Option<Polled> {
        let Some(fetched) = self.queue.next() else {
            self.end_load();
            return None;
        };
        Some(match fetched {
            // Epochs only rise along a log, so a later one below the mark has replaced what was read there.
            Fetched::Record(record, Some(epoch))
                if self.read_before.is_some_and(|mark| record.offset < mark.end && epoch > mark.leader_epoch) =>
            {
                Polled::Diverged(Some(record.offset))
            }
            Fetched::Record(record, epoch) => {
                self.weigh(&record);
                Polled::Record(record, epoch)
            }
            Fetched::End(offset) => {
                self.load = Load::default();
                Polled::End(offset)
            }
            Fetched::Failed(Code::AutoOffsetReset | Code::OffsetOutOfRange | Code::LogTruncation, reason) => {
                truncation(&reason).map_or(Polled::OutOfRange, Polled::Diverged)
            }
            Fetched::Failed(code, reason) => Polled::Failed(match self.diagnosis.explain_code(code, &self.topic) {
                Error::Other(_) => Error::Other(reason),
                explained => explained,
            }),
        })
    }

    fn weigh(&mut self, record: &Record) {
        if self.load.left == 0 {
            self.load = Load { left: self.queue.waiting() + 1, ..Load::default() };
        }
        self.load.left -= 1;
        (self.load.bytes, self.load.last) = (self.load.bytes + record.size() + RECORD_OVERHEAD, record.offset);
        if self.load.left == 0 {
            self.end_load();
        }
    }

    fn end_load(&mut self) {
        let Load { bytes, last, .. } = std::mem::take(&mut self.load);
        // One offset more may be only the marker that ends a transaction.
        if bytes > 0 && self.queue.end() > last + 2 {
            (self.measured, self.behind_at) = (Some(bytes), Instant::now());
        }
    }

    /// The size of the reader that should replace this one, if another should. `budget` is for what is fetched ahead.
    pub fn better_size(&mut self, budget: u64) -> Option<FetchSize> {
        let size = self.seat.size();
        let best = match self.measured.take() {
            Some(inflated) => size.next(inflated, budget),
            None if self.load.left == 0 && self.behind_at.elapsed() >= KEPT_UP => FetchSize::Idle,
            None => size,
        };
        let is_outdated = self.seat.retired_at().is_some_and(|at| at.elapsed() >= RETIRED_LIMIT);
        (best != size || is_outdated).then_some(best)
    }

    pub fn size(&self) -> FetchSize {
        self.seat.size()
    }

    pub fn has_retired_client(&self) -> bool {
        self.seat.retired_at().is_some()
    }

    /// The next reader of any partition gets a new client.
    pub fn retire_client(&self) {
        self.seat.retire_client();
    }

    /// Completes when `poll` is worth calling again after it gave `None`. librdkafka can miss a wake-up, so look now and
    /// then without one.
    pub async fn arrival(&self) {
        self.queue.arrival().await;
    }
}

/// If a reset was for a truncated log, the offset at which the log was cut, where the broker knew. librdkafka gives
/// both only in its text.
fn truncation(reason: &str) -> Option<Option<Offset>> {
    let (_, rest) = reason.split_once("broker end offset is ")?;
    Some(rest.split(' ').next().and_then(|offset| offset.parse().ok()).filter(|offset| *offset >= 0))
}
