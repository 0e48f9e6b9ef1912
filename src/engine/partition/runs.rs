//! When the partition's instance and the retry instance run, and when their runs are over.

use std::time::Duration;

use super::{Action, Decoding, Engine};
use crate::{
    engine::timetable::Timetable,
    model::{Now, Offset, Status, Timestamp, Turn},
};

/// How long a single run waits for an end point that is down.
pub(super) const ONCE_PATIENCE: Duration = Duration::from_secs(5);

impl Engine {
    fn run_deadline(&self, timetable: &Timetable) -> Option<Timestamp> {
        Some(timetable.run()?.started_at + self.policy.max_run?)
    }

    pub(super) fn is_running(&self, timetable: &Timetable, now: Now) -> bool {
        timetable.streams()
            || (timetable.run().is_some() && self.run_deadline(timetable).is_none_or(|end| now.wall < end))
    }

    /// Records below this offset may be sent now.
    pub(super) fn record_limit(&self, now: Now) -> Offset {
        if !self.is_working(now) || !self.is_running(&self.runs.instance, now) {
            return 0;
        }
        self.runs.instance.run().map_or(Offset::MAX, |run| run.end.unwrap_or(0))
    }

    /// The answer to [`Action::FindEnd`]. `None` if Kafka did not say: a single run makes do with what is known, and any
    /// other asks again.
    pub fn handle_run_end(&mut self, end: Option<Offset>) {
        self.runs.is_finding_end = false;
        self.handle_end(end.unwrap_or(0));
        if let Some(run) = self.runs.instance.run_mut().filter(|_| end.is_some() || self.policy.once) {
            run.end.get_or_insert(self.reader.end);
        }
    }

    /// The next firing of either instance.
    pub fn next_firing(&self) -> Option<Timestamp> {
        self.runs.instance.next_firing().into_iter().chain(self.runs.retry.next_firing()).min()
    }

    /// With `once`: its runs are over, or will never start.
    pub fn has_run_once(&self) -> bool {
        let idle = |timetable: &Timetable| timetable.run().is_none() && !timetable.is_requested();
        let barred = !self.policy.active || self.store.controls.paused;
        self.policy.once && (barred || (idle(&self.runs.instance) && idle(&self.runs.retry)))
    }

    pub(super) fn open_runs(&mut self, now: Now, actions: &mut Vec<Action>) {
        if !self.is_working(now) {
            return;
        }
        // A request counts as obeyed only once its runs can open, so that it survives a crash until then.
        if let Some(at) = self.store.controls.run_requested_at.filter(|at| Some(*at) != self.memo.run_requested_at)
            && self.runs.instance.run().is_none()
        {
            self.memo.run_requested_at = Some(at);
            self.runs.instance.request(at);
            self.runs.retry.request(at);
        }
        self.runs.instance.fire(now.wall);
        self.runs.retry.fire(now.wall);
        self.memo.has_run |= self.is_running(&self.runs.instance, now);
        if self.runs.instance.run().is_some_and(|run| run.end.is_none())
            && !std::mem::replace(&mut self.runs.is_finding_end, true)
        {
            actions.push(Action::FindEnd);
        }
    }

    pub(super) fn close_runs(&mut self, now: Now) {
        let quiet =
            self.journal.confirmed_at.is_some() && self.journal.rows_are_settled() && self.in_flight.requests == 0;
        let given_up = quiet && (!self.policy.active || self.store.controls.paused || self.gives_up(now));
        let busy = |status, turn| {
            self.rows.values().any(|row| row.standing.status == status)
                || self.sendable(now).any(|due| due.turn == turn)
        };
        let settled = self.is_working(now) && self.journal.rows_are_settled();
        let urgent = self.sendable(now).any(|due| due.turn == Turn::Urgent);
        let retrying = busy(Status::Retry, Turn::Retry) || urgent;
        let retry_over = settled && !retrying;

        let read = self.runs.instance.run().and_then(|run| run.end).is_some_and(|end| self.offsets.lowest() >= end);
        // A scheduled run outwaits Kafka, because its next firing may be days away.
        let unreadable = self.policy.once && self.reader.unreadable.is_some() && self.window.len() == 0;
        let cannot_read = self.memo.halt.is_some() || self.is_full() || unreadable;
        let out_of_time = !self.is_running(&self.runs.instance, now);
        // A blocked run waits for a retry that is under way, since that may free it.
        let stopped = (self.is_blocked() && !retrying) || cannot_read || out_of_time;
        let instance_over =
            settled && (read || stopped) && self.in_flight.records == 0 && !busy(Status::Waiting, Turn::Waiting);

        let mut closed = false;
        for (timetable, over) in
            [(&mut self.runs.instance, instance_over && !urgent), (&mut self.runs.retry, retry_over)]
        {
            if timetable.run().is_some() && (over || given_up) {
                timetable.close(now.wall);
                closed = true;
            }
        }
        if self.is_working(now) {
            let next = |timetable: &Timetable| match timetable.run() {
                Some(_) => self.run_deadline(timetable).filter(|end| *end > now.wall),
                None => timetable.next_firing(),
            };
            let retry_due = self.store.due.iter().filter(|due| due.at > now.wall).map(|due| due.at);
            let times = retry_due.chain(next(&self.runs.instance)).chain(next(&self.runs.retry));
            // A request that came during the run is looked at straight away.
            let soonest = times.map(|time| now.uptime_at(time)).chain(closed.then_some(now.uptime)).min();
            self.wake_by(soonest);
        }
    }

    /// A single run must end, so it does not outwait an outage or a pause.
    fn gives_up(&mut self, now: Now) -> bool {
        if !self.policy.once || (self.runs.instance.run().is_none() && self.runs.retry.run().is_none()) {
            return false;
        }
        self.wake_by(Some(now.uptime + ONCE_PATIENCE / 10));
        let hopeless = |route: usize| {
            self.routes.get(route).is_some_and(|(route, _)| {
                let gate = route.gate.lock();
                gate.shut().is_some() || gate.down().is_some_and(|down| now.uptime >= down.since.uptime + ONCE_PATIENCE)
            })
        };
        if matches!(self.reader.decoding, Decoding::Failed(_)) {
            let in_hand =
                |route| self.record_candidate(route, false, now).is_some() || self.row_candidate(route, now).is_some();
            return (0..=self.routes.len()).all(|route| hopeless(route) || !in_hand(route));
        }
        let mut wanted = (0..=self.routes.len()).filter(|route| self.has_work_for(*route, now)).peekable();
        wanted.peek().is_some() && wanted.all(hopeless)
    }

    pub(super) fn has_work_for(&self, route: usize, now: Now) -> bool {
        self.window.candidate(route, self.record_limit(now), false).is_some()
            || self.window.held_back(route).next().is_some()
            || self.unclaimed(route, now).is_some()
            || self.rows.values().any(|row| row.route == route)
    }
}
