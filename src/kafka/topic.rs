//! One queue's view of its topic: what it is, where its partitions start and end, and what its group committed.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use rdkafka::{
    TopicPartitionList,
    consumer::Consumer as _,
    error::{KafkaResult, RDKafkaErrorCode as Code},
};

use super::{Error, Provider, Reader, Result, blocking, client::Consumer, ffi};
use crate::model::{Offset, Partition, Timestamp};

const CALL_LIMIT: Duration = Duration::from_secs(3);
const LEAST_FETCH: u64 = 16 << 10;
/// Starts the metadata of Siding's commits; the store's id follows.
pub(super) const COMMIT_PREFIX: &str = "siding:";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    /// `None` from brokers too old to have topic ids.
    pub id: Option<String>,
    pub partitions: Partition,
}

/// The first offset that Kafka still has, and the one after the last that can be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Watermarks {
    pub start: Offset,
    pub end: Offset,
}

/// The consumer group's committed offset for one partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Commit {
    pub offset: Offset,
    /// The id of the store behind it, if a Siding made it.
    pub store: Option<String>,
}

impl Commit {
    /// Tells this commit from any later one.
    pub fn mark(&self) -> String {
        format!("{}@{}", self.store.as_deref().unwrap_or_default(), self.offset)
    }
}

#[derive(Clone)]
pub struct Topic(Arc<Inner>);

struct Inner {
    provider: Provider,
    name: String,
    group_id: String,
    client: Mutex<Client>,
}

/// Neither joins the group, so reading is not held up by a rebalance, nor a rebalance by reading.
#[derive(Default)]
struct Client {
    reading: Option<Arc<Consumer>>,
    /// A broker answers a connection's requests in turn, so a question on the other would wait behind a fetch.
    asking: Option<Arc<Consumer>>,
    fetch_bytes: u64,
    topic_id: Option<String>,
    /// librdkafka says so once, through a poll. After that, questions about the group just time out.
    group_denied: bool,
}

impl Topic {
    /// Connects at the first call.
    pub fn new(provider: &Provider, name: &str, group_id: &str) -> Self {
        let (provider, name, group_id) = (provider.clone(), name.into(), group_id.into());
        Self(Arc::new(Inner { provider, name, group_id, client: Mutex::default() }))
    }

    /// A view with connections of its own, for reading beside the queue's instances.
    pub fn separate(&self) -> Self {
        Self::new(&self.0.provider, &self.0.name, &self.0.group_id)
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// How many bytes may be fetched ahead for each partition by readers opened from now on.
    pub fn set_prefetch(&self, bytes: u64) {
        // Half waits in the queue, and one more fetch may already be on its way. Rounding spares needless reconnects.
        let half = (bytes / 2 + 1).next_power_of_two().clamp(2 * LEAST_FETCH, 4 << 20) / 2;
        let mut client = self.0.client.lock();
        if client.fetch_bytes != half {
            (client.fetch_bytes, client.reading) = (half, None);
        }
    }

    fn asking(&self) -> Result<Arc<Consumer>> {
        let mut client = self.0.client.lock();
        if let Some(consumer) = &client.asking {
            return Ok(consumer.clone());
        }
        let config = self.0.provider.consumer_config(&self.0.group_id, &[]);
        Ok(client.asking.insert(Arc::new(Consumer::create(&self.0.provider, &config)?)).clone())
    }

    fn reading(&self) -> Result<Arc<Consumer>> {
        let mut client = self.0.client.lock();
        if let Some(consumer) = &client.reading {
            return Ok(consumer.clone());
        }
        let half = client.fetch_bytes.max(LEAST_FETCH);
        let defaults = [("fetch.wait.max.ms", "100"), ("fetch.queue.backoff.ms", "10"), ("check.crcs", "true")];
        let mut config = self.0.provider.consumer_config(&self.0.group_id, &defaults);
        config.set("queued.max.messages.kbytes", (half >> 10).to_string());
        config.set("max.partition.fetch.bytes", half.to_string()).set("fetch.max.bytes", (16 << 20).to_string());
        // A decoded record costs a few hundred bytes however small it is.
        config.set("queued.min.messages", (half / 256).to_string());
        Ok(client.reading.insert(Arc::new(Consumer::create(&self.0.provider, &config)?)).clone())
    }

    /// Runs a blocking call, and explains its failure.
    async fn call<T: Send + 'static>(
        &self,
        call: impl FnOnce(&Consumer, &str) -> KafkaResult<T> + Send + 'static,
    ) -> Result<T> {
        let topic = self.clone();
        blocking(move || {
            let consumer = topic.asking()?;
            let result = call(&consumer, topic.name());
            // Complaints about a connection reach the diagnosis only through a poll, and would otherwise pile up.
            let reading = topic.0.client.lock().reading.clone();
            let both = reading.iter().chain([&consumer]);
            for polled in both.flat_map(|one| std::iter::from_fn(|| one.poll(Duration::ZERO)).take(1000)) {
                if polled.is_err_and(|error| error.rdkafka_error_code() == Some(Code::GroupAuthorizationFailed)) {
                    topic.0.client.lock().group_denied = true;
                }
            }
            result.map_err(|error| consumer.context().explain(&error, topic.name()))
        })
        .await
    }

