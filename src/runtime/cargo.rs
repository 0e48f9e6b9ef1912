//! The payloads and tries of the messages that an engine holds, which it knows only by their slots.

use std::{collections::HashMap, sync::Arc};

use super::queue::Queue;
use crate::{
    endpoint::Prepared,
    engine::{Arrival, Slot},
    expr::Message,
    model::{Checkpoint, Claimed, HISTORY_LIMIT, Instance, MessageId, Offset, ParkedId, Record, Try, storable_text},
    processor::{Fate, Routed},
    store::{Detail, Stored},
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
        Self { record, routed, revision, tries: Vec::new() }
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
pub struct Cargo(HashMap<Slot, Load>);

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
        let load = Load::new(queue, instance, generation.clone(), 0, record);
        let Record { offset, timestamp, .. } = load.record;
        let (lane, route, size) = (load.routed.lane, load.routed.fate.endpoint(), load.record.size());
        if admit(Arrival { offset, lane, route, size, memory: load.memory(), batch_key: load.batch_key(), timestamp }) {
            self.0.insert(Slot::Record(offset), load);
        }
    }

    /// Processes a claimed row afresh, and tells `row` where it goes now.
    pub fn claim(&mut self, queue: &Queue, instance: &Instance, row: &mut Claimed, stored: Stored) {
        let load = Load::new(queue, instance, stored.generation, row.revision, stored.record);
        row.standing.endpoint = load.routed.fate.endpoint().map(|index| queue.processor.endpoints()[index].clone());
        (row.memory, row.batch_key) = (load.memory(), load.batch_key());
        self.0.entry(Slot::Row(row.id)).or_insert(load);
    }

    pub fn get(&self, slot: Slot) -> Option<&Load> {
        self.0.get(&slot)
    }

    pub fn forget(&mut self, slot: Slot) {
        self.0.remove(&slot);
    }

    pub fn note(&mut self, slot: Slot, attempt: Try) {
        let Some(Load { tries, .. }) = self.0.get_mut(&slot) else { return };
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
            parks.filter_map(|offset| Some((offset, detail(self.0.remove(&Slot::Record(offset))?)))).collect();
        let rows = checkpoint.settlements.iter().map(|settlement| settlement.id);
        (details, rows.filter_map(|id| Some((id, self.0.remove(&Slot::Row(id))?.tries))).collect())
    }
}
