//! Drives one engine for one epoch: carries out its actions, and brings their results back as events.

use std::{collections::HashMap, sync::Arc, task::Waker, time::Duration};

use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use tokio::time::{sleep, sleep_until};

use super::{
    alarm::Alarm,
    clock, failures,
    handle::PartitionHandle,
    opening::Verdict,
    payloads::{Payload, Payloads},
    preparer::{Batch, Item, Preparer},
    reader::PartitionReader,
};
use crate::{
    codec::Outage,
    endpoint::{BatchResult, Delivery, TryResult},
    engine::{Action, Engine, Policy, Slot},
    kafka,
    model::{
        Checkpoint, Epoch, Instance, Loss, Now, Offset, OutcomeKind, ParkedId, ReadMark, Saved, Timestamp, Try, Uptime,
        millis,
    },
    processor::{Disposition, Examined},
    queue::{
        memory::{Allowance, Share},
        resources::Resources,
        state::Queue,
        target::Target,
    },
    store::{Acquired, Reply, Submission},
    tasks,
};

const ASK_AGAIN: Duration = Duration::from_secs(1);
const SAVE_AGAIN: Duration = Duration::from_millis(250);
const SHARE_EVERY: Duration = Duration::from_millis(100);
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
    /// The tries of one request, of which some needed examining. True if they got one answer for all.
    Examined(Vec<Slot>, (Now, Now), Vec<Examined>, bool),
    /// `None` if the epoch has passed.
    Saved(Option<Box<Reply>>, Offset),
    /// The rows that a checkpoint claimed are ready, but for those that lack their schemas.
    Claimed(Box<Saved>, Vec<(ParkedId, Payload)>, Vec<ParkedId>),
    Prepared(Batch),
    RunEnd(Option<Offset>),
    Checked(kafka::Result<Verdict>),
    Fetched(Result<(), Outage>),
}

pub struct PartitionDriver<'a> {
    resources: &'a Resources,
    queue: &'a Arc<Queue>,
    instance: &'a Instance,
    handle: &'a Arc<PartitionHandle>,
    epoch: Epoch,
    engine: Engine,
    reader: PartitionReader,
    preparer: Preparer,
    payloads: Payloads,
    /// With the latest share, whether that was for a busy partition, and when to ask again.
    allowance: (Allowance, Share, bool, Uptime),
    work: FuturesUnordered<BoxFuture<'static, Event>>,
    fenced: bool,
    saved: Option<Offset>,
    mirrored: Option<Offset>,
    assigned_at: Uptime,
    alarm: (Option<Timestamp>, Option<Alarm>),
}

fn panicked() -> TryResult {
    TryResult::invalid("Siding failed while sending it, and it may have arrived; the service's log says more".into())
}

impl<'a> PartitionDriver<'a> {
    pub fn new(
        resources: &'a Resources,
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
            once: resources.once,
            max_run: own.max_run,
            retries: (0..=settings.processor.routes.len()).map(|route| settings.retries(Some(route))).collect(),
            concurrency: settings.concurrency,
            checkpoint_interval: settings.checkpoint_interval,
            max_unsaved: settings.max_unsaved,
            save_each: settings.save_each,
            saves_delivered: settings.tracking.as_ref().is_some_and(|tracking| tracking.store_payload),
            max_parked: settings.max_parked,
            max_parked_bytes: settings.max_parked_bytes,
            partitions: queue.topic_state().partitions() as u64,
            lease: resources.store.lease(),
            former_lease: acquired.former_lease,
        };
        for target in &queue.targets {
            let name = format!("{}.{}", resources.service_name, target.route.endpoint);
            target.endpoint.keep_marks_in(&resources.store, name);
        }
        let routes = queue.targets.iter().map(|target| target.route.clone()).collect();
        let Acquired { ownership, generation, topic_id, accepted_commit, .. } = acquired;
        Self {
            epoch: ownership.epoch,
            engine: Engine::new(policy, routes, ownership, &Waker::from(handle.clone()), fastrand::u64(..), now),
            reader: PartitionReader::new(queue, instance, topic_id, resources.store.id(), accepted_commit),
            preparer: Preparer::new(queue, instance, generation),
            allowance: (Allowance::new(&resources.memory), Share::default(), false, Uptime::ZERO),
            resources,
            queue,
            instance,
            handle,
            payloads: Payloads::default(),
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
            let now = clock::now();
            let is_awaited = self.step(now);
            // Arming a timer costs more than waking early, so a later deadline leaves it as it is.
            let loan_ends = self.allowance.2.then_some(now.uptime + 10 * SHARE_EVERY);
            let deadlines = [self.engine.deadline(), self.reader.deadline(&self.engine, now), loan_ends];
            let deadline = deadlines.into_iter().flatten().min().map(clock::instant);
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
                () = self.reader.readable(), if is_awaited => {}
                () = &mut timer, if deadline.is_some() => self.take_in_changes(clock::now()),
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
        let stint_over = self.resources.store.is_shared() && now.uptime >= self.assigned_at + ORPHAN_STINT;
        if self.handle.is_stopping() || stint_over {
            self.engine.stop();
        }
        self.engine.handle_version(self.handle.version());
        self.reader.observe(&mut self.engine, assigned);
        if self.alarm.0 != self.engine.next_firing() {
            let at = self.engine.next_firing();
            self.alarm = (at, at.and_then(|at| self.resources.alarms.set(at, self.handle.clone().into())));
        }
    }

