//! What came of a try.

use std::{
    hash::{BuildHasher as _, BuildHasherDefault, DefaultHasher},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Proof, RuleMatch, Timestamp};

/// How much of a target's reply is kept with a try.
pub const REPLY_LIMIT: usize = 4096;
/// How much of it is read for the cause of an error, and for rules.
pub const WHOLE_REPLY_LIMIT: usize = 64 << 10;
/// What an error has between its HTTP status and a SOAP fault's code.
pub const SOAP_FAULT: &str = "SOAP fault ";
/// A message's history is its first try and this many of the latest.
pub const HISTORY_LIMIT: usize = 20;

/// An end point's classification of one try.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Delivered,
    /// The target refused the message.
    Failed(Blame),
    /// The message cannot be sent as it stands.
    Invalid,
    /// A route wants the message dropped. No end point was asked.
    Skipped,
    /// The target could not answer. `broke` marks a try that may have arrived, as when a reply is lost.
    Unavailable {
        broke: bool,
        retry_after: Option<Duration>,
    },
    /// The target works, and asks for fewer requests.
    Throttled {
        retry_after: Option<Duration>,
    },
    /// The target may have the message, and gave no answer for a long time.
    TimedOut,
    /// The target reports a conflict, which may be with an earlier try that is still running. `stated` if it says so.
    InProgress {
        stated: bool,
    },
}

/// Whose fault a refusal is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blame {
    Message,
    /// A broken target would give such a refusal to every message.
    Unclear,
    /// The message's, unless one message after another gets the error of which this is the hash.
    UnlessRepeated(u64),
}

impl Blame {
    pub fn unless_repeated(error: &str) -> Self {
        Self::UnlessRepeated(BuildHasherDefault::<DefaultHasher>::new().hash_one(error))
    }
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
        matches!(self, Self::Unavailable { broke: true, .. } | Self::TimedOut)
    }

    /// The target said that it cannot take the message now, and has not received it.
    pub fn is_setback(self) -> bool {
        matches!(self, Self::Unavailable { broke: false, .. } | Self::Throttled { .. })
    }

    pub fn kind(self) -> OutcomeKind {
        match self {
            Self::Delivered => OutcomeKind::Delivered,
            Self::Failed(_) => OutcomeKind::Failed,
            Self::Invalid => OutcomeKind::Invalid,
            Self::Skipped => OutcomeKind::Skipped,
            Self::Unavailable { .. } | Self::Throttled { .. } | Self::TimedOut | Self::InProgress { .. } => {
                OutcomeKind::Unavailable
            }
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
    pub rule: Option<RuleMatch>,
    /// Set, on its way to the store, for the delivery of a tracked message.
    #[serde(skip)]
    pub proof: Option<Box<Proof>>,
}

/// Any bytes as text that both databases accept, cut to `limit` bytes.
pub fn storable_text(bytes: &[u8], limit: usize) -> String {
    let mut text = String::from_utf8_lossy(&bytes[..bytes.len().min(limit)]).replace('\0', "\u{fffd}");
    text.truncate(text.floor_char_boundary(limit));
    text
}
