//! The calls that rdkafka does not wrap, or wraps in a way that panics or drops what we need: raw headers, the offset
//! of a partition's end, a topic's id, and a denied read of its configuration. This is the only `unsafe` in Siding.
#![allow(unsafe_code)]

use std::{
    ffi::{CStr, CString, c_char, c_int, c_void},
    ptr, slice,
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use rdkafka::{
    bindings as rd,
    consumer::Consumer as _,
    error::RDKafkaErrorCode as Code,
    producer::{BaseProducer, Producer as _},
};
use tokio::sync::Notify;

use super::client::Consumer;
use crate::model::{Header, Offset, Partition, Record, Timestamp};

/// A librdkafka object that is destroyed when this is dropped.
struct Owned<T>(*mut T, unsafe extern "C" fn(*mut T));

impl<T> Owned<T> {
    /// # Safety
    /// `pointer` is null, or ours to pass to `destroy` once.
    unsafe fn new(pointer: *mut T, destroy: unsafe extern "C" fn(*mut T)) -> Option<Self> {
        (!pointer.is_null()).then(|| Self(pointer, destroy))
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: promised to `new`.
        unsafe { self.1(self.0) }
    }
}

pub(super) enum Fetched {
    Record(Record),
    /// There is nothing more to read below this offset.
    End(Offset),
    Failed(Code, String),
}

/// The records fetched for one partition. While it is full, librdkafka fetches no more for that partition alone.
pub(super) struct PartitionQueue {
    // Dropped in this order: the queue before the client it belongs to.
    queue: Owned<rd::rd_kafka_queue_t>,
    _arrived: Arc<Notify>,
    _consumer: Arc<Consumer>,
}

// SAFETY: librdkafka's queues lock themselves and may be used from any thread.
unsafe impl Send for PartitionQueue {}
// SAFETY: as above.
unsafe impl Sync for PartitionQueue {}

impl PartitionQueue {
    /// Call it before the partition is assigned, or its first records go to the consumer's own queue.
    pub fn split(consumer: &Arc<Consumer>, topic: &str, partition: Partition, arrived: Arc<Notify>) -> Option<Self> {
        unsafe extern "C" fn notify(_: *mut rd::rd_kafka_t, arrived: *mut c_void) {
            // SAFETY: `drop` removes this callback, under the queue's lock, before it lets go of the `Notify`.
            unsafe { &*arrived.cast::<Notify>() }.notify_one();
        }
        let topic = CString::new(topic).ok()?;
        // SAFETY: the client outlives the queue, and the queue reference is a new one.
        unsafe {
            let queue = rd::rd_kafka_queue_get_partition(consumer.client().native_ptr(), topic.as_ptr(), partition);
            let queue = Owned::new(queue, rd::rd_kafka_queue_destroy)?;
            rd::rd_kafka_queue_forward(queue.0, ptr::null_mut());
            rd::rd_kafka_queue_cb_event_enable(queue.0, Some(notify), Arc::as_ptr(&arrived).cast_mut().cast());
            Some(Self { queue, _arrived: arrived, _consumer: consumer.clone() })
        }
    }

    /// Never blocks. The record is a copy, so it does not keep a whole fetch response in memory.
    pub fn next(&self) -> Option<Fetched> {
        // SAFETY: the message is ours until it is dropped, and everything is copied out before that.
        unsafe {
            let owned = Owned::new(rd::rd_kafka_consume_queue(self.queue.0, 0), rd::rd_kafka_message_destroy)?;
            let message = &*owned.0;
            Some(match Code::from(message.err) {
                Code::NoError => {
                    let millis = rd::rd_kafka_message_timestamp(message, ptr::null_mut());
                    Fetched::Record(Record {
                        offset: message.offset,
                        timestamp: (millis >= 0).then_some(Timestamp(millis)),
                        key: copy(message.key, message.key_len),
                        value: copy(message.payload, message.len),
                        headers: headers(message),
                    })
                }
                Code::PartitionEOF => Fetched::End(message.offset),
                code => Fetched::Failed(code, text(rd::rd_kafka_message_errstr(message))),
            })
        }
    }
}

impl Drop for PartitionQueue {
    fn drop(&mut self) {
        // SAFETY: the queue is still alive.
        unsafe { rd::rd_kafka_queue_cb_event_enable(self.queue.0, None, ptr::null_mut()) }
    }
}

/// # Safety
/// `start` is null or points to `length` bytes.
unsafe fn copy(start: *const c_void, length: usize) -> Option<Bytes> {
    // SAFETY: the caller's promise.
    (!start.is_null()).then(|| Bytes::copy_from_slice(unsafe { slice::from_raw_parts(start.cast(), length) }))
}

/// # Safety
/// `start` is null or a C string.
unsafe fn text(start: *const c_char) -> String {
    // SAFETY: the caller's promise.
    if start.is_null() { String::new() } else { unsafe { CStr::from_ptr(start) }.to_string_lossy().into_owned() }
}

/// # Safety
/// `message` is a live fetched message.
unsafe fn headers(message: &rd::rd_kafka_message_t) -> Vec<Header> {
    let mut all = Vec::new();
    // SAFETY: the list and its strings belong to the message.
    unsafe {
        let mut list = ptr::null_mut();
        if rd::rd_kafka_message_headers(message, &mut list).is_error() {
            return all;
        }
        let (mut name, mut value, mut length) = (ptr::null(), ptr::null(), 0);
        while !rd::rd_kafka_header_get_all(list, all.len(), &mut name, &mut value, &mut length).is_error() {
            all.push(Header {
                name: Bytes::copy_from_slice(CStr::from_ptr(name).to_bytes()),
                value: copy(value, length),
            });
        }
    }
    all
}

trait IsError {
    fn is_error(&self) -> bool;
}

impl IsError for rd::rd_kafka_resp_err_t {
    fn is_error(&self) -> bool {
        *self != Self::RD_KAFKA_RESP_ERR_NO_ERROR
    }
}

/// Sends one admin request with `send` and waits for its result.
fn admin_call(
    consumer: &Consumer,
    limit: Duration,
    send: impl FnOnce(*mut rd::rd_kafka_t, *const rd::rd_kafka_AdminOptions_t, *mut rd::rd_kafka_queue_t),
) -> Result<Owned<rd::rd_kafka_event_t>, Code> {
    let (client, millis) = (consumer.client().native_ptr(), c_int::try_from(limit.as_millis()).unwrap_or(60_000));
    // SAFETY: the client is alive throughout, and each object is made here and destroyed once.
    unsafe {
        let queue = Owned::new(rd::rd_kafka_queue_new(client), rd::rd_kafka_queue_destroy).ok_or(Code::Fail)?;
        let options = rd::rd_kafka_AdminOptions_new(client, rd::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_ANY);
        let options = Owned::new(options, rd::rd_kafka_AdminOptions_destroy).ok_or(Code::Fail)?;
        let mut complaint = [0; 128];
        rd::rd_kafka_AdminOptions_set_request_timeout(options.0, millis, complaint.as_mut_ptr(), complaint.len());
        send(client, options.0, queue.0);
        let event = Owned::new(rd::rd_kafka_queue_poll(queue.0, millis + 1000), rd::rd_kafka_event_destroy);
        let event = event.ok_or(Code::OperationTimedOut)?;
        let error = rd::rd_kafka_event_error(event.0);
        if error.is_error() { Err(error.into()) } else { Ok(event) }
    }
}

/// The topic's id, if the broker gives one, and its number of partitions.
pub(super) fn describe_topic(
    consumer: &Consumer,
    topic: &str,
    limit: Duration,
) -> Result<(Option<String>, usize), Code> {
    let topic = CString::new(topic).map_err(|_| Code::InvalidTopic)?;
    // SAFETY: librdkafka copies the request, and the description belongs to `event`, which outlives its use.
    unsafe {
        let names = rd::rd_kafka_TopicCollection_of_topic_names([topic.as_ptr()].as_mut_ptr(), 1);
        let names = Owned::new(names, rd::rd_kafka_TopicCollection_destroy).ok_or(Code::Fail)?;
        let event = admin_call(consumer, limit, |client, options, queue| {
            rd::rd_kafka_DescribeTopics(client, names.0, options, queue);
        })?;
        let mut count = 0;
        let topics =
            rd::rd_kafka_DescribeTopics_result_topics(rd::rd_kafka_event_DescribeTopics_result(event.0), &mut count);
        if count == 0 {
            return Err(Code::UnknownTopic);
        }
        let error = rd::rd_kafka_TopicDescription_error(*topics);
        if !error.is_null() && rd::rd_kafka_error_code(error).is_error() {
            return Err(rd::rd_kafka_error_code(error).into());
        }
        let id = rd::rd_kafka_TopicDescription_topic_id(*topics);
        let id = (rd::rd_kafka_Uuid_most_significant_bits(id), rd::rd_kafka_Uuid_least_significant_bits(id));
        rd::rd_kafka_TopicDescription_partitions(*topics, &mut count);
        Ok(((id != (0, 0)).then(|| format!("{:016x}{:016x}", id.0, id.1)), count))
    }
}

/// Every setting of the topic, as name and value.
pub(super) fn topic_config(consumer: &Consumer, topic: &str, limit: Duration) -> Result<Vec<(String, String)>, Code> {
    let topic = CString::new(topic).map_err(|_| Code::InvalidTopic)?;
    // SAFETY: librdkafka copies the request, and the entries belong to `event`, which outlives their use.
    unsafe {
        let resource =
            rd::rd_kafka_ConfigResource_new(rd::rd_kafka_ResourceType_t::RD_KAFKA_RESOURCE_TOPIC, topic.as_ptr());
        let resource = Owned::new(resource, rd::rd_kafka_ConfigResource_destroy).ok_or(Code::Fail)?;
        let event = admin_call(consumer, limit, |client, options, queue| {
            rd::rd_kafka_DescribeConfigs(client, [resource.0].as_mut_ptr(), 1, options, queue);
        })?;
        let mut count = 0;
        let result = rd::rd_kafka_event_DescribeConfigs_result(event.0);
        let resources = rd::rd_kafka_DescribeConfigs_result_resources(result, &mut count);
        if count == 0 {
            return Err(Code::UnknownTopic);
        }
        let error = rd::rd_kafka_ConfigResource_error(*resources);
        if error.is_error() {
            return Err(error.into());
        }
        let entries = rd::rd_kafka_ConfigResource_configs(*resources, &mut count);
        let entry = |index| {
            let entry = *entries.add(index);
            (text(rd::rd_kafka_ConfigEntry_name(entry)), text(rd::rd_kafka_ConfigEntry_value(entry)))
        };
        Ok((0..count).map(entry).collect())
    }
}

/// The metadata of a partition's commit. Another consumer may have put any bytes there, on which rdkafka panics.
pub(super) fn commit_metadata(list: &rdkafka::TopicPartitionList, partition: Partition) -> String {
    // SAFETY: the entries and their metadata belong to `list`, which is borrowed.
    unsafe {
        let list = &*list.ptr();
        let entry =
            (0..list.cnt as usize).map(|index| &*list.elems.add(index)).find(|entry| entry.partition == partition);
        let metadata = entry.and_then(|entry| copy(entry.metadata, entry.metadata_size)).unwrap_or_default();
        String::from_utf8_lossy(&metadata).into_owned()
    }
}

/// Describing a topic waits for the cluster's controller, and an in-memory cluster starts with none.
pub(super) fn set_mock_controller(owner: &BaseProducer, broker: i32) {
    // SAFETY: the cluster, if there is one, belongs to `owner`, which is borrowed.
    unsafe {
        let cluster = rd::rd_kafka_handle_mock_cluster(owner.client().native_ptr());
        if !cluster.is_null() {
            rd::rd_kafka_mock_set_controller_id(cluster, broker);
        }
    }
}
