//! What Kafka last said about a queue's topic.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::sync::watch;

use super::fault::Fault;
use crate::{
    config,
    kafka::{self, Description, Leader, Watermarks},
    model::{LogDebouncer, Offset, Partition, Timestamp, roughly},
};

/// A partition that changes its leader fails for a moment, which is no fault. So does a question that was under way when
/// the node froze.
const LASTING: Duration = Duration::from_millis(900);
const RETENTION_REFRESH: Duration = Duration::from_secs(10);

/// After a failure it keeps what was known before.
#[derive(Clone, Debug, Default)]
pub struct TopicState {
    pub topic_id: Option<String>,
    /// One for each partition; empty until Kafka first answers.
    pub logs: Vec<Log>,
    pub retention: Option<Duration>,
    pub warning: Option<String>,
    /// Why the topic as a whole cannot be described.
    pub fault: Option<Fault>,
    /// Since when it has been readable with this many partitions.
    pub steady_since: Timestamp,
    described: Option<Instant>,
    retention_read: Option<Instant>,
}

#[derive(Clone, Debug, Default)]
pub struct Log {
    pub leader: Option<Leader>,
    /// When the question was asked whose answer first named it.
    pub leader_since: Option<Instant>,
    /// The last that were known.
    pub watermarks: Option<Watermarks>,
    /// Where the partition ended when this node first saw it.
    pub first_end: Option<Offset>,
    /// When the latest question that has been answered, or has failed, was asked.
    pub asked: Option<Instant>,
    fault: Option<Fault>,
}

impl TopicState {
    pub fn partitions(&self) -> Partition {
        self.logs.len() as Partition
    }

    pub fn log(&self, partition: Partition) -> Option<&Log> {
        self.logs.get(usize::try_from(partition).ok()?)
    }

    /// Only if Kafka gave them when it was last asked.
    pub fn watermarks(&self, partition: Partition) -> Option<Watermarks> {
        self.log(partition).filter(|log| self.fault.is_none() && log.fault.is_none())?.watermarks
    }

    /// Whether Kafka has answered, or failed to, at least once.
    pub fn is_known(&self) -> bool {
        self.described.is_some()
    }

    /// Whether the topic can be described. Some of its partitions may have faults.
    pub fn is_sound(&self) -> bool {
        self.fault.is_none() && !self.logs.is_empty()
    }

    /// The topic's fault, or else the partition's, unless it may be only a moment's.
    pub fn fault_of(&self, partition: Partition) -> Option<&Fault> {
        let has_lasted = |fault: &&Fault| Timestamp::now().since(fault.since) >= LASTING;
        let is_certain = |fault: &Fault| self.logs.is_empty() || !matches!(fault.error, kafka::Error::Unreachable(_));
        let of_topic = self.fault.as_ref().filter(|fault| is_certain(fault) || has_lasted(fault));
        of_topic.or_else(|| self.log(partition)?.fault.as_ref().filter(has_lasted))
    }

    pub fn first_fault(&self) -> Option<&Fault> {
        (0..self.partitions().max(1)).find_map(|partition| self.fault_of(partition))
    }

    /// As when a broker has died, and the cluster has yet to notice.
    pub fn has_silent_leader(&self) -> bool {
        self.logs.iter().flat_map(|log| &log.fault).any(|fault| matches!(fault.error, kafka::Error::LeaderSilent(_)))
    }

    pub fn is_other_topic_than(&self, known_id: Option<&String>) -> bool {
        known_id.zip(self.topic_id.as_ref()).is_some_and(|(known, present)| known != present)
    }
}

/// Takes in Kafka's answers, which may come out of order, and tells those who wait when one matters.
pub struct WatchedTopic {
    pub settings: Arc<config::Queue>,
    state: watch::Sender<Arc<TopicState>>,
    log: Mutex<LogDebouncer>,
}

impl WatchedTopic {
    pub fn new(settings: &Arc<config::Queue>) -> Self {
        let state = TopicState { retention: settings.retention, ..TopicState::default() };
        Self { settings: settings.clone(), state: watch::Sender::new(Arc::new(state)), log: Mutex::default() }
    }

    pub fn latest(&self) -> Arc<TopicState> {
        self.state.borrow().clone()
    }

