//! The payloads and tries of the messages that an engine holds, which it knows only by their slots.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use crate::{
    codec::Decodable,
    endpoint::Prepared,
    engine::{Arrival, Slot},
    expr::Message,
    model::{
        Checkpoint, Claimed, Diagnosis, EndpointName, HISTORY_LIMIT, Instance, MessageId, Offset, OffsetMap, Park,
        ParkedId, Proof, Record, Routing, Timestamp, Try, storable_text,
    },
    processor::{Destination, Disposition, Routed, Tried},
    queue::{shadow::Observation, state::Queue},
    store::{Detail, Diagnoses, TrackingEvent},
    telemetry::spans::{Span, Trace},
};

/// What the engine, this table and the allocator spend on a message beyond its bytes, and on each header.
const MESSAGE_OVERHEAD: u64 = 704;
const HEADER_OVERHEAD: u64 = 128;
/// How much is kept of why a message is invalid.
const REASON_LIMIT: usize = 2000;

pub struct Payload {
    record: Decodable,
    generation: Arc<str>,
    /// Who has made its revisions.
    editors: Vec<String>,
    pub routed: Routed<Prepared>,
    pub revision: u32,
    pub trace: Option<Box<Trace>>,
    /// Set for a record of a tracked queue.
    received_at: Option<Timestamp>,
    tries: Vec<Try>,
    /// Of its latest error.
    diagnosis: Option<Box<Diagnosis>>,
    /// Whether a search value of a tracked queue's message holds a masked value.
    is_search_masked: bool,
    /// Of what a tracked queue sends.
    sha256: Option<[u8; 32]>,
    /// What a shadow would have done, in place of skipping it.
    observation: Option<Box<Observation>>,
}

impl Payload {
    pub fn new(queue: &Queue, instance: &Instance, generation: Arc<str>, revision: u32, record: Decodable) -> Self {
        let id = MessageId { instance: instance.clone(), generation, offset: record.record().offset };
        let prepare = |to: Destination, message: &Message| {
            queue.targets[to.endpoint].endpoint.prepare(message, queue.variants[to.route].as_ref())
        };
        let mut routed = queue.processor.process(&id, revision, &record, prepare);
        if let Disposition::Invalid(reason) = &mut routed.disposition {
            // It may quote the payload or a template.
            *reason = storable_text(queue.secrets.redact(std::mem::take(reason)).as_bytes(), REASON_LIMIT);
        }
        let trace = Trace::of(record.record(), &id, queue.exports_spans);
        let observation = queue.shadow.as_ref().map(|_| {
            let disposition = std::mem::replace(&mut routed.disposition, Disposition::Skip);
            Box::new(Observation::of((&queue.processor, &queue.examiner), &id, &record, &routed, disposition))
        });
        let (mut is_search_masked, mut sha256) = (false, None);
        if queue.settings.tracking.is_some() {
            let masked = queue.processor.masked_values(&record);
            is_search_masked = routed.search.iter().any(|value| masked.is_in(value));
            if let Disposition::Send(_, prepared) = &routed.disposition {
                let sent = prepared.body().or(routed.unwrapped.as_ref()).or(record.record().value.as_ref());
                sha256 = sent.map(|sent| openssl::sha::sha256(sent));
            }
        }
        let (editors, received_at, tries, diagnosis) = Default::default();
        let generation = id.generation;
        Self {
            record,
            generation,
            editors,
            routed,
            revision,
            trace,
            received_at,
            tries,
            diagnosis,
            is_search_masked,
            sha256,
            observation,
        }
    }

    /// What tracking keeps of its delivery.
    pub fn proof(&self, queue: &Queue, receipt: Option<String>) -> Option<Box<Proof>> {
        queue.settings.tracking.as_ref()?;
        Some(Box::new(Proof { sha256: self.sha256, receipt, endpoint: self.endpoint(queue).cloned() }))
    }

    pub fn edited_by(self, editors: Vec<String>) -> Self {
        Self { editors, ..self }
    }

    pub fn record(&self) -> &Record {
        self.record.record()
    }

