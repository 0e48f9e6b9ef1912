//! What became of each number on a list.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{ParkedId, Timestamp, TrackedStatus};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Reconciliation {
    /// In the order of the file, each number once.
    pub items: Vec<Reconciled>,
    pub counts: BTreeMap<Finding, u64>,
    /// The rows above the numbers, which were taken for a title or headings.
    pub headings: Vec<String>,
    /// Why a message may have come and yet be missing here.
    pub gaps: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Finding {
    Delivered,
    Parked,
    Deleted,
    Skipped,
    NeverSeen,
    /// A spreadsheet has changed the number beyond telling what it was.
    Unclear,
}

impl From<TrackedStatus> for Finding {
    fn from(status: TrackedStatus) -> Self {
        match status {
            TrackedStatus::Delivered => Self::Delivered,
            TrackedStatus::Parked => Self::Parked,
            TrackedStatus::Deleted => Self::Deleted,
            TrackedStatus::Skipped => Self::Skipped,
        }
    }
}

/// Of several messages with one number, it tells of one that is parked, or else of the newest.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Reconciled {
    pub value: String,
    pub status: Finding,
    /// How many messages have it.
    pub messages: u64,
    pub id: Option<String>,
    /// When it was delivered, deleted or skipped; for a parked one, received.
    pub at: Option<Timestamp>,
    pub receipt: Option<String>,
    /// Who deleted it, or the rule that counts it as delivered.
    pub by: Option<String>,
    pub parked_id: Option<ParkedId>,
    /// What became of the others, or how the number was read.
    pub note: Option<String>,
}
