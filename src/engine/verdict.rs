//! What an outcome means for its message.

use std::time::Duration;

use super::gate::Deliveries;
use crate::model::{Blame, Outcome, Retries, RuleOutcome, Ruling, Standing, Status, Timestamp};

/// Timeouts in a row after which a message is taken to be what breaks its target.
pub const BREAKS_TO_FAIL: u32 = 5;
/// The same while the end point is down on the evidence of other messages too.
const TIMEOUTS_TO_FAIL_WHILE_DOWN: u32 = 20;
/// Tries in a row that end in doubt, after which waiting for an earlier try uses tries.
const WAITS_TO_FAIL: u32 = 12;
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const FIRST_SETBACK_WAIT: Duration = Duration::from_millis(250);
const LONGEST_SETBACK_WAIT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Delivered,
    /// Uses a try.
    Failed,
    /// Uses a try and goes to `hold` whatever is left.
    Hold,
    /// Not the message's fault. The message is sent again as it stands.
    Again,
    /// Refused by a target that seems to refuse everything. The message makes way for another probe, and uses no try.
    Excused,
    /// An earlier try may still be running. The message is parked for a while, and uses no try.
    Later,
    /// A rule ends the message as delivered or deleted. It is parked in that status, which leaves a trace of why.
    Resolved(Status),
}

/// Whether this timeout or lost reply is the message's own doing: the message has had enough of them in a row, and the
/// end point has delivered something else since the previous one.
pub fn breaks_its_target(standing: &Standing, last_delivery: Timestamp) -> bool {
    standing.breaks + 1 >= BREAKS_TO_FAIL && last_delivery > standing.due_at
}

/// How long a message waits by itself after this many setbacks. After one, the gate alone decides.
pub fn setback_wait(setbacks: u32) -> Duration {
    let tripled = |times| FIRST_SETBACK_WAIT.saturating_mul(3u32.saturating_pow(times)).min(LONGEST_SETBACK_WAIT);
    setbacks.checked_sub(2).map_or(Duration::ZERO, tripled)
}

/// Whether another setback is about this message: since the previous one the target has delivered others, and none of
/// those had been set back, as some would be if it failed at random.
pub fn is_singled_out(standing: &Standing, deliveries: Deliveries) -> bool {
    let previous = standing.due_at - setback_wait(standing.setbacks);
    standing.setbacks > 0 && deliveries.latest > previous && deliveries.latest_recovery <= previous
}

/// Counts the setbacks in a row, and gives the message's own wait.
pub fn count_setback(outcome: Outcome, is_singled_out: bool, standing: &mut Standing) -> Duration {
    let counted = standing.setbacks.saturating_add(is_singled_out.into()).max(1);
    standing.setbacks = if outcome.is_setback() { counted } else { 0 };
    // A longer wait is kept by the gate, for all messages.
    let asked = if let Outcome::Throttled { retry_after } = outcome { retry_after } else { None };
    setback_wait(standing.setbacks).max(asked.filter(|wait| *wait <= Duration::from_secs(1)).unwrap_or_default())
}

/// Each timeout may have been applied, so their number is bounded even with no other message to compare with.
pub fn has_timed_out_too_often(standing: &Standing, is_down: bool) -> bool {
    standing.breaks + 1 >= if is_down { TIMEOUTS_TO_FAIL_WHILE_DOWN } else { BREAKS_TO_FAIL }
}

/// A conflict that names no cause is with an earlier try only if the previous try ended in doubt.
pub fn given_history(outcome: Outcome, standing: &Standing) -> Outcome {
    match outcome {
        Outcome::InProgress { stated: false } if standing.breaks == 0 => Outcome::Failed(Blame::Message),
        other => other,
    }
}

pub fn judge(outcome: Outcome, excused: bool, hold_on_timeout: bool) -> Verdict {
    match outcome {
        Outcome::Delivered | Outcome::Skipped => Verdict::Delivered,
        Outcome::Failed(_) if excused => Verdict::Excused,
        Outcome::Failed(_) => Verdict::Failed,
        Outcome::Invalid => Verdict::Hold,
        Outcome::InProgress { .. } => Verdict::Later,
        _ if outcome.broke() && hold_on_timeout => Verdict::Hold,
        Outcome::Unavailable { .. } | Outcome::Throttled { .. } | Outcome::TimedOut => Verdict::Again,
    }
}

/// Counts the tries in a row that left the message's fate in doubt, and gives the verdict that stands after that.
pub fn count_doubt(outcome: Outcome, verdict: Verdict, standing: &mut Standing) -> Verdict {
    let in_doubt = outcome.broke() || matches!(outcome, Outcome::InProgress { .. });
    standing.breaks = if in_doubt { standing.breaks.saturating_add(1) } else { 0 };
    if verdict == Verdict::Later && standing.breaks >= WAITS_TO_FAIL { Verdict::Failed } else { verdict }
}

/// A rule speaks only of a try that counts against the message.
pub fn overrule(verdict: Verdict, ruling: &Ruling) -> Verdict {
    match ruling.outcome {
        _ if !matches!(verdict, Verdict::Failed | Verdict::Hold) => verdict,
        Some(RuleOutcome::Retry) => Verdict::Failed,
        Some(RuleOutcome::Hold) => Verdict::Hold,
        Some(RuleOutcome::Delivered) => Verdict::Resolved(Status::Delivered),
        Some(RuleOutcome::Delete) => Verdict::Resolved(Status::Deleted),
        None if ruling.is_corrected => Verdict::Failed,
        None | Some(RuleOutcome::Unavailable) => verdict,
    }
}

pub fn apply(
    verdict: Verdict,
    standing: &mut Standing,
    (retries, ruling): (&Retries, &Ruling),
    now: Timestamp,
    rng: &mut fastrand::Rng,
) {
    standing.due_at = now;
    match verdict {
        Verdict::Delivered => standing.status = Status::Delivered,
        Verdict::Resolved(status) => (standing.status, standing.tries) = (status, standing.tries.saturating_add(1)),
        Verdict::Again | Verdict::Excused => {}
        Verdict::Later => {
            let doubling = Duration::from_millis(500) * 2u32.saturating_pow(standing.breaks);
            (standing.status, standing.due_at) = (Status::Retry, now + doubling.min(LONGEST_WAIT));
        }
        Verdict::Failed | Verdict::Hold => {
            standing.tries = standing.tries.saturating_add(1);
            let most = ruling.max_try_count.unwrap_or(retries.max_try_count).filter(|_| !ruling.is_corrected);
            // What was wrong has been corrected, so there is nothing to wait for.
            let usual = if ruling.is_corrected { &[][..] } else { &retries.backoff };
            if verdict == Verdict::Hold || most.is_some_and(|most| standing.tries >= most) {
                standing.status = Status::Hold;
            } else {
                standing.status = Status::Retry;
                standing.due_at = now + backoff(ruling.retry_backoff.as_deref().unwrap_or(usual), standing.tries, rng);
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
