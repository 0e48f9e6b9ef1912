//! Decides when to checkpoint, says how the partition stands, and takes in the store's reply.

use std::time::Duration;

use super::{Action, Decoding, Engine, Phase, Slot, journal::UnderWay, known::FromStore, stuck_time::StuckTime};
use crate::{
    engine::gate::Shut,
    model::{Cause, Checkpoint, Condition, Now, Outage, OwnerState, Report, Saved},
};

/// How often a full queue asks whether other partitions have made room.
const FULL_POLL: Duration = Duration::from_millis(500);

impl Engine {
    pub(super) fn checkpoint(&mut self, now: Now) -> Option<Action> {
        if self.journal.under_way.is_some() {
            return None;
        }
        let claims = self.claims(now);
        let release = self.phase == Phase::Stopping && self.in_flight.requests == 0;
        let pending = self.journal.pending;
        // Something waits for this commit: a lane's next row, the next try, the next record, an operator.
        let urgent = self.store.is_stale
            || release
            || !claims.is_empty()
            || !self.journal.settlements.is_empty()
            || self.journal.held.is_some()
            || !self.journal.losses.is_empty()
            || pending.sent >= if self.policy.save_each { 1 } else { self.policy.max_unsaved.div_ceil(2) }
            || (pending.sent > 0
                && self.in_flight.messages + pending.sent + self.largest_batch() > self.policy.max_unsaved)
            || (pending.parks > 0 && (!self.has_room() || self.window_is_full()))
            || (self.policy.saves_delivered && pending.memory > self.reader.max_memory / 4)
            || !self.journal.holds_lease(self.policy.lease, now);
        let last = self.journal.left_at.map_or(now.uptime, |left| left.uptime);
        // The node renews the lease. If that fails, a checkpoint finds out whether the partition is still this owner's.
        let lease_ends = self.journal.lease_ends(self.policy.lease).unwrap_or(now.uptime);
        let ask_at = if self.is_full() { lease_ends.min(last + FULL_POLL) } else { lease_ends };
        let interval_at = last + self.policy.checkpoint_interval;
        if !urgent && now.uptime < interval_at.min(ask_at) {
            self.wake_by(Some(interval_at.min(ask_at)));
            return None;
        }

        self.report = self.report(now);
        let memo = OwnerState {
            file: None,
            instance: self.runs.instance.firings().clone(),
            retry: self.runs.retry.firings().clone(),
            ..self.memo.clone()
        };
        let state = Some((self.offsets.cursor(), memo, self.report.clone()));
        let changed = state != self.journal.written
            || self.runs.instance.has_unsaved_runs()
            || self.runs.retry.has_unsaved_runs();
        if !urgent && !changed && now.uptime < ask_at {
            self.wake_by(Some(ask_at));
            return None;
        }

        let journal = &mut self.journal;
        let changes_rows = !journal.rows_are_settled() || !claims.is_empty();
        let delay = journal.expected_delay();
        journal.under_way = Some(UnderWay { load: std::mem::take(&mut journal.pending), changes_rows, release, delay });
        journal.sequence += 1;
        journal.left_at = Some(now);
        journal.written.clone_from(&state);
        self.store.is_stale = false;
        let (cursor, memo, report) = state?;
        let checkpoint = Checkpoint {
            epoch: self.epoch,
            sequence: journal.sequence,
            version: self.store.controls.version,
            cursor,
            parks: std::mem::take(&mut journal.parks),
            settlements: std::mem::take(&mut journal.settlements),
            claims,
            memo,
            report,
            runs: [self.runs.instance.take_changes(), self.runs.retry.take_changes()].concat(),
            held: journal.held.take(),
            release,
        };
        Some(Action::Save(Box::new(checkpoint), std::mem::take(&mut journal.losses)))
    }

    /// Each claimed row's `endpoint` must be where it is routed now.
    pub fn handle_saved(&mut self, saved: Saved) {
        let (Some(under_way), Some(left_at)) = (self.journal.under_way.take(), self.journal.left_at) else { return };
        let Saved { mut controls, claimed, due, freed, open, queue_rows, queue_bytes } = saved;
        (self.journal.confirmed_at, self.journal.took) = (Some(left_at), None);
        if under_way.release {
            self.phase = Phase::Stopped;
        }
        self.window.saved(self.journal.sequence);
        if open == 0 {
            self.window.free_all(self.journal.sequence);
            self.split.retain(|slot, _| matches!(slot, Slot::Record(_)));
        }
        for lane in freed {
            self.window.free(lane, self.journal.sequence);
        }
        for row in claimed {
            self.accept(row, left_at.uptime + under_way.delay);
        }
        controls.hold_next.take_if(|named| Some(*named) == self.journal.held);
        // An operator may have held or deleted the stuck row. If not, its next probe names it again.
        let maybe_gone =
            due.is_empty() || (controls.version != self.store.controls.version && controls.hold_next.is_none());
        if maybe_gone && self.journal.rows_are_settled() {
            let here = |offset| !self.offsets.is_finished(offset) || self.rows.values().any(|row| row.offset == offset);
            self.memo.stuck = self.memo.stuck.filter(|stuck| here(stuck.offset));
        }
        self.store = FromStore { controls, due, queue_rows, queue_bytes, ..self.store };
    }

