//! Keeps an instance running for each partition of a queue that is this node's, and for no other.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use tokio::{
    task::{Id, JoinSet},
    time::{Instant, sleep},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::{
    kafka::Member,
    model::{Partition, Timestamp},
    node::Node,
    queue::Queue,
    queue::partition::handle,
    queue::partition::handle::PartitionHandle,
    queue::placement,
};

const SURVEY_EVERY: Duration = Duration::from_secs(1);
/// How long a single run waits for its partitions.
const ONCE_JOIN_LIMIT: Duration = Duration::from_secs(30);

struct Supervisor {
    node: Arc<Node>,
    queue: Arc<Queue>,
    tasks: JoinSet<()>,
    running: HashMap<Id, Partition>,
    /// With `once`, the partitions that have had their run.
    done: BTreeSet<Partition>,
}

/// Fails only with `once`, if the queue could not run.
pub async fn supervise(node: Arc<Node>, queue: Arc<Queue>, stop: CancellationToken) -> Result<(), String> {
    let active = queue.settings.any_active();
    if node.once && !active {
        return Ok(());
    }
    let (sender, mut watched) = tokio::sync::watch::channel(Watch::default());
    let watcher = AbortOnDropHandle::new(tokio::spawn(watch_topic(node.clone(), queue.clone(), sender)));
    let mut assignment = queue.assignment.subscribe();
    let mut supervisor =
        Supervisor { node, queue, tasks: JoinSet::new(), running: HashMap::new(), done: BTreeSet::new() };
    let (mut member, began) = (None, Instant::now());

    let result = loop {
        let watch = watched.borrow_and_update().clone();
        if member.is_none() && watch.placed {
            match supervisor.join() {
                Ok(joined) => member = Some(joined),
                Err(error) => break Err(format!("queue {}: cannot start a thread: {error}", supervisor.queue.name())),
            }
        }
        let assigned = assignment.borrow_and_update().partitions.clone();
        supervisor.reconcile(&assigned, &watch.orphans);
        if let Some(result) = supervisor.ran_once(began) {
            break result;
        }
        tokio::select! {
            () = stop.cancelled() => break Ok(()),
            _ = assignment.changed() => {}
            Ok(()) = watched.changed() => {}
            Some(ended) = supervisor.tasks.join_next_with_id() => supervisor.ended(ended).await,
        }
    };

    supervisor.reconcile(&BTreeSet::new(), &BTreeSet::new());
    while let Some(ended) = supervisor.tasks.join_next_with_id().await {
        supervisor.ended(ended).await;
    }
    drop(watcher);
    if let Some(member) = member {
        member.leave().await;
    }
    result
}

impl Supervisor {
    fn join(&self) -> std::io::Result<Member> {
        let (Queue { provider, settings, mirror, assignment, .. }, store) = (&*self.queue, &self.node.store);
        let group = (&*settings.topic, &*settings.group_id);
        Member::join(provider, group, (store.id(), !store.is_shared()), mirror.clone(), assignment.clone())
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
                let task = handle::run(self.node.clone(), self.queue.clone(), partition, handle.clone());
                self.running.insert(self.tasks.spawn(task).id(), partition);
                handle
            });
        }
    }

    async fn ended(&mut self, ended: Result<(Id, ()), tokio::task::JoinError>) {
        let id = ended.as_ref().map_or_else(tokio::task::JoinError::id, |(id, ())| *id);
        let Some(partition) = self.running.remove(&id) else { return };
        let handle = self.queue.handles.lock().remove(&partition);
        if let Err(error) = ended {
            tracing::error!(instance = %self.queue.name().instance(partition), "it stopped, and starts again: {error}");
            sleep(Duration::from_secs(1)).await;
        } else if self.node.once && handle.is_some_and(|handle| !handle.is_stopping()) {
            self.done.insert(partition);
        }
    }

    fn ran_once(&self, began: Instant) -> Option<Result<(), String>> {
        if !self.node.once || !self.tasks.is_empty() {
            return None;
        }
        let (assignment, topic_state) = (self.queue.assignment.borrow(), self.queue.topic_state());
        let lasting = |(_, since): &(String, Timestamp)| Timestamp::now().since(*since) >= 3 * SURVEY_EVERY;
        let cause = match topic_state.error.clone().filter(lasting) {
            _ if assignment.joined && topic_state.error.is_none() => return Some(Ok(())),
            Some((error, _)) => error,
            None if began.elapsed() < ONCE_JOIN_LIMIT => return None,
            None => assignment.error.as_ref().map_or("its consumer group did not answer".into(), ToString::to_string),
        };
        Some(Err(format!("queue {} could not run: {cause}", self.queue.name())))
    }
}

#[derive(Clone, Default)]
struct Watch {
    /// Every partition has a cursor, so the group can be joined.
    placed: bool,
    /// Partitions with parked rows that Kafka cannot give to anyone.
    orphans: BTreeSet<Partition>,
}

/// Surveys the topic for as long as the queue runs, and gives new partitions their cursors.
async fn watch_topic(node: Arc<Node>, queue: Arc<Queue>, watch: tokio::sync::watch::Sender<Watch>) {
    let mut placed = 0;
    loop {
        let topic_state = queue.monitor.fresh().await;
        if queue.settings.any_active() {
            if topic_state.is_sound() && topic_state.partitions() > placed {
                match placement::place(&node, &queue, &topic_state).await {
                    Ok(()) => placed = topic_state.partitions(),
                    Err(error) => queue.assignment.send_modify(|assignment| assignment.error = error.downcast().ok()),
                }
            }
            queue.topic.set_prefetch(node.memory_share().0);
            let unassignable = if topic_state.is_sound() && placed > 0 { topic_state.partitions() } else { 0 };
            let parked = node.store.partitions_with_open_rows(queue.name()).await.unwrap_or_default();
            let orphans = parked.into_iter().filter(|partition| *partition >= unassignable && !node.once).collect();
            watch.send_replace(Watch { placed: placed > 0, orphans });
        }
        sleep(SURVEY_EVERY).await;
    }
}
