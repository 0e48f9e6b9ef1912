//! Keeps an instance running for each partition of a queue that is this node's, and for no other.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::{BoxFuture, OptionFuture};
use tokio::{
    task::{Id, JoinError, JoinSet},
    time::sleep,
};
use tokio_util::sync::CancellationToken;

use super::{
    fault::Fault,
    membership::Membership,
    memory::Counted,
    partition::{handle::PartitionHandle, owner},
    placement,
    resources::Resources,
    state::{InStore, Queue},
    topic_state::TopicState,
};
use crate::{
    model::{Partition, Timestamp},
    store::Registration,
    tasks,
};

const LOOK_AGAIN: Duration = Duration::from_secs(1);
/// How long a single run waits for its partitions, and for a topic that cannot be read.
const ONCE_JOIN_LIMIT: Duration = Duration::from_secs(30);
const ONCE_FAULT_LIMIT: Duration = Duration::from_secs(3);
/// How long a queue that another node has changed may go unworked, before this node's settings are put back.
const SUPERSEDED_PATIENCE: Duration = Duration::from_secs(30);

type Placing = BoxFuture<'static, Result<BTreeSet<Partition>, placement::Error>>;

struct Supervisor {
    resources: Arc<Resources>,
    queue: Arc<Queue>,
    membership: Membership,
    counted: Counted,
    /// The partitions that have a position.
    placed: BTreeSet<Partition>,
    placing: Option<Placing>,
    place_after: Instant,
    /// Since when no node has worked a queue that another node has changed.
    abandoned_since: Option<Instant>,
    tasks: JoinSet<()>,
    running: HashMap<Id, Partition>,
    /// With `once`, the partitions that have had their run.
    done: BTreeSet<Partition>,
}

/// Works the queue until `stop`, then lets the tries under way finish and saves. Fails only with `once`, if the queue
/// could not run.
pub async fn supervise(resources: Arc<Resources>, queue: Arc<Queue>, stop: CancellationToken) -> Result<(), String> {
    if !queue.settings.any_active() {
        return Ok(());
    }
    tasks::complete("queue", || {
        // After a panic, the instances have gone with their supervisor.
        queue.handles.lock().clear();
        let supervisor = Supervisor {
            counted: Counted::new(&resources.memory),
            resources: resources.clone(),
            queue: queue.clone(),
            membership: Membership::resume(&queue),
            placed: BTreeSet::new(),
            placing: None,
            place_after: Instant::now(),
            abandoned_since: None,
            tasks: JoinSet::new(),
            running: HashMap::new(),
            done: BTreeSet::new(),
        };
        supervisor.run(&stop)
    })
    .await
}

impl Supervisor {
    async fn run(mut self, stop: &CancellationToken) -> Result<(), String> {
        let (mut topic_news, mut store_news) = (self.queue.watched.subscribe(), self.queue.in_store.subscribe());
        let began = Instant::now();
        let result = loop {
            let (topic, stored) = (topic_news.borrow_and_update().clone(), store_news.borrow_and_update().clone());
            let is_settled = if stored.superseded_by.is_some() {
                self.stand_down(&stored).await;
                false
            } else {
                self.work(&topic, &stored)
            };
            if let Some(result) = self.ran_once(&topic, began) {
                break result;
            }
            tokio::select! {
                () = stop.cancelled() => break Ok(()),
                _ = topic_news.changed() => {}
                _ = store_news.changed() => {}
                () = self.membership.changed(&self.resources.store) => {}
                Some(placed) = OptionFuture::from(self.placing.as_mut()) => self.note_placed(placed),
                Some(ended) = self.tasks.join_next_with_id() => self.ended(ended),
                () = sleep(LOOK_AGAIN), if !is_settled || self.resources.once => {}
            }
        };
        self.let_go().await;
        result
    }

    /// True if only news can change what should run.
    fn work(&mut self, topic: &Arc<TopicState>, stored: &InStore) -> bool {
        self.abandoned_since = None;
        self.counted.set(topic.partitions() as u64);
        let mut unplaced = (0..topic.partitions()).filter(|partition| !self.placed.contains(partition)).peekable();
        let is_placed = unplaced.peek().is_none();
        // The store may have positions even for partitions that have no leader, and their parked rows can be sent.
        let is_due = unplaced.any(|partition| {
            topic.watermarks(partition).is_some()
                || (self.placed.is_empty() && topic.is_sound() && topic.fault_of(partition).is_some())
        });
        if is_due && self.placing.is_none() && Instant::now() >= self.place_after {
            let (store, queue, topic) = (self.resources.store.clone(), self.queue.clone(), topic.clone());
            self.placing = Some(Box::pin(async move { placement::place(&store, &queue, &topic).await }));
        }
        let mut assigned = BTreeSet::new();
        if !self.placed.is_empty() {
            assigned = self.membership.update(&self.queue, &self.resources.store, topic, stored) & &self.placed;
        }
        // Parked rows that Kafka cannot give to anyone.
        let assignable = if topic.is_sound() { topic.partitions() } else { 0 };
        let orphans = stored.with_open_rows.range(assignable..).copied();
        self.reconcile(&assigned, &orphans.filter(|_| topic.is_known() && !self.resources.once).collect());
        is_placed && self.membership.is_settled(stored)
    }

