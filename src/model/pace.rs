//! How fast an end point is being sent to, and which of its isolated values are in trouble.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{EndpointName, EndpointState, Outcome, Timestamp};

/// What an end point's `isolate_by` gives for a message.
pub type IsolatedValue = Arc<str>;

/// One node's tries of an end point over a stretch of time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pace {
    /// The highest `max_in_flight`.
    pub limit: Option<u32>,
    /// The tries a second that a throttled target was being held to.
    pub rate: Option<u32>,
    /// The most at once.
    pub in_flight: u32,
    pub replies: u64,
    pub reply_micros: u64,
    /// Answers of 429.
    pub throttled: u64,
}

impl Pace {
    /// `took` is set if the target took or refused the message.
    pub fn count(&mut self, took: Option<Duration>, outcome: Outcome) {
        self.replies += u64::from(took.is_some());
        self.reply_micros += took.unwrap_or_default().as_micros() as u64;
        self.throttled += u64::from(matches!(outcome, Outcome::Throttled { .. }));
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct EndpointPace {
    pub endpoint: EndpointName,
    /// Each ten seconds of the last quarter of an hour in which it was tried, oldest first.
    pub points: Vec<PacePoint>,
}

/// Summed over all nodes.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct PacePoint {
    pub at: Timestamp,
    /// The highest `max_in_flight`, as configured for that time or as `"auto"` found it.
    pub limit: Option<u64>,
    /// The tries a second that Siding kept to because of answers of 429.
    pub rate: Option<u64>,
    /// The most tries at once.
    pub in_flight: u64,
    pub replies: u64,
    /// Their mean time.
    pub reply_ms: Option<f64>,
    /// Answers of 429.
    pub throttled: u64,
}

/// A value of `isolate_by` whose messages wait while the others go on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ValueTrouble {
    pub value: String,
    /// `down` or `throttled`.
    pub state: EndpointState,
    pub reason: Option<String>,
    pub since: Option<Timestamp>,
}

impl ValueTrouble {
    /// For each end point.
    pub const MOST_NAMED: usize = 20;

    /// It is down if it has a `since`.
    pub fn new(value: &str, reason: Option<String>, since: Option<Timestamp>) -> Self {
        let state = if since.is_some() { EndpointState::Down } else { EndpointState::Throttled };
        Self { value: value.into(), state, reason, since }
    }
}
