//! What an owner stores beside the cursor: a memo for the next owner, and a report for status.
//!
//! Both are stored as JSON. Add fields with defaults; never rename one.

use serde::{Deserialize, Serialize};

use super::{Cause, EndpointName, LeaderEpoch, Offset, ParkedId, Timestamp, ValueTrouble};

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
    /// With `exactly_once`: the messages, and their parts, that a source has parked before Kafka had their marks.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub parked_ahead: Vec<(super::Mark, u32)>,
    pub read_mark: Option<ReadMark>,
    pub overtaken: Option<Overtaken>,
    /// The latest records in which `order_by`, or tracking's `search`, found no value.
    pub unordered: Option<Misses>,
    pub unsearchable: Option<Misses>,
}

impl OwnerState {
    /// Drops what was true only of the position before a seek.
    pub fn forget_position(&mut self) {
        (self.halt, self.loss, self.stuck, self.read_mark, self.overtaken) = (None, None, None, None, None);
    }
}

/// How far the log has been read, and who led it there. A log that is cut back and refilled has another leader there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReadMark {
    /// One past the highest record that was read.
    pub end: Offset,
    pub leader_epoch: LeaderEpoch,
}

/// A consumer that is not a Siding has committed beyond the position, in the queue's group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Overtaken {
    pub position: Offset,
    pub committed: Offset,
    pub noticed_at: Timestamp,
}

/// A count that starts again after a day with nothing to count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Misses {
    pub count: u64,
    pub latest_at: Timestamp,
}

impl Misses {
    const KEPT: std::time::Duration = std::time::Duration::from_secs(24 * 3600);

    pub fn count(misses: Option<Self>, now: Timestamp) -> u64 {
        misses.filter(|misses| now.since(misses.latest_at) < Self::KEPT).map_or(0, |misses| misses.count)
    }

    pub fn add(misses: &mut Option<Self>, now: Timestamp) {
        *misses = Some(Self { count: Self::count(*misses, now) + 1, latest_at: now });
    }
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
    /// Or, in a CSV or flat file, within a group that is parked in pieces.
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
    /// The log was cut back below what had been read, at this offset if Kafka said, and may have been refilled.
    Diverged {
        at: Option<Offset>,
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
    /// Of [`Condition::Unreadable`].
    pub cause: Option<Cause>,
    pub since: Timestamp,
    /// When the end point of a pause or a closed window opens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
    /// The queue's end points that are down, as the owner's node sees them.
    pub outages: Vec<Outage>,
    /// The same for the values of their `isolate_by`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub troubled_values: Vec<(EndpointName, ValueTrouble)>,
    /// [`OwnerState::stuck`] has lasted while the owner could send it, so it has met more than a hiccup.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub stays_stuck: bool,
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
    /// In one of its `closed` windows.
    EndpointClosed(EndpointName),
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
    /// The partition has a message for it.
    #[serde(default)]
    pub is_awaited: bool,
}
