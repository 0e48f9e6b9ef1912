//! The settings that one partition's engine works by.

use std::time::Duration;

use super::{Schedule, SharedGate};
use crate::model::{EndpointName, Mode};

#[derive(Clone, Debug)]
pub struct Policy {
    pub mode: Mode,
    pub active: bool,
    pub schedule: Schedule,
    pub retry_schedule: Schedule,
    /// One run of each instance, whatever the schedules, and then nothing.
    pub once: bool,
    pub max_run: Option<Duration>,
    /// `None` is unlimited.
    pub max_try_count: Option<u32>,
    pub retry_backoff: Vec<Duration>,
    pub concurrency: usize,
    pub checkpoint_interval: Duration,
    pub max_unsaved: usize,
    /// A delivered record keeps its memory until it is saved, because its payload is saved too.
    pub saves_delivered: bool,
    pub max_parked: u64,
    pub max_parked_bytes: u64,
    /// How many partitions share those two limits.
    pub partitions: u64,
    pub lease: Duration,
    /// That of the former owner, which is waited out if that owner did not let go.
    pub former_lease: Duration,
}

/// An end point that the queue delivers to.
#[derive(Clone)]
pub struct EndpointSlot {
    pub endpoint: EndpointName,
    pub gate: SharedGate,
    pub timeout: Duration,
    pub hold_on_timeout: bool,
    pub batch: Option<Batching>,
}

#[derive(Clone, Copy, Debug)]
pub struct Batching {
    pub max_messages: usize,
    pub max_bytes: u64,
    /// How long a message waits for others to fill its batch.
    pub linger: Duration,
    /// The target applies all of a batch, in order, or none of it.
    pub atomic: bool,
}