    pub fn subscribe(&self) -> watch::Receiver<Arc<TopicState>> {
        self.state.subscribe()
    }

    pub fn described(&self, asked: Instant, answer: &kafka::Result<Description>) {
        self.state.send_if_modified(|state| {
            if state.described.is_some_and(|later| later > asked) {
                return false;
            }
            let state = Arc::make_mut(state);
            state.described = Some(asked);
            let Description { id, leaders, .. } = match answer {
                Ok(description) => description,
                Err(error) => {
                    state.fault = Some(Fault::after(state.fault.as_ref(), error.clone()));
                    return true;
                }
            };
            let mut changed =
                state.fault.take().is_some() || state.topic_id != *id || state.logs.len() != leaders.len();
            if changed {
                state.steady_since = Timestamp::now();
                state.logs.retain(|_| state.topic_id == *id);
                state.logs.resize_with(leaders.len(), Log::default);
                state.topic_id.clone_from(id);
            }
            for ((log, leader), partition) in state.logs.iter_mut().zip(leaders).zip(0..) {
                if log.leader != *leader {
                    // What the former leader has yet to answer no longer counts.
                    (log.leader, log.leader_since, log.asked, changed) =
                        (leader.clone(), Some(asked), Some(asked), true);
                }
                if leader.is_none() {
                    let error = kafka::Error::NoLeader(self.settings.topic.clone(), partition);
                    (log.fault, changed) = (Some(Fault::after(log.fault.as_ref(), error)), true);
                }
            }
            changed
        });
        if answer.is_err() {
            self.log_faults();
        }
    }

    /// `asked` is when the description was asked for that named the leader.
    pub fn measured(&self, asked: Instant, answers: &[(Partition, &kafka::Result<Watermarks>)]) {
        self.state.send_if_modified(|state| {
            let (state, mut changed) = (Arc::make_mut(state), false);
            for (partition, answer) in answers {
                let log = usize::try_from(*partition).ok().and_then(|index| state.logs.get_mut(index));
                let Some(log) = log.filter(|log| log.asked.is_none_or(|later| later <= asked)) else { continue };
                log.asked = Some(asked);
                match answer {
                    Ok(marks) => {
                        changed |= log.fault.take().is_some() | (log.watermarks.replace(*marks) != Some(*marks));
                        log.first_end.get_or_insert(marks.end);
                    }
                    Err(error) => (log.fault, changed) = (Some(Fault::after(log.fault.as_ref(), error.clone())), true),
                }
            }
            changed
        });
    }

    /// One line when the topic or any partition starts to fail, and one when none does any more.
    pub fn log_faults(&self) {
        let (state, queue, mut log) = (self.latest(), &self.settings.name, self.log.lock());
        if let Some(Fault { error, .. }) = state.first_fault() {
            if log.failed(Instant::now()) {
                tracing::error!(%queue, "{error}");
            }
        } else if state.fault.is_none()
            && state.logs.iter().all(|log| log.fault.is_none())
            && let Some(lasted) = log.succeeded(Instant::now())
        {
            tracing::info!(%queue, "the topic can be read again after {}", roughly(lasted));
        }
    }

    pub fn is_retention_due(&self) -> bool {
        let state = self.state.borrow();
        let is_old = state.retention_read.is_none_or(|read| read.elapsed() >= RETENTION_REFRESH);
        self.settings.retention.is_none() && state.is_sound() && is_old
    }

    pub fn configured(&self, answer: &kafka::Result<HashMap<String, String>>) {
        self.state.send_if_modified(|state| {
            let (retention, warning) = match answer {
                Ok(config) => retention(config),
                Err(kafka::Error::Unreachable(_)) if state.retention_read.is_some() => {
                    (state.retention, state.warning.clone())
                }
                Err(error) => {
                    let advice = "set the queue's retention, so that a backlog is rescued before Kafka discards it";
                    (state.retention, Some(format!("the topic's retention cannot be read ({error}); {advice}")))
                }
            };
            if let Some(warning) = warning.as_ref().filter(|_| state.warning.is_none()) {
                tracing::warn!(queue = %self.settings.name, "{warning}");
            }
            let state = Arc::make_mut(state);
            (state.warning, state.retention_read) = (warning, Some(Instant::now()));
            std::mem::replace(&mut state.retention, retention) != retention
        });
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
