//! Drives one engine for one epoch: carries out its actions, and brings their results back as events.

use std::{sync::Arc, task::Waker, time::Duration};

use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use tokio::time::{sleep, sleep_until};

use crate::{
    codec::Outage,
    endpoint::{BatchResult, Delivery, TryResult},
    engine::{Action, Engine, Policy, Slot},
    model::{Checkpoint, Instance, Loss, Now, Offset, Outcome, OutcomeKind, Timestamp, Try, Uptime, millis},
    node::Node,
    node::Target,
    processor::Disposition,
    queue::Queue,
    queue::partition::alarm::Alarm,
    queue::partition::clock,
    queue::partition::handle::PartitionHandle,
    queue::partition::payloads::Payloads,
    queue::partition::reader::{Opened, PartitionReader},
    queue::partition::schemas::Schemas,
    store::{Acquired, Reply, Submission},
};

const ASK_AGAIN: Duration = Duration::from_secs(1);
const SAVE_AGAIN: Duration = Duration::from_millis(250);
/// How long a node keeps a partition that is not assigned to it, before it gives a rightful owner the chance.
const ORPHAN_STINT: Duration = Duration::from_secs(5);

pub enum Ending {
    Released,
    Fenced,
}

enum Event {
    Tried {
        slot: Slot,
        started: Now,
        result: TryResult,
    },
    TriedBatch {
        slots: Vec<Slot>,
        started: Now,
        result: BatchResult,
    },
    /// `None` if the epoch has passed.
    Saved(Option<Box<Reply>>, Offset),
    RunEnd(Option<Offset>),
    Opened(Opened),
    Fetched(Result<(), Outage>),
}

pub struct PartitionDriver<'a> {
    node: &'a Node,
    queue: &'a Arc<Queue>,
    instance: &'a Instance,
    handle: &'a Arc<PartitionHandle>,
    generation: Arc<str>,
    engine: Engine,
    reader: PartitionReader,
    payloads: Payloads,
    schemas: Schemas,
    work: FuturesUnordered<BoxFuture<'static, Event>>,
    fenced: bool,
    saved: Option<Offset>,
    mirrored: Option<Offset>,
    assigned_at: Uptime,
    alarm: (Option<Timestamp>, Option<Alarm>),
}

impl<'a> PartitionDriver<'a> {
    pub fn new(
        node: &'a Node,
        queue: &'a Arc<Queue>,
        instance: &'a Instance,
        handle: &'a Arc<PartitionHandle>,
        acquired: Acquired,
    ) -> Self {
        let (settings, own, now) = (&queue.settings, queue.settings.instance(instance.partition), clock::now());
        let policy = Policy {
            mode: settings.mode,
            active: own.active,
            schedule: own.schedule.clone(),
            retry_schedule: settings.retry_schedule.clone(),
            once: node.once,
            max_run: own.max_run,
            max_try_count: settings.max_try_count,
            retry_backoff: settings.retry_backoff.clone(),
            concurrency: settings.concurrency,
            checkpoint_interval: settings.checkpoint_interval,
            max_unsaved: settings.max_unsaved,
            saves_delivered: settings.tracking.as_ref().is_some_and(|tracking| tracking.store_payload),
            max_parked: settings.max_parked,
            max_parked_bytes: settings.max_parked_bytes,
            partitions: queue.topic_state().watermarks.len() as u64,
            lease: node.store.lease(),
        };
        let routes = queue.targets.iter().map(|target| target.route.clone()).collect();
        let Acquired { ownership, generation, topic_id, accepted_commit } = acquired;
        Self {
            engine: Engine::new(policy, routes, ownership, &Waker::from(handle.clone()), fastrand::u64(..), now),
            reader: PartitionReader::new(queue, instance, topic_id, node.store.id(), accepted_commit),
            node,
            queue,
            instance,
            handle,
            generation,
            payloads: Payloads::default(),
            schemas: Schemas::new(queue.processor.codec()),
            work: FuturesUnordered::new(),
            fenced: false,
            saved: None,
            mirrored: None,
            assigned_at: now.uptime,
            alarm: (None, None),
        }
    }

    pub async fn run(mut self) -> Ending {
        let timer = sleep_until(clock::instant(Uptime::ZERO));
        tokio::pin!(timer);
        self.take_in_changes(clock::now());
        while !self.engine.is_stopped() && !self.fenced {
            let wanted = self.step(clock::now());
            // Arming a timer costs more than waking early, so a later deadline leaves it as it is.
            let deadline = self.engine.deadline().map(clock::instant);
            if let Some(deadline) = deadline.filter(|deadline| timer.is_elapsed() || *deadline < timer.deadline()) {
                timer.as_mut().reset(deadline);
            }
            tokio::select! {
                biased;
                () = self.handle.woken.notified() => self.take_in_changes(clock::now()),
                Some(event) = self.work.next() => {
                    self.handle(event);
                    while let Some(Some(event)) = self.work.next().now_or_never() {
                        self.handle(event);
                    }
                }
                () = self.reader.readable(wanted) => {}
                () = &mut timer, if deadline.is_some() => {}
            }
            tokio::task::coop::consume_budget().await;
        }
        if !self.fenced {
            return Ending::Released;
        }
        // The next epoch may be ours too, and must not send into a lane that still has a try under way.
        while self.work.next().await.is_some() {}
        Ending::Fenced
    }

