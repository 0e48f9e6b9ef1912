//! When an instance fires, as a pure function of the time.

use std::time::Duration;

use crate::model::Timestamp;

#[derive(Clone, Debug)]
pub enum Schedule {
    Always,
    /// At every multiple of the period since 1970, so that a restart moves no firing.
    Every(Duration),
}

impl Schedule {
    pub fn is_always(&self) -> bool {
        matches!(self, Self::Always)
    }

    /// The first firing strictly after `time`. `None` for a schedule that streams or never fires again.
    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        match self {
            Self::Always => None,
            Self::Every(period) => {
                let period = crate::model::millis(*period).max(1);
                Some(Timestamp((time.0.div_euclid(period) + 1).saturating_mul(period)))
            }
        }
    }
}
