//! What tries have shown of a target, or of one of its `isolate_by` values: whether it is down or throttled, and so
//! when the next try may start.

use std::time::Duration;

use super::throttle::Throttle;
use crate::model::{Blame, Evidence, Failure, Now, Outcome, Timestamp, Uptime};

const FIRST_PROBE: Duration = Duration::from_millis(50);
const SLOWEST_PROBE: Duration = Duration::from_secs(10);
/// While a target refuses one untried message after another, good ones may be waiting behind those.
const SLOWEST_FRESH_PROBE: Duration = Duration::from_secs(1);
/// One message that times out may just be slow.
const TIMEOUTS_TO_GO_DOWN: u32 = 2;
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);
/// With nothing to send for this long, the next messages go at full speed. Status goes by the [`Evidence`], which stays.
const FORGIVEN_AFTER: Duration = Duration::from_secs(2);

/// A partition's place at a gate.
pub type Ticket = u64;

#[derive(Debug, Default)]
pub struct Circuit {
    pub down: Option<Down>,
    pub evidence: Evidence,
    pub deliveries: Deliveries,
    pub throttle: Throttle,
    pub probing: Option<Ticket>,
    /// First tries in a row that a broken target would explain.
    streak: u32,
    /// The error that the streak's refusals share, where only that counts against the target.
    repeated: Option<u64>,
    /// Requests that have timed out for their first time, with no answer to any other since they began.
    timeouts: u32,
    last_answer: Option<Uptime>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Deliveries {
    pub latest: Timestamp,
    /// Of a message that had found the target unavailable before.
    pub latest_recovery: Timestamp,
}

#[derive(Debug)]
pub struct Down {
    pub reason: String,
    pub since: Now,
    probe_at: Uptime,
    backoff: Duration,
    /// What `Retry-After` asked for. No success cuts that wait short.
    asked_until: Uptime,
    wanted_at: Uptime,
}

/// A try that has ended.
#[derive(Clone, Copy)]
pub struct Ended<'a> {
    pub outcome: Outcome,
    pub reason: &'a str,
    /// How many of its messages had neither failed nor probed before.
    pub firsts: u32,
    /// A message in the request had a timeout or a lost reply on its previous try.
    pub broke_before: bool,
    /// Its first message found the target unavailable on its previous try.
    pub was_set_back: bool,
    /// The target has delivered others since then, so this outcome is about the message.
    pub is_singled_out: bool,
}

/// An ended try as one circuit takes it.
pub struct Lesson<'a> {
    pub ended: Ended<'a>,
    pub is_probe: bool,
    pub began: Uptime,
    pub down_after: Option<u32>,
    /// From a half to one. The wait for the next probe is multiplied by it.
    pub jitter: f64,
    pub now: Now,
}

impl Circuit {
    /// When the next try may start. `None` while a probe is under way.
    pub fn ready_at(&self) -> Option<Uptime> {
        match &self.down {
            Some(_) if self.probing.is_some() => None,
            Some(down) => Some(down.probe_at.max(down.asked_until).max(self.throttle.ready_at())),
            None => Some(self.throttle.ready_at()),
        }
    }

    /// True if the try is a probe.
    pub fn start(&mut self, ticket: Ticket, now: Uptime) -> bool {
        self.throttle.started(now);
        if self.down.is_some() {
            self.probing = Some(ticket);
        }
        self.down.is_some()
    }

    /// Ends an outage that nobody is waiting on, or says when to look again.
    pub fn forgive(&mut self, is_wanted: bool, now: Uptime) -> Option<Uptime> {
        let down = self.down.as_mut()?;
        if is_wanted {
            down.wanted_at = now;
            return None;
        }
        let forgiven_at = (down.wanted_at + FORGIVEN_AFTER).max(down.asked_until);
        self.down.take_if(|_| now >= forgiven_at).is_none().then_some(forgiven_at)
    }

