//! When an instance fires, as a pure function of the time: a restart or another node finds the same firings.

mod calendar;
mod parse;
#[cfg(test)]
mod tests;

use std::{fmt, sync::Arc, time::Duration};

use self::calendar::Calendar;
use crate::model::{Timestamp, format_duration, millis};

#[derive(Clone, Debug)]
pub enum Schedule {
    Always,
    /// At every multiple of the period since 1970, so that a restart moves no firing.
    Every(Duration),
    /// By the clocks of a time zone.
    Local(Arc<Calendar>),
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
                let period = millis(*period).max(1);
                Some(Timestamp(time.0.div_euclid(period).saturating_add(1).saturating_mul(period)))
            }
            Self::Local(calendar) => calendar.next_after(time),
        }
    }

    pub fn firings_after(&self, time: Timestamp) -> impl Iterator<Item = Timestamp> {
        std::iter::successors(self.next_after(time), |firing| self.next_after(*firing))
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Always => f.pad("always"),
            Self::Every(period) => f.pad(&format_duration(*period)),
            Self::Local(calendar) => f.pad(&calendar.text),
        }
    }
}
