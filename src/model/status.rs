//! The state of queues, end points and alerts, as operators see it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    Cause, EndpointName, Offset, ParkedCounts, ParkedId, Partition, QueueName, Remedy, Timestamp, ValueTrouble,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Continuous,
    Sequential,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    Inbound,
    Outbound,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct QueueStatus {
    pub name: QueueName,
    pub topic: String,
    pub mode: Mode,
    pub direction: Direction,
    /// Offsets not yet delivered or parked. Null while Kafka does not say where each partition ends.
    pub lag: Option<i64>,
    pub parked: ParkedCounts,
    /// Those among `parked.retry` that an operator has set to be retried at a time.
    pub timed_retries: Option<TimedRetries>,
    /// Why this node cannot read the topic.
    pub error: Option<String>,
    /// What is not as it should be, though the queue may be moving.
    pub warning: Option<String>,
    /// The recent messages in which `order_by` found no value, and which so kept no order.
    #[serde(default)]
    pub without_order_value: u64,
    /// The recent messages in which tracking's `search` found no value.
    #[serde(default)]
    pub without_search_value: u64,
    /// When the retry instance last ran.
    pub last_retry_at: Option<Timestamp>,
    /// The retry instance's: `always`, an interval or a calendar.
    #[serde(default)]
    pub retry_schedule: String,
    pub next_retry_at: Option<Timestamp>,
    pub partitions: Vec<PartitionStatus>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct TimedRetries {
    pub count: i64,
    /// When the first of them is due.
    pub first_at: Timestamp,
    pub last_at: Timestamp,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct PartitionStatus {
    pub partition: Partition,
    pub instance: String,
    pub state: PartitionState,
    /// Why it, or one of its lanes, is not moving, and the command that would free it.
    pub reason: Option<String>,
    /// The same without commands or times, for a face that shows `remedy` and `since` in its own way.
    pub explanation: Option<String>,
    pub cause: Option<Cause>,
    pub remedy: Option<Remedy>,
    pub since: Option<Timestamp>,
    /// The parked message that stops it.
    pub blocked_by: Option<ParkedId>,
    /// When that message is retried, if an operator has set a time.
    pub retry_at: Option<Timestamp>,
    /// When it goes on by itself.
    pub until: Option<Timestamp>,
    pub node: Option<String>,
    pub next_offset: Option<Offset>,
    pub end_offset: Option<Offset>,
    pub lag: Option<i64>,
    pub parked: ParkedCounts,
    /// The timestamp of the oldest message that is neither delivered nor parked.
    pub oldest_unread_at: Option<Timestamp>,
    /// Seconds until Kafka's retention may discard that message.
    pub retention_left_seconds: Option<u64>,
    /// `always`, an interval or a calendar.
    #[serde(default)]
    pub schedule: String,
    /// For an instance that streams, the present while it does.
    pub last_run_at: Option<Timestamp>,
    pub next_run_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum PartitionState {
    Running,
    Idle,
    Paused,
    Inactive,
    Blocked,
    EndpointDown,
    Unassigned,
    Error,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct EndpointStatus {
    pub name: EndpointName,
    #[serde(rename = "type")]
    pub kind: String,
    pub state: EndpointState,
    pub reason: Option<String>,
    pub since: Option<Timestamp>,
    /// When its pause or its closed window ends.
    pub until: Option<Timestamp>,
    /// When its next closed window begins.
    pub closes_at: Option<Timestamp>,
    /// Up to 20 values of its `isolate_by` that are down or throttled.
    #[serde(default)]
    pub troubled_values: Vec<ValueTrouble>,
    /// When a try last showed how it stands. Only a try does, so `state` is as of this time.
    pub last_tried_at: Option<Timestamp>,
    /// Whether Siding is sending probes to it now, which takes a message that may be sent.
    #[serde(default)]
    pub is_probed: bool,
    /// The queues that deliver to it.
    pub queues: Vec<QueueName>,
    /// Whether the caller may pause and resume it.
    #[serde(default)]
    pub may_pause: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum EndpointState {
    Up,
    Down,
    Paused,
    /// In one of its `closed` windows.
    Closed,
    /// It works, and has lately asked for fewer requests.
    Throttled,
    /// It has not answered yet, or it failed briefly and has had nothing to take since.
    Unknown,
}

impl EndpointState {
    /// Whether its messages wait.
    pub fn is_closed(self) -> bool {
        matches!(self, Self::Down | Self::Paused | Self::Closed)
    }
}

/// A source that Siding runs.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SourceStatus {
    /// Its parked messages have this as their `queue`.
    pub name: QueueName,
    #[serde(rename = "type")]
    pub kind: String,
    /// What it reads, in words.
    pub from: String,
    /// The queue or topic that it writes to, in words.
    pub to: String,
    pub state: SourceState,
    /// Why it is not moving, and the command that would free it.
    pub reason: Option<String>,
    /// The same without commands.
    pub explanation: Option<String>,
    pub remedy: Option<Remedy>,
    pub since: Option<Timestamp>,
    pub node: Option<String>,
    /// The messages that it has ever sent or parked.
    pub taken: i64,
    pub parked: ParkedCounts,
    /// Those among `parked.retry` that an operator has set to be retried at a time.
    pub timed_retries: Option<TimedRetries>,
    pub last_run_at: Option<Timestamp>,
    pub next_run_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SourceState {
    Starting,
    Running,
    Idle,
    Paused,
    Inactive,
    Blocked,
    Unassigned,
    Error,
}

/// A condition that needs a person. It is open until `cleared_at`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Alert {
    pub id: i64,
    pub kind: AlertKind,
    pub queue: Option<QueueName>,
    /// The queue, instance, end point, node or `QUEUE/ERROR_GROUP` that it is about.
    pub subject: String,
    /// What is wrong, and what to do.
    pub message: String,
    /// The same with no command. Null for an alert that cleared under an earlier release.
    pub explanation: Option<String>,
    pub remedy: Option<Remedy>,
    pub opened_at: Timestamp,
    pub cleared_at: Option<Timestamp>,
    /// A recipient whose notice of it could not be sent yet, and why.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub notice_error: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum AlertKind {
    MessagesHeld,
    MessagesFailing,
    LaneStopped,
    PartitionBlocked,
    MessageUnavailable,
    EndpointDown,
    LimitReached,
    RetentionClosing,
    RecordsLost,
    SeekNeeded,
    QueueError,
    InstanceNotRunning,
    DatabaseDown,
    ConfigurationRefused,
    InterfaceSilent,
}

impl AlertKind {
    /// Lower is more pressing: what is lost or about to be, then what stops much, then what stops a few messages.
    pub fn rank(self) -> u8 {
        match self {
            Self::RecordsLost | Self::RetentionClosing | Self::DatabaseDown => 0,
            Self::MessagesHeld | Self::MessagesFailing | Self::LaneStopped => 2,
            _ => 1,
        }
    }
}

/// The spelling of a unit variant in JSON, which metrics, tables and the store share.
pub fn variant_name(variant: &impl Serialize) -> String {
    match serde_json::to_value(variant) {
        Ok(serde_json::Value::String(name)) => name,
        _ => String::new(),
    }
}
