//! Drives one engine for one epoch: carries out its actions, and brings their results back as events.

use std::{sync::Arc, task::Waker, time::Duration};

use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use tokio::time::{sleep, sleep_until};

use super::{
    Node, Target,
    alarm::Alarm,
    cargo::Cargo,
    clock,
    feed::{Feed, Opened},
    instance::Link,
    queue::Queue,
    schemas::Schemas,
};
use crate::{
    endpoint::{BatchFinding, Delivery, Finding},
    engine::{Action, Engine, Policy, Slot},
    format::avro::Outage,
    model::{Checkpoint, Instance, Loss, Now, Offset, Outcome, OutcomeKind, Timestamp, Try, Uptime, millis},
    processor::Fate,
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
        finding: Finding,
    },
    TriedBatch {
        slots: Vec<Slot>,
        started: Now,
        finding: BatchFinding,
    },
    /// `None` if the epoch has passed.
    Saved(Option<Box<Reply>>, Offset),
    RunEnd(Option<Offset>),
    Opened(Opened),
    Fetched(Result<i32, Outage>),
}

pub struct Owner<'a> {
    node: &'a Node,
    queue: &'a Arc<Queue>,
    instance: &'a Instance,
    link: &'a Arc<Link>,
    generation: Arc<str>,
    engine: Engine,
    feed: Feed,
    cargo: Cargo,
    /// Set for an Avro queue.
    schemas: Option<Schemas>,
    work: FuturesUnordered<BoxFuture<'static, Event>>,
    fenced: bool,
    saved: Option<Offset>,
    mirrored: Option<Offset>,
    assigned_at: Uptime,
    alarm: (Option<Timestamp>, Option<Alarm>),
}

