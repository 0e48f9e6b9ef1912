//! The settings that one partition's engine works by.

use std::time::Duration;

use super::{Schedule, SharedGate};
use crate::model::{EndpointName, Mode, Retries, Routing};

#[derive(Clone, Debug)]
pub struct Policy {
    pub mode: Mode,
    pub active: bool,
    pub schedule: Schedule,
    pub retry_schedule: Schedule,
    /// One run of each instance, whatever the schedules, and then nothing.
    pub once: bool,
    pub max_run: Option<Duration>,
    /// One for each of the processor's routes, and then the queue's own.
    pub retries: Vec<Retries>,
    pub concurrency: usize,
    pub checkpoint_interval: Duration,
    pub max_unsaved: usize,
    /// A lane's next record goes only once the one before it is saved.
    pub save_each: bool,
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

impl Policy {
    pub(super) fn retries_of(&self, routing: &Routing) -> &Retries {
        let own = self.retries.len() - 1;
        &self.retries[routing.route.map_or(own, |route| own.min(route as usize))]
    }
}

/// An end point that the queue delivers to.
#[derive(Clone)]
pub struct EndpointSlot {
    pub endpoint: EndpointName,
    pub gate: SharedGate,
    pub timeout: Duration,
    pub hold_on_timeout: bool,
    pub batch: Option<Batching>,
    /// It has `isolate_by`.
    pub is_isolated: bool,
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
