//! The life of a parked message.
//!
//! ```text
//!  failed ---> retry --(tries used up)--> hold <--- invalid
//!                |                          |
//!                +--> delivered             +--> (operator) retry, or deleted --> (operator) hold
//!  waiting ---> delivered, or failed
//! ```

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Where a parked message stands. The first three are open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Retry,
    Hold,
    Waiting,
    Delivered,
    Deleted,
}

impl Status {
    pub const ALL: [Self; 5] = [Self::Retry, Self::Hold, Self::Waiting, Self::Delivered, Self::Deleted];
    pub const OPEN: [Self; 3] = [Self::Retry, Self::Hold, Self::Waiting];

    pub fn is_open(self) -> bool {
        matches!(self, Self::Retry | Self::Hold | Self::Waiting)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Retry => "retry",
            Self::Hold => "hold",
            Self::Waiting => "waiting",
            Self::Delivered => "delivered",
            Self::Deleted => "deleted",
        }
    }
}

/// What an operator can do to a parked message's status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Action {
    Retry,
    Hold,
    Delete,
    Reopen,
}

impl Action {
    pub fn applies_to(self) -> &'static [Status] {
        match self {
            Self::Retry => &[Status::Retry, Status::Hold],
            Self::Hold => &[Status::Retry, Status::Waiting],
            Self::Delete => &[Status::Retry, Status::Hold, Status::Waiting],
            Self::Reopen => &[Status::Deleted],
        }
    }

    pub fn result(self) -> Status {
        match self {
            Self::Retry => Status::Retry,
            Self::Hold | Self::Reopen => Status::Hold,
            Self::Delete => Status::Deleted,
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Retry => "retry",
            Self::Hold => "hold",
            Self::Delete => "delete",
            Self::Reopen => "reopen",
        }
    }
}

/// Open parked messages, by status.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ParkedCounts {
    pub retry: i64,
    pub hold: i64,
    pub waiting: i64,
}

impl ParkedCounts {
    pub fn total(self) -> i64 {
        self.retry + self.hold + self.waiting
    }

    pub fn add(&mut self, status: Status, count: i64) {
        match status {
            Status::Retry => self.retry += count,
            Status::Hold => self.hold += count,
            Status::Waiting => self.waiting += count,
            Status::Delivered | Status::Deleted => {}
        }
    }
}

/// Who did something, and why: what the audit trail keeps beside the action.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Actor {
    pub name: String,
    pub note: Option<String>,
}