impl<'a> Owner<'a> {
    pub fn new(
        node: &'a Node,
        queue: &'a Arc<Queue>,
        instance: &'a Instance,
        link: &'a Arc<Link>,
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
            partitions: queue.survey().watermarks.len() as u64,
            lease: node.store.lease(),
        };
        let routes = queue.targets.iter().map(|target| target.route.clone()).collect();
        let Acquired { ownership, generation, topic_id, accepted_commit } = acquired;
        Self {
            engine: Engine::new(policy, routes, ownership, &Waker::from(link.clone()), fastrand::u64(..), now),
            feed: Feed::new(queue, instance, topic_id, node.store.id(), accepted_commit),
            node,
            queue,
            instance,
            link,
            generation,
            cargo: Cargo::default(),
            schemas: queue.processor.avro().map(Schemas::new),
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
        self.look_around(clock::now());
        while !self.engine.is_stopped() && !self.fenced {
            let wanted = self.step(clock::now());
            // Arming a timer costs more than waking early, so a later deadline leaves it as it is.
            let deadline = self.engine.deadline().map(clock::instant);
            if let Some(deadline) = deadline.filter(|deadline| timer.is_elapsed() || *deadline < timer.deadline()) {
                timer.as_mut().reset(deadline);
            }
            tokio::select! {
                biased;
                () = self.link.woken.notified() => self.look_around(clock::now()),
                Some(event) = self.work.next() => {
                    self.handle(event);
                    while let Some(Some(event)) = self.work.next().now_or_never() {
                        self.handle(event);
                    }
                }
                () = self.feed.readable(wanted) => {}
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
    fn look_around(&mut self, now: Now) {
        let assigned = self.link.is_assigned();
        if assigned {
            self.assigned_at = now.uptime;
        } else {
            self.mirrored = None;
        }
        let stint_over = self.node.store.is_shared() && now.uptime >= self.assigned_at + ORPHAN_STINT;
        if self.link.is_stopping() || stint_over {
            self.engine.stop();
        }
        self.engine.handle_version(self.link.version());
        self.engine.set_max_memory(self.node.memory_share().1);
        self.feed.observe(&mut self.engine, &self.queue.survey(), assigned);
        if self.alarm.0 != self.engine.next_firing() {
            let at = self.engine.next_firing();
            self.alarm = (at, at.and_then(|at| self.node.alarms.set(at, self.link.clone().into())));
        }
    }

    /// Lets the engine read and decide. True if it wants more records.
    fn step(&mut self, now: Now) -> bool {
        let Self { feed, engine, cargo, schemas, work, queue, instance, generation, .. } = self;
        let mut take = |engine: &mut Engine, record| {
            cargo.arrive(queue, instance, generation, record, |arrival| engine.handle_record(arrival, now));
        };
        if let Some(schemas) = schemas {
            schemas.resume(engine, now, &mut take);
            feed.read(engine, now, |engine, record| schemas.admit(engine, record, &mut take));
            work.extend(schemas.tend().map(|fetch| fetch.map(Event::Fetched).boxed()));
        } else {
            feed.read(engine, now, take);
        }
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
                        let survey = queue.surveyor.fresh().await;
                        let end = survey.of(partition).filter(|_| survey.is_sound()).map(|marks| marks.end);
                        if end.is_none() {
                            sleep(ASK_AGAIN).await;
                        }
                        Event::RunEnd(end)
                    })
                }
            };
            self.work.push(work);
        }
        if let Some(opening) = self.feed.tend(&self.engine, self.link.is_assigned(), now) {
            self.work.push(opening.map(Event::Opened).boxed());
        }
        self.engine.wants_records(now)
    }

    /// Where a message goes and what is sent, or else the finding that needs no try.
    fn sending(&self, slot: Slot, number: u32) -> Result<(Arc<Target>, Delivery), Finding> {
        let load = self.cargo.get(slot);
        match load.map(|load| &load.routed.fate) {
            Some(Fate::Send(endpoint, prepared)) => {
                let trace = load.and_then(|load| Some(load.trace.as_ref()?.context.clone()));
                Ok((self.queue.targets[*endpoint].clone(), Delivery { prepared: prepared.clone(), number, trace }))
            }
            Some(Fate::Skip) => Err(Finding { outcome: Outcome::Skipped, error: None, reply: None }),
            Some(Fate::Invalid(reason)) => Err(Finding::invalid(reason.clone())),
            None => Err(Finding::invalid("its payload is missing from the database".into())),
        }
    }

    fn send(&self, slot: Slot, number: u32, started: Now) -> BoxFuture<'static, Event> {
        let sending = self.sending(slot, number);
        Box::pin(async move {
            let finding = match sending {
                Ok((target, delivery)) => target.endpoint.deliver(&delivery).await,
                Err(finding) => finding,
            };
            Event::Tried { slot, started, finding }
        })
    }

    fn send_batch(&self, tries: &[(Slot, u32)], started: Now) -> BoxFuture<'static, Event> {
        let slots = tries.iter().map(|(slot, _)| *slot).collect();
        let sending: Result<(Vec<_>, Vec<_>), _> =
            tries.iter().map(|&(slot, number)| self.sending(slot, number)).collect();
        Box::pin(async move {
            let finding = match sending {
                Ok((targets, deliveries)) => targets[0].endpoint.deliver_batch(&deliveries).await,
                Err(finding) => BatchFinding::Whole(finding),
            };
            Event::TriedBatch { slots, started, finding }
        })
    }

    fn save(&mut self, checkpoint: Checkpoint, losses: Vec<Loss>) -> BoxFuture<'static, Event> {
        for Loss { first, last, .. } in &losses {
            tracing::error!(instance = %self.instance, "Kafka discarded offsets {first} to {last} before they were read");
        }
        let (settings, next) = (&self.queue.settings, checkpoint.cursor.next);
        let passages = self.cargo.passages(self.queue, &checkpoint);
        let (details, tries) = self.cargo.unload(&checkpoint);
        let submission = Arc::new(Submission {
            instance: self.instance.clone(),
            checkpoint,
            details,
            tries,
            passages,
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
            Event::Tried { slot, started, finding } => self.tried(slot, started, finding, now),
            Event::TriedBatch { slots, started, finding } => self.tried_batch(&slots, started, finding, now),
            Event::Saved(None, _) => self.fenced = true,
            Event::Saved(Some(reply), next) => {
                let Reply { mut saved, mut stored } = *reply;
                let mut undecoded = Vec::new();
                for row in &mut saved.claimed {
                    let Some(stored) = stored.remove(&row.id) else {
                        row.standing.endpoint = None;
                        continue;
                    };
                    match self.schemas.as_mut().map(|schemas| schemas.pin(&mut self.engine, &stored.record)) {
                        Some(None) => undecoded.push(row.id),
                        _pin => self.cargo.claim(self.queue, self.instance, row, stored),
                    }
                }
                self.engine.handle_saved(saved);
                undecoded.into_iter().for_each(|id| self.engine.give_back(id));
                self.saved = Some(next);
                self.mirror();
            }
            Event::RunEnd(end) => self.engine.handle_run_end(end),
            Event::Opened(opened) => {
                self.feed.opened(&mut self.engine, opened, now);
                self.mirror();
            }
            Event::Fetched(fetched) => {
                if let Some(schemas) = &mut self.schemas {
                    schemas.fetched(&mut self.engine, self.instance, fetched);
                }
            }
        }
    }

    fn mirror(&mut self) {
        let ours = self.feed.may_mirror() && self.engine.halted().is_none();
        if let Some(next) = self.saved.filter(|_| ours && self.saved != self.mirrored) {
            self.queue.mirror.set(self.instance.partition, next);
            self.mirrored = self.saved;
        }
    }

    fn tried(&mut self, slot: Slot, started: Now, finding: Finding, now: Now) {
        let counted =
            self.engine.handle_outcome(slot, finding.outcome, finding.error.as_deref().unwrap_or_default(), now);
        self.count(slot, counted, &finding, started, now);
    }

    fn tried_batch(&mut self, slots: &[Slot], started: Now, finding: BatchFinding, now: Now) {
        let (whole, findings) = match &finding {
            BatchFinding::Whole(finding) => (true, std::slice::from_ref(finding)),
            BatchFinding::Each(findings) => (false, findings.as_slice()),
        };
        let each = || slots.iter().copied().zip(findings.iter().cycle());
        let outcomes: Vec<_> = each().map(|(slot, finding)| (slot, finding.outcome)).collect();
        // If the end point goes down, that is for what made it unavailable.
        let telling = findings.iter().find(|finding| finding.outcome.kind() == OutcomeKind::Unavailable);
        let reason = telling.or(findings.first()).and_then(|finding| finding.error.as_deref());
        let counted = self.engine.handle_batch(&outcomes, whole, reason.unwrap_or_default(), now);
        for ((slot, finding), counted) in each().zip(counted) {
            self.count(slot, counted, finding, started, now);
        }
    }

    /// Takes a try to the metrics, to its trace, and to the history of a message that may be parked.
    fn count(&mut self, slot: Slot, counted: OutcomeKind, finding: &Finding, started: Now, now: Now) {
        let Some(load) = self.cargo.get(slot) else { return };
        let (duration, revision) = (now.uptime - started.uptime, load.revision);
        let route = load.routed.fate.endpoint().unwrap_or(self.queue.targets.len());
        self.queue.meters[route].count(counted, duration);
        let (offset, attempt) = (load.record.offset, || {
            let Finding { error, reply, .. } = finding.clone();
            Try { started_at: started.wall, duration_ms: millis(duration), outcome: counted, revision, error, reply }
        });
        if let Some(spans) = &self.node.spans
            && let Some(span) = self.cargo.span(self.queue, slot, &attempt())
        {
            spans.add(span);
        }
        if matches!(counted, OutcomeKind::Delivered | OutcomeKind::Skipped) && matches!(slot, Slot::Record(_)) {
            return self.cargo.finish(self.queue, slot, now.wall);
        }
        tracing::debug!(instance = %self.instance, offset, outcome = counted.as_str(), error = finding.error, "tried");
        self.cargo.note(slot, attempt());
    }
}
