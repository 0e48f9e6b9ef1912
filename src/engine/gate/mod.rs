//! One gate per end point grants every try on this node. The gate keeps the limits, and while the end point is down
//! lets one probe through at a time. Partitions that wait take turns.

#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, sync::Arc, task::Waker, time::Duration};

use parking_lot::Mutex;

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
/// Timers are coarser than a high rate's spacing, so tries may start this far ahead of the rate.
const BURST: Duration = Duration::from_millis(10);

pub type SharedGate = Arc<Mutex<Gate>>;

#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    pub max_in_flight: Option<usize>,
    pub spacing: Option<Duration>,
    pub down_after: Option<u32>,
}

#[derive(Debug)]
pub struct Gate {
    limits: Limits,
    paused: bool,
    down: Option<Down>,
    evidence: Evidence,
    /// First tries in a row that a broken target would explain.
    streak: u32,
    /// The error that the streak's refusals share, where only that counts against the target.
    repeated: Option<u64>,
    /// Requests that have timed out for their first time, with no answer to any other since they began.
    timeouts: u32,
    last_answer: Option<Uptime>,
    last_delivery: Timestamp,
    in_flight: usize,
    next_start: Uptime,
    probing: Option<Ticket>,
    members: BTreeMap<Ticket, Member>,
    /// In order of arrival, each with when its best candidate was last tried.
    waiting: Vec<(Ticket, Timestamp)>,
    rng: fastrand::Rng,
}

type Ticket = u64;

#[derive(Debug)]
struct Member {
    waker: Waker,
    in_flight: usize,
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

/// The gate's answer to a partition that has something to send.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Go,
    /// Ask again when woken, or at this time.
    Wait(Option<Uptime>),
}

impl Answer {
    pub fn until(self) -> Option<Uptime> {
        if let Self::Wait(until) = self { until } else { None }
    }
}

impl Gate {
    pub fn shared(limits: Limits, seed: u64) -> SharedGate {
        Arc::new(Mutex::new(Self {
            limits,
            paused: false,
            down: None,
            evidence: Evidence::default(),
            streak: 0,
            repeated: None,
            timeouts: 0,
            last_answer: None,
            last_delivery: Timestamp::ZERO,
            in_flight: 0,
            next_start: Uptime::ZERO,
            probing: None,
            members: BTreeMap::new(),
            waiting: Vec::new(),
            rng: fastrand::Rng::with_seed(seed),
        }))
    }

    pub fn down(&self) -> Option<&Down> {
        self.down.as_ref()
    }

    pub fn evidence(&self) -> &Evidence {
        &self.evidence
    }

    pub fn is_paused(&self) -> bool {
        self.paused
    }

    pub fn set_paused(&mut self, paused: bool) {
        if std::mem::replace(&mut self.paused, paused) != paused {
            self.wake_all();
        }
    }

    pub(super) fn last_delivery(&self) -> Timestamp {
        self.last_delivery
    }

    /// About how many tries the limits allow within a second.
    pub(super) fn headroom(&self) -> usize {
        let by_rate = self.limits.spacing.map(|spacing| (1.0 / spacing.as_secs_f64()).ceil() as usize);
        by_rate.into_iter().chain(self.limits.max_in_flight).min().unwrap_or(usize::MAX)
    }

    /// Ends an outage that nobody is waiting on, and says when to look again.
    pub(super) fn tick(&mut self, now: Uptime) -> Option<Uptime> {
        let down = self.down.as_mut()?;
        if self.in_flight > 0 || !self.waiting.is_empty() {
            down.wanted_at = now;
            return None;
        }
        let forgiven_at = (down.wanted_at + FORGIVEN_AFTER).max(down.asked_until);
        if now < forgiven_at {
            return Some(forgiven_at);
        }
        self.down = None;
        self.wake_all();
        None
    }

    /// A fresh message probes first, then the one tried longest ago. Otherwise it is first come, first served.
    fn first_in_line(&self) -> Option<Ticket> {
        let first = if self.down.is_some() {
            self.waiting.iter().min_by_key(|(_, tried)| *tried)
        } else {
            self.waiting.first()
        };
        first.map(|(ticket, _)| *ticket)
    }

