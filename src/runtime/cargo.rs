//! The payloads and tries of the messages that an engine holds, which it knows only by their slots.

use std::{collections::HashMap, sync::Arc};

use super::{
    queue::Queue,
    spans::{Span, Trace},
};
use crate::{
    endpoint::Prepared,
    engine::{Arrival, Slot},
    expr::Message,
    model::{
        Checkpoint, Claimed, EndpointName, HISTORY_LIMIT, Instance, MessageId, Offset, ParkedId, Record, Timestamp,
        Try, storable_text,
    },
    processor::{Fate, Routed},
    store::{Detail, Passage, Stored},
};

/// What the engine, this table and the allocator spend on a message beyond its bytes, and on each header.
const MESSAGE_OVERHEAD: u64 = 640;
const HEADER_OVERHEAD: u64 = 128;
/// How much is kept of why a message is invalid.
const REASON_LIMIT: usize = 2000;

pub struct Load {
    pub record: Record,
    pub routed: Routed<Prepared>,
    pub revision: u32,
    pub trace: Option<Box<Trace>>,
    /// Set for a record of a tracked queue.
    received_at: Option<Timestamp>,
    tries: Vec<Try>,
}

impl Load {
    fn new(queue: &Queue, instance: &Instance, generation: Arc<str>, revision: u32, record: Record) -> Self {
        let id = MessageId { instance: instance.clone(), generation, offset: record.offset };
        let prepare = |endpoint: usize, message: &Message| queue.targets[endpoint].endpoint.prepare(message);
        let mut routed = queue.processor.process(&id, revision, &record, prepare);
        if let Fate::Invalid(reason) = &mut routed.fate {
            // It may quote the payload or a template.
            *reason = storable_text(queue.secrets.redact(std::mem::take(reason)).as_bytes(), REASON_LIMIT);
        }
        let trace = Trace::of(&record, &id, queue.exports_spans);
        Self { record, routed, revision, trace, received_at: None, tries: Vec::new() }
    }

    fn endpoint<'a>(&self, queue: &'a Queue) -> Option<&'a EndpointName> {
        self.routed.fate.endpoint().map(|index| &queue.processor.endpoints()[index])
    }

    /// What tracking keeps of a record that is finished at `closed_at`, or else parked.
    fn passage(&mut self, queue: &Queue, closed_at: Option<Timestamp>) -> Option<Passage> {
        let (received_at, tracking) = (self.received_at?, queue.settings.tracking.as_ref()?);
        let payload = self.routed.unwrapped.as_ref().or(self.record.value.as_ref());
        Some(Passage {
            offset: self.record.offset,
            payload: payload.filter(|_| tracking.store_payload).cloned(),
            endpoint: self.endpoint(queue).cloned(),
            search: self.routed.search.take(),
            received_at,
            closed_at,
        })
    }

    /// An envelope's payload is counted twice where the request shares its bytes, which errs on the safe side.
    fn memory(&self) -> u64 {
        let made = match &self.routed.fate {
            Fate::Send(_, prepared) => prepared.size(),
            Fate::Skip => 0,
            Fate::Invalid(reason) => reason.len() as u64,
        };
        let unwrapped = self.routed.unwrapped.as_ref().map_or(0, |payload| payload.len() as u64);
        self.record.size() + unwrapped + made + MESSAGE_OVERHEAD + HEADER_OVERHEAD * self.record.headers.len() as u64
    }

    fn batch_key(&self) -> u64 {
        if let Fate::Send(_, prepared) = &self.routed.fate { prepared.batch_key() } else { 0 }
    }
}

#[derive(Default)]
pub struct Cargo {
    loads: HashMap<Slot, Load>,
    /// The tracked records that were finished since the last checkpoint left.
    passages: Vec<Passage>,
}

impl Cargo {
    /// Processes a record, and keeps it if `admit` does.
    pub fn arrive(
        &mut self,
        queue: &Queue,
        instance: &Instance,
        generation: &Arc<str>,
        record: Record,
        admit: impl FnOnce(Arrival) -> bool,
    ) {
        let mut load = Load::new(queue, instance, generation.clone(), 0, record);
        load.received_at = queue.settings.tracking.as_ref().map(|_| Timestamp::now());
        let Record { offset, timestamp, .. } = load.record;
        let (lane, route, size) = (load.routed.lane, load.routed.fate.endpoint(), load.record.size());
        if admit(Arrival { offset, lane, route, size, memory: load.memory(), batch_key: load.batch_key(), timestamp }) {
            self.loads.insert(Slot::Record(offset), load);
        }
    }

    /// Processes a claimed row afresh, and tells `row` where it goes now.
    pub fn claim(&mut self, queue: &Queue, instance: &Instance, row: &mut Claimed, stored: Stored) {
        let load = Load::new(queue, instance, stored.generation, row.revision, stored.record);
        row.standing.endpoint = load.endpoint(queue).cloned();
        (row.memory, row.batch_key) = (load.memory(), load.batch_key());
        self.loads.entry(Slot::Row(row.id)).or_insert(load);
    }

    pub fn get(&self, slot: Slot) -> Option<&Load> {
        self.loads.get(&slot)
    }

    /// Lets go of a record that was delivered or skipped.
    pub fn finish(&mut self, queue: &Queue, slot: Slot, at: Timestamp) {
        self.passages.extend(self.loads.remove(&slot).and_then(|mut load| load.passage(queue, Some(at))));
    }

    pub fn span(&mut self, queue: &Queue, slot: Slot, attempt: &Try) -> Option<Span> {
        let load = self.loads.get_mut(&slot)?;
        let endpoint = load.endpoint(queue);
        load.trace.as_mut()?.end_try(endpoint, attempt)
    }

    /// What a checkpoint adds to tracking, if the queue has it. Ask before [`Self::unload`].
    pub fn passages(&mut self, queue: &Queue, checkpoint: &Checkpoint) -> Option<Vec<Passage>> {
        queue.settings.tracking.as_ref()?;
        let parked = |offset| self.loads.get_mut(&Slot::Record(offset))?.passage(queue, None);
        self.passages.extend(checkpoint.parks.iter().map(|park| park.offset).filter_map(parked));
        Some(std::mem::take(&mut self.passages))
    }

    pub fn note(&mut self, slot: Slot, attempt: Try) {
        let Some(Load { tries, .. }) = self.loads.get_mut(&slot) else { return };
        if tries.len() > HISTORY_LIMIT {
            tries.remove(1);
        }
        tries.push(attempt);
    }

    /// Hands over what a checkpoint parks and settles.
    pub fn unload(&mut self, checkpoint: &Checkpoint) -> (HashMap<Offset, Detail>, HashMap<ParkedId, Vec<Try>>) {
        let detail = |Load { record, routed, tries, .. }| Detail {
            record,
            unwrapped: routed.unwrapped,
            system: routed.system,
            interface: routed.interface,
            tries,
        };
        let parks = checkpoint.parks.iter().map(|park| park.offset);
        let details =
            parks.filter_map(|offset| Some((offset, detail(self.loads.remove(&Slot::Record(offset))?)))).collect();
        let rows = checkpoint.settlements.iter().map(|settlement| settlement.id);
        (details, rows.filter_map(|id| Some((id, self.loads.remove(&Slot::Row(id))?.tries))).collect())
    }
}
