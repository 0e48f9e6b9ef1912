//! Questions to the brokers that block no thread, and whose answers are for each topic or partition alone.

use std::{
    collections::HashMap,
    ffi::{CString, c_int},
    slice,
    sync::Arc,
    time::Duration,
};

use rdkafka::{
    TopicPartitionList, bindings as rd,
    error::RDKafkaErrorCode as Code,
    producer::{BaseProducer, Producer as _},
};

use super::{
    objects::{Owned, checked, text},
    waking_queue::WakingQueue,
};
use crate::{
    kafka::client::Client,
    model::{Offset, Partition},
};

type Result<T> = std::result::Result<T, Code>;
/// Keyed by topic and partition.
pub type ByPartition<T> = HashMap<(String, Partition), Result<T>>;

pub const EARLIEST: i64 = -2;
pub const LATEST: i64 = -1;

/// Sends one request with `send`, to `broker` if one is named, and waits for the result.
pub(super) async fn request(
    client: &Arc<Client>,
    (broker, limit): (Option<i32>, Duration),
    send: impl FnOnce(*mut rd::rd_kafka_t, *mut rd::rd_kafka_AdminOptions_t, *mut rd::rd_kafka_queue_t),
) -> Result<Owned<rd::rd_kafka_event_t>> {
    let millis = c_int::try_from(limit.as_millis()).unwrap_or(60_000);
    // SAFETY: the client is alive throughout, and each object is made here and destroyed once.
    unsafe {
        let results = WakingQueue::new(client, rd::rd_kafka_queue_new(client.native())).ok_or(Code::Fail)?;
        let options = Owned::new(
            rd::rd_kafka_AdminOptions_new(client.native(), rd::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_ANY),
            rd::rd_kafka_AdminOptions_destroy,
        );
        let (options, mut complaint) = (options.ok_or(Code::Fail)?, [0; 128]);
        rd::rd_kafka_AdminOptions_set_request_timeout(options.0, millis, complaint.as_mut_ptr(), complaint.len());
        if let Some(broker) = broker {
            rd::rd_kafka_AdminOptions_set_broker(options.0, broker, complaint.as_mut_ptr(), complaint.len());
        }
        send(client.native(), options.0, results.queue.0);
        let _ = tokio::time::timeout(limit + Duration::from_secs(1), results.arrived.notified()).await;
        let event = Owned::new(rd::rd_kafka_queue_poll(results.queue.0, 0), rd::rd_kafka_event_destroy);
        let event = event.ok_or(Code::OperationTimedOut)?;
        checked(rd::rd_kafka_event_error(event.0)).map(|()| event)
    }
}

/// # Safety
/// `list` returns null or an array of as many items as it counts, which outlives the slice.
pub(super) unsafe fn items<'a, T: 'a>(list: impl FnOnce(&mut usize) -> *const T) -> &'a [T] {
    let mut count = 0;
    let start = list(&mut count);
    // SAFETY: the caller's promise.
    if start.is_null() { &[] } else { unsafe { slice::from_raw_parts(start, count) } }
}

/// # Safety
/// `error` is null or alive.
pub(super) unsafe fn no_error(error: *const rd::rd_kafka_error_t) -> Result<()> {
    // SAFETY: the caller's promise.
    if error.is_null() { Ok(()) } else { checked(unsafe { rd::rd_kafka_error_code(error) }) }
}

fn c_strings(texts: &[&str]) -> Result<Vec<CString>> {
    texts.iter().map(|text| CString::new(*text).map_err(|_| Code::InvalidTopic)).collect()
}

fn partition_list(places: &[(&str, Partition)], offset: i64) -> TopicPartitionList {
    let mut list = TopicPartitionList::with_capacity(places.len());
    for (topic, partition) in places {
        // The raw values that rdkafka knows by name are those of the earliest and the latest offset.
        let _ = list.add_partition_offset(topic, *partition, rdkafka::Offset::from_raw(offset));
    }
    list
}

/// A topic's id, if the broker gives one, and the id and address of each partition's leader.
pub type Described = (Option<String>, Vec<Option<(i32, String)>>);

/// `topics` has no name twice.
pub async fn describe_topics(
    client: &Arc<Client>,
    broker: i32,
    topics: &[&str],
    limit: Duration,
) -> Result<HashMap<String, Result<Described>>> {
    let names = c_strings(topics)?;
    // SAFETY: librdkafka copies the request, and the descriptions belong to `event`, which outlives their use.
    unsafe {
        let event = request(client, (Some(broker), limit), |client, options, queue| {
            let mut names: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
            let names = rd::rd_kafka_TopicCollection_of_topic_names(names.as_mut_ptr(), names.len());
            rd::rd_kafka_DescribeTopics(client, names, options, queue);
            rd::rd_kafka_TopicCollection_destroy(names);
        });
        let event = event.await?;
        let leader = |partition: &*const rd::rd_kafka_TopicPartitionInfo_t| {
            let node = rd::rd_kafka_TopicPartitionInfo_leader(*partition).as_ref()?;
            let host = Some(text(rd::rd_kafka_Node_host(node))).filter(|host| !host.is_empty())?;
            Some((rd::rd_kafka_Node_id(node), address(&host, rd::rd_kafka_Node_port(node).into())))
        };
        let describe = |topic| {
            no_error(rd::rd_kafka_TopicDescription_error(topic))?;
            let id = rd::rd_kafka_TopicDescription_topic_id(topic);
            let id = (rd::rd_kafka_Uuid_most_significant_bits(id), rd::rd_kafka_Uuid_least_significant_bits(id));
            // librdkafka has sorted the partitions by number.
            let partitions = items(|count| rd::rd_kafka_TopicDescription_partitions(topic, count));
            Ok(((id != (0, 0)).then(|| format!("{:016x}{:016x}", id.0, id.1)), partitions.iter().map(leader).collect()))
        };
        let result = rd::rd_kafka_event_DescribeTopics_result(event.0);
        let topics = items(|count| rd::rd_kafka_DescribeTopics_result_topics(result, count));
        let answered = topics.iter().filter(|topic| !topic.is_null());
        Ok(answered.map(|topic| (text(rd::rd_kafka_TopicDescription_name(*topic)), describe(*topic))).collect())
    }
}

