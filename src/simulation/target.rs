//! How the simulated targets answer.

use std::time::Duration;

use fastrand::Rng;

use super::scenario::{Millis, TIMEOUT};
use crate::model::Outcome;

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
    Invalid,
}

impl Nature {
    pub const TROUBLE: [Self; 5] = [Self::Fickle, Self::Refused, Self::Crashes, Self::Hangs, Self::Invalid];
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
            unavailable(false, rng.bool().then_some(Duration::from_millis(300)))
        }
        (Health::Hanging, _) | (_, Nature::Hangs) => return (unavailable(true, None), TIMEOUT.as_millis() as Millis),
        (Health::Broken, _) | (_, Nature::Crashes) => Outcome::Failed { suspect: true },
        (_, Nature::Refused) => Outcome::Failed { suspect: false },
        (_, Nature::Fickle) if rng.bool() => Outcome::Failed { suspect: false },
        (_, Nature::Good | Nature::Fickle) => Outcome::Delivered,
    };
    (outcome, if rng.u8(..6) == 0 { rng.u64(..350) } else { rng.u64(..20) })
}
