//! What Kafka last said about a queue's topic. Callers that ask at the same time share one round of requests.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use crate::{
    config,
    kafka::{self, Topic, Watermarks},
    model::{LogDebouncer, Partition, Timestamp, roughly},
};

const RETENTION_REFRESH: Duration = Duration::from_secs(10);

/// After a failure it keeps what was known before.
#[derive(Clone, Debug, Default)]
pub struct TopicState {
    pub topic_id: Option<String>,
    /// One for each partition; empty until Kafka first answers.
    pub watermarks: Vec<Watermarks>,
    pub retention: Option<Duration>,
    pub warning: Option<String>,
    /// Why the latest round failed, and since when they have.
    pub error: Option<(String, Timestamp)>,
    /// Since when it has been readable with this many partitions.
    pub steady_since: Timestamp,
}

impl TopicState {
    pub fn partitions(&self) -> Partition {
        self.watermarks.len() as Partition
    }

    pub fn of(&self, partition: Partition) -> Option<Watermarks> {
        self.watermarks.get(usize::try_from(partition).ok()?).copied()
    }

    pub fn is_sound(&self) -> bool {
        self.error.is_none() && !self.watermarks.is_empty()
    }
}

pub struct TopicMonitor {
    queue: Arc<config::Queue>,
    topic: Topic,
    first: OnceLock<TopicState>,
    latest: Mutex<Arc<TopicState>>,
    round: tokio::sync::Mutex<Round>,
}

#[derive(Default)]
struct Round {
    began: Option<Instant>,
    retention_read: Option<Instant>,
    fault: LogDebouncer,
}

impl TopicMonitor {
    pub fn new(queue: &Arc<config::Queue>, topic: &Topic) -> Self {
        Self {
            queue: queue.clone(),
            topic: topic.clone(),
            first: OnceLock::new(),
            latest: Mutex::default(),
            round: tokio::sync::Mutex::default(),
        }
    }

    /// The first that succeeded.
    pub fn first(&self) -> Option<&TopicState> {
        self.first.get()
    }

    pub fn latest(&self) -> Arc<TopicState> {
        self.latest.lock().clone()
    }

    /// A survey that began after this call did.
    pub async fn fresh(&self) -> Arc<TopicState> {
        let asked = Instant::now();
        let mut round = self.round.lock().await;
        if round.began.is_none_or(|began| began < asked) {
            let began = Instant::now();
            let mut topic_state = TopicState::clone(&self.latest());
            let queue = &self.queue.name;
            match self.ask(&mut topic_state, &mut round).await {
                Ok(()) => {
                    if topic_state.error.take().is_some() || topic_state.partitions() != self.latest().partitions() {
                        topic_state.steady_since = Timestamp::now();
                    }
                    self.first.get_or_init(|| topic_state.clone());
                    if let Some(lasted) = round.fault.succeeded(Instant::now()) {
                        tracing::info!(%queue, "the topic can be read again after {}", roughly(lasted));
                    }
                }
                Err(error) => {
                    if round.fault.failed(Instant::now()) {
                        tracing::error!(%queue, "{error}");
                    }
                    topic_state.error =
                        Some((error.to_string(), topic_state.error.map_or_else(Timestamp::now, |(_, since)| since)));
                }
            }
            *self.latest.lock() = Arc::new(topic_state);
            round.began = Some(began);
        }
        self.latest()
    }

    async fn ask(&self, topic_state: &mut TopicState, round: &mut Round) -> kafka::Result<()> {
        let description = self.topic.describe().await?;
        topic_state.watermarks = self.topic.watermarks(&(0..description.partitions).collect::<Vec<_>>()).await?;
        topic_state.topic_id = description.id;
        if self.queue.retention.is_some() {
            topic_state.retention = self.queue.retention;
        } else if round.retention_read.is_none_or(|read| read.elapsed() >= RETENTION_REFRESH) {
            let warning = match self.topic.config().await {
                Ok(config) => {
                    let (retention, warning) = retention(&config);
                    topic_state.retention = retention;
                    warning
                }
                Err(error) => Some(format!(
                    "the topic's retention cannot be read ({error}); set the queue's retention, so that a backlog is \
                     rescued before Kafka discards it"
                )),
            };
            if let Some(warning) = warning.as_ref().filter(|_| topic_state.warning.is_none()) {
                tracing::warn!(queue = %self.queue.name, "{warning}");
            }
            (topic_state.warning, round.retention_read) = (warning, Some(Instant::now()));
        }
        Ok(())
    }
}

/// How long a topic with these settings keeps a record, and what could remove one sooner.
fn retention(config: &HashMap<String, String>) -> (Option<Duration>, Option<String>) {
    if config.get("cleanup.policy").is_some_and(|policy| !policy.contains("delete")) {
        return (None, None);
    }
    // Kafka writes "no limit" as -1.
    let limit = |name: &str| config.get(name).and_then(|value| value.parse::<u64>().ok());
    let by_size = limit("retention.bytes").map(|bytes| {
        format!(
            "the topic keeps {bytes} bytes a partition (retention.bytes); a larger backlog is lost before any rescue"
        )
    });
    (limit("retention.ms").map(Duration::from_millis), by_size)
}