    fn wake_first(&self) {
        if let Some(member) = self.first_in_line().and_then(|ticket| self.members.get(&ticket)) {
            member.waker.wake_by_ref();
        }
    }

    fn wake_all(&self) {
        self.members.values().for_each(|member| member.waker.wake_by_ref());
    }

    fn leave_line(&mut self, ticket: Ticket) {
        if let Some(place) = self.waiting.iter().position(|(waiting, _)| *waiting == ticket) {
            self.waiting.remove(place);
            self.wake_first();
        }
    }

    fn ask(&mut self, ticket: Ticket, tried: Timestamp, now: Uptime) -> Answer {
        let first_before = self.first_in_line();
        match self.waiting.iter_mut().find(|(waiting, _)| *waiting == ticket) {
            Some(place) => place.1 = tried,
            None => self.waiting.push((ticket, tried)),
        }
        let first = self.first_in_line();
        if first != first_before && first != Some(ticket) {
            self.wake_first();
        }
        let crowded = self.limits.max_in_flight.is_some_and(|most| self.in_flight >= most);
        if self.paused || crowded || first != Some(ticket) || (self.down.is_some() && self.probing.is_some()) {
            return Answer::Wait(None);
        }
        let probe_at = self.down.as_ref().map_or(Uptime::ZERO, |down| down.probe_at.max(down.asked_until));
        let at = self.next_start.saturating_sub(BURST).max(probe_at);
        if at <= now { Answer::Go } else { Answer::Wait(Some(at)) }
    }

    fn go_down(&mut self, reason: &str, ended: &Ended, retry_after: Option<Duration>, now: Now) {
        let starts = self.down.is_none();
        let at = now.uptime;
        let fresh = || Down {
            reason: String::new(),
            since: now,
            probe_at: at,
            backoff: FIRST_PROBE,
            asked_until: at,
            wanted_at: at,
        };
        let down = self.down.get_or_insert_with(fresh);
        if starts || ended.probe {
            down.probe_at = at + down.backoff.mul_f64(0.5 + self.rng.f64() / 2.0);
            down.backoff = down.backoff.mul_f64(1.6).min(SLOWEST_PROBE);
            reason.clone_into(&mut down.reason);
        }
        down.asked_until = down.asked_until.max(at + retry_after.unwrap_or_default().min(LONGEST_RETRY_AFTER));
        down.wanted_at = at;
        self.evidence.failure = Some(Failure {
            since: down.since.wall,
            latest_at: now.wall,
            reason: down.reason.clone(),
            by_refusals: matches!(ended.outcome, Outcome::Failed(_)),
        });
        if starts {
            self.wake_all();
        }
    }

    /// Takes in what a try says of the target. True if a refusal is put down to the target.
    fn learn(&mut self, ended: &Ended, now: Now) -> bool {
        match ended.outcome {
            Outcome::Invalid | Outcome::Skipped => {}
            Outcome::Unavailable { retry_after, .. } => self.go_down(ended.reason, ended, retry_after, now),
            Outcome::TimedOut => self.timed_out(ended, now),
            Outcome::Failed(Blame::Unclear) => return self.refused(ended, self.limits.down_after, now),
            Outcome::Failed(Blame::UnlessRepeated(error)) => {
                if self.repeated.replace(error) != Some(error) {
                    self.streak = 0;
                }
                return self.refused(ended, self.limits.down_after.map(|count| count.max(2)), now);
            }
            Outcome::Delivered | Outcome::Failed(Blame::Message) | Outcome::InProgress { .. } => {
                if ended.outcome == Outcome::Delivered {
                    self.last_delivery = now.wall;
                }
                (self.streak, self.timeouts, self.last_answer) = (0, 0, Some(now.uptime));
                (self.evidence.answered_at, self.evidence.failure) = (Some(now.wall), None);
                self.come_up(now.uptime);
            }
        }
        false
    }

