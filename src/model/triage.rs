//! What operators read while they work parked messages: listings, error groups, runs and the audit trail.

use base64::{Engine as _, engine::general_purpose::STANDARD};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    ActionId, ActionProgress, EndpointName, ErrorField, ErrorVariable, Header, Offset, ParkedCounts, ParkedId,
    Partition, QueueName, Status, Timestamp, Try,
};

/// Any bytes in JSON: as text, and in base64 too where the text is not exact.
pub fn text_and_base64(bytes: Option<&[u8]>) -> (Option<String>, Option<String>) {
    let inexact = bytes.filter(|bytes| str::from_utf8(bytes).is_err());
    (bytes.map(|bytes| String::from_utf8_lossy(bytes).into_owned()), inexact.map(|bytes| STANDARD.encode(bytes)))
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ParkedMessage {
    pub id: ParkedId,
    pub queue: QueueName,
    #[schema(value_type = i32)]
    pub partition: Partition,
    #[schema(value_type = i64)]
    pub offset: Offset,
    pub status: Status,
    /// Since it was parked, or since an operator last retried it.
    pub tries: u32,
    pub error: Option<String>,
    pub error_group: Option<String>,
    /// For a caller who may not see the error itself.
    #[serde(skip)]
    pub cause: Option<String>,
    /// The rule that matched its error.
    pub rule: Option<String>,
    /// 0 until it is edited.
    pub revision: u32,
    /// A listing shows its first 1,024 bytes.
    pub key: Option<String>,
    /// Present if the key is not UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_base64: Option<String>,
    pub system: Option<String>,
    pub interface: Option<String>,
    pub endpoint: Option<EndpointName>,
    /// The bytes of its key, headers and present payload.
    pub size: u64,
    /// The Kafka record's own timestamp.
    pub timestamp: Option<Timestamp>,
    pub parked_at: Timestamp,
    pub updated_at: Timestamp,
    /// What tracking finds it by, or else its `order_by` value.
    pub business_key: Option<String>,
    pub assignee: Option<String>,
    /// The latest that an operator gave with an action on it.
    pub note: Option<String>,
    /// The time that an operator has set for its retry, until that time has come.
    pub retry_at: Option<Timestamp>,
    /// The latest action that changed its status or its payload.
    pub action_id: Option<ActionId>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ParkedDetail {
    #[serde(flatten)]
    pub message: ParkedMessage,
    /// The oldest open message of its lane, if that is another one.
    pub behind: Option<ParkedId>,
    /// When the backoff of a `retry` message ends.
    pub due_at: Option<Timestamp>,
    /// The cause of its error, as its group is named.
    pub error_name: Option<String>,
    /// The values of the payload that its error names, the likeliest to be at fault first.
    #[serde(default)]
    pub error_fields: Vec<ErrorField>,
    /// That of its rule.
    pub advice: Option<String>,
    pub headers: Vec<HeaderText>,
    /// The first try and the latest 20, oldest first.
    pub history: Vec<Try>,
    pub revisions: Vec<Revision>,
    /// The latest 100 actions that took this message, oldest first.
    pub audit: Vec<AuditEntry>,
}

/// The parked messages that wait for one in its lane. A sequential partition's unread messages are its `lag`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Followers {
    pub count: u64,
    /// Up to ten, in the order they will be sent.
    pub first: Vec<ParkedMessage>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct HeaderText {
    pub name: String,
    /// Present if the name is not UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name_base64: Option<String>,
    pub value: Option<String>,
    /// Present if the value is not UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value_base64: Option<String>,
}

impl From<&Header> for HeaderText {
    fn from(header: &Header) -> Self {
        let (name, name_base64) = text_and_base64(Some(&header.name));
        let (value, value_base64) = text_and_base64(header.value.as_deref());
        Self { name: name.unwrap_or_default(), name_base64, value, value_base64 }
    }
}

/// A record's headers and value.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Content {
    pub headers: Vec<HeaderText>,
    /// Null for a tombstone.
    pub payload: Option<String>,
    /// Present if the payload is not UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payload_base64: Option<String>,
}

impl Content {
    pub fn new(headers: &[Header], value: Option<&[u8]>) -> Self {
        let (payload, payload_base64) = text_and_base64(value);
        Self { headers: headers.iter().map(HeaderText::from).collect(), payload, payload_base64 }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ExportedMessage {
    #[serde(flatten)]
    pub message: ParkedMessage,
    #[serde(flatten)]
    pub content: Content,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Revision {
    /// 0 is the record's own value.
    pub revision: u32,
    /// Null for a tombstone.
    pub size: Option<u64>,
    pub edited_at: Option<Timestamp>,
    pub edited_by: Option<String>,
    pub note: Option<String>,
}

/// The messages whose errors have one cause.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ErrorGroup {
    pub id: String,
    /// The words of the error, with each variable part as `‹FIELD›`, or as `‹…›` if it is not from the payload.
    #[serde(default)]
    pub name: String,
    pub count: i64,
    /// The most telling first.
    #[serde(default)]
    pub variables: Vec<ErrorVariable>,
    /// How many of its newest messages `variables` counts. The groups of a page share 20,000.
    #[serde(default)]
    pub counted: u64,
    /// The rule that matched its newest message.
    pub rule: Option<String>,
    /// That rule's.
    pub advice: Option<String>,
    /// A rule for this error, to add to the configuration. Null once it is there, and for a source's messages.
    pub rule_toml: Option<String>,
    /// The error of its newest message.
    pub example: String,
    pub example_id: ParkedId,
    pub queues: Vec<QueueName>,
    pub parked: ParkedCounts,
    /// When its oldest message was parked.
    pub first_at: Timestamp,
    /// When its newest message was parked.
    pub last_at: Timestamp,
    #[serde(flatten)]
    pub marks: GroupMarks,
}

/// What operators have made of a whole error group.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct GroupMarks {
    pub assignee: Option<String>,
    pub note: Option<String>,
    /// How many of its messages are to be retried at a time.
    #[serde(default)]
    pub timed: u64,
    /// The first of those times.
    pub retry_at: Option<Timestamp>,
}

/// What has become of retried messages.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Outcomes {
    pub delivered: u64,
    /// On hold, or in a backoff.
    pub failed: u64,
    /// Behind a failed or held message of their lane.
    pub behind: u64,
    pub deleted: u64,
    /// Not yet tried, or waiting for their end point.
    pub pending: Vec<ParkedId>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RunSummary {
    pub instance: String,
    pub started_at: Timestamp,
    /// Null while it runs.
    pub finished_at: Option<Timestamp>,
    pub delivered: i64,
    pub failed: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AuditEntry {
    pub id: i64,
    pub at: Timestamp,
    pub actor: String,
    pub action: String,
    pub queue: Option<QueueName>,
    /// Set if the action was on one parked message.
    pub parked_id: Option<ParkedId>,
    /// What was acted on, in words.
    pub target: String,
    /// How many messages or offsets it touched.
    pub count: i64,
    pub note: Option<String>,
    /// Set for an action on parked messages. `/api/v1/actions/{id}/messages` lists them all.
    pub action_id: Option<ActionId>,
    /// The time for which it set a retry.
    pub retry_at: Option<Timestamp>,
    /// In the audit trail: the first five of those in this queue.
    #[serde(default)]
    pub parked_ids: Vec<ParkedId>,
    /// In the audit trail: how far the whole action came.
    pub progress: Option<ActionProgress>,
}
