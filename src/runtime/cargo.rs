//! The payloads and tries of the messages that an engine holds, which it knows only by their slots.

use std::{collections::HashMap, sync::Arc};

use crate::{
    engine::{Arrival, Slot},
    model::{Checkpoint, Claimed, HISTORY_LIMIT, Offset, ParkedId, Record, Try},
    processor::{Processor, Routed},
    store::{Detail, Stored},
};

/// What the engine, this table and the allocator spend on a message beyond its bytes, and on each header.
const MESSAGE_OVERHEAD: u64 = 640;
const HEADER_OVERHEAD: u64 = 128;

pub struct Load {
    pub record: Record,
    pub routed: Routed,
    pub generation: Arc<str>,
    pub revision: u32,
    tries: Vec<Try>,
}

#[derive(Default)]
pub struct Cargo(HashMap<Slot, Load>);

impl Cargo {
    /// Routes a record, and keeps it if `admit` does.
    pub fn arrive(
        &mut self,
        processor: &Processor,
        record: Record,
        generation: &Arc<str>,
        admit: impl FnOnce(Arrival) -> bool,
    ) {
        let (routed, size) = (processor.route(&record), record.size());
        let memory = size + MESSAGE_OVERHEAD + HEADER_OVERHEAD * record.headers.len() as u64;
        let Record { offset, timestamp, .. } = record;
        if admit(Arrival {
            offset,
            lane: routed.lane,
            route: routed.route.as_ref().ok().copied(),
            size,
            memory,
            batch_key: 0,
            timestamp,
        }) {
            let load = Load { record, routed, generation: generation.clone(), revision: 0, tries: Vec::new() };
            self.0.insert(Slot::Record(offset), load);
        }
    }

    /// Routes a claimed row afresh, and tells `row` where it goes now.
    pub fn claim(&mut self, processor: &Processor, row: &mut Claimed, Stored { record, generation }: Stored) {
        let routed = processor.route(&record);
        row.standing.endpoint = routed.route.as_ref().ok().map(|route| processor.endpoints()[*route].clone());
        let load = Load { record, routed, generation, revision: row.revision, tries: Vec::new() };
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
