//! The store's operations as values, so that one history can be played on the simulation's store and on a real one.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;

use crate::{
    model::{
        Action, ActionId, Actor, Checkpoint, EndpointName, Epoch, Filter, Offset, OutcomeKind, Ownership, ParkedId,
        Partition, QueueName, Record, Saved, Status, Timestamp, Try, Undoable,
    },
    store::{
        Acted, Audit, Bid, Chosen, Detail, Effect, Fingerprint, HoldNext, NewRevision, Registration, Search, Seek,
        Store, Submission,
        testing::{bid, fingerprint},
    },
};

pub const LEASE: Duration = Duration::from_secs(3);

pub fn endpoints() -> Vec<EndpointName> {
    vec!["a".into(), "b".into()]
}

/// A running Siding. A restart makes another.
pub type Process = u32;

/// Stands for a queue's `order_by`. Each gives the same key another lane.
pub type Ordering = u8;

/// Stands for a payload. 0 is the record's own, and each correction makes another.
pub type Content = u32;

#[derive(Clone, Copy, Debug)]
pub enum Operation {
    Status(Action),
    RetryAt(Timestamp),
    Correct { content: Content, retry: bool, at: Option<Timestamp> },
    Undo(ActionId, Undoable),
}

#[derive(Clone, Debug)]
pub enum Call {
    /// The process's later calls carry this ordering, whether or not the store agrees.
    Register(Process, Ordering),
    Renew(Process),
    Disown(Process, Partition, Epoch),
    Acquire(Process, Partition),
    /// With the rows among its settlements that used a try.
    Save(Process, Partition, Box<Checkpoint>, Vec<ParkedId>),
    Act(Operation, Vec<ParkedId>),
    /// For which rows the action can still be undone.
    Undoable(ActionId, Undoable),
    HurryTimedRetries,
    Pause(Partition, bool),
    Run(Partition),
    HoldNext(Partition, Offset),
    /// Forward only.
    Seek(Partition, Offset),
}

#[derive(Debug, PartialEq, Eq)]
pub enum Answer {
    Registered(bool),
    Renewed(BTreeMap<Partition, Epoch>),
    Acquired(Option<Box<Ownership>>),
    Saved(Option<Saved>),
    /// With the action's id, and the payload that each row now has.
    Acted(Acted, Option<ActionId>, Vec<Content>),
    Undoable(Vec<ParkedId>),
    Held(Option<HoldNext>),
    Done,
}

/// Every payload has this size, before and after an edit.
pub const SIZE: u64 = 10;

/// One queue in a real store, with a clock that the test sets.
pub struct Real {
    store: Store,
    queue: QueueName,
    processes: HashMap<Process, Store>,
    fingerprints: HashMap<Process, Fingerprint>,
}

impl Real {
    pub async fn new(store: Store, partitions: usize) -> Self {
        let queue = store.placed_queue(partitions).await;
        Self { store, queue, processes: HashMap::new(), fingerprints: HashMap::new() }
    }

    /// The error groups from the kept counts, and from the rows themselves.
    pub async fn groups_both_ways(&self) -> [String; 2] {
        let groups = async |filter| {
            let search = Search {
                queues: vec![self.queue.clone()],
                statuses: Status::ALL[..3].to_vec(),
                filter,
                systems: None,
                searched: None,
            };
            format!("{:?}", self.store.error_groups(&search, 0, 9).await.unwrap())
        };
        [groups(Filter::default()).await, groups(Filter { since: Some(Timestamp::ZERO), ..Filter::default() }).await]
    }

    fn process(&mut self, process: Process) -> Store {
        self.processes.entry(process).or_insert_with(|| self.store.another_process(LEASE)).clone()
    }

    fn fingerprint(&self, process: Process) -> Arc<Fingerprint> {
        self.fingerprints.get(&process).cloned().unwrap_or_else(|| fingerprint("")).into()
    }

