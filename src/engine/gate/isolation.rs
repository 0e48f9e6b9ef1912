//! Keeps the values of an end point's `isolate_by` from hurting each other. Each has its own circuit, and may have one
//! more try in flight than it lately had answered, so that one which hangs keeps only the places that it held.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::circuit::{Circuit, Lesson, Ticket};
use crate::model::{Blame, IsolatedValue, Outcome, Timestamp, Uptime, ValueTrouble};

/// Beyond this many values, those that are least needed are forgotten. Their next tries find out again.
const MOST_VALUES: usize = 10_000;
/// This many values that fail in a row, or are throttled within a second, speak for the whole end point.
const VALUES_FOR_ALL: u32 = 5;
/// A value is slow if its replies take this many times as long as is usual, and silent after that and a second.
const SLOW_FACTOR: f64 = 4.0;
const LEAST_SILENCE: Duration = Duration::from_secs(1);
/// A value that is down and has not been tried for this long has nothing waiting for it.
const TROUBLE_SHOWN: Duration = Duration::from_secs(15 * 60);

#[derive(Debug, Default)]
pub struct Isolation {
    values: BTreeMap<IsolatedValue, Value>,
    /// Those that are down, or have been throttled since they were last looked at.
    troubled: BTreeSet<IsolatedValue>,
    /// Values that have begun to fail since any was answered.
    failing: u32,
    /// Values that have begun to be throttled since a time.
    throttled: (Uptime, u32),
    /// In seconds, over all values.
    usual_reply: f64,
}

#[derive(Debug, Default)]
struct Value {
    circuit: Circuit,
    in_flight: usize,
    /// The tries that it may have in flight beyond one.
    extra: usize,
    is_slow: bool,
    is_failing: bool,
    /// When a try last ended, or began with none under way.
    heard_at: Uptime,
}

/// Whether a try for a value may start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    Open,
    Probe,
    /// It has all its tries in flight. With no answer by this time, it is troubled.
    Busy(Uptime),
    /// It is down, throttled, slow or silent. Ask again when woken, or at this time.
    Troubled(Option<Uptime>),
}

impl Isolation {
    pub fn circuit(&self, value: &IsolatedValue) -> Option<&Circuit> {
        Some(&self.values.get(value)?.circuit)
    }

    pub fn silence(&self) -> Duration {
        Duration::from_secs_f64(SLOW_FACTOR * self.usual_reply).max(LEAST_SILENCE)
    }

    /// A slow value gets at most a quarter of `places`.
    pub fn admits(&self, value: &IsolatedValue, places: usize, now: Uptime) -> Admission {
        let Some(value) = self.values.get(value) else { return Admission::Open };
        let most = if value.is_slow { (value.extra + 1).min(places.div_ceil(4)) } else { value.extra + 1 };
        let silent_at = value.heard_at + self.silence();
        match value.circuit.ready_at() {
            at if at.is_none_or(|at| at > now) => Admission::Troubled(at),
            _ if value.circuit.down.is_some() => Admission::Probe,
            _ if value.in_flight < most => Admission::Open,
            _ if value.is_slow || now >= silent_at => Admission::Troubled(None),
            _ => Admission::Busy(silent_at),
        }
    }

    /// Says whether the try is the value's probe, and how many the value now has in flight.
    pub fn start(&mut self, name: &IsolatedValue, ticket: Ticket, now: Uptime) -> (bool, usize) {
        if self.values.len() >= MOST_VALUES && !self.values.contains_key(name) {
            self.forget_half();
        }
        let value = self.values.entry(name.clone()).or_default();
        if value.in_flight == 0 {
            value.heard_at = now;
        }
        value.in_flight += 1;
        (value.circuit.start(ticket, now), value.in_flight)
    }

    fn forget_half(&mut self) {
        let need = |value: &Value| (value.in_flight > 0, value.circuit.down.is_some(), value.heard_at);
        let mut names = Vec::from_iter(self.values.iter().map(|(name, value)| (need(value), name.clone())));
        names.sort_unstable();
        for (_, name) in names.into_iter().take(MOST_VALUES / 2).filter(|((is_in_use, ..), _)| !is_in_use) {
            self.values.remove(&name);
            self.troubled.remove(&name);
        }
    }