    /// Takes in what the rest of the node may have changed.
    fn take_in_changes(&mut self, now: Now) {
        let assigned = self.handle.is_assigned();
        if assigned {
            self.assigned_at = now.uptime;
        } else {
            self.mirrored = None;
        }
        let stint_over = self.node.store.is_shared() && now.uptime >= self.assigned_at + ORPHAN_STINT;
        if self.handle.is_stopping() || stint_over {
            self.engine.stop();
        }
        self.engine.handle_version(self.handle.version());
        self.engine.set_max_memory(self.node.memory_share().1);
        self.reader.observe(&mut self.engine, &self.queue.topic_state(), assigned);
        if self.alarm.0 != self.engine.next_firing() {
            let at = self.engine.next_firing();
            self.alarm = (at, at.and_then(|at| self.node.alarms.set(at, self.handle.clone().into())));
        }
    }

    /// Lets the engine read and decide. True if it wants more records.
    fn step(&mut self, now: Now) -> bool {
        let Self { reader, engine, payloads, schemas, work, queue, instance, generation, .. } = self;
        let mut take = |engine: &mut Engine, record| {
            payloads.arrive(queue, instance, generation, record, |arrival| engine.handle_record(arrival, now));
        };
        schemas.resume(engine, now, &mut take);
        reader.read(engine, now, |engine, record| schemas.admit(engine, record, &mut take));
        work.extend(schemas.due_work().map(|fetch| fetch.map(Event::Fetched).boxed()));
        if engine.has_run_once() {
            engine.stop();
        }
        // Reading took time, and the lease is checked against the present.
        let now = clock::now();
        for action in self.engine.poll(now) {
            let work = match action {
                Action::Send { slot, number } => self.send(slot, number, now),
                Action::SendBatch(tries) => self.send_batch(&tries, now),
                Action::Save(checkpoint, losses) => self.save(*checkpoint, losses),
                Action::FindEnd => {
                    let (queue, partition) = (self.queue.clone(), self.instance.partition);
                    Box::pin(async move {
                        let topic_state = queue.monitor.fresh().await;
                        let end = topic_state.of(partition).filter(|_| topic_state.is_sound()).map(|marks| marks.end);
                        if end.is_none() {
                            sleep(ASK_AGAIN).await;
                        }
                        Event::RunEnd(end)
                    })
                }
            };
            self.work.push(work);
        }
        if let Some(opening) = self.reader.due_work(&self.engine, self.handle.is_assigned(), now) {
            self.work.push(opening.map(Event::Opened).boxed());
        }
        self.engine.wants_records(now)
    }

    /// Where a message goes and what is sent, or else the finding that needs no try.
    fn sending(&self, slot: Slot, number: u32) -> Result<(Arc<Target>, Delivery), TryResult> {
        let payload = self.payloads.get(slot);
        match payload.map(|payload| &payload.routed.disposition) {
            Some(Disposition::Send(endpoint, prepared)) => {
                let trace = payload.and_then(|payload| Some(payload.trace.as_ref()?.context.clone()));
                Ok((self.queue.targets[*endpoint].clone(), Delivery { prepared: prepared.clone(), number, trace }))
            }
            Some(Disposition::Skip) => Err(TryResult { outcome: Outcome::Skipped, error: None, reply: None }),
            Some(Disposition::Invalid(reason)) => Err(TryResult::invalid(reason.clone())),
            None => Err(TryResult::invalid("its payload is missing from the database".into())),
        }
    }

