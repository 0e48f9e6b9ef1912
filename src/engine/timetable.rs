//! Opens and closes the runs of one instance. Runs never overlap, and firings missed meanwhile collapse into one.

use std::time::Duration;

use super::Schedule;
use crate::model::{Firings, Run, RunKind, Timestamp};

/// A clock set back by more than this was wrong before, so firings answered under it are not waited out.
const TRUSTED_SETBACK: Duration = Duration::from_secs(3600);

#[derive(Debug)]
pub struct Timetable {
    kind: RunKind,
    /// `None` if it fires only on request.
    schedule: Option<Schedule>,
    firings: Firings,
    next: Option<Timestamp>,
    requested: Option<Timestamp>,
    /// Finished runs that are not saved yet.
    finished: Vec<Run>,
    saved: Option<Run>,
}

impl Timetable {
    pub fn new(kind: RunKind, schedule: Option<Schedule>, firings: Firings, now: Timestamp) -> Self {
        let saved = firings.open.clone();
        let mut timetable = Self { kind, schedule, firings, next: None, requested: None, finished: Vec::new(), saved };
        if timetable.streams() || timetable.schedule.is_none() {
            timetable.close(now);
        }
        if timetable.streams() {
            timetable.firings.answered = None;
        } else {
            timetable.answer_until(timetable.firings.answered.unwrap_or(now));
        }
        timetable
    }

    fn answer_until(&mut self, time: Timestamp) {
        self.firings.answered = Some(time);
        self.next = self.schedule.as_ref().and_then(|schedule| schedule.next_after(time));
    }

    pub fn streams(&self) -> bool {
        self.schedule.as_ref().is_some_and(Schedule::is_always)
    }

    pub fn run(&self) -> Option<&Run> {
        self.firings.open.as_ref()
    }

    pub fn run_mut(&mut self) -> Option<&mut Run> {
        self.firings.open.as_mut()
    }

    pub fn next_firing(&self) -> Option<Timestamp> {
        self.next
    }

    pub fn is_requested(&self) -> bool {
        self.requested.is_some()
    }

    pub fn request(&mut self, at: Timestamp) {
        if !self.streams() {
            self.requested = Some(at);
        }
    }

    /// Opens a run if one is due and none is open.
    pub fn fire(&mut self, now: Timestamp) {
        if self.firings.answered.is_some_and(|answered| answered > now + TRUSTED_SETBACK) {
            self.answer_until(now);
        }
        if self.run().is_some() {
            return;
        }
        let due = self.next.filter(|next| *next <= now);
        let Some(fired_at) = self.requested.take().or(due) else { return };
        if due.is_some() {
            self.answer_until(now);
        }
        self.firings.last_started_at = Some(now);
        let (kind, started_at) = (self.kind, now);
        self.firings.open =
            Some(Run { kind, fired_at, started_at, finished_at: None, end: None, delivered: 0, failed: 0 });
    }

    pub fn close(&mut self, now: Timestamp) {
        self.finished
            .extend(self.firings.open.take().map(|run| Run { finished_at: Some(now.max(run.started_at)), ..run }));
    }

    pub fn firings(&self) -> &Firings {
        &self.firings
    }

    pub fn has_unsaved_runs(&self) -> bool {
        !self.finished.is_empty()
    }

    /// The runs that changed since the last call.
    pub fn take_changes(&mut self) -> Vec<Run> {
        let mut changed = std::mem::take(&mut self.finished);
        if self.saved != self.firings.open {
            self.saved.clone_from(&self.firings.open);
            changed.extend(self.saved.clone());
        }
        changed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: i64 = 3_600_000;

    fn hourly(firings: Firings, now: i64) -> Timetable {
        Timetable::new(RunKind::Instance, Some(Schedule::Every(Duration::from_secs(3600))), firings, Timestamp(now))
    }

    fn fires(timetable: &mut Timetable, now: i64) -> bool {
        timetable.fire(Timestamp(now));
        let fired = timetable.run().is_some();
        timetable.close(Timestamp(now));
        fired
    }

    #[test]
    fn ten_missed_firings_make_one_run_and_then_the_schedule_holds() {
        let mut timetable = hourly(Firings::default(), 10);
        let seen = [20, 10 * HOUR + 5, 10 * HOUR + 6, 11 * HOUR - 1, 11 * HOUR].map(|now| fires(&mut timetable, now));
        assert_eq!(seen, [false, true, false, false, true]);
    }

    #[test]
    fn a_restart_neither_postpones_nor_repeats_a_firing() {
        let mut before = hourly(Firings::default(), 10);
        assert!(fires(&mut before, HOUR));
        let mut after = hourly(before.firings().clone(), HOUR + HOUR / 2);
        assert_eq!([HOUR + HOUR / 2, 2 * HOUR].map(|now| fires(&mut after, now)), [false, true]);
    }

    #[test]
    fn a_clock_set_back_a_little_repeats_nothing_and_one_set_back_a_year_stalls_nothing() {
        let mut timetable = hourly(Firings::default(), 9000 * HOUR - 1);
        assert!(fires(&mut timetable, 9000 * HOUR));
        assert_eq!([9000 * HOUR - 500, 9000 * HOUR + 1].map(|now| fires(&mut timetable, now)), [false, false]);
        assert_eq!([5, HOUR].map(|now| fires(&mut timetable, now)), [false, true]);
    }
}
