//! Who is using the database.

use std::{
    collections::BTreeMap,
    sync::OnceLock,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::error::Error;
use crate::model::{Instance, Timestamp};

/// A refusal that has not been met again for this long is over, or no longer this node's.
const REFUSAL_LASTS: Duration = Duration::from_secs(3);

pub(super) struct Identity {
    /// Known once the database is open.
    pub store: OnceLock<String>,
    pub node: String,
    /// Tells this process from an earlier one on the same node.
    pub process: String,
    pub started_at: Timestamp,
    pub lease: Duration,
    /// The partitions whose data the database refuses, by their instances' names.
    refusals: Mutex<BTreeMap<String, (String, Instant)>>,
}

impl Identity {
    pub fn new(node: &str, lease: Duration) -> Self {
        let (node, process, started_at) = (node.into(), random_id(), Timestamp::now());
        Self { store: OnceLock::new(), node, process, started_at, lease, refusals: Mutex::default() }
    }

    pub fn refused(&self, instance: &Instance, error: &Error) {
        let earlier = self.refusals.lock().insert(instance.to_string(), (error.to_string(), Instant::now()));
        if earlier.is_none_or(|(_, at)| at.elapsed() >= REFUSAL_LASTS) {
            tracing::error!(%instance, "the partition's progress cannot be saved: {error}");
        }
    }

    pub fn refusals(&self) -> BTreeMap<String, String> {
        let mut refusals = self.refusals.lock();
        refusals.retain(|_, (_, at)| at.elapsed() < REFUSAL_LASTS);
        refusals.iter().map(|(instance, (reason, _))| (instance.clone(), reason.clone())).collect()
    }
}

pub(super) fn random_id() -> String {
    format!("{:012x}", fastrand::u64(..1 << 48))
}