    fn note_placed(&mut self, placed: Result<BTreeSet<Partition>, placement::Error>) {
        self.placing = None;
        let (before, mut in_group) = (self.placed.len(), self.queue.in_group.lock());
        match placed {
            Ok(placed) => (self.placed, in_group.fault) = (placed, None),
            Err(placement::Error::Kafka(error)) => in_group.fault = Some(Fault::after(in_group.fault.as_ref(), error)),
            Err(placement::Error::Store(error)) => tracing::debug!(queue = %self.queue.name(), "no positions: {error}"),
        }
        if self.placed.len() <= before {
            self.place_after = Instant::now() + LOOK_AGAIN / 2;
        }
    }

    /// Leaves the queue to the nodes that have its new topic or ordering, for as long as there are any.
    async fn stand_down(&mut self, stored: &InStore) {
        let (queue, now) = (self.queue.clone(), Instant::now());
        if !std::mem::take(&mut self.placed).is_empty() {
            let advice = "this node leaves the queue to that one until it has the same configuration";
            tracing::warn!(queue = %queue.name(), "another node has changed the queue's topic or ordering; {advice}");
        }
        self.placing = None;
        self.let_go().await;
        if stored.has_owners || self.resources.store.is_in_doubt() {
            self.abandoned_since = None;
        } else if now >= *self.abandoned_since.get_or_insert(now) + SUPERSEDED_PATIENCE {
            self.abandoned_since = None;
            let own = Registration { new: [(queue.name().clone(), (*queue.fingerprint).clone())].into(), kept: None };
            if self.resources.store.register(&own).await.is_ok_and(|conflicts| conflicts.is_empty()) {
                tracing::warn!(queue = %queue.name(), "no node works the queue as it was changed, so this one takes it back");
            }
        }
    }

    async fn let_go(&mut self) {
        self.reconcile(&BTreeSet::new(), &BTreeSet::new());
        while let Some(ended) = self.tasks.join_next_with_id().await {
            self.ended(ended);
        }
        self.membership.leave(&self.queue).await;
    }

    fn reconcile(&mut self, assigned: &BTreeSet<Partition>, orphans: &BTreeSet<Partition>) {
        let mut handles = self.queue.handles.lock();
        let wanted = &(assigned | orphans) - &self.done;
        for (partition, handle) in &*handles {
            handle.set_assigned(assigned.contains(partition));
            if !wanted.contains(partition) {
                handle.stop();
            }
        }
        for partition in wanted {
            // One that is still stopping is started again once it has ended.
            handles.entry(partition).or_insert_with(|| {
                let handle = PartitionHandle::new(assigned.contains(&partition));
                let task = owner::run(self.resources.clone(), self.queue.clone(), partition, handle.clone());
                self.running.insert(self.tasks.spawn(task).id(), partition);
                handle
            });
        }
    }

    /// Takes in every instance that has ended by now.
    fn ended(&mut self, first: Result<(Id, ()), JoinError>) {
        for ended in std::iter::once(first).chain(std::iter::from_fn(|| self.tasks.try_join_next_with_id())) {
            let id = ended.map_or_else(|error| error.id(), |(id, ())| id);
            let Some(partition) = self.running.remove(&id) else { continue };
            let handle = self.queue.handles.lock().remove(&partition);
            if self.resources.once && handle.is_some_and(|handle| !handle.is_stopping()) {
                self.done.insert(partition);
            }
        }
    }

    fn ran_once(&self, topic: &TopicState, began: Instant) -> Option<Result<(), String>> {
        if !self.resources.once || !self.tasks.is_empty() || self.placing.is_some() {
            return None;
        }
        let in_group = self.queue.in_group.lock();
        let is_all_done = in_group.joined && in_group.assigned.is_subset(&self.done);
        let lasting = |fault: &&Fault| Timestamp::now().since(fault.since) >= ONCE_FAULT_LIMIT;
        let cause = match topic.first_fault().filter(lasting) {
            _ if is_all_done && topic.fault.is_none() => return Some(Ok(())),
            Some(fault) if topic.fault.is_some() || in_group.joined => fault.error.to_string(),
            _ if began.elapsed() < ONCE_JOIN_LIMIT => return None,
            fault => fault
                .or(in_group.fault.as_ref())
                .map_or("its consumer group did not answer".into(), |fault| fault.error.to_string()),
        };
        Some(Err(format!("queue {} could not run: {cause}", self.queue.name())))
    }
}
