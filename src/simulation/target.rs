//! How the simulated targets answer.

use std::time::Duration;

use fastrand::Rng;

use super::scenario::{Millis, TIMEOUT};
use crate::model::{Blame, Outcome};

/// What is wrong with a message until it is edited.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nature {
    Good,
    /// Refused half the time.
    Fickle,
    Refused,
    /// Refused in the way that a broken target refuses everything.
    Crashes,
    Hangs,
    /// Refused with an error that other messages get too.
    SameError,
    /// Meets a conflict half the time.
    Conflicts,
    Invalid,
}

impl Nature {
    pub const TROUBLE: [Self; 7] =
        [Self::Fickle, Self::Refused, Self::Crashes, Self::Hangs, Self::SameError, Self::Conflicts, Self::Invalid];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    Up,
    Away,
    Hanging,
    Throttling,
    Broken,
}

/// The outcome of a try, and how long it takes.
pub fn answer(health: Health, nature: Nature, rng: &mut Rng) -> (Outcome, Millis) {
    let unavailable = |broke, retry_after| Outcome::Unavailable { broke, retry_after };
    let outcome = match (health, nature) {
        (_, Nature::Invalid) => return (Outcome::Invalid, 0),
        (Health::Away, _) => unavailable(false, None),
        (Health::Throttling, _) if rng.u8(..5) > 0 => {
            let retry_after = rng.bool().then_some(Duration::from_millis(300));
            if rng.bool() { Outcome::Throttled { retry_after } } else { unavailable(false, retry_after) }
        }
        (Health::Hanging, _) | (_, Nature::Hangs) => {
            let outcome = if rng.bool() { Outcome::TimedOut } else { unavailable(true, None) };
            return (outcome, TIMEOUT.as_millis() as Millis);
        }
        (Health::Broken, _) | (_, Nature::Crashes) => Outcome::Failed(Blame::Unclear),
        (_, Nature::Refused) => Outcome::Failed(Blame::Message),
        (_, Nature::Fickle) if rng.bool() => Outcome::Failed(Blame::Message),
        (_, Nature::SameError) => Outcome::Failed(Blame::UnlessRepeated(1)),
        (_, Nature::Conflicts) if rng.bool() => Outcome::InProgress { stated: rng.bool() },
        (_, Nature::Good | Nature::Fickle | Nature::Conflicts) => Outcome::Delivered,
    };
    (outcome, if rng.u8(..6) == 0 { rng.u64(..350) } else { rng.u64(..20) })
}
