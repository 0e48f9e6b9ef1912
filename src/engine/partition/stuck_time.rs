//! Times the stuck message. An outage, a pause or a change of owner says nothing about the message, and does not count.

use std::time::Duration;

use crate::model::{Offset, Uptime};

/// A message that is turned away for less than this may only have met a hiccup.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub struct StuckTime {
    pub offset: Offset,
    /// The route that turned a try away.
    pub route: usize,
    counted: Duration,
    /// `None` while the message cannot be sent.
    counting_from: Option<Uptime>,
}

impl StuckTime {
    pub fn new(offset: Offset, route: usize) -> Self {
        Self { offset, route, counted: Duration::ZERO, counting_from: None }
    }

    /// The time since the last count is dropped if the lease has run out, since the node may have been frozen.
    pub fn counted_to(self, now: Uptime, has_lease: bool, is_open: bool) -> Self {
        let passed = self.counting_from.filter(|_| has_lease).map_or(Duration::ZERO, |from| now.saturating_sub(from));
        Self { counted: self.counted + passed, counting_from: (has_lease && is_open).then_some(now), ..self }
    }

    pub fn has_lasted(self) -> bool {
        self.counted >= PATIENCE
    }

    /// When it will have lasted, if nothing stops the count.
    pub fn deadline(self) -> Option<Uptime> {
        self.counting_from.filter(|_| !self.has_lasted()).map(|from| from + (PATIENCE - self.counted))
    }
}
