//! Reads one partition in order from a given offset. Reading slowly needs no pause: a full prefetch stops the fetching.

use std::{sync::Arc, time::Duration};

use rdkafka::{TopicPartitionList, consumer::Consumer as _, error::RDKafkaErrorCode as Code};
use tokio::sync::Notify;

use super::{
    Error, Result,
    client::Consumer,
    ffi::{Fetched, PartitionQueue},
};
use crate::model::{Offset, Partition, Record};

/// librdkafka can miss a wake-up, so a waiting reader looks again this often.
const LOOK_AGAIN: Duration = Duration::from_millis(500);

#[derive(Debug)]
pub enum Polled {
    Record(Record),
    /// Everything below this offset has been read, though the last offsets may have held no record.
    End(Offset),
    /// Kafka does not have the next offset. The reader is of no more use.
    OutOfRange,
    /// Open a new reader to try again: after some errors librdkafka would carry on past what it could not read.
    Failed(Error),
}

pub struct Reader {
    queue: PartitionQueue,
    arrived: Arc<Notify>,
    consumer: Arc<Consumer>,
    topic: String,
    partition: Partition,
}

impl Reader {
    pub(super) fn open(consumer: Arc<Consumer>, topic: &str, partition: Partition, from: Offset) -> Result<Self> {
        let arrived = Arc::new(Notify::new());
        let queue = PartitionQueue::split(&consumer, topic, partition, arrived.clone());
        let queue = queue.ok_or_else(|| Error::NoTopic(topic.into()))?;
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(topic, partition, rdkafka::Offset::Offset(from))
            .and_then(|()| consumer.incremental_assign(&list))
            .map_err(|error| consumer.context().explain(&error, topic))?;
        Ok(Self { queue, arrived, consumer, topic: topic.into(), partition })
    }

    /// What has arrived, without waiting.
    pub fn poll(&mut self) -> Option<Polled> {
        Some(match self.queue.next()? {
            Fetched::Record(record) => Polled::Record(record),
            Fetched::End(offset) => Polled::End(offset),
            Fetched::Failed(Code::AutoOffsetReset | Code::OffsetOutOfRange | Code::LogTruncation, _) => {
                Polled::OutOfRange
            }
            Fetched::Failed(code, reason) => {
                Polled::Failed(match self.consumer.context().explain_code(code, &self.topic) {
                    Error::Other(_) => Error::Other(reason),
                    explained => explained,
                })
            }
        })
    }

    /// Completes when `poll` is worth calling again after it gave `None`.
    pub async fn arrival(&self) {
        let _ = tokio::time::timeout(LOOK_AGAIN, self.arrived.notified()).await;
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let mut list = TopicPartitionList::new();
        list.add_partition(&self.topic, self.partition);
        // This waits only for librdkafka's own thread, never for a broker.
        if let Err(error) = self.consumer.incremental_unassign(&list) {
            tracing::debug!("could not stop fetching {} [{}]: {error}", self.topic, self.partition);
        }
        // Whatever was fetched ahead is freed now, and cannot reach the partition's next reader.
        while self.queue.next().is_some() {}
    }
}
