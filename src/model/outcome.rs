//! What came of a try.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Timestamp;

/// How much of a target's reply is kept with a try.
pub const REPLY_LIMIT: usize = 4096;
/// A message's history is its first try and this many of the latest.
pub const HISTORY_LIMIT: usize = 20;

/// An end point's classification of one try.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Delivered,
    /// The target refused it. `suspect` marks a refusal that a broken target would give to every message.
    Failed {
        suspect: bool,
    },
    /// It cannot be sent as it is.
    Invalid,
    /// Its route wants it dropped. No end point was asked.
    Skipped,
    /// The target could not answer. `broke` marks a try that it may have received: a timeout, a lost reply.
    Unavailable {
        broke: bool,
        retry_after: Option<Duration>,
    },
}

/// An outcome as history and metrics name it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum OutcomeKind {
    Delivered,
    Failed,
    Invalid,
    Unavailable,
    Skipped,
}

impl Outcome {
    /// A timeout or a lost reply.
    pub fn broke(self) -> bool {
        matches!(self, Self::Unavailable { broke: true, .. })
    }

    pub fn kind(self) -> OutcomeKind {
        match self {
            Self::Delivered => OutcomeKind::Delivered,
            Self::Failed { .. } => OutcomeKind::Failed,
            Self::Invalid => OutcomeKind::Invalid,
            Self::Skipped => OutcomeKind::Skipped,
            Self::Unavailable { .. } => OutcomeKind::Unavailable,
        }
    }
}

impl OutcomeKind {
    pub const ALL: [Self; 5] = [Self::Delivered, Self::Failed, Self::Invalid, Self::Unavailable, Self::Skipped];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Delivered => "delivered",
            Self::Failed => "failed",
            Self::Invalid => "invalid",
            Self::Unavailable => "unavailable",
            Self::Skipped => "skipped",
        }
    }
}

/// One entry in a parked message's history.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Try {
    pub started_at: Timestamp,
    pub duration_ms: i64,
    pub outcome: OutcomeKind,
    /// The revision of the payload that was sent.
    pub revision: u32,
    pub error: Option<String>,
    /// The start of the target's reply, as text.
    pub reply: Option<String>,
}

/// Any bytes as text that both databases accept, cut to `limit` bytes.
pub fn storable_text(bytes: &[u8], limit: usize) -> String {
    let mut text = String::from_utf8_lossy(&bytes[..bytes.len().min(limit)]).replace('\0', "\u{fffd}");
    text.truncate(text.floor_char_boundary(limit));
    text
}
