//! A queue's place in its consumer group: Kafka says which partitions are ours, and cursors are mirrored to it.
//!
//! The member fetches nothing and its callbacks never wait, so no delivery, however slow, can cause a rebalance. The
//! store's lease is what keeps a new owner waiting until the former one has finished.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rdkafka::{
    ClientConfig, ClientContext, TopicPartitionList,
    config::RDKafkaLogLevel,
    consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext},
    error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code},
    types::RDKafkaRespErr,
};
use tokio::sync::{oneshot, watch};

use super::{commits::COMMIT_PREFIX, connector::Connector, diagnosis::Diagnosis, error::Error, provider::Provider};
use crate::model::{Offset, Partition};

const POLL: Duration = Duration::from_millis(500);
const MIRROR_EVERY: Duration = Duration::from_millis(500);
const LEAVE_LIMIT: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Assignment {
    pub partitions: BTreeSet<Partition>,
    /// Whether this member is in the group, which may give it nothing. False again once its session has lapsed.
    pub joined: bool,
    /// Why the member cannot join.
    pub error: Option<Error>,
}

/// Positions on their way to the consumer group.
#[derive(Clone, Default)]
pub struct PendingCommits(Arc<Mutex<HashMap<Partition, Offset>>>);

impl PendingCommits {
    pub fn set(&self, partition: Partition, next: Offset) {
        self.0.lock().insert(partition, next);
    }
}

/// Leaves the group when dropped, without waiting.
pub struct Member {
    pub assignment: watch::Receiver<Assignment>,
    leaving: Arc<AtomicBool>,
    left: oneshot::Receiver<()>,
}

struct Membership {
    config: ClientConfig,
    connector: Arc<Connector>,
    topic: String,
    metadata: String,
    mirror: PendingCommits,
    assignment: watch::Sender<Assignment>,
    leaving: Arc<AtomicBool>,
}

impl Member {
    /// A `sole` node is a static member under its store's id, so that its restart needs no rebalance.
    pub fn join(
        provider: &Provider,
        (topic, group_id): (&str, &str),
        (store_id, sole): (&str, bool),
        mirror: PendingCommits,
    ) -> std::io::Result<Self> {
        let defaults = [
            ("session.timeout.ms", "6000"),
            // A heartbeat is also how a member hears of a rebalance, which a sole node need not hurry for.
            ("heartbeat.interval.ms", if sole { "2000" } else { "1000" }),
            ("topic.metadata.refresh.interval.ms", "5000"),
        ];
        let mut config = provider.connector.consumer_config(&defaults);
        config.set("group.id", group_id).set("partition.assignment.strategy", "cooperative-sticky");
        if sole {
            config.set("group.instance.id", format!("siding-{store_id}"));
        }
        let (leaving, (done, left)) = (Arc::<AtomicBool>::default(), oneshot::channel());
        let metadata = format!("{COMMIT_PREFIX}{store_id}");
        let (connector, topic) = (provider.connector.clone(), topic.to_owned());
        let (assignment, assigned) = watch::channel(Assignment::default());
        let membership =
            Membership { config, connector, topic, metadata, mirror, assignment, leaving: leaving.clone() };
        std::thread::Builder::new().name("kafka-member".into()).spawn(move || {
            membership.run();
            let _ = done.send(());
        })?;
        Ok(Self { assignment: assigned, leaving, left })
    }

    /// Mirrors the last positions and leaves the group, or gives up on a broker that does not answer.
    pub async fn leave(mut self) {
        self.leaving.store(true, Ordering::Relaxed);
        let _ = tokio::time::timeout(LEAVE_LIMIT, &mut self.left).await;
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.leaving.store(true, Ordering::Relaxed);
    }
}

impl Membership {
    fn run(&self) {
        while !self.leaving.load(Ordering::Relaxed) {
            if let Err(error) = self.take_part() {
                let error = Some(self.connector.diagnosis.explain(&error, &self.topic));
                self.assignment.send_replace(Assignment { error, ..Assignment::default() });
                std::thread::sleep(Duration::from_secs(1));
            }
        }
    }

    /// Returns an error that this client cannot recover from.
    fn take_part(&self) -> KafkaResult<()> {
        let context = Context { diagnosis: self.connector.diagnosis.clone(), assignment: self.assignment.clone() };
        let consumer = self.connector.create::<_, BaseConsumer<Context>>(&self.config, context)?;
        consumer.subscribe(&[&self.topic])?;
        let mut mirrored = Instant::now();
        while !self.leaving.load(Ordering::Relaxed) {
            if let Some(Err(error)) = consumer.poll(POLL) {
                if matches!(error, KafkaError::MessageConsumptionFatal(_))
                    || error.rdkafka_error_code() == Some(Code::Fatal)
                {
                    return Err(error);
                }
                let error = consumer.context().diagnosis.explain(&error, &self.topic);
                self.assignment.send_if_modified(|assignment| assignment.error.replace(error.clone()) != Some(error));
            }
            if mirrored.elapsed() >= MIRROR_EVERY {
                self.commit(&consumer);
                mirrored = Instant::now();
            }
        }
        self.commit(&consumer);
        Ok(())
    }

    fn commit(&self, consumer: &BaseConsumer<Context>) {
        if !self.assignment.borrow().joined {
            return;
        }
        let mut positions = std::mem::take(&mut *self.mirror.0.lock());
        // A partition that has moved on is its new owner's to mirror.
        positions.retain(|partition, _| self.assignment.borrow().partitions.contains(partition));
        if positions.is_empty() {
            return;
        }
        let mut list = TopicPartitionList::new();
        let listed = positions.iter().try_for_each(|(partition, next)| {
            let mut entry = list.add_partition(&self.topic, *partition);
            entry.set_metadata(&self.metadata);
            entry.set_offset(rdkafka::Offset::Offset(*next))
        });
        if let Err(error) = listed.and_then(|()| consumer.commit(&list, CommitMode::Sync)) {
            tracing::debug!("could not mirror the positions of {} to its consumer group: {error}", self.topic);
            let mut pending = self.mirror.0.lock();
            for (partition, next) in positions {
                pending.entry(partition).or_insert(next);
            }
        }
    }
}

struct Context {
    diagnosis: Diagnosis,
    assignment: watch::Sender<Assignment>,
}

impl ClientContext for Context {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.diagnosis.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.diagnosis.error(error, reason);
    }
}

impl ConsumerContext for Context {
    fn rebalance(&self, consumer: &BaseConsumer<Self>, event: RDKafkaRespErr, list: &mut TopicPartitionList) {
        let assigned = event == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
        let changed: BTreeSet<_> = list.elements().iter().map(|entry| entry.partition()).collect();
        self.assignment.send_modify(|assignment| {
            if assigned {
                *assignment = Assignment { partitions: &assignment.partitions | &changed, joined: true, error: None };
            } else {
                assignment.partitions = &assignment.partitions - &changed;
                assignment.joined &= !consumer.assignment_lost();
            }
        });
        // An empty list acknowledges the change without making this client fetch.
        let nothing = TopicPartitionList::new();
        let answer =
            if assigned { consumer.incremental_assign(&nothing) } else { consumer.incremental_unassign(&nothing) };
        if let Err(error) = answer {
            tracing::debug!("could not acknowledge a rebalance: {error}");
        }
    }
}
