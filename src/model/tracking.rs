//! What happened to a tracked message.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{EndpointName, Offset, ParkedId, Partition, QueueName, Status, Timestamp};

/// How much of a search value is kept, in bytes.
pub const SEARCH_LIMIT: usize = 200;
/// How many records of one message it can be found by.
pub const MOST_SEARCH_VALUES: usize = 10_000;

/// What is kept of a delivery.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Proof {
    /// `None` for a tombstone.
    pub sha256: Option<[u8; 32]>,
    pub receipt: Option<String>,
    pub endpoint: Option<EndpointName>,
}

/// Where a tracked message stands now.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum TrackedStatus {
    Delivered,
    Parked,
    Deleted,
    Skipped,
}

/// A tracked message on one line.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct TrackedEntry {
    pub id: String,
    pub queue: QueueName,
    pub system: Option<String>,
    pub interface: Option<String>,
    /// One for each of its records.
    pub search: Vec<String>,
    pub status: TrackedStatus,
    pub received_at: Timestamp,
    /// When it was delivered, deleted or skipped.
    pub at: Option<Timestamp>,
    /// Who deleted it, or the rule that counts it as delivered.
    pub by: Option<String>,
    pub endpoint: Option<String>,
    pub revision: u32,
    pub sha256: Option<String>,
    pub receipt: Option<String>,
    pub parked_id: Option<ParkedId>,
}

impl From<TrackedMessage> for TrackedEntry {
    fn from(message: TrackedMessage) -> Self {
        let status = match message.status {
            EventKind::Delivered => TrackedStatus::Delivered,
            EventKind::Skipped => TrackedStatus::Skipped,
            EventKind::Deleted => TrackedStatus::Deleted,
            _ => TrackedStatus::Parked,
        };
        let last = message.events.iter().rfind(|it| it.event == message.status && status != TrackedStatus::Parked);
        let by = last.and_then(|last| last.detail.as_deref()?.strip_prefix("by ")?.split(", after ").next());
        Self {
            received_at: message.events.first().map_or(Timestamp::ZERO, |first| first.at),
            at: last.map(|last| last.at),
            by: by.map(String::from),
            id: message.id,
            queue: message.queue,
            system: message.system,
            interface: message.interface,
            search: message.search.into_iter().chain(message.other_values).collect(),
            status,
            endpoint: message.endpoint,
            revision: message.revision,
            sha256: message.sha256,
            receipt: message.receipt,
            parked_id: message.parked_id,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct TrackedMessage {
    /// The message id, which its end point got as the idempotency key.
    pub id: String,
    pub queue: QueueName,
    pub partition: Partition,
    pub offset: Offset,
    /// What the queue's `tracking.search` selected. Null if the message had no such value.
    pub search: Option<String>,
    /// The same for its other records.
    #[serde(default)]
    pub other_values: Vec<String>,
    /// Whether one of those values holds a masked value.
    #[serde(skip)]
    pub is_masked: bool,
    pub system: Option<String>,
    pub interface: Option<String>,
    /// Of the body that its end point accepted, in hexadecimal. Null for a caller from whom a mask hides part of that.
    pub sha256: Option<String>,
    /// What the queue's `tracking.receipt` found in the reply.
    pub receipt: Option<String>,
    /// Where it was delivered, or else routed when it was received.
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
