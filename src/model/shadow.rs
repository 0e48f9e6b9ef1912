//! What a shadow has found that its queues would do.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{EndpointName, QueueName, Timestamp};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ShadowReport {
    pub queues: Vec<ShadowQueue>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ShadowQueue {
    pub queue: QueueName,
    /// When the node started, or a reload last changed the queue.
    pub since: Timestamp,
    pub read: u64,
    /// Messages that are yet to be read. Null while Kafka does not say.
    pub lag: Option<i64>,
    /// The most frequent first.
    pub routes: Vec<ShadowRoute>,
    /// The most frequent first.
    pub held: Vec<ShadowHeld>,
    /// Those that would keep no order, since they have no key or `order_by` finds no value in them.
    pub without_lane: u64,
    pub without_lane_examples: Vec<RecordPlace>,
    /// Up to ten. A lane's messages go one at a time, so its share bounds what concurrency can gain.
    pub busiest_keys: Vec<ShadowKey>,
    /// False once there have been too many keys to count all. A count is then the least that it can be.
    pub are_keys_exact: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct ShadowAddress {
    pub system: Option<String>,
    pub interface: Option<String>,
    /// From 1. Null if no route takes them.
    pub route: Option<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ShadowRoute {
    #[serde(flatten)]
    pub address: ShadowAddress,
    pub endpoint: Option<EndpointName>,
    pub would_send: u64,
    pub would_skip: u64,
    pub would_hold: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ShadowHeld {
    /// As an error group would be named.
    pub cause: String,
    /// The error of the first.
    pub error: String,
    /// The rule that matches it, which may do something other than hold it.
    pub rule: Option<String>,
    pub count: u64,
    pub examples: Vec<RecordPlace>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct RecordPlace {
    pub partition: i32,
    pub offset: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ShadowKey {
    pub key: String,
    pub count: u64,
}
