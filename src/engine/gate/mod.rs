//! One gate per end point grants every try on this node. The gate keeps the limits, finds the target's pace, and while
//! the end point is down lets one probe through at a time. Partitions that wait take turns.

mod auto_limit;
mod circuit;
mod isolation;
mod limits;
#[cfg(test)]
mod tests;
mod throttle;

use std::{collections::BTreeMap, sync::Arc, task::Waker, time::Duration};

use parking_lot::Mutex;

use self::{
    auto_limit::AutoLimit,
    circuit::{Circuit, Down, Lesson, Ticket},
    isolation::Isolation,
    limits::Present,
};
pub use self::{
    circuit::{Deliveries, Ended},
    isolation::Admission,
    limits::{Limits, MaxInFlight, Shut},
};
use crate::model::{Evidence, IsolatedValue, Now, Outcome, OutcomeKind, Pace, Timestamp, Uptime, ValueTrouble};

/// Timers are coarser than a high rate's spacing, so tries may start this far ahead of the rate.
const BURST: Duration = Duration::from_millis(10);
/// The wall clock may jump, so no wait for a time of day is longer.
const CLOCK_LOOK: Duration = Duration::from_secs(30);

pub type SharedGate = Arc<Mutex<Gate>>;

#[derive(Debug)]
pub struct Gate {
    limits: Limits,
    /// An operator's, with its end if it has one.
    pause: Option<Option<Timestamp>>,
    present: Present,
    whole: Circuit,
    isolation: Isolation,
    auto: AutoLimit,
    in_flight: usize,
    next_start: Uptime,
    members: BTreeMap<Ticket, Member>,
    /// In order of arrival, each with when its best candidate was last tried.
    waiting: Vec<(Ticket, Timestamp)>,
    /// Those that wait for an isolated value.
    watching: Vec<Ticket>,
    /// Since it was last taken.
    pace: Pace,
    rng: fastrand::Rng,
}

#[derive(Debug)]
struct Member {
    waker: Waker,
    in_flight: usize,
    /// Those of its tries that have an isolated value.
    isolated: Vec<(IsolatedValue, Grant)>,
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

/// A try that may start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Grant {
    pub began: Uptime,
    probes_endpoint: bool,
    probes_value: bool,
    /// With this one: at the gate, and of its isolated value.
    in_flight: (u32, u32),
}

impl Grant {
    pub fn is_probe(self) -> bool {
        self.probes_endpoint || self.probes_value
    }
}

impl Gate {
    pub fn shared(limits: Limits, seed: u64) -> SharedGate {
        let (pause, present, whole, isolation, auto, in_flight, next_start, members, waiting, watching, pace) =
            Default::default();
        let rng = fastrand::Rng::with_seed(seed);
        Arc::new(Mutex::new(Self {
            limits,
            pause,
            present,
            whole,
            isolation,
            auto,
            in_flight,
            next_start,
            members,
            waiting,
            watching,
            pace,
            rng,
        }))
    }

    pub fn down(&self) -> Option<&Down> {
        self.whole.down.as_ref()
    }

    pub fn evidence(&self) -> &Evidence {
        &self.whole.evidence
    }

    /// As of the latest [`Self::observe`].
    pub fn shut(&self) -> Option<Shut> {
        self.present.shut
    }

    /// `Some` pauses it, until a time if one is given.
    pub fn set_pause(&mut self, pause: Option<Option<Timestamp>>, now: Timestamp) {
        if std::mem::replace(&mut self.pause, pause) != pause {
            self.renew_present(now);
        }
    }

    pub fn pause(&self) -> Option<Option<Timestamp>> {
        self.pause
    }

    /// Applies the limits of this time, and says when to do so again.
    pub fn observe(&mut self, now: Now) -> Option<Uptime> {
        if !self.present.stands_at(now.wall) {
            self.renew_present(now.wall);
        }
        self.present.changes_at.map(|at| now.uptime_at(at).min(now.uptime + CLOCK_LOOK))
    }

    fn renew_present(&mut self, now: Timestamp) {
        self.present = Present::new(&self.limits, self.pause, now);
        // After the window the first messages find out afresh.
        self.whole.down.take_if(|_| matches!(self.present.shut, Some(Shut::Closed(_))));
        self.wake_all();
    }

    /// Those of the isolated value, if there is one.
    pub(super) fn deliveries(&self, value: Option<&IsolatedValue>) -> Deliveries {
        value.and_then(|value| self.isolation.circuit(value)).unwrap_or(&self.whole).deliveries
    }

    /// Whether the end point is down, or this value of it.
    pub(super) fn is_down_for(&self, value: Option<&IsolatedValue>) -> bool {
        self.down().is_some()
            || value.and_then(|value| self.isolation.circuit(value)).is_some_and(|it| it.down.is_some())
    }

    pub fn troubled_values(&mut self, now: Timestamp) -> Vec<ValueTrouble> {
        self.isolation.troubles(ValueTrouble::MOST_NAMED, now)
    }

