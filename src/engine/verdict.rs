//! What an outcome means for its message.

use std::time::Duration;

use super::Policy;
use crate::model::{Outcome, Standing, Status, Timestamp};

/// Timeouts in a row after which a message is taken to be what breaks its target.
pub const BREAKS_TO_FAIL: u32 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Delivered,
    /// Uses a try.
    Failed,
    /// Uses a try and goes to `hold` whatever is left.
    Hold,
    /// Not the message's fault. It is sent again as it stands.
    Again,
    /// Refused by a target that seems to refuse everything. It makes way for another probe, and uses no try.
    Excused,
}

/// Whether this timeout or lost reply is the message's own doing: it has had enough of them in a row, and the end
/// point has delivered something else since its last one.
pub fn breaks_its_target(standing: &Standing, last_delivery: Timestamp) -> bool {
    standing.breaks + 1 >= BREAKS_TO_FAIL && last_delivery > standing.due_at
}

pub fn judge(outcome: Outcome, excused: bool, hold_on_timeout: bool) -> Verdict {
    match outcome {
        Outcome::Delivered | Outcome::Skipped => Verdict::Delivered,
        Outcome::Failed { .. } if excused => Verdict::Excused,
        Outcome::Failed { .. } => Verdict::Failed,
        Outcome::Invalid => Verdict::Hold,
        Outcome::Unavailable { broke: true, .. } if hold_on_timeout => Verdict::Hold,
        Outcome::Unavailable { .. } => Verdict::Again,
    }
}

pub fn apply(verdict: Verdict, standing: &mut Standing, policy: &Policy, now: Timestamp, rng: &mut fastrand::Rng) {
    standing.due_at = now;
    match verdict {
        Verdict::Delivered => standing.status = Status::Delivered,
        Verdict::Again | Verdict::Excused => {}
        Verdict::Failed | Verdict::Hold => {
            standing.tries = standing.tries.saturating_add(1);
            if verdict == Verdict::Hold || policy.max_try_count.is_some_and(|most| standing.tries >= most) {
                standing.status = Status::Hold;
            } else {
                standing.status = Status::Retry;
                standing.due_at = now + backoff(&policy.retry_backoff, standing.tries, rng);
            }
        }
    }
}

/// The jitter only adds, so that a configured wait is never cut short.
fn backoff(steps: &[Duration], tries: u32, rng: &mut fastrand::Rng) -> Duration {
    let step = steps.get(tries as usize - 1).or(steps.last()).copied().unwrap_or_default();
    step.mul_f64(1.0 + 0.2 * rng.f64())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn backoff_follows_its_steps_repeats_the_last_and_adds_at_most_a_fifth() {
        let mut rng = fastrand::Rng::with_seed(1);
        let steps = [Duration::from_secs(1), Duration::from_secs(10)];
        for (tries, step) in [(1, 1.0), (2, 10.0), (3, 10.0), (900, 10.0)] {
            for _ in 0..100 {
                assert!((step..=step * 1.2).contains(&backoff(&steps, tries, &mut rng).as_secs_f64()));
            }
        }
    }
}