    /// Takes the partition's share of memory when it becomes busy or idle, and now and then in between.
    fn share_memory(&mut self, now: Now) {
        let (allowance, share, was_busy, ask_at) = &mut self.allowance;
        if now.uptime >= *ask_at || (!*was_busy && (self.reader.has_backlog() || self.engine.has_messages())) {
            let used = self.engine.memory_used();
            (*was_busy, *ask_at) = (used > 0 || self.reader.has_backlog(), now.uptime + SHARE_EVERY);
            *share = allowance.update(*was_busy, used);
            self.engine.set_max_memory(share.messages);
        }
    }

    /// Starts whatever brings the engine records. True if the engine now waits for its reader.
    fn read(&mut self, now: Now) -> bool {
        let Self { reader, engine, preparer, work, .. } = self;
        work.extend(preparer.next_batch(reader, engine, now).map(|batch| batch.map(Event::Prepared).boxed()));
        work.extend(preparer.schemas.due_work().map(|fetch| fetch.map(Event::Fetched).boxed()));
        let is_awaited = !preparer.is_working() && engine.room_for_records(now).is_some();
        reader.close_or_replace(engine, is_awaited, self.allowance.1.prefetch, now);
        let is_caught_up = !(preparer.is_working() || (preparer.has_waiting() && engine.wants_records(now)));
        if let Some(opening) = is_caught_up.then(|| reader.due_checks(engine, self.handle.is_assigned(), now)).flatten()
        {
            preparer.forget();
            work.push(opening.check().map(Event::Checked).boxed());
        }
        is_awaited
    }

    /// Lets the engine decide and read. True if it waits for records.
    fn step(&mut self, now: Now) -> bool {
        self.share_memory(now);
        self.handle.renewal(self.epoch).into_iter().for_each(|left_at| self.engine.handle_renewal(left_at));
        if self.engine.has_run_once() {
            self.engine.stop();
        }
        for action in self.engine.poll(now) {
            let work = match action {
                Action::Send { slot, number } => self.send(slot, number, now),
                Action::SendBatch(tries) => self.send_batch(&tries, now),
                Action::Save(checkpoint, losses) => self.save(*checkpoint, losses),
                Action::FindEnd => {
                    let (queue, partition) = (self.queue.clone(), self.instance.partition);
                    Box::pin(async move {
                        let end = queue.watermarks_of(partition).await.ok().map(|marks| marks.end);
                        if end.is_none() {
                            sleep(ASK_AGAIN).await;
                        }
                        Event::RunEnd(end)
                    })
                }
            };
            self.work.push(work);
        }
        let position = self.engine.position();
        let is_awaited = self.read(now);
        // Passing the end of the log, or halting, may have ended a run.
        if self.engine.position() != position || (self.engine.has_run_once() && !self.engine.is_stopping()) {
            self.handle.woken.notify_one();
        }
        is_awaited
    }

    /// Where a message goes and what is sent, or else the finding that needs no try.
    fn sending(&self, slot: Slot, number: u32) -> Result<(Arc<Target>, Delivery), TryResult> {
        let payload = self.payloads.get(slot);
        match payload.map(|payload| &payload.routed.disposition) {
            Some(Disposition::Send(endpoint, prepared)) => {
                let trace = payload.and_then(|payload| Some(payload.trace.as_ref()?.context.clone()));
                let delivery =
                    Delivery { prepared: prepared.clone(), number, failures: self.engine.failures(slot), trace };
                Ok((self.queue.targets[*endpoint].clone(), delivery))
            }
            Some(Disposition::Skip) => Err(TryResult::SKIPPED),
            Some(Disposition::Invalid(reason)) => Err(TryResult::invalid(reason.clone())),
            None => Err(TryResult::invalid("its content in the database is missing or damaged".into())),
        }
    }