    /// What it takes to examine an error of this message.
    pub fn tried(&self, queue: &Queue, instance: &Instance) -> Tried {
        let (generation, offset) = (self.generation.clone(), self.record().offset);
        Tried {
            id: MessageId { instance: instance.clone(), generation, offset },
            revision: self.revision,
            record: self.record.clone(),
            endpoint: self.endpoint(queue).cloned(),
            route: self.routed.route,
            editors: self.editors.clone(),
        }
    }

    pub fn endpoint<'a>(&self, queue: &'a Queue) -> Option<&'a EndpointName> {
        self.routed.disposition.endpoint().map(|index| &queue.processor.endpoints()[index])
    }

    /// What tracking keeps of a record that is finished at `closed_at`, or else parked.
    fn tracking_event(&self, queue: &Queue, closed_at: Option<Timestamp>) -> Option<TrackingEvent> {
        let (received_at, tracking) = (self.received_at?, queue.settings.tracking.as_ref()?);
        let payload = self.routed.unwrapped.as_ref().or(self.record.record().value.as_ref());
        Some(TrackingEvent {
            offset: self.record.record().offset,
            payload: payload.filter(|_| tracking.store_payload).cloned(),
            endpoint: self.endpoint(queue).cloned(),
            search: self.routed.search.clone(),
            is_masked: self.is_search_masked,
            system: self.routed.system.clone(),
            interface: self.routed.interface.clone(),
            proof: None,
            received_at,
            closed_at,
        })
    }

    /// An envelope's payload is counted twice where the request shares its bytes, which errs on the safe side.
    pub fn memory(&self) -> u64 {
        let made = match &self.routed.disposition {
            Disposition::Send(_, prepared) => prepared.size(),
            Disposition::Skip => 0,
            Disposition::Invalid(reason) => reason.len() as u64,
        };
        let unwrapped = self.routed.unwrapped.as_ref().map_or(0, |payload| payload.len() as u64);
        self.record().size()
            + unwrapped
            + made
            + self.routed.search.iter().skip(1).map(|value| (value.len() + size_of::<String>()) as u64).sum::<u64>()
            + MESSAGE_OVERHEAD
            + HEADER_OVERHEAD * self.record().headers.len() as u64
    }

    /// Whether `order_by`'s selectors, and tracking's `search`, found no value. An invalid message is held anyway.
    pub fn misses(&self) -> (bool, bool) {
        if matches!(self.routed.disposition, Disposition::Send(..)) { self.routed.misses } else { (false, false) }
    }

    /// Its system and its interface, if it has either.
    pub fn address(&self) -> Option<(&str, &str)> {
        let (system, interface) = (self.routed.system.as_deref(), self.routed.interface.as_deref());
        system.or(interface).map(|_| (system.unwrap_or_default(), interface.unwrap_or_default()))
    }

    fn routing(&self) -> Routing {
        let route = self.routed.route.map(|index| index as u32);
        let Disposition::Send(_, prepared) = &self.routed.disposition else {
            return Routing { route, ..Routing::default() };
        };
        Routing { batch_key: prepared.batch_key(), route, isolated: prepared.isolated() }
    }
}

/// Each is boxed, since a payload is moved several times and a table of them would not fit in the cache.
#[derive(Default)]
pub struct Payloads {
    records: OffsetMap<Box<Payload>>,
    rows: HashMap<ParkedId, Box<Payload>>,
    /// The tracked records that were finished since the last checkpoint left.
    tracking_events: Vec<TrackingEvent>,
    /// How many tries each rule has matched since then.
    rule_matches: BTreeMap<String, u64>,
}

impl Payloads {
    fn get_mut(&mut self, slot: Slot) -> Option<&mut Payload> {
        match slot {
            Slot::Record(offset) => self.records.get_mut(offset).map(Box::as_mut),
            Slot::Row(id) => self.rows.get_mut(&id).map(Box::as_mut),
        }
    }

    /// Keeps a record if `admit` does.
    pub fn arrive(
        &mut self,
        queue: &Queue,
        mut payload: Box<Payload>,
        now: Timestamp,
        admit: impl FnOnce(Arrival) -> bool,
    ) {
        payload.received_at = queue.settings.tracking.as_ref().map(|_| now);
        let Record { offset, timestamp, .. } = *payload.record();
        let (lane, route, size) = (payload.routed.lane, payload.routed.disposition.endpoint(), payload.record().size());
        if admit(Arrival { offset, lane, route, size, memory: payload.memory(), routing: payload.routing(), timestamp })
        {
            payload.address().inspect(|address| queue.traffic.count_read(*address, now));
            if let Some((tally, observation)) = queue.shadow.as_ref().zip(payload.observation.take()) {
                tally.lock().count(*observation);
            }
            self.records.insert(offset, payload);
        }
    }

