//! The conversation between a partition's owner and the store.
//!
//! An owner has one checkpoint under way at a time. It carries everything the owner has to write, confirms the lease and
//! claims parked rows; the reply carries everything that operators changed. Sending one twice is harmless.

use std::time::Duration;

use super::{
    Cursor, EndpointName, Epoch, IsolatedValue, Lane, Offset, OwnerState, ParkedId, Report, Run, Status, Timestamp,
};

/// What a new owner starts from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ownership {
    pub epoch: Epoch,
    /// False if the former owner did not let go, and so may still believe in its lease.
    pub clean: bool,
    pub cursor: Cursor,
    pub memo: OwnerState,
    pub report: Option<Report>,
    /// The lanes that have open parked rows.
    pub lanes: Vec<Lane>,
    /// The value of [`Controls::version`] at which `lanes` was read.
    pub version: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Checkpoint {
    pub epoch: Epoch,
    /// Counts from 1 within the epoch.
    pub sequence: i64,
    /// The newest [`Controls::version`] that the owner has seen.
    pub version: i64,
    pub cursor: Cursor,
    /// In the order they happened, which is the order of their lanes.
    pub parks: Vec<Park>,
    pub settlements: Vec<Settlement>,
    pub claims: Vec<Claim>,
    pub memo: OwnerState,
    pub report: Report,
    /// Runs that started, moved on or ended.
    pub runs: Vec<Run>,
    /// The `hold-next` request that this checkpoint answers.
    pub held: Option<Offset>,
    /// The last checkpoint of this owner, which frees the lease.
    pub release: bool,
}

/// Where a message stands after the owner is done with it for now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Standing {
    pub status: Status,
    pub tries: u32,
    /// For `retry`, when the backoff ends. For `waiting`, when it was last probed, plus any wait for its
    /// setbacks: zero if never.
    pub due_at: Timestamp,
    /// `None` if it could not be routed.
    pub endpoint: Option<EndpointName>,
    pub breaks: u32,
    /// How often a target has refused the message. Unlike `tries`, no action resets it.
    pub failures: u32,
    /// Above 0 if its latest try found the target unavailable. It rises, and with it the message's own wait, each time
    /// that happens again while the target delivers others.
    pub setbacks: u32,
}

/// What a failed message is allowed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Retries {
    /// `None` is unlimited.
    pub max_try_count: Option<u32>,
    /// The last repeats.
    pub backoff: Vec<Duration>,
}

/// What routing has decided of a message, beside its end point.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Routing {
    /// Equal for messages that can share a request.
    pub batch_key: u64,
    /// The index of the processor's route that took it.
    pub route: Option<u32>,
    pub isolated: Option<IsolatedValue>,
}

/// A record that becomes a parked row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Park {
    pub offset: Offset,
    pub lane: Option<Lane>,
    pub size: u64,
    pub standing: Standing,
}

/// The end of a claim on a parked row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settlement {
    pub id: ParkedId,
    pub lane: Option<Lane>,
    pub revision: u32,
    pub standing: Standing,
}

/// What lets a row at the head of its lane be sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Turn {
    /// An operator's retry, or a row that one freed: it needs no run.
    Urgent,
    /// A `retry` row: it needs a run of the retry instance.
    Retry,
    /// A `waiting` row: it needs a run of its partition's instance.
    Waiting,
}

impl Turn {
    pub const ALL: [Self; 3] = [Self::Urgent, Self::Retry, Self::Waiting];
}

/// The earliest `due_at` among the unclaimed lane heads of one end point and turn.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Due {
    pub endpoint: Option<EndpointName>,
    pub turn: Turn,
    pub at: Timestamp,
}

/// Asks for unclaimed lane heads that are due by `due.at`, earliest first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim {
    pub due: Due,
    pub rows: usize,
    /// The first row is taken whatever its size.
    pub bytes: u64,
    /// How long operators are kept away if no settlement comes.
    pub lasts: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claimed {
    pub id: ParkedId,
    pub offset: Offset,
    pub lane: Option<Lane>,
    pub size: u64,
    /// What it takes up while it is claimed.
    pub memory: u64,
    /// The store leaves it to whoever routes the row.
    pub routing: Routing,
    pub revision: u32,
    pub standing: Standing,
}

/// What operators ask of a partition.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Controls {
    /// Rises with every operator action on the partition or its rows.
    pub version: i64,
    pub paused: bool,
    /// When a run was last asked for.
    pub run_requested_at: Option<Timestamp>,
    pub hold_next: Option<Offset>,
}

/// The store's reply to a checkpoint.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Saved {
    pub controls: Controls,
    pub claimed: Vec<Claimed>,
    pub due: Vec<Due>,
    /// Lanes that the settlements or an operator left with no open row.
    pub freed: Vec<Lane>,
    /// The open rows of this partition.
    pub open: i64,
    /// The open rows of the whole queue, and their bytes.
    pub queue_rows: u64,
    pub queue_bytes: u64,
}