    pub async fn call(&mut self, now: Timestamp, call: Call) -> Answer {
        self.store.set_clock(now);
        let (store, queue, actor) = (self.store.clone(), self.queue.clone(), Actor { name: "test".into(), note: None });
        let payload = |content: Content| Bytes::from(format!("{content:0width$}", width = SIZE as usize));
        match call {
            Call::Register(process, ordering) => {
                let own = fingerprint(&"x".repeat(ordering.into()));
                self.fingerprints.insert(process, own.clone());
                let conflicts = store.register(&Registration { new: [(queue, own)].into(), kept: None }).await;
                Answer::Registered(conflicts.unwrap().is_empty())
            }
            Call::Renew(process) => {
                let owned = self.process(process).renew("", &mut false).await.unwrap().partitions();
                Answer::Renewed(owned.into_iter().map(|(instance, (epoch, _))| (instance.partition, epoch)).collect())
            }
            Call::Disown(process, partition, epoch) => {
                self.process(process).disown(&[(queue.instance(partition), epoch)]).await.unwrap();
                Answer::Done
            }
            Call::Acquire(process, partition) => {
                let bid =
                    Bid { fingerprint: self.fingerprint(process), ..bid(queue.instance(partition), &endpoints()) };
                let acquired = self.process(process).acquire(bid.into()).await.unwrap();
                Answer::Acquired(acquired.map(|acquired| acquired.ownership.into()))
            }
            Call::Save(process, partition, checkpoint, tried) => {
                let record = |offset| Record { offset, value: Some(payload(0)), ..Record::default() };
                let details = checkpoint
                    .parks
                    .iter()
                    .map(|park| (park.offset, Detail { record: record(park.offset), ..Detail::default() }));
                let attempt = Try {
                    started_at: now,
                    duration_ms: 1,
                    outcome: OutcomeKind::Failed,
                    revision: 0,
                    error: Some(format!("kind {}", ["a", "b", "c"][now.0 as usize % 3])),
                    reply: None,
                    rule: None,
                    proof: None,
                };
                let diagnosis = crate::grouping::Words::diagnosis(attempt.error.as_deref().unwrap());
                let of_rows = tried.iter().map(|id| (*id, diagnosis.clone())).collect();
                let tries = checkpoint.settlements.iter().filter(|settlement| tried.contains(&settlement.id));
                let tries = tries.map(|it| (it.id, vec![Try { revision: it.revision, ..attempt.clone() }])).collect();
                let submission = Submission {
                    diagnoses: crate::store::Diagnoses { of_rows, ..Default::default() },
                    instance: queue.instance(partition),
                    fingerprint: self.fingerprint(process),
                    details: details.collect(),
                    checkpoint: *checkpoint,
                    tries,
                    tracking_events: None,
                    losses: Vec::new(),
                    endpoints: endpoints().into(),
                    keep_runs: (3, 3),
                };
                Answer::Saved(self.process(process).save(Arc::new(submission)).await.unwrap().map(|reply| reply.saved))
            }
            Call::Act(operation, ids) => {
                let effect = match operation {
                    Operation::Status(action) => Effect::Status(action),
                    Operation::RetryAt(at) => Effect::RetryAt(at),
                    Operation::Correct { content, retry, at } => {
                        let revision = |id: &ParkedId| (*id, NewRevision { value: payload(content), unwrapped: None });
                        Effect::Revise { revisions: ids.iter().map(revision).collect(), retry, at }
                    }
                    Operation::Undo(action, kind) => Effect::Undo(action, kind),
                };
                let mut audit = Audit::new(&actor, "test", None, String::new());
                let chosen = Vec::from_iter(ids.into_iter().map(Chosen::from));
                let acted = store.perform(&effect, &chosen, &Status::ALL, &mut audit).await.unwrap().unwrap();
                let mut records = store.records(&acted.done).await.unwrap();
                records.sort_by_key(|(id, ..)| *id);
                let content = |record: Record| str::from_utf8(&record.value.unwrap()).unwrap().parse().unwrap();
                Answer::Acted(acted, audit.action_id(), records.into_iter().map(|(.., it)| content(it)).collect())
            }
            Call::Undoable(action, kind) => Answer::Undoable(store.undoable(action, kind).await.unwrap()),
            Call::HurryTimedRetries => store.hurry_timed_retries().await.map(|_| Answer::Done).unwrap(),
            Call::Pause(partition, paused) => {
                store.set_paused(&queue, Some(partition), paused, &actor).await.map(|()| Answer::Done).unwrap()
            }
            Call::Run(partition) => {
                store.request_run(&queue, Some(partition), &actor).await.map(|()| Answer::Done).unwrap()
            }
            Call::HoldNext(partition, end) => {
                Answer::Held(store.hold_next(&queue.instance(partition), Some(end), &actor).await.unwrap())
            }
            Call::Seek(partition, to) => {
                store
                    .seek(&queue, (&[Seek { partition, to, topic_id: None, commit: None }], &[]), false, &actor)
                    .await
                    .unwrap()
                    .unwrap();
                Answer::Done
            }
        }
    }
}