    /// What has happened since the last call.
    pub fn take_pace(&mut self) -> Pace {
        let fresh = Pace { in_flight: self.in_flight as u32, ..Pace::default() };
        let (limit, rate) = (self.limit().map(|limit| limit as u32).max(self.pace.limit), self.whole.throttle.rate());
        Pace { limit, rate: rate.map(|rate| rate.ceil() as u32), ..std::mem::replace(&mut self.pace, fresh) }
    }

    fn limit(&self) -> Option<usize> {
        let is_auto = self.present.max_in_flight == MaxInFlight::Auto;
        self.present.max_in_flight.fixed().or(is_auto.then(|| self.auto.limit()))
    }

    /// About how many tries the limits allow within a second.
    pub(super) fn headroom(&self) -> usize {
        let rates = self.limits.spacing.map(|spacing| 1.0 / spacing.as_secs_f64()).into_iter();
        let by_rate = rates.chain(self.whole.throttle.rate()).map(|rate| rate.ceil() as usize);
        // An automatic limit rises only while more is waiting.
        let by_count = self.present.max_in_flight.fixed().or(self.limit().map(|limit| 2 * limit));
        by_rate.chain(by_count).min().unwrap_or(usize::MAX)
    }

    /// Ends an outage that nobody is waiting on, and says when to look again.
    pub(super) fn tick(&mut self, now: Uptime) -> Option<Uptime> {
        self.down()?;
        let look_again = self.whole.forgive(self.in_flight > 0 || !self.waiting.is_empty(), now);
        if self.down().is_none() {
            self.wake_all();
        }
        look_again
    }

    /// A fresh message probes first, then the one tried longest ago. Otherwise it is first come, first served.
    fn first_in_line(&self) -> Option<Ticket> {
        let first = if self.down().is_some() {
            self.waiting.iter().min_by_key(|(_, tried)| *tried)
        } else {
            self.waiting.first()
        };
        first.map(|(ticket, _)| *ticket)
    }

    fn wake(&self, ticket: Ticket) {
        self.members.get(&ticket).inspect(|member| member.waker.wake_by_ref());
    }

    fn wake_first(&self) {
        self.first_in_line().inspect(|ticket| self.wake(*ticket));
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

    /// The tries that count against the limit, and when that may change by itself. An automatic limit is about the
    /// whole target, so it leaves out the tries of an isolated value that is silent.
    fn counted(&self, now: Uptime) -> (usize, Option<Uptime>) {
        if self.present.max_in_flight != MaxInFlight::Auto {
            return (self.in_flight, None);
        }
        let grants = self.members.values().flat_map(|member| &member.isolated).map(|(_, grant)| grant);
        let silent_at =
            grants.map(|grant| if grant.probes_value { now } else { grant.began + self.isolation.silence() });
        let silent = silent_at.clone().filter(|at| *at <= now).count();
        (self.in_flight - silent, silent_at.filter(|at| *at > now).min())
    }

    fn ask(&mut self, ticket: Ticket, tried: Timestamp, now: Now) -> Answer {
        self.observe(now);
        let first_before = self.first_in_line();
        match self.waiting.iter_mut().find(|(waiting, _)| *waiting == ticket) {
            Some(place) => place.1 = tried,
            None => self.waiting.push((ticket, tried)),
        }
        let first = self.first_in_line();
        if first != first_before && first != Some(ticket) {
            self.wake_first();
        }
        let Some(ready_at) = self.whole.ready_at().filter(|_| self.shut().is_none() && first == Some(ticket)) else {
            return Answer::Wait(None);
        };
        if let Some(limit) = self.limit().filter(|limit| self.in_flight >= *limit)
            && let (counted, changes_at) = self.counted(now.uptime)
            && counted >= limit
        {
            return Answer::Wait(changes_at);
        }
        let at = self.next_start.saturating_sub(BURST).max(ready_at);
        if at <= now.uptime { Answer::Go } else { Answer::Wait(Some(at)) }
    }

    fn admits(&mut self, ticket: Ticket, value: &IsolatedValue, places: usize, now: Uptime) -> Admission {
        let admission = self.isolation.admits(value, places, now);
        if !matches!(admission, Admission::Open | Admission::Probe) && !self.watching.contains(&ticket) {
            self.watching.push(ticket);
        }
        admission
    }

    fn start(&mut self, ticket: Ticket, value: Option<&IsolatedValue>, now: Uptime) -> Grant {
        self.in_flight += 1;
        self.pace.in_flight = self.pace.in_flight.max(self.in_flight as u32);
        self.pace.limit = self.pace.limit.max(self.limit().map(|limit| limit as u32));
        if let Some(spacing) = self.limits.spacing {
            self.next_start = self.next_start.max(now) + spacing;
        }
        let (probes_value, of_value) = value.map(|value| self.isolation.start(value, ticket, now)).unwrap_or_default();
        let at_gate = if value.is_some() { self.counted(now).0 } else { self.in_flight };
        let (probes_endpoint, in_flight) = (self.whole.start(ticket, now), (at_gate as u32, of_value as u32));
        let grant = Grant { began: now, probes_endpoint, probes_value, in_flight };
        if let Some(member) = self.members.get_mut(&ticket) {
            member.in_flight += 1;
            member.isolated.extend(value.map(|value| (value.clone(), grant)));
        }
        self.leave_line(ticket);
        grant
    }

    /// True if a refusal is put down to the target.
    fn learn(&mut self, grant: Grant, value: Option<&IsolatedValue>, ended: Ended, now: Now) -> bool {
        let (began, down_after, jitter) = (grant.began, self.limits.down_after, 0.5 + self.rng.f64() / 2.0);
        let lesson = Lesson { ended, is_probe: grant.probes_value, began, down_after, jitter, now };
        let is_answer = matches!(ended.outcome.kind(), OutcomeKind::Delivered | OutcomeKind::Failed);
        self.pace.count(is_answer.then(|| now.uptime.saturating_sub(began)), ended.outcome);
        // A try that was under way when the window began is expected to fail.
        if matches!(self.shut(), Some(Shut::Closed(_))) && ended.outcome.kind() == OutcomeKind::Unavailable {
            return false;
        }
        let (excused, speaks_for_all) =
            value.map_or((false, true), |value| self.isolation.learn(value, grant.in_flight.1 as usize, &lesson));
        if !speaks_for_all && !grant.probes_endpoint {
            return excused;
        }
        if self.present.max_in_flight == MaxInFlight::Auto && !grant.is_probe() {
            match ended.outcome {
                Outcome::TimedOut if !ended.broke_before => self.auto.timed_out(began, now.uptime),
                Outcome::Delivered => self.auto.replied(began, grant.in_flight.0 as usize, now.uptime),
                _ => {}
            }
        }
        let was_down = self.down().is_some();
        let excused = self.whole.learn(&Lesson { is_probe: grant.probes_endpoint, ..lesson }) || excused;
        if was_down != self.down().is_some() {
            self.wake_all();
        }
        excused
    }
}

/// One partition's use of a gate. Dropping the pass gives back whatever the pass held.
pub struct Pass {
    pub gate: SharedGate,
    ticket: Ticket,
    /// The partition's `concurrency`.
    places: usize,
}

impl Pass {
    pub fn new(gate: &SharedGate, places: usize, waker: Waker) -> Self {
        let mut locked = gate.lock();
        let ticket = locked.members.last_key_value().map_or(0, |(last, _)| last + 1);
        locked.members.insert(ticket, Member { waker, in_flight: 0, isolated: Vec::new() });
        Self { gate: gate.clone(), ticket, places }
    }

