//! Fetches one partition with no consumer group, and gives its records with their raw headers and leader epochs.

use std::{
    ffi::{CStr, CString},
    ptr,
    sync::Arc,
};

use bytes::Bytes;
use rdkafka::{TopicPartitionList, bindings as rd, error::RDKafkaErrorCode as Code};

use super::{
    objects::{Owned, bytes, checked, text},
    waking_queue::WakingQueue,
};
use crate::{
    kafka::client::Client,
    model::{Header, LeaderEpoch, Offset, Partition, Record, Timestamp},
};

pub enum Fetched {
    Record(Record, Option<LeaderEpoch>),
    /// There is nothing more to read below this offset.
    End(Offset),
    Failed(Code, String),
}

/// The records fetched for one partition. While this is full, librdkafka fetches no more for that partition alone.
pub struct PartitionQueue {
    // Dropped in this order: the topic before the queue, which keeps the client.
    topic: Owned<rd::rd_kafka_topic_t>,
    queue: WakingQueue,
    name: CString,
    partition: Partition,
}

impl PartitionQueue {
    /// With an `epoch`, the leader is first asked whether that epoch still reaches `from`.
    pub fn start(
        client: &Arc<Client>,
        (topic, partition): (&str, Partition),
        from: Offset,
        epoch: Option<LeaderEpoch>,
    ) -> Result<Self, Code> {
        let name = CString::new(topic).map_err(|_| Code::InvalidTopic)?;
        let mut place = TopicPartitionList::new();
        place
            .add_partition_offset(topic, partition, rdkafka::Offset::Offset(from))
            .map_err(|_| Code::InvalidArgument)?;
        // SAFETY: the client outlives the topic and the queue, whose references are new ones. `place` has one entry.
        unsafe {
            let queue = rd::rd_kafka_queue_get_partition(client.native(), name.as_ptr(), partition);
            let queue = WakingQueue::new(client, queue).ok_or(Code::InvalidTopic)?;
            let topic = rd::rd_kafka_topic_new(client.native(), name.as_ptr(), ptr::null_mut());
            let topic = Owned::new(topic, rd::rd_kafka_topic_destroy).ok_or(Code::InvalidTopic)?;
            if rd::rd_kafka_consume_start(topic.0, partition, from) != 0 {
                return Err(rd::rd_kafka_last_error().into());
            }
            // Only a seek checks an epoch. The seek follows the start, and voids whatever the start has fetched.
            if let Some(epoch) = epoch {
                rd::rd_kafka_topic_partition_set_leader_epoch((*place.ptr()).elems, epoch);
                let error = rd::rd_kafka_seek_partitions(client.native(), place.ptr(), 0);
                drop(Owned::new(error, rd::rd_kafka_error_destroy));
            }
            Ok(Self { topic, queue, name, partition })
        }
    }

    /// Never blocks. The record is a copy, so it does not keep a whole fetch response in memory.
    pub fn next(&self) -> Option<Fetched> {
        // SAFETY: the message is ours until it is dropped, and everything is copied out before that.
        unsafe {
            let owned = Owned::new(rd::rd_kafka_consume_queue(self.queue.queue.0, 0), rd::rd_kafka_message_destroy)?;
            let message = &*owned.0;
            Some(match Code::from(message.err) {
                Code::NoError => {
                    let millis = rd::rd_kafka_message_timestamp(message, ptr::null_mut());
                    let (key, value) = (bytes(message.key, message.key_len), bytes(message.payload, message.len));
                    // Another thread frees it, which is slow enough to make one allocation do for both.
                    let mut both = Bytes::from([value.unwrap_or_default(), key.unwrap_or_default()].concat());
                    let record = Record {
                        offset: message.offset,
                        timestamp: (millis >= 0).then_some(Timestamp(millis)),
                        key: key.map(|key| both.split_off(both.len() - key.len())),
                        value: value.map(|_| both),
                        headers: headers(message),
                    };
                    Fetched::Record(
                        record,
                        Some(rd::rd_kafka_message_leader_epoch(message)).filter(|epoch| *epoch >= 0),
                    )
                }
                Code::PartitionEOF => Fetched::End(message.offset),
                code => Fetched::Failed(code, text(rd::rd_kafka_message_errstr(message))),
            })
        }
    }

    /// How many records and events have been fetched and not taken.
    pub fn waiting(&self) -> usize {
        // SAFETY: the queue is alive.
        unsafe { rd::rd_kafka_queue_length(self.queue.queue.0) }
    }

    /// Where the latest fetch said that the partition ends.
    pub fn end(&self) -> Offset {
        let (client, mut start, mut end) = (self.queue.client.native(), -1, -1);
        // SAFETY: the client is alive, and the call only reads what the client remembers.
        unsafe { rd::rd_kafka_get_watermark_offsets(client, self.name.as_ptr(), self.partition, &mut start, &mut end) };
        end
    }

    pub async fn arrival(&self) {
        self.queue.arrived.notified().await;
    }
}

impl Drop for PartitionQueue {
    fn drop(&mut self) {
        // SAFETY: the topic is alive. The call waits only for librdkafka's own thread, never for a broker.
        unsafe { rd::rd_kafka_consume_stop(self.topic.0, self.partition) };
        // Whatever was fetched ahead is freed now, and cannot reach the partition's next reader.
        while self.next().is_some() {}
    }
}

/// # Safety
/// `message` is a live fetched message.
unsafe fn headers(message: &rd::rd_kafka_message_t) -> Vec<Header> {
    let mut all = Vec::new();
    // SAFETY: the list and its strings belong to the message.
    unsafe {
        let mut list = ptr::null_mut();
        if checked(rd::rd_kafka_message_headers(message, &mut list)).is_err() {
            return all;
        }
        let (mut name, mut value, mut length) = (ptr::null(), ptr::null(), 0);
        while checked(rd::rd_kafka_header_get_all(list, all.len(), &mut name, &mut value, &mut length)).is_ok() {
            all.push(Header {
                name: Bytes::copy_from_slice(CStr::from_ptr(name).to_bytes()),
                value: bytes(value, length).map(Bytes::copy_from_slice),
            });
        }
    }
    all
}
