//! Why something is not moving, and what would free it, as codes that each face words for its own reader.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{EndpointName, ParkedId, Partition, QueueName};

/// More may be added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Inactive,
    Paused,
    EndpointPaused,
    /// In one of the end point's `closed` windows.
    EndpointClosed,
    EndpointDown,
    /// The target turns one message away as unavailable, and takes others.
    MessageUnavailable,
    /// At `max_parked` or `max_parked_bytes`.
    QueueFull,
    /// A failed or held message blocks a sequential partition.
    MessageFailed,
    /// A message that is to be retried at a set time blocks a sequential partition.
    RetryTimed,
    /// A held message stops one lane, and the others go on.
    LaneStopped,
    RecordsLost,
    TopicRecreated,
    LogTruncated,
    OtherDatabase,
    /// Another consumer has committed beyond the position, so the target may have had these messages.
    Resending,
    KafkaUnreachable,
    NoTopic,
    AccessDenied,
    NoLeader,
    LeaderSilent,
    KafkaError,
    RegistryDown,
    DatabaseDown,
    DatabaseSlow,
    /// The database works, but refuses this partition's data or holds some that cannot be read.
    CannotSave,
    /// The queue's topic or ordering is not the same on every node.
    ConfigurationDiffers,
    /// The consumer group, or the database, has yet to give the partition to a node.
    Joining,
    TakingOver,
    OwnerSilent,
    OtherConsumer,
}

/// A cause, with the words of whatever reported it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trouble {
    pub cause: Cause,
    pub reason: String,
}

/// What an operator can do about a cause. More may be added.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum Remedy {
    ResumeQueue {
        queue: QueueName,
    },
    ResumeSource {
        source: QueueName,
    },
    ResumeEndpoint {
        endpoint: EndpointName,
    },
    /// Retry, edit or delete this parked message.
    RepairMessage {
        id: ParkedId,
    },
    /// Set the stuck message aside, if it is the cause.
    HoldNext {
        queue: QueueName,
        #[schema(value_type = i32)]
        partition: Partition,
    },
    Seek {
        queue: QueueName,
        #[schema(value_type = i32)]
        partition: Partition,
        /// An offset, `earliest` or `committed`.
        to: String,
    },
    /// Retry or delete some of the queue's parked messages.
    ReviewParked {
        queue: QueueName,
    },
    /// The same, for those with one kind of error.
    ReviewErrors {
        queue: QueueName,
        error_group: String,
    },
    /// Try the brokers and the database from the node's machine.
    CheckConnections,
    /// Mend the configuration, and have the node read it again.
    Reload,
    CreateTopic {
        topic: String,
    },
    ChangeSetting {
        /// Such as `service.lease`.
        key: String,
    },
}
