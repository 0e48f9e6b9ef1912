//! What an owner stores beside the cursor: a memo for the next owner, and a report for status.
//!
//! Both are stored as JSON. Add fields with defaults; never rename one.

use serde::{Deserialize, Serialize};

use super::{EndpointName, Offset, ParkedId, Timestamp};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct OwnerState {
    pub instance: Firings,
    pub retry: Firings,
    /// The run request that was last obeyed.
    pub run_requested_at: Option<Timestamp>,
    pub has_run: bool,
    pub stuck: Option<Stuck>,
    pub loss: Option<Loss>,
    pub halt: Option<Halt>,
    pub file: Option<FilePosition>,
}

/// How much of a file a `directory` source has sent.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct FilePosition {
    pub name: String,
    pub size: u64,
    pub modified: Timestamp,
    pub bytes: u64,
    pub lines: u64,
    pub is_mid_line: bool,
}

impl FilePosition {
    /// Whether `other` is in the same file, unchanged.
    pub fn is_in(&self, other: &Self) -> bool {
        (&self.name, self.size, self.modified) == (&other.name, other.size, other.modified)
    }
}

/// Where one schedule stands, so that a restart neither postpones nor repeats a firing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Firings {
    /// Every firing up to this time has been answered.
    pub answered: Option<Timestamp>,
    /// The next owner carries on with it.
    pub open: Option<Run>,
    pub last_started_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunKind {
    Instance,
    Retry,
}

/// One partition's part in a run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    pub kind: RunKind,
    /// The firing it answers. The partitions of a queue share it, which joins their parts of a retry run.
    pub fired_at: Timestamp,
    pub started_at: Timestamp,
    pub finished_at: Option<Timestamp>,
    /// The end offset seen at its start.
    pub end: Option<Offset>,
    pub delivered: i64,
    pub failed: i64,
}

/// The message that has found its end point unavailable for the longest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stuck {
    pub offset: Offset,
    pub parked: Option<ParkedId>,
    pub since: Timestamp,
    /// It has timed out often enough to be the cause, but no other message has shown that the end point works.
    pub suspected: bool,
}

/// Offsets that Kafka discarded unread: `first` to `last`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Loss {
    pub first: Offset,
    pub last: Offset,
    pub noticed_at: Timestamp,
}

/// Why a partition reads no further until an operator seeks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Halt {
    RecordsLost,
    TopicRecreated,
    /// The partition ends before the cursor.
    Truncated {
        end: Offset,
    },
    /// A Siding with another database committed this offset to the consumer group.
    OtherStore {
        committed: Offset,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    pub condition: Condition,
    pub since: Timestamp,
    /// The queue's end points that are down, as the owner's node sees them.
    pub outages: Vec<Outage>,
    pub oldest_unread_at: Option<Timestamp>,
    pub next_firing_at: Option<Timestamp>,
}

/// What a partition is doing, or the first thing that keeps it from moving. What blocks a lane is read from its rows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    #[default]
    Running,
    Idle,
    Inactive,
    Paused,
    /// At `max_parked` or `max_parked_bytes`.
    Full,
    EndpointDown(EndpointName),
    EndpointPaused(EndpointName),
    /// See [`OwnerState::halt`].
    Halted,
    /// Waiting out the former owner's lease.
    TakingOver,
    /// Kafka cannot be read; parked rows are still sent.
    Unreadable(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outage {
    pub endpoint: EndpointName,
    pub reason: String,
    pub since: Timestamp,
}