    /// Joins the line, and stays in line until `take` or `withdraw`.
    pub fn ask(&self, tried: Timestamp, now: Now) -> Answer {
        self.gate.lock().ask(self.ticket, tried, now)
    }

    /// If the value may not be tried, the partition is woken when that may have changed.
    pub fn admits(&self, value: &IsolatedValue, now: Uptime) -> Admission {
        self.gate.lock().admits(self.ticket, value, self.places, now)
    }

    /// Starts a try if the gate agrees.
    pub fn take(&self, tried: Timestamp, value: Option<&IsolatedValue>, now: Now) -> Result<Grant, Option<Uptime>> {
        let mut gate = self.gate.lock();
        // Another partition may have taken the value's place since this one asked. It then chooses another message.
        if let Some(Admission::Busy(_) | Admission::Troubled(_)) =
            value.map(|value| gate.admits(self.ticket, value, self.places, now.uptime))
        {
            return Err(Some(now.uptime));
        }
        match gate.ask(self.ticket, tried, now) {
            Answer::Wait(until) => Err(until),
            Answer::Go => Ok(gate.start(self.ticket, value, now.uptime)),
        }
    }

    /// Whether the probe that is under way is this partition's.
    pub fn is_probing(&self) -> bool {
        self.gate.lock().whole.probing == Some(self.ticket)
    }

    pub fn withdraw(&self) {
        self.gate.lock().leave_line(self.ticket);
    }

    /// True if a refusal is put down to the target and not to the message.
    pub fn finish(&self, grant: Grant, value: Option<&IsolatedValue>, ended: Ended, now: Now) -> bool {
        let mut gate = self.gate.lock();
        gate.in_flight -= 1;
        if let Some(member) = gate.members.get_mut(&self.ticket) {
            member.in_flight -= 1;
            let place = member.isolated.iter().position(|(other, granted)| (Some(other), *granted) == (value, grant));
            place.into_iter().for_each(|place| _ = member.isolated.swap_remove(place));
        }
        gate.whole.probing.take_if(|_| grant.probes_endpoint);
        value.inspect(|value| gate.isolation.end(value, grant.probes_value));
        let excused = gate.learn(grant, value, ended, now);
        gate.wake_first();
        std::mem::take(&mut gate.watching).into_iter().for_each(|ticket| gate.wake(ticket));
        excused
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        let mut gate = self.gate.lock();
        if let Some(member) = gate.members.remove(&self.ticket) {
            gate.in_flight -= member.in_flight;
            member.isolated.iter().for_each(|(value, grant)| gate.isolation.end(value, grant.probes_value));
        }
        gate.whole.probing.take_if(|prober| *prober == self.ticket);
        gate.waiting.retain(|(waiting, _)| *waiting != self.ticket);
        gate.wake_all();
    }
}
