//! Decodes, routes and renders messages on threads of their own, so that a slow one delays no lease, no request to the
//! API and no other queue.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    payloads::Payload,
    reader::{PartitionReader, Read},
    schemas::Schemas,
};
use crate::{
    codec::Decodable,
    engine::{Engine, Room},
    model::{Claimed, Instance, LeaderEpoch, Now, Offset, ParkedId},
    queue::state::Queue,
    store::Stored,
};

/// A batch ends with the record that crosses any of these.
const BATCH_RECORDS: usize = 256;
const BATCH_BYTES: u64 = 1 << 20;
const BATCH_TIME: Duration = Duration::from_millis(20);

/// What a reader brought, in its order.
pub enum Item<T> {
    Record(T, Option<LeaderEpoch>),
    /// There is nothing more below this offset.
    End(Offset),
}

pub struct Batch {
    prepared: Vec<Item<Box<Payload>>>,
    left: VecDeque<Item<Decodable>>,
}

pub struct Preparer {
    queue: Arc<Queue>,
    instance: Instance,
    generation: Arc<str>,
    pub schemas: Schemas,
    /// Read, and waiting for the next batch.
    waiting: VecDeque<Item<Decodable>>,
    is_working: bool,
}

impl Preparer {
    pub fn new(queue: &Arc<Queue>, instance: &Instance, generation: Arc<str>) -> Self {
        let (schemas, waiting) = (Schemas::new(queue.processor.codec()), VecDeque::new());
        Self { queue: queue.clone(), instance: instance.clone(), generation, schemas, waiting, is_working: false }
    }

    pub fn is_working(&self) -> bool {
        self.is_working
    }

    /// Drops what has been read and not prepared. The next reader brings that again.
    pub fn forget(&mut self) {
        self.waiting.clear();
        self.schemas.forget_record();
    }

    /// Takes from the reader what the engine has room for, and returns the work of preparing that. Its result goes to
    /// [`Self::finished`].
    pub fn next_batch(
        &mut self,
        reader: &mut PartitionReader,
        engine: &mut Engine,
        now: Now,
    ) -> Option<impl Future<Output = Batch> + use<>> {
        if self.is_working {
            return None;
        }
        // What came before a record that lacks its schema does not wait with that record.
        let ahead = Room { records: BATCH_RECORDS, memory: BATCH_BYTES };
        let room = engine.room_for_records(now).or(self.schemas.is_holding_record().then_some(ahead))?;
        if self.waiting.is_empty() {
            self.read(reader, engine, room, now);
        }
        while let Some(Item::End(offset)) = self.waiting.front() {
            engine.handle_read_to(*offset);
            self.waiting.pop_front();
        }
        let mut left = Some(std::mem::take(&mut self.waiting)).filter(|waiting| !waiting.is_empty())?;
        self.is_working = true;
        let (instance, generation) = (self.instance.clone(), self.generation.clone());
        Some(on_own_thread(self.queue.clone(), move |queue| {
            let (began, mut prepared, mut memory) = (Instant::now(), Vec::with_capacity(left.len()), 0);
            while let Some(item) = left.pop_front() {
                prepared.push(match item {
                    Item::End(offset) => Item::End(offset),
                    Item::Record(record, epoch) => {
                        let payload = Payload::new(queue, &instance, generation.clone(), 0, record);
                        memory += payload.memory();
                        Item::Record(Box::new(payload), epoch)
                    }
                });
                if memory >= room.memory || began.elapsed() >= BATCH_TIME {
                    break;
                }
            }
            Batch { prepared, left }
        }))
    }

    fn read(&mut self, reader: &mut PartitionReader, engine: &mut Engine, room: Room, now: Now) {
        let mut bytes = 0;
        while self.waiting.len() < room.records.min(BATCH_RECORDS) && bytes <= room.memory.min(BATCH_BYTES) {
            let held = self.schemas.take_record(engine, now).map(|(record, epoch)| Read::Record(record, epoch));
            let read = held.or_else(|| engine.wants_records(now).then(|| reader.poll(engine, now))?);
            match read {
                None => return,
                Some(Read::End(offset)) => self.waiting.push_back(Item::End(offset)),
                Some(Read::Record(record, epoch)) => {
                    bytes += record.size();
                    match self.schemas.load(engine, record) {
                        Ok(record) => self.waiting.push_back(Item::Record(record, epoch)),
                        Err(record) => return self.schemas.hold_record(record, epoch),
                    }
                }
            }
        }
    }

    /// Whether [`Self::next_batch`] has something to take without a reader.
    pub fn has_waiting(&self) -> bool {
        !self.waiting.is_empty() || self.schemas.is_holding_record()
    }

    pub fn finished(&mut self, Batch { prepared, left }: Batch) -> Vec<Item<Box<Payload>>> {
        (self.is_working, self.waiting) = (false, left);
        prepared
    }

    /// Returns the work of preparing claimed rows, and the rows that must be given back for want of their schemas.
    pub fn claimed(
        &mut self,
        engine: &mut Engine,
        rows: Vec<(Claimed, Stored)>,
    ) -> (impl Future<Output = Vec<(ParkedId, Payload)>> + use<>, Vec<ParkedId>) {
        let (mut loaded, mut undecoded, instance) = (Vec::new(), Vec::new(), self.instance.clone());
        for (row, Stored { record, generation, editors }) in rows {
            match self.schemas.load(engine, record) {
                Ok(record) => loaded.push((row, generation, editors, record)),
                Err(_) => undecoded.push(row.id),
            }
        }
        let prepare = move |queue: &Queue| {
            let payload = |(row, generation, editors, record): (Claimed, _, _, _)| {
                (row.id, Payload::new(queue, &instance, generation, row.revision, record).edited_by(editors))
            };
            loaded.into_iter().map(payload).collect()
        };
        (on_own_thread(self.queue.clone(), prepare), undecoded)
    }
}

pub async fn on_own_thread<T: Send + 'static>(queue: Arc<Queue>, work: impl FnOnce(&Queue) -> T + Send + 'static) -> T {
    let (_turn, shared) = (queue.threads.acquire().await, queue.clone());
    match tokio::task::spawn_blocking(move || work(&shared)).await.map_err(|error| error.try_into_panic()) {
        Ok(done) => done,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The process is ending.
        Err(Err(_)) => std::future::pending().await,
    }
}
