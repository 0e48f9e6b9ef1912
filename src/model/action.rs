//! The record of what an operator did to parked messages.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Offset, ParkedId, Partition, QueueName, Status, Timestamp};

/// The id of one action on one or more parked messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
pub struct ActionId(pub i64);

impl fmt::Display for ActionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The actions that can be undone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Undoable {
    Edit,
    Hold,
    Delete,
}

impl Undoable {
    /// By the action's name in the audit trail.
    pub fn of(action: &str) -> Option<Self> {
        serde_json::from_value(action.into()).ok()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ActionState {
    Running,
    /// It has come to every one of its messages.
    Done,
    /// By an operator, a caller that hung up, or an error.
    Stopped,
    /// Its node died.
    Interrupted,
}

/// The counts change with the messages, so they are true after a crash too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ActionProgress {
    pub state: ActionState,
    /// The messages that were chosen, in all queues.
    pub total: u64,
    /// Those that it has acted on.
    pub count: u64,
    /// Those that it left, since they had changed or were being sent.
    pub skipped: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ActionRecord {
    pub id: ActionId,
    pub at: Timestamp,
    pub actor: String,
    pub action: String,
    pub queues: Vec<QueueName>,
    /// What was acted on, in words.
    pub target: String,
    pub note: Option<String>,
    #[serde(flatten)]
    pub progress: ActionProgress,
}

/// A message as an action found it. This is kept for as long as the audit trail, even once the message is purged.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ActedMessage {
    pub id: ParkedId,
    pub queue: QueueName,
    #[schema(value_type = i32)]
    pub partition: Partition,
    #[schema(value_type = i64)]
    pub offset: Offset,
    pub revision: u32,
    pub status: Status,
}
