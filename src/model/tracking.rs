//! What happened to a tracked message.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Offset, ParkedId, Partition, QueueName, Status, Timestamp};

/// How much of a search value is kept, in bytes.
pub const SEARCH_LIMIT: usize = 200;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct TrackedMessage {
    /// The message id, which its end point got as the idempotency key.
    pub id: String,
    pub queue: QueueName,
    pub partition: Partition,
    pub offset: Offset,
    /// What the queue's `tracking.search` selected. Null if the message had no such value.
    pub search: Option<String>,
    /// Where it was routed when it was received.
    pub endpoint: Option<String>,
    /// Its latest event.
    pub status: EventKind,
    /// Set while it has a parked message.
    pub parked_id: Option<ParkedId>,
    pub parked_status: Option<Status>,
    /// Null unless its payload is stored.
    pub payload_size: Option<u64>,
    /// Oldest first.
    pub events: Vec<TrackedEvent>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct TrackedEvent {
    pub event: EventKind,
    pub at: Timestamp,
    /// The error, or who acted.
    pub detail: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum EventKind {
    Received,
    Error,
    Delivered,
    Skipped,
    Deleted,
    Reopened,
}