    pub async fn describe(&self) -> Result<Description> {
        let describe = |consumer: &Consumer, name: &str| {
            ffi::describe_topic(consumer, name, CALL_LIMIT).map_err(rdkafka::error::KafkaError::MetadataFetch)
        };
        let (id, partitions) = self.call(describe).await?;
        let mut client = self.0.client.lock();
        if std::mem::replace(&mut client.topic_id, id.clone()).is_some_and(|known| Some(known) != id) {
            // The old clients remember the former topic's leaders and epochs.
            (client.reading, client.asking) = (None, None);
        }
        Ok(Description { id, partitions: partitions.try_into().unwrap_or(Partition::MAX) })
    }

    pub async fn config(&self) -> Result<HashMap<String, String>> {
        let read = |consumer: &Consumer, name: &str| {
            ffi::topic_config(consumer, name, CALL_LIMIT).map_err(rdkafka::error::KafkaError::MetadataFetch)
        };
        Ok(self.call(read).await?.into_iter().collect())
    }

    pub async fn watermarks(&self, partitions: &[Partition]) -> Result<Vec<Watermarks>> {
        let starts = self.look_up(partitions, rdkafka::Offset::Beginning).await?;
        let ends = self.ends(partitions).await?;
        Ok(starts.into_iter().zip(ends).map(|(start, end)| Watermarks { start: start.unwrap_or(end), end }).collect())
    }

    pub async fn ends(&self, partitions: &[Partition]) -> Result<Vec<Offset>> {
        let ends = self.look_up(partitions, rdkafka::Offset::End).await?;
        ends.into_iter().collect::<Option<_>>().ok_or_else(|| Error::Other("a partition has no leader".into()))
    }

    /// For each partition, the first offset at or after `time`, or its end if there is none.
    pub async fn offsets_at(&self, partitions: &[Partition], time: Timestamp) -> Result<Vec<Offset>> {
        // The ends first, so that a record that arrives between the two calls is not passed over.
        let ends = self.ends(partitions).await?;
        let found = self.look_up(partitions, rdkafka::Offset::Offset(time.0.max(0))).await?;
        Ok(found.into_iter().zip(ends).map(|(found, end)| found.unwrap_or(end)).collect())
    }

    async fn look_up(&self, partitions: &[Partition], time: rdkafka::Offset) -> Result<Vec<Option<Offset>>> {
        let ask = |consumer: &Consumer, list| consumer.offsets_for_times(list, CALL_LIMIT);
        Ok(self.ask(partitions, time, ask).await?.into_iter().map(|answer| Some(answer?.offset)).collect())
    }

    pub async fn committed(&self, partitions: &[Partition]) -> Result<Vec<Option<Commit>>> {
        let ask = |consumer: &Consumer, list| consumer.committed_offsets(list, CALL_LIMIT);
        let commits = self.ask(partitions, rdkafka::Offset::Invalid, ask).await;
        let mut client = self.0.client.lock();
        client.group_denied &= commits.is_err();
        match commits {
            Err(Error::Unreachable(_)) if client.group_denied => {
                Err(self.0.provider.diagnosis().explain_code(Code::GroupAuthorizationFailed, self.name()))
            }
            other => other,
        }
    }

    async fn ask(
        &self,
        partitions: &[Partition],
        offset: rdkafka::Offset,
        ask: fn(&Consumer, TopicPartitionList) -> KafkaResult<TopicPartitionList>,
    ) -> Result<Vec<Option<Commit>>> {
        if partitions.is_empty() {
            return Ok(Vec::new());
        }
        let partitions = partitions.to_vec();
        self.call(move |consumer, name| {
            let mut list = TopicPartitionList::with_capacity(partitions.len());
            for partition in &partitions {
                list.add_partition_offset(name, *partition, offset)?;
            }
            let answers = ask(consumer, list)?;
            let read = |partition: &Partition| {
                let Some(answer) = answers.find_partition(name, *partition) else { return Ok(None) };
                answer.error()?;
                let rdkafka::Offset::Offset(offset) = answer.offset() else { return Ok(None) };
                let store = ffi::commit_metadata(&answers, *partition).strip_prefix(COMMIT_PREFIX).map(String::from);
                Ok(Some(Commit { offset, store }))
            };
            partitions.iter().map(read).collect()
        })
        .await
    }

    /// Starts fetching one partition. A view can have one reader for each partition at a time.
    pub async fn read(&self, partition: Partition, from: Offset) -> Result<Reader> {
        let topic = self.clone();
        blocking(move || Reader::open(topic.reading()?, topic.name(), partition, from)).await
    }
}
