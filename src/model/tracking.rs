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
    /// Its latest event, other than an edit.
    pub status: EventKind,
    /// Set while it has a parked message.
    pub parked_id: Option<ParkedId>,
    pub parked_status: Option<Status>,
    /// Of the payload as it was received. Null unless that is stored.
    pub payload_size: Option<u64>,
    /// 0 unless it was edited, and then what is sent is not what was received.
    #[serde(default)]
    pub revision: u32,
    /// Of that revision's payload. Null unless it was edited and is stored.
    pub edited_payload_size: Option<u64>,
    /// Oldest first.
    pub events: Vec<TrackedEvent>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct TrackedEvent {
    pub event: EventKind,
    pub at: Timestamp,
    /// The error, or who acted.
    pub detail: Option<String>,
    /// The revision that was tried or that the edit made, unless that is the original.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<u32>,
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
    Edited,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Page_TrackedMessage)]
pub struct TrackedPage {
    pub items: Vec<TrackedMessage>,
    /// Pass it as `after` for the next page. Null on the last.
    pub next: Option<String>,
    /// If nothing was found: the ways in which such a message may have come all the same.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blind_spots: Vec<String>,
}
