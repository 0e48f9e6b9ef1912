//! The calls for setting an installation up: what its user may do, and creating a topic with the broker's own reason
//! for a refusal.

use std::{ffi::CString, sync::Arc, time::Duration};

pub use rdkafka::bindings::rd_kafka_AclOperation_t as Operation;
use rdkafka::{bindings as rd, error::RDKafkaErrorCode as Code};

use super::{
    admin::{items, no_error, request},
    objects::{Owned, checked, text},
};
use crate::kafka::client::Client;

type Result<T> = std::result::Result<T, Code>;

fn in_c(text: &str) -> Result<CString> {
    CString::new(text).map_err(|_| Code::InvalidArgument)
}

/// # Safety
/// `options` is alive.
unsafe fn ask_for_rights(options: *mut rd::rd_kafka_AdminOptions_t) {
    // SAFETY: the caller's promise.
    drop(unsafe {
        Owned::new(rd::rd_kafka_AdminOptions_set_include_authorized_operations(options, 1), rd::rd_kafka_error_destroy)
    });
}

/// The user may at least describe what was described, so an empty list says nothing.
fn told(rights: &[Operation]) -> Option<Vec<Operation>> {
    (!rights.is_empty()).then(|| rights.into())
}

pub async fn topic_rights(
    client: &Arc<Client>,
    broker: i32,
    topic: &str,
    limit: Duration,
) -> Result<Option<Vec<Operation>>> {
    let name = in_c(topic)?;
    // SAFETY: librdkafka copies the request, and the description belongs to `event`, which outlives its use.
    unsafe {
        let event = request(client, (Some(broker), limit), |client, options, queue| {
            ask_for_rights(options);
            let names = rd::rd_kafka_TopicCollection_of_topic_names([name.as_ptr()].as_mut_ptr(), 1);
            rd::rd_kafka_DescribeTopics(client, names, options, queue);
            rd::rd_kafka_TopicCollection_destroy(names);
        });
        let event = event.await?;
        let result = rd::rd_kafka_event_DescribeTopics_result(event.0);
        let topics = items(|count| rd::rd_kafka_DescribeTopics_result_topics(result, count));
        let topic = *topics.iter().find(|topic| !topic.is_null()).ok_or(Code::UnknownTopic)?;
        no_error(rd::rd_kafka_TopicDescription_error(topic))?;
        Ok(told(items(|count| rd::rd_kafka_TopicDescription_authorized_operations(topic, count))))
    }
}

pub async fn group_rights(client: &Arc<Client>, group: &str, limit: Duration) -> Result<Option<Vec<Operation>>> {
    let name = in_c(group)?;
    // SAFETY: as above.
    unsafe {
        let event = request(client, (None, limit), |client, options, queue| {
            ask_for_rights(options);
            rd::rd_kafka_DescribeConsumerGroups(client, [name.as_ptr()].as_mut_ptr(), 1, options, queue);
        });
        let event = event.await?;
        let result = rd::rd_kafka_event_DescribeConsumerGroups_result(event.0);
        let groups = items(|count| rd::rd_kafka_DescribeConsumerGroups_result_groups(result, count));
        let Some(group) = groups.iter().find(|group| !group.is_null()) else { return Ok(None) };
        no_error(rd::rd_kafka_ConsumerGroupDescription_error(*group))?;
        Ok(told(items(|count| rd::rd_kafka_ConsumerGroupDescription_authorized_operations(*group, count))))
    }
}

/// The inner error is the broker's refusal, with its words. A `replication` of -1 is the broker's default.
pub async fn create_topic(
    client: &Arc<Client>,
    (name, partitions, replication): (&str, i32, i32),
    settings: &[&(&str, String)],
    limit: Duration,
) -> Result<std::result::Result<(), (Code, String)>> {
    let (name, mut complaint) = (in_c(name)?, [0; 256]);
    let settings = settings.iter().map(|(name, value)| Ok((in_c(name)?, in_c(value)?))).collect::<Result<Vec<_>>>()?;
    // SAFETY: the topic is made here and destroyed once, librdkafka copies it, and the result belongs to `event`.
    unsafe {
        let topic =
            rd::rd_kafka_NewTopic_new(name.as_ptr(), partitions, replication, complaint.as_mut_ptr(), complaint.len());
        let Some(topic) = Owned::new(topic, rd::rd_kafka_NewTopic_destroy) else {
            return Ok(Err((Code::InvalidArgument, text(complaint.as_ptr()))));
        };
        for (name, value) in &settings {
            checked(rd::rd_kafka_NewTopic_set_config(topic.0, name.as_ptr(), value.as_ptr()))?;
        }
        let topic = &topic;
        let event = request(client, (None, limit), move |client, options, queue| {
            rd::rd_kafka_AdminOptions_set_operation_timeout(options, 10_000, complaint.as_mut_ptr(), complaint.len());
            rd::rd_kafka_CreateTopics(client, [topic.0].as_mut_ptr(), 1, options, queue);
        });
        let event = event.await?;
        let result = rd::rd_kafka_event_CreateTopics_result(event.0);
        let answer =
            *items(|count| rd::rd_kafka_CreateTopics_result_topics(result, count)).first().ok_or(Code::BadMessage)?;
        let reason = text(rd::rd_kafka_topic_result_error_string(answer));
        Ok(checked(rd::rd_kafka_topic_result_error(answer)).map_err(|code| (code, reason)))
    }
}
