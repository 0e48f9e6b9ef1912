//! A task for each queue and each source, which can be stopped and started while the others run.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures_util::future::{join, join_all};
use indexmap::IndexMap;
use tokio::time::timeout;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::{
    model::QueueName,
    parts::Parts,
    queue::{self, Queue, Resources},
    source::Runner,
    tasks::{self, Task},
};

pub struct Workers {
    resources: Arc<Resources>,
    stopping: CancellationToken,
    queues: Group<Queue>,
    sources: Group<Runner>,
    /// With the queues that it asks about.
    topic_monitor: Option<(Arc<[Arc<Queue>]>, Task)>,
}

struct Worker<T> {
    of: Arc<T>,
    stop: CancellationToken,
    /// Only a single run fails.
    task: AbortOnDropHandle<Result<(), String>>,
}

struct Group<T>(BTreeMap<QueueName, Worker<T>>);

impl<T> Group<T> {
    fn start<Work: Future<Output = Result<(), String>> + Send + 'static>(
        &mut self,
        wanted: &IndexMap<QueueName, Arc<T>>,
        stopping: &CancellationToken,
        work: impl Fn(Arc<T>, CancellationToken) -> Work,
    ) {
        for (name, part) in wanted {
            self.0.entry(name.clone()).or_insert_with(|| {
                let stop = stopping.child_token();
                let task = AbortOnDropHandle::new(tokio::spawn(work(part.clone(), stop.clone())));
                Worker { of: part.clone(), stop, task }
            });
        }
    }

    /// Those whose very part is not among `kept`. Each has `limit` to finish its tries and save.
    async fn stop_others(&mut self, kept: &IndexMap<QueueName, Arc<T>>, limit: Duration) {
        let is_over =
            |name: &QueueName, worker: &mut Worker<T>| !kept.get(name).is_some_and(|it| Arc::ptr_eq(it, &worker.of));
        let stop = async |(name, Worker { stop, mut task, .. }): (QueueName, Worker<T>)| {
            stop.cancel();
            if timeout(limit, &mut task).await.is_err() {
                task.abort();
                let _ = task.await;
                tracing::warn!(%name, "stopped at shutdown_timeout with work unsaved; nothing is lost, but those messages will be sent again");
            }
        };
        join_all(Vec::from_iter(self.0.extract_if(.., is_over).map(stop))).await;
    }

    /// Waits for each to end, and gives the failures.
    async fn join(&mut self) -> Vec<String> {
        let ended = join_all(std::mem::take(&mut self.0).into_values().map(|worker| worker.task)).await;
        ended.into_iter().filter_map(|ended| ended.unwrap_or_else(|error| Err(error.to_string())).err()).collect()
    }
}

impl Workers {
    /// All stop at `stopping`.
    pub fn new(resources: Arc<Resources>, stopping: CancellationToken) -> Self {
        Self { resources, stopping, queues: Group([].into()), sources: Group([].into()), topic_monitor: None }
    }

    /// Those that do not run yet.
    pub fn start_sources(&mut self, parts: &Parts) {
        self.sources.start(&parts.sources, &self.stopping, |source, stop| {
            let store = parts.store.clone();
            async move { tasks::complete("source", || source.run(&store, &stop)).await }
        });
    }

    /// Those that do not run yet.
    pub fn start_queues(&mut self, parts: &Parts) {
        let watched = parts.queues.values().filter(|queue| !self.resources.once || queue.settings.any_active());
        let watched: Arc<[_]> = watched.cloned().collect();
        let is_same = |known: &[Arc<Queue>]| known.iter().map(Arc::as_ptr).eq(watched.iter().map(Arc::as_ptr));
        if !self.topic_monitor.as_ref().is_some_and(|(known, _)| is_same(known)) {
            let queues = watched.clone();
            let task = tasks::keep("topic monitor", move || {
                let queues = queues.clone();
                async move { queue::watch_topics(&queues).await }
            });
            self.topic_monitor = Some((watched, task));
        }
        let resources = &self.resources;
        self.queues
            .start(&parts.queues, &self.stopping, |queue, stop| queue::supervise(resources.clone(), queue, stop));
    }

    /// Stops what `next` has replaced or lacks, as for a clean stop.
    pub async fn make_way_for(&mut self, next: &Parts, limit: Duration) {
        for (name, Worker { of: queue, .. }) in &self.queues.0 {
            next.queues.get(name).inspect(|successor| queue.hand_over_to(successor));
        }
        join(self.queues.stop_others(&next.queues, limit), self.sources.stop_others(&next.sources, limit)).await;
    }

    /// Waits until all have ended, and gives the failures.
    pub async fn join(&mut self) -> Vec<String> {
        [self.sources.join().await, self.queues.join().await].concat()
    }
}
