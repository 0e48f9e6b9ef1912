//! What an end point's settings and its operators allow, as of the present time.

use std::time::Duration;

use crate::model::{Timestamp, Weekly};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MaxInFlight {
    #[default]
    Unlimited,
    Fixed(usize),
    Auto,
}

impl MaxInFlight {
    pub fn fixed(self) -> Option<usize> {
        if let Self::Fixed(most) = self { Some(most) } else { None }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Limits {
    pub max_in_flight: Weekly<MaxInFlight>,
    pub closed: Weekly<bool>,
    /// The least time between two tries, from `rate_limit`.
    pub spacing: Option<Duration>,
    /// `None` turns it off.
    pub down_after: Option<u32>,
}

/// Why a gate grants nothing, whatever its target would say, and until when if that is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shut {
    Paused(Option<Timestamp>),
    Closed(Option<Timestamp>),
}

/// The limits at one time, which stand until `changes_at`.
#[derive(Debug, Default)]
pub struct Present {
    pub max_in_flight: MaxInFlight,
    pub shut: Option<Shut>,
    pub changes_at: Option<Timestamp>,
    as_of: Option<Timestamp>,
}

impl Present {
    /// `pause` is an operator's, with its end if it has one.
    pub fn new(limits: &Limits, pause: Option<Option<Timestamp>>, now: Timestamp) -> Self {
        let (pause, closing) =
            (pause.filter(|until| until.is_none_or(|until| now < until)), limits.closed.next_change(now));
        Self {
            max_in_flight: limits.max_in_flight.at(now),
            shut: pause.map(Shut::Paused).or(limits.closed.at(now).then_some(Shut::Closed(closing))),
            changes_at: [pause.flatten(), closing, limits.max_in_flight.next_change(now)].into_iter().flatten().min(),
            as_of: Some(now),
        }
    }

    /// Partitions read the clock at slightly different times, which is no jump back.
    pub fn stands_at(&self, now: Timestamp) -> bool {
        self.as_of.is_some_and(|as_of| as_of - Duration::from_secs(1) <= now)
            && self.changes_at.is_none_or(|at| now < at)
    }
}