    fn timed_out(&mut self, ended: &Ended, now: Now) {
        let others_were_answered = self.last_answer.is_some_and(|at| at > ended.began);
        self.timeouts = self.timeouts.saturating_add((!others_were_answered && !ended.broke_before).into());
        if self.timeouts >= TIMEOUTS_TO_GO_DOWN || self.down.is_some() {
            self.go_down(ended.reason, ended, None, now);
        }
    }

    /// True if the streak had reached `down_after` before this refusal.
    fn refused(&mut self, ended: &Ended, down_after: Option<u32>, now: Now) -> bool {
        let (down_after, before) = (down_after.unwrap_or(u32::MAX), self.streak);
        (self.streak, self.timeouts, self.last_answer) = (before.saturating_add(ended.firsts), 0, Some(now.uptime));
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
        self.go_down(&reason, ended, None, now);
        before >= down_after
    }

    fn come_up(&mut self, now: Uptime) {
        if self.down.take_if(|down| down.asked_until <= now).is_some() {
            self.wake_all();
        }
    }
}

/// One partition's use of a gate. Dropping the pass gives back whatever the pass held.
pub struct Pass {
    pub gate: SharedGate,
    ticket: Ticket,
}

/// A try that has ended.
pub struct Ended<'a> {
    pub outcome: Outcome,
    pub reason: &'a str,
    pub probe: bool,
    /// How many of its messages had neither failed nor probed before.
    pub firsts: u32,
    /// A message in the request had a timeout or a lost reply on its previous try.
    pub broke_before: bool,
    /// The try began no earlier than this.
    pub began: Uptime,
}

impl Pass {
    pub fn new(gate: &SharedGate, waker: Waker) -> Self {
        let mut locked = gate.lock();
        let ticket = locked.members.last_key_value().map_or(0, |(last, _)| last + 1);
        locked.members.insert(ticket, Member { waker, in_flight: 0 });
        Self { gate: gate.clone(), ticket }
    }

    /// Joins the line, and stays in line until `take` or `withdraw`.
    pub fn ask(&self, tried: Timestamp, now: Uptime) -> Answer {
        self.gate.lock().ask(self.ticket, tried, now)
    }

    /// Starts a try if the gate agrees, and says whether the try is a probe.
    pub fn take(&self, tried: Timestamp, now: Uptime) -> Result<bool, Option<Uptime>> {
        let mut gate = self.gate.lock();
        if let Answer::Wait(until) = gate.ask(self.ticket, tried, now) {
            return Err(until);
        }
        gate.in_flight += 1;
        gate.members.entry(self.ticket).and_modify(|member| member.in_flight += 1);
        if let Some(spacing) = gate.limits.spacing {
            gate.next_start = gate.next_start.max(now) + spacing;
        }
        let probe = gate.down.is_some();
        if probe {
            gate.probing = Some(self.ticket);
        }
        gate.leave_line(self.ticket);
        Ok(probe)
    }

    /// Whether the probe that is under way is this partition's.
    pub fn is_probing(&self) -> bool {
        self.gate.lock().probing == Some(self.ticket)
    }

    pub fn withdraw(&self) {
        self.gate.lock().leave_line(self.ticket);
    }

    /// True if a refusal is put down to the target and not to the message.
    pub fn finish(&self, ended: &Ended, now: Now) -> bool {
        let mut gate = self.gate.lock();
        gate.in_flight -= 1;
        gate.members.entry(self.ticket).and_modify(|member| member.in_flight -= 1);
        if ended.probe {
            gate.probing = None;
        }
        let excused = gate.learn(ended, now);
        gate.wake_first();
        excused
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        let mut gate = self.gate.lock();
        gate.in_flight -= gate.members.remove(&self.ticket).map_or(0, |member| member.in_flight);
        gate.probing.take_if(|prober| *prober == self.ticket);
        gate.waiting.retain(|(waiting, _)| *waiting != self.ticket);
        gate.wake_all();
    }
}