    /// Gives back a try's place.
    pub fn end(&mut self, name: &IsolatedValue, was_probe: bool) {
        if let Some(value) = self.values.get_mut(name) {
            value.in_flight -= 1;
            value.circuit.probing.take_if(|_| was_probe);
        }
    }

    /// `in_flight` is what the value had when the try began. Says whether a refusal is put down to the value, and
    /// whether the outcome also speaks for the whole end point.
    pub fn learn(&mut self, name: &IsolatedValue, in_flight: usize, lesson: &Lesson) -> (bool, bool) {
        let Some(value) = self.values.get_mut(name) else { return (false, true) };
        let (now, was_throttled) = (lesson.now.uptime, value.circuit.evidence.is_throttled(lesson.now.wall));
        let excused = value.circuit.learn(lesson);
        value.heard_at = now;
        let speaks_for_all = match lesson.ended.outcome {
            Outcome::Invalid | Outcome::Skipped => false,
            Outcome::Throttled { .. } if was_throttled => false,
            Outcome::Throttled { .. } => {
                let (since, count) = if now < self.throttled.0 + LEAST_SILENCE { self.throttled } else { (now, 0) };
                self.throttled = (since, count + 1);
                count + 1 >= VALUES_FOR_ALL
            }
            Outcome::Unavailable { .. } | Outcome::TimedOut => {
                let is_news = !std::mem::replace(&mut value.is_failing, true);
                (value.extra, self.failing) = (0, self.failing.saturating_add(is_news.into()));
                is_news && self.failing >= VALUES_FOR_ALL
            }
            // So `down_after` counts values for the whole end point, and messages for each value.
            Outcome::Failed(Blame::Unclear | Blame::UnlessRepeated(_)) => {
                !std::mem::replace(&mut value.is_failing, true)
            }
            Outcome::Delivered | Outcome::Failed(Blame::Message) | Outcome::InProgress { .. } => {
                let took = now.saturating_sub(lesson.began).as_secs_f64();
                value.is_slow = self.usual_reply > 0.0 && took > (SLOW_FACTOR * self.usual_reply).max(0.1);
                value.extra = in_flight.max(value.extra.saturating_sub(1));
                // One slow reply must not make slowness usual.
                let usual = if self.usual_reply > 0.0 { self.usual_reply } else { took };
                self.usual_reply = usual + (took.min(SLOW_FACTOR * usual) - usual) / 32.0;
                (value.is_failing, self.failing) = (false, 0);
                true
            }
        };
        if value.circuit.down.is_some() || value.circuit.evidence.is_throttled(lesson.now.wall) {
            self.troubled.insert(name.clone());
        }
        (excused, speaks_for_all)
    }

    /// Up to `most` of the values that are down or throttled.
    pub fn troubles(&mut self, most: usize, now: Timestamp) -> Vec<ValueTrouble> {
        let trouble = |name: &IsolatedValue| {
            let Circuit { down, evidence, .. } = &self.values.get(name)?.circuit;
            let is_recent = evidence.last_tried_at().is_some_and(|at| now.since(at) < TROUBLE_SHOWN);
            let (reason, since) =
                down.as_ref().filter(|_| is_recent).map(|it| (it.reason.clone(), it.since.wall)).unzip();
            (since.is_some() || evidence.is_throttled(now)).then(|| ValueTrouble::new(name, reason, since))
        };
        let (mut found, mut mended) = (Vec::new(), Vec::new());
        for name in &self.troubled {
            match trouble(name) {
                _ if found.len() == most => break,
                Some(trouble) => found.push(trouble),
                None => mended.push(name.clone()),
            }
        }
        mended.iter().for_each(|name| _ = self.troubled.remove(name));
        found
    }

    #[cfg(test)]
    pub fn len(&self) -> usize {
        self.values.len()
    }
}