    pub(super) fn count_stuck_time(&mut self, now: Now) {
        let current = self.stuck_time.filter(|time| self.memo.stuck.is_some_and(|stuck| stuck.offset == time.offset));
        self.stuck_time = current.map(|time| {
            let is_open = self.is_working(now) && !self.is_closed(time.route);
            time.counted_to(now.uptime, self.journal.holds_lease(self.policy.lease, now), is_open)
        });
        self.wake_by(self.stuck_time.and_then(StuckTime::deadline));
    }

    fn report(&self, now: Now) -> Report {
        let outage = |(index, (route, _)): (usize, &(super::EndpointSlot, _))| {
            let (reason, since) = route.gate.lock().down().map(|down| (down.reason.clone(), down.since.wall))?;
            Some(Outage { endpoint: route.endpoint.clone(), reason, since, is_awaited: self.waits_for(index, now) })
        };
        let troubled = |(route, _): &(super::EndpointSlot, _)| {
            let (endpoint, values) = (route.endpoint.clone(), route.gate.lock().troubled_values(now.wall));
            values.into_iter().map(move |value| (endpoint.clone(), value))
        };
        // Until the store has answered once, the engine does not know whether it is paused or full.
        let known = self.journal.confirmed_at.is_some() || now.uptime < self.taking_over_until;
        let condition = if known { self.condition(now) } else { self.report.condition.clone() };
        let cause = match (&condition, &self.reader.unreadable) {
            (Condition::Unreadable(_), _) if !known => self.report.cause,
            (Condition::Unreadable(reason), Some(trouble)) if *reason == trouble.reason => Some(trouble.cause),
            (Condition::Unreadable(_), _) => Some(Cause::RegistryDown),
            _ => None,
        };
        let until = match &condition {
            Condition::EndpointPaused(name) | Condition::EndpointClosed(name) => {
                let shut = self.routes.get(self.route_of(Some(name))).and_then(|(route, _)| route.gate.lock().shut());
                shut.and_then(|(Shut::Paused(until) | Shut::Closed(until))| until)
            }
            _ => None,
        };
        Report {
            cause,
            until,
            since: if condition == self.report.condition { self.report.since } else { now.wall },
            condition,
            outages: self.routes.iter().enumerate().filter_map(outage).collect(),
            troubled_values: self.routes.iter().flat_map(troubled).collect(),
            stays_stuck: self.stuck_time.is_some_and(StuckTime::has_lasted),
            oldest_unread_at: self.window.oldest().and_then(|oldest| oldest.timestamp),
            next_firing_at: self.runs.instance.next_firing(),
        }
    }

    /// Whether this route's end point, if it is down, holds up one of the partition's messages.
    fn waits_for(&self, route: usize, now: Now) -> bool {
        let has_stuck = self.memo.stuck.is_some_and(|stuck| match self.window.get(stuck.offset) {
            Some(record) => record.route == route,
            None if self.routes.len() == 1 => true,
            None => self.store.due.iter().any(|due| self.route_of(due.endpoint.as_ref()) == route),
        });
        has_stuck || self.routes[route].1.is_probing() || self.has_work_for(route, now)
    }

    fn condition(&self, now: Now) -> Condition {
        let held_up = self.routes.iter().enumerate().find_map(|(index, (route, _))| {
            let (shut, down) = {
                let gate = route.gate.lock();
                (gate.shut(), gate.down().is_some())
            };
            let affected = self.routes.len() == 1 || self.has_work_for(index, now);
            match shut.filter(|_| affected) {
                Some(Shut::Paused(_)) => Some(Condition::EndpointPaused(route.endpoint.clone())),
                Some(Shut::Closed(_)) => Some(Condition::EndpointClosed(route.endpoint.clone())),
                None => (down && self.waits_for(index, now)).then(|| Condition::EndpointDown(route.endpoint.clone())),
            }
        });
        if !self.policy.active {
            Condition::Inactive
        } else if self.memo.halt.is_some() {
            Condition::Halted
        } else if self.store.controls.paused {
            Condition::Paused
        } else if now.uptime < self.taking_over_until {
            Condition::TakingOver
        } else if self.is_full() {
            Condition::Full
        } else if let Some(condition) = held_up {
            condition
        } else if let Some(trouble) = self.reader.unreadable.as_ref().filter(|_| self.phase == Phase::Working) {
            // An owner that lets go has lost its assignment, which the next one must not inherit as an error.
            Condition::Unreadable(trouble.reason.clone())
        } else if let Decoding::Failed(reason) = &self.reader.decoding {
            Condition::Unreadable(reason.clone())
        } else if self.runs.instance.streams() || self.runs.instance.run().is_some() {
            Condition::Running
        } else {
            Condition::Idle
        }
    }
}