pub fn address(host: &str, port: i32) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

/// The first offset at or after `time`, which may be [`EARLIEST`] or [`LATEST`]. Open transactions do not count.
pub async fn list_offsets(
    client: &Arc<Client>,
    places: &[(&str, Partition)],
    time: i64,
    limit: Duration,
) -> Result<ByPartition<Option<Offset>>> {
    // SAFETY: librdkafka copies the request, and the answers belong to `event`, which outlives their use.
    unsafe {
        let event = request(client, (None, limit), |client, options, queue| {
            let committed = rd::rd_kafka_IsolationLevel_t::RD_KAFKA_ISOLATION_LEVEL_READ_COMMITTED;
            drop(Owned::new(
                rd::rd_kafka_AdminOptions_set_isolation_level(options, committed),
                rd::rd_kafka_error_destroy,
            ));
            rd::rd_kafka_ListOffsets(client, partition_list(places, time).ptr(), options, queue);
        });
        let event = event.await?;
        let result = rd::rd_kafka_event_ListOffsets_result(event.0);
        let read = |info: &*const rd::rd_kafka_ListOffsetsResultInfo_t| {
            let entry = &*rd::rd_kafka_ListOffsetsResultInfo_topic_partition(*info);
            // librdkafka drops the error of a request that a leader did not answer, and leaves its partitions like this.
            let answer = checked(entry.err).and_then(|()| match rdkafka::Offset::from_raw(entry.offset) {
                rdkafka::Offset::Invalid => Err(Code::BrokerTransportFailure),
                _ => Ok((entry.offset >= 0).then_some(entry.offset)),
            });
            ((text(entry.topic), entry.partition), answer)
        };
        Ok(items(|count| rd::rd_kafka_ListOffsets_result_infos(result, count)).iter().map(read).collect())
    }
}

/// The settings of each topic, by name. rdkafka's own call shows a denied read as an empty answer.
pub async fn topic_configs(
    client: &Arc<Client>,
    broker: i32,
    topics: &[&str],
    limit: Duration,
) -> Result<HashMap<String, Result<HashMap<String, String>>>> {
    let names = c_strings(topics)?;
    // SAFETY: librdkafka copies the request, and the entries belong to `event`, which outlives their use.
    unsafe {
        let event = request(client, (Some(broker), limit), |client, options, queue| {
            let kind = rd::rd_kafka_ResourceType_t::RD_KAFKA_RESOURCE_TOPIC;
            let resources = names.iter().map(|name| rd::rd_kafka_ConfigResource_new(kind, name.as_ptr()));
            let mut resources: Vec<_> = resources.filter(|resource| !resource.is_null()).collect();
            rd::rd_kafka_DescribeConfigs(client, resources.as_mut_ptr(), resources.len(), options, queue);
            rd::rd_kafka_ConfigResource_destroy_array(resources.as_mut_ptr(), resources.len());
        });
        let event = event.await?;
        let setting = |entry: &*const rd::rd_kafka_ConfigEntry_t| {
            (text(rd::rd_kafka_ConfigEntry_name(*entry)), text(rd::rd_kafka_ConfigEntry_value(*entry)))
        };
        let read = |topic: &*const rd::rd_kafka_ConfigResource_t| {
            let settings = || items(|count| rd::rd_kafka_ConfigResource_configs(*topic, count)).iter().map(setting);
            let settings = checked(rd::rd_kafka_ConfigResource_error(*topic)).map(|()| settings().collect());
            (text(rd::rd_kafka_ConfigResource_name(*topic)), settings)
        };
        let result = rd::rd_kafka_event_DescribeConfigs_result(event.0);
        let topics = items(|count| rd::rd_kafka_DescribeConfigs_result_resources(result, count));
        Ok(topics.iter().filter(|topic| !topic.is_null()).map(read).collect())
    }
}

/// Creating a topic waits for the cluster's controller, and an in-memory cluster starts with none.
pub fn set_mock_controller(owner: &BaseProducer, broker: i32) {
    // SAFETY: the cluster, if there is one, belongs to `owner`, which is borrowed.
    unsafe {
        let cluster = rd::rd_kafka_handle_mock_cluster(owner.client().native_ptr());
        if !cluster.is_null() {
            rd::rd_kafka_mock_set_controller_id(cluster, broker);
        }
    }
}
