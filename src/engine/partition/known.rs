//! What the engine has been told of the world outside: by the store, and by the partition's reader.

use std::time::Duration;

use crate::model::{Controls, Due, Offset, Trouble};

/// From the store's latest reply.
#[derive(Debug, Default)]
pub struct FromStore {
    pub controls: Controls,
    pub due: Vec<Due>,
    /// The open rows of all the queue's partitions.
    pub queue_rows: u64,
    pub queue_bytes: u64,
    /// An operator has changed something since that reply.
    pub is_stale: bool,
    /// The record that `hold-next` meant, where the offset that it named turned out to be a gap.
    pub hold_instead: Option<Offset>,
}

#[derive(Debug, Default)]
pub struct FromReader {
    pub end: Offset,
    pub retention: Option<Duration>,
    pub unreadable: Option<Trouble>,
    pub decoding: Decoding,
    pub max_memory: u64,
    /// The records below this are near their retention's end, and are parked whether or not they can be sent.
    pub rescue_until: Offset,
}

/// Whether the next message can be decoded. While it cannot, no record is read and no row is claimed.
#[derive(Debug, Default, PartialEq, Eq)]
pub enum Decoding {
    #[default]
    Ready,
    Waiting,
    /// It still waits, and status says why.
    Failed(String),
}