    /// Keeps a claimed row, and tells `row` where it goes now.
    pub fn claim(&mut self, queue: &Queue, row: &mut Claimed, payload: Payload) {
        row.standing.endpoint = payload.endpoint(queue).cloned();
        (row.memory, row.routing) = (payload.memory(), payload.routing());
        self.rows.entry(row.id).or_insert(Box::new(payload));
    }

    pub fn get(&self, slot: Slot) -> Option<&Payload> {
        match slot {
            Slot::Record(offset) => self.records.get(offset).map(Box::as_ref),
            Slot::Row(id) => self.rows.get(&id).map(Box::as_ref),
        }
    }

    /// Lets go of a record that was delivered or skipped.
    pub fn finish(&mut self, queue: &Queue, offset: Offset, at: Timestamp, proof: Option<Box<Proof>>) {
        let event = self.records.remove(offset).and_then(|payload| payload.tracking_event(queue, Some(at)));
        self.tracking_events.extend(event.map(|event| TrackingEvent { proof, ..event }));
    }

    pub fn span(&mut self, queue: &Queue, slot: Slot, attempt: &Try) -> Option<Span> {
        let payload = self.get_mut(slot)?;
        let endpoint = payload.endpoint(queue);
        payload.trace.as_mut()?.end_try(endpoint, attempt)
    }

    /// What a checkpoint adds to tracking, if the queue has it. Ask before [`Self::hand_over`].
    pub fn tracking_events(&mut self, queue: &Queue, checkpoint: &Checkpoint) -> Option<Vec<TrackingEvent>> {
        queue.settings.tracking.as_ref()?;
        let parked = |park: &Park| {
            let closed_at = (!park.standing.status.is_open()).then_some(park.standing.due_at);
            self.records.get(park.offset)?.tracking_event(queue, closed_at)
        };
        self.tracking_events.extend(checkpoint.parks.iter().filter_map(parked));
        Some(std::mem::take(&mut self.tracking_events))
    }

    pub fn note(&mut self, slot: Slot, attempt: Try, diagnosis: Option<Diagnosis>) {
        if let Some(rule) = &attempt.rule {
            *self.rule_matches.entry(rule.name.clone()).or_default() += 1;
        }
        let Some(Payload { tries, diagnosis: latest, .. }) = self.get_mut(slot) else { return };
        if attempt.error.is_some() {
            *latest = diagnosis.map(Box::new);
        }
        if tries.len() > HISTORY_LIMIT {
            tries.remove(1);
        }
        tries.push(attempt);
    }

    /// Hands over what a checkpoint parks and settles.
    pub fn hand_over(
        &mut self,
        checkpoint: &Checkpoint,
    ) -> (HashMap<Offset, Detail>, HashMap<ParkedId, Vec<Try>>, Diagnoses) {
        let detail = |Payload { record, routed, tries, diagnosis, .. }| Detail {
            record: record.into_record(),
            diagnosis,
            unwrapped: routed.unwrapped,
            system: routed.system,
            interface: routed.interface,
            business_key: routed.search.into_iter().next().or(routed.lane_value),
            tries,
        };
        let parks = checkpoint.parks.iter().map(|park| park.offset);
        let details = parks.filter_map(|offset| Some((offset, detail(*self.records.remove(offset)?)))).collect();
        let mut diagnoses = Diagnoses { rule_matches: std::mem::take(&mut self.rule_matches), ..Diagnoses::default() };
        let settled = |id: ParkedId| {
            let Payload { tries, diagnosis, .. } = *self.rows.remove(&id)?;
            diagnoses.of_rows.extend(diagnosis.map(|diagnosis| (id, *diagnosis)));
            Some((id, tries))
        };
        let tries = checkpoint.settlements.iter().map(|settlement| settlement.id).filter_map(settled).collect();
        (details, tries, diagnoses)
    }
}
