//! Turns a stream of failures and successes into one line when a fault starts and one when it ends.

use std::time::{Duration, Instant};

/// A fault that comes and goes within this time is one fault.
const QUIET: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub struct Fault(Option<(Instant, Instant)>);

impl Fault {
    /// True if this failure starts a fault.
    pub fn failed(&mut self, now: Instant) -> bool {
        let starts = self.0.is_none();
        self.0.get_or_insert((now, now)).1 = now;
        starts
    }

    /// How long the fault lasted, if this success ends one.
    pub fn succeeded(&mut self, now: Instant) -> Option<Duration> {
        self.0.take_if(|(_, latest)| now.duration_since(*latest) >= QUIET).map(|(first, latest)| latest - first)
    }
}
