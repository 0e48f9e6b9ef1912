//! The removal of all that is stored about a person.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{ParkedId, ParkedMessage, QueueName, Status};

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct EraseRequest {
    /// Every message that holds this, in any letter case. At least 4 characters.
    pub text: Option<String>,
    /// In place of `text`: every message with this search value, `order_by` value or key.
    pub search: Option<String>,
    /// Preview, and change nothing.
    #[serde(default)]
    pub dry_run: bool,
    /// From a preview of the same request. Nothing is erased if other messages are found now.
    pub selection: Option<String>,
    /// Also erase the open messages that the preview named, which are then never delivered. It needs `selection`.
    #[serde(default)]
    pub open: bool,
    /// Why, such as the request's number. It must not hold the value.
    pub note: Option<String>,
}

/// What was erased; for a dry run, what would be.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Erasure {
    /// Parked messages, with their revisions, tries and replies. A dry run counts only the delivered and deleted ones.
    pub messages: u64,
    pub tracking_entries: u64,
    /// Texts of alerts, of the audit trail and of other messages' errors, which become `[erased]`.
    pub texts: u64,
    /// The open messages that are left.
    pub open: Vec<OpenMessage>,
    /// For a dry run.
    pub selection: Option<String>,
    /// Where the data may still be.
    pub remains: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct OpenMessage {
    pub id: ParkedId,
    pub queue: QueueName,
    pub status: Status,
    pub revision: u32,
}

impl From<ParkedMessage> for OpenMessage {
    fn from(ParkedMessage { id, queue, status, revision, .. }: ParkedMessage) -> Self {
        Self { id, queue, status, revision }
    }
}
