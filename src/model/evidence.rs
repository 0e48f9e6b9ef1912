//! What tries have shown of an end point. An outage ends only with an answer: never with silence, a pause or a restart.
//!
//! It is stored as JSON. Add fields with defaults; never rename one.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Timestamp;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Evidence {
    /// When it last took a message, or refused one for a fault of that message.
    pub answered_at: Option<Timestamp>,
    /// When it last refused a message in a way that a broken target would too.
    pub refused_at: Option<Timestamp>,
    /// When it last asked for fewer requests.
    pub throttled_at: Option<Timestamp>,
    pub failure: Option<Failure>,
}

/// Tries that found an end point down.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub since: Timestamp,
    pub latest_at: Timestamp,
    pub reason: String,
    /// It refuses every message, so one more refusal is no sign of life.
    pub by_refusals: bool,
}

impl Evidence {
    pub fn last_tried_at(&self) -> Option<Timestamp> {
        let failed_at = self.failure.as_ref().map(|failure| failure.latest_at);
        self.answered_at.max(self.refused_at).max(self.throttled_at).max(failed_at)
    }

    /// It has asked for fewer requests lately, or that is the last that was heard of it.
    pub fn is_throttled(&self, now: Timestamp) -> bool {
        let lasts = Duration::from_secs(if self.throttled_at > self.answered_at { 3600 } else { 15 });
        self.throttled_at.is_some_and(|at| now.since(at) < lasts)
    }

    /// The latest try that speaks against `failure`.
    fn contradicted_at(&self, failure: &Failure) -> Option<Timestamp> {
        self.answered_at.max(self.refused_at.filter(|_| !failure.by_refusals))
    }

    /// What two nodes, or a node and the store, know together. Either may be the older.
    pub fn join(&self, other: &Self) -> Self {
        let standing = |own: &Self, rest: &Self| {
            own.failure.clone().filter(|failure| {
                // Within one millisecond, only its own witness knows which came first.
                let latest = Some(failure.latest_at);
                own.contradicted_at(failure) <= latest
                    && (rest.contradicted_at(failure) < latest
                        || rest.failure.is_some() && rest.last_tried_at() == latest)
            })
        };
        let failure = standing(self, other)
            .into_iter()
            .chain(standing(other, self))
            .reduce(|a, b| Failure { since: a.since.min(b.since), ..if a.latest_at > b.latest_at { a } else { b } });
        Self {
            answered_at: self.answered_at.max(other.answered_at),
            refused_at: self.refused_at.max(other.refused_at),
            throttled_at: self.throttled_at.max(other.throttled_at),
            failure,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failing(since: i64, latest: i64, by_refusals: bool) -> Evidence {
        let (since, latest_at, reason) = (Timestamp(since), Timestamp(latest), format!("at {latest}"));
        Evidence { failure: Some(Failure { since, latest_at, reason, by_refusals }), ..Evidence::default() }
    }

    fn answered(at: i64) -> Evidence {
        Evidence { answered_at: Some(Timestamp(at)), ..Evidence::default() }
    }

    #[track_caller]
    fn failure_of(a: &Evidence, b: &Evidence) -> Option<Failure> {
        let joined = a.join(b);
        assert_eq!([&b.join(a), &joined.join(a), &joined.join(b)], [&joined; 3]);
        joined.failure
    }

    #[test]
    fn an_outage_outlasts_silence_and_goes_on_from_its_first_failure() {
        assert_eq!(failure_of(&failing(1, 5, false), &Evidence::default()), failing(1, 5, false).failure);
        assert_eq!(failure_of(&failing(1, 5, false), &failing(90, 95, false)), failing(1, 95, false).failure);
    }

    #[test]
    fn only_an_answer_after_its_latest_failure_ends_it() {
        assert!(failure_of(&failing(1, 5, false), &answered(4)).is_some());
        assert_eq!([5, 6].map(|at| failure_of(&failing(1, 5, false), &answered(at))), [None, None]);
        let again = Evidence { answered_at: Some(Timestamp(7)), ..failing(7, 7, false) };
        assert_eq!(failure_of(&failing(1, 5, false), &again), again.failure);
    }

    #[test]
    fn a_refusal_ends_an_outage_unless_that_consists_of_refusals() {
        let refused = Evidence { refused_at: Some(Timestamp(9)), ..Evidence::default() };
        assert_eq!([false, true].map(|kind| failure_of(&failing(1, 5, kind), &refused).is_some()), [false, true]);
    }
}