    fn send(&self, slot: Slot, number: u32, started: Now) -> BoxFuture<'static, Event> {
        let sending = self.sending(slot, number);
        Box::pin(async move {
            let result = match sending {
                Ok((target, delivery)) => {
                    tasks::finish("try", target.endpoint.deliver(&delivery)).await.unwrap_or_else(panicked)
                }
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
                Ok((targets, deliveries)) => {
                    let sent = tasks::finish("try", targets[0].endpoint.deliver_batch(&deliveries)).await;
                    sent.unwrap_or_else(|| BatchResult::Whole(panicked()))
                }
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
        let (details, tries, diagnoses) = self.payloads.hand_over(&checkpoint);
        let submission = Arc::new(Submission {
            instance: self.instance.clone(),
            fingerprint: self.queue.fingerprint.clone(),
            checkpoint,
            details,
            tries,
            diagnoses,
            tracking_events,
            losses,
            endpoints: self.queue.processor.endpoints().clone(),
            keep_runs: (settings.instance(self.instance.partition).keep_runs, settings.instance.keep_runs),
        });
        let store = self.resources.store.clone();
        Box::pin(async move {
            loop {
                // The store reports its own faults. Data that it refuses will not mend soon.
                match store.save(submission.clone()).await {
                    Ok(reply) => return Event::Saved(reply.map(Box::new), next),
                    Err(error) => sleep(if error.is_about_data() { ASK_AGAIN } else { SAVE_AGAIN }).await,
                }
            }
        })
    }

    fn handle(&mut self, event: Event) {
        let now = clock::now();
        match event {
            Event::Tried { slot, started, result } => self.tried(slot, started, result, now),
            Event::TriedBatch { slots, started, result } => self.tried_batch(&slots, started, result, now),
            Event::Examined(slots, times, examined, whole) => self.settle(&slots, times, examined, whole, now),
            Event::Saved(None, _) => self.fenced = true,
            Event::Saved(Some(reply), next) => {
                self.saved = Some(next);
                self.mirror();
                self.take_in_reply(*reply);
            }
            Event::Claimed(mut saved, payloads, undecoded) => {
                let mut payloads: HashMap<_, _> = payloads.into_iter().collect();
                for row in &mut saved.claimed {
                    match payloads.remove(&row.id) {
                        Some(payload) => self.payloads.claim(self.queue, row, payload),
                        None if undecoded.contains(&row.id) => {}
                        None => row.standing.endpoint = None,
                    }
                }
                self.engine.handle_saved(*saved);
                undecoded.into_iter().for_each(|id| self.engine.give_back(id));
            }
            Event::Prepared(batch) => self.preparer.finished(batch).into_iter().for_each(|item| self.admit(item, now)),
            Event::RunEnd(end) => self.engine.handle_run_end(end),
            Event::Checked(verdict) => {
                self.reader.checked(&mut self.engine, verdict, now);
                self.mirror();
            }
            Event::Fetched(fetched) => self.preparer.schemas.fetched(&mut self.engine, self.instance, fetched),
        }
    }

    /// The engine hears of a checkpoint once the rows that it claimed are ready to send.
    fn take_in_reply(&mut self, Reply { saved, mut stored }: Reply) {
        if saved.claimed.is_empty() {
            return self.engine.handle_saved(saved);
        }
        let rows = saved.claimed.iter().filter_map(|row| Some((row.clone(), stored.remove(&row.id)?))).collect();
        let (preparing, undecoded) = self.preparer.claimed(&mut self.engine, rows);
        self.work.push(preparing.map(|payloads| Event::Claimed(Box::new(saved), payloads, undecoded)).boxed());
    }

    fn admit(&mut self, item: Item<Box<Payload>>, now: Now) {
        let Self { engine, payloads, queue, .. } = self;
        let (payload, epoch) = match item {
            Item::Record(payload, epoch) => (payload, epoch),
            Item::End(offset) => return engine.handle_read_to(offset),
        };
        let (end, (unordered, unsearchable)) = (payload.record().offset + 1, payload.misses());
        epoch.into_iter().for_each(|leader_epoch| engine.handle_read_mark(ReadMark { end, leader_epoch }));
        payloads.arrive(queue, payload, now.wall, |arrival| {
            let is_new = engine.handle_record(arrival, now);
            engine.count_misses(is_new && unordered, is_new && unsearchable, now);
            is_new
        });
    }

    fn mirror(&mut self) {
        let ours = self.queue.shadow.is_none() && self.reader.may_mirror() && self.engine.halted().is_none();
        if let Some(next) = self.saved.filter(|_| ours && self.saved != self.mirrored) {
            self.queue.mirror.set(self.instance.partition, next);
            self.mirrored = self.saved;
        }
    }

    /// The reply to a parked message is stored, so it must not keep a masked value.
    fn needs_examining(&self, slot: Slot, result: &TryResult) -> bool {
        let is_stored = matches!(slot, Slot::Row(_)) && self.queue.processor.masks().is_some();
        result.error.is_some() || result.status.is_some() && (is_stored || self.queue.examiner.takes_receipts())
    }

    fn tried(&mut self, slot: Slot, started: Now, result: TryResult, now: Now) {
        if self.needs_examining(slot, &result) {
            return self.tried_batch(&[slot], started, BatchResult::Whole(result), now);
        }
        let counted = self.engine.handle_outcome(slot, result.outcome, "", now);
        self.count(slot, counted, Examined::plain(result.cut()), (started, now));
    }

    fn tried_batch(&mut self, slots: &[Slot], started: Now, result: BatchResult, now: Now) {
        let (whole, results) = match result {
            BatchResult::Whole(result) => (true, vec![result; slots.len()]),
            BatchResult::Each(results) => (false, results),
        };
        if !slots.iter().zip(&results).any(|(slot, result)| self.needs_examining(*slot, result)) {
            let plain = results.into_iter().map(TryResult::cut).map(Examined::plain);
            return self.settle(slots, (started, now), plain.collect(), whole, now);
        }
        let tried = slots.iter().map(|slot| Some(self.payloads.get(*slot)?.tried(self.queue, self.instance)));
        let work = failures::examine(self.queue.clone(), tried.zip(results).collect(), whole && slots.len() > 1);
        let slots = slots.to_vec();
        self.work.push(work.map(move |examined| Event::Examined(slots, (started, now), examined, whole)).boxed());
    }

    /// `times` are when the request began and ended.
    fn settle(&mut self, slots: &[Slot], times: (Now, Now), examined: Vec<Examined>, whole: bool, now: Now) {
        let mut outcomes = Vec::with_capacity(slots.len());
        for (slot, Examined { result, ruling, .. }) in slots.iter().copied().zip(&examined) {
            ruling.iter().for_each(|ruling| self.engine.handle_ruling(slot, ruling.clone()));
            outcomes.push((slot, result.outcome));
        }
        // If the end point goes down, that is for what made it unavailable.
        let telling = examined.iter().find(|it| it.result.outcome.kind() == OutcomeKind::Unavailable);
        let reason = telling.or(examined.first()).and_then(|it| it.result.error.as_deref());
        let counted = self.engine.handle_batch(&outcomes, whole, reason.unwrap_or_default(), now);
        for ((slot, examined), counted) in slots.iter().zip(examined).zip(counted) {
            self.count(*slot, counted, examined, times);
        }
    }

    /// Takes a try to the metrics, to its trace, and to the history of a message that may be parked.
    fn count(&mut self, slot: Slot, counted: OutcomeKind, mut examined: Examined, (started, ended): (Now, Now)) {
        let Some(payload) = self.payloads.get(slot) else { return };
        let (duration, revision, offset) = (ended.uptime - started.uptime, payload.revision, payload.record().offset);
        let route = payload.routed.disposition.endpoint().unwrap_or(self.queue.targets.len());
        self.queue.meters[route].count(counted, duration);
        if let Some(address) = payload.address() {
            self.queue.traffic.count_try(address, payload.endpoint(self.queue), counted, ended.wall);
        }
        let proof =
            (counted == OutcomeKind::Delivered).then(|| payload.proof(self.queue, examined.receipt.take())).flatten();
        let (TryResult { error, reply, .. }, rule, diagnosis) = examined.into_parts(counted, revision);
        rule.iter().filter_map(|rule| self.queue.rule_meters.get(&rule.name)).for_each(|meter| _ = meter.inc());
        let (started_at, duration_ms) = (started.wall, millis(duration));
        let attempt = Try { started_at, duration_ms, outcome: counted, revision, error, reply, rule, proof };
        if let Some(spans) = &self.resources.spans
            && let Some(span) = self.payloads.span(self.queue, slot, &attempt)
        {
            spans.add(span);
        }
        let is_finished = matches!(counted, OutcomeKind::Delivered | OutcomeKind::Skipped) && attempt.rule.is_none();
        if is_finished && matches!(slot, Slot::Record(_)) {
            return self.payloads.finish(self.queue, offset, ended.wall, attempt.proof);
        }
        tracing::debug!(instance = %self.instance, offset, outcome = counted.as_str(), error = attempt.error, "tried");
        self.payloads.note(slot, attempt, diagnosis);
    }
}