    fn send(&self, slot: Slot, number: u32, started: Now) -> BoxFuture<'static, Event> {
        let sending = self.sending(slot, number);
        Box::pin(async move {
            let result = match sending {
                Ok((target, delivery)) => target.endpoint.deliver(&delivery).await,
                Err(result) => result,
            };
            Event::Tried { slot, started, result }
        })
    }

    fn send_batch(&self, tries: &[(Slot, u32)], started: Now) -> BoxFuture<'static, Event> {
        let slots = tries.iter().map(|(slot, _)| *slot).collect();
        let sending: Result<(Vec<_>, Vec<_>), _> =
            tries.iter().map(|&(slot, number)| self.sending(slot, number)).collect();
        Box::pin(async move {
            let result = match sending {
                Ok((targets, deliveries)) => targets[0].endpoint.deliver_batch(&deliveries).await,
                Err(result) => BatchResult::Whole(result),
            };
            Event::TriedBatch { slots, started, result }
        })
    }

    fn save(&mut self, checkpoint: Checkpoint, losses: Vec<Loss>) -> BoxFuture<'static, Event> {
        for Loss { first, last, .. } in &losses {
            tracing::error!(instance = %self.instance, "Kafka discarded offsets {first} to {last} before they were read");
        }
        let (settings, next) = (&self.queue.settings, checkpoint.cursor.next);
        let tracking_events = self.payloads.tracking_events(self.queue, &checkpoint);
        let (details, tries) = self.payloads.hand_over(&checkpoint);
        let submission = Arc::new(Submission {
            instance: self.instance.clone(),
            checkpoint,
            details,
            tries,
            tracking_events,
            losses,
            endpoints: self.queue.processor.endpoints().clone(),
            keep_runs: (settings.instance(self.instance.partition).keep_runs, settings.instance.keep_runs),
        });
        let store = self.node.store.clone();
        Box::pin(async move {
            loop {
                match store.save(submission.clone()).await {
                    Ok(reply) => return Event::Saved(reply.map(Box::new), next),
                    Err(error) => tracing::debug!(instance = %submission.instance, "could not checkpoint: {error}"),
                }
                sleep(SAVE_AGAIN).await;
            }
        })
    }

    fn handle(&mut self, event: Event) {
        let now = clock::now();
        match event {
            Event::Tried { slot, started, result } => self.tried(slot, started, result, now),
            Event::TriedBatch { slots, started, result } => self.tried_batch(&slots, started, result, now),
            Event::Saved(None, _) => self.fenced = true,
            Event::Saved(Some(reply), next) => {
                let Reply { mut saved, mut stored } = *reply;
                let mut undecoded = Vec::new();
                for row in &mut saved.claimed {
                    let Some(stored) = stored.remove(&row.id) else {
                        row.standing.endpoint = None;
                        continue;
                    };
                    match self.schemas.load(&mut self.engine, stored.record) {
                        Ok(record) => self.payloads.claim(self.queue, self.instance, row, stored.generation, record),
                        Err(_) => undecoded.push(row.id),
                    }
                }
                self.engine.handle_saved(saved);
                undecoded.into_iter().for_each(|id| self.engine.give_back(id));
                self.saved = Some(next);
                self.mirror();
            }
            Event::RunEnd(end) => self.engine.handle_run_end(end),
            Event::Opened(opened) => {
                self.reader.opened(&mut self.engine, opened, now);
                self.mirror();
            }
            Event::Fetched(fetched) => self.schemas.fetched(&mut self.engine, self.instance, fetched),
        }
    }

    fn mirror(&mut self) {
        let ours = self.reader.may_mirror() && self.engine.halted().is_none();
        if let Some(next) = self.saved.filter(|_| ours && self.saved != self.mirrored) {
            self.queue.mirror.set(self.instance.partition, next);
            self.mirrored = self.saved;
        }
    }

    fn tried(&mut self, slot: Slot, started: Now, result: TryResult, now: Now) {
        let counted =
            self.engine.handle_outcome(slot, result.outcome, result.error.as_deref().unwrap_or_default(), now);
        self.count(slot, counted, &result, started, now);
    }

    fn tried_batch(&mut self, slots: &[Slot], started: Now, result: BatchResult, now: Now) {
        let (whole, results) = match &result {
            BatchResult::Whole(result) => (true, std::slice::from_ref(result)),
            BatchResult::Each(results) => (false, results.as_slice()),
        };
        let each = || slots.iter().copied().zip(results.iter().cycle());
        let outcomes: Vec<_> = each().map(|(slot, result)| (slot, result.outcome)).collect();
        // If the end point goes down, that is for what made it unavailable.
        let telling = results.iter().find(|result| result.outcome.kind() == OutcomeKind::Unavailable);
        let reason = telling.or(results.first()).and_then(|result| result.error.as_deref());
        let counted = self.engine.handle_batch(&outcomes, whole, reason.unwrap_or_default(), now);
        for ((slot, result), counted) in each().zip(counted) {
            self.count(slot, counted, result, started, now);
        }
    }

    /// Takes a try to the metrics, to its trace, and to the history of a message that may be parked.
    fn count(&mut self, slot: Slot, counted: OutcomeKind, result: &TryResult, started: Now, now: Now) {
        let Some(payload) = self.payloads.get(slot) else { return };
        let (duration, revision) = (now.uptime - started.uptime, payload.revision);
        let route = payload.routed.disposition.endpoint().unwrap_or(self.queue.targets.len());
        self.queue.meters[route].count(counted, duration);
        let (offset, attempt) = (payload.record.offset, || {
            let TryResult { error, reply, .. } = result.clone();
            Try { started_at: started.wall, duration_ms: millis(duration), outcome: counted, revision, error, reply }
        });
        if let Some(spans) = &self.node.spans
            && let Some(span) = self.payloads.span(self.queue, slot, &attempt())
        {
            spans.add(span);
        }
        if matches!(counted, OutcomeKind::Delivered | OutcomeKind::Skipped) && matches!(slot, Slot::Record(_)) {
            return self.payloads.finish(self.queue, slot, now.wall);
        }
        tracing::debug!(instance = %self.instance, offset, outcome = counted.as_str(), error = result.error, "tried");
        self.payloads.note(slot, attempt());
    }
}