    /// Takes in what a try says of the target. True if a refusal is put down to the target.
    pub fn learn(&mut self, lesson: &Lesson) -> bool {
        let Lesson { ended, down_after, now, .. } = *lesson;
        match ended.outcome {
            Outcome::Invalid | Outcome::Skipped => {}
            Outcome::Unavailable { retry_after: None, .. } if ended.is_singled_out && self.down.is_none() => {}
            Outcome::Unavailable { retry_after, .. } => self.go_down(ended.reason, retry_after, lesson),
            Outcome::Throttled { retry_after } => {
                self.evidence.throttled_at = Some(now.wall);
                if self.throttle.rejected(lesson.began, retry_after, now.uptime) || self.down.is_some() {
                    self.go_down(ended.reason, retry_after, lesson);
                }
            }
            Outcome::TimedOut => self.timed_out(lesson),
            Outcome::Failed(Blame::Unclear) => return self.refused(down_after, lesson),
            Outcome::Failed(Blame::UnlessRepeated(error)) => {
                if self.repeated.replace(error) != Some(error) {
                    self.streak = 0;
                }
                return self.refused(down_after.map(|count| count.max(2)), lesson);
            }
            Outcome::Delivered | Outcome::Failed(Blame::Message) | Outcome::InProgress { .. } => {
                if ended.outcome == Outcome::Delivered {
                    self.deliveries.latest = now.wall;
                    if ended.was_set_back {
                        self.deliveries.latest_recovery = now.wall;
                    }
                }
                self.answered(0, now.uptime);
                (self.evidence.answered_at, self.evidence.failure) = (Some(now.wall), None);
                self.come_up(now.uptime);
            }
        }
        false
    }

    fn answered(&mut self, streak: u32, now: Uptime) {
        (self.streak, self.timeouts, self.last_answer) = (streak, 0, Some(now));
        self.throttle.accepted(now);
    }

    fn go_down(&mut self, reason: &str, retry_after: Option<Duration>, lesson: &Lesson) {
        let (starts, now, at) = (self.down.is_none(), lesson.now, lesson.now.uptime);
        let fresh = || Down {
            reason: String::new(),
            since: now,
            probe_at: at,
            backoff: FIRST_PROBE,
            asked_until: at,
            wanted_at: at,
        };
        let down = self.down.get_or_insert_with(fresh);
        if starts || lesson.is_probe {
            down.probe_at = at + down.backoff.mul_f64(lesson.jitter);
            down.backoff = down.backoff.mul_f64(1.6).min(SLOWEST_PROBE);
            reason.clone_into(&mut down.reason);
        }
        down.asked_until = down.asked_until.max(at + retry_after.unwrap_or_default().min(LONGEST_RETRY_AFTER));
        down.wanted_at = at;
        self.evidence.failure = Some(Failure {
            since: down.since.wall,
            latest_at: now.wall,
            reason: down.reason.clone(),
            by_refusals: matches!(lesson.ended.outcome, Outcome::Failed(_)),
        });
    }

    fn timed_out(&mut self, lesson: &Lesson) {
        let others_were_answered = self.last_answer.is_some_and(|at| at > lesson.began);
        self.timeouts = self.timeouts.saturating_add((!others_were_answered && !lesson.ended.broke_before).into());
        if self.timeouts >= TIMEOUTS_TO_GO_DOWN || self.down.is_some() {
            self.go_down(lesson.ended.reason, None, lesson);
        }
    }

    /// True if the streak had reached `down_after` before this refusal.
    fn refused(&mut self, down_after: Option<u32>, lesson: &Lesson) -> bool {
        let (down_after, before, Lesson { ended, now, .. }) = (down_after.unwrap_or(u32::MAX), self.streak, lesson);
        self.answered(before.saturating_add(ended.firsts), now.uptime);
        if self.streak < down_after {
            self.evidence.refused_at = Some(now.wall);
            self.evidence.failure.take_if(|failure| !failure.by_refusals);
            self.come_up(now.uptime);
            return false;
        }
        if let Some(down) = self.down.as_mut().filter(|_| ended.firsts > 0) {
            down.backoff = down.backoff.min(SLOWEST_FRESH_PROBE);
        }
        let reason = format!("it refused {down_after} messages in a row, the latest with {}", ended.reason);
        self.go_down(&reason, None, lesson);
        before >= down_after
    }

    fn come_up(&mut self, now: Uptime) {
        self.down.take_if(|down| down.asked_until <= now);
    }
}
