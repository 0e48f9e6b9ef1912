//! The engine of one partition: its state, and the events it takes. [`Engine::poll`] turns them into actions.
//!
//! It drives the partition's records and its parked rows alike, so every lane has one driver.

mod batching;
mod busy_lanes;
mod dispatch;
mod in_flight;
mod isolating;
mod journal;
mod known;
mod message;
mod outcomes;
mod overflow;
mod parking;
mod reading;
mod rows;
mod runs;
mod saving;
mod stuck_time;
#[cfg(test)]
mod tests;
mod window;

use std::{collections::BTreeMap, task::Waker};

use busy_lanes::BusyLanes;
use in_flight::{InFlight, Rotation};
use journal::Journal;
pub use known::Decoding;
use known::{FromReader, FromStore};
use message::Message;
use stuck_time::StuckTime;
use window::Window;

use super::{EndpointSlot, Policy, gate::Pass, offsets::Offsets, timetable::Timetable};
use crate::model::{
    Checkpoint, Controls, Epoch, Lane, Loss, Now, Offset, OwnerState, Ownership, ParkedId, Report, Routing, Ruling,
    RunKind, Timestamp, Uptime,
};

/// Where a message is: still only in Kafka, or parked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Slot {
    Record(Offset),
    Row(ParkedId),
}

/// A record, as much of it as the engine may know.
#[derive(Clone, Debug)]
pub struct Arrival {
    pub offset: Offset,
    pub lane: Option<Lane>,
    /// An index into the engine's routes. `None` if it goes to no end point, and its outcome is known already.
    pub route: Option<usize>,
    pub size: u64,
    /// What it takes up while it waits.
    pub memory: u64,
    pub routing: Routing,
    pub timestamp: Option<Timestamp>,
}

/// How much may be read at once. One record is always allowed, whatever its size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Room {
    pub records: usize,
    pub memory: u64,
}

#[derive(Debug)]
pub enum Action {
    /// Try the message, and answer with [`Engine::handle_outcome`]. `number` counts from 1.
    Send { slot: Slot, number: u32 },
    /// Try these in one request, each with its number, and answer with [`Engine::handle_batch`].
    SendBatch(Vec<(Slot, u32)>),
    /// Save it, again and again if need be, and answer with [`Engine::handle_saved`].
    Save(Box<Checkpoint>, Vec<Loss>),
    /// Ask Kafka where the partition ends now, and answer with [`Engine::handle_run_end`].
    FindEnd,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Working,
    /// Starts no try, and lets go once those under way have ended.
    Stopping,
    Stopped,
}

/// Where the partition's two schedules stand.
struct Runs {
    instance: Timetable,
    retry: Timetable,
    /// A retry run takes rows due by its start, and by this, which an outage moves on.
    retry_cutoff: Timestamp,
    /// Kafka has been asked where the instance's run ends.
    is_finding_end: bool,
}

pub struct Engine {
    policy: Policy,
    routes: Vec<(EndpointSlot, Pass)>,
    epoch: Epoch,
    phase: Phase,
    /// No try starts before this, because a former owner may still be deciding its own.
    taking_over_until: Uptime,
    offsets: Offsets,
    window: Window,
    /// The claimed rows.
    rows: BTreeMap<ParkedId, Message>,
    journal: Journal,
    /// The messages of rejected batches, each with the largest batch it may be in next.
    split: BTreeMap<Slot, usize>,
    /// What rules say of the tries whose outcomes are about to be handled.
    rulings: BTreeMap<Slot, Ruling>,
    runs: Runs,
    in_flight: InFlight,
    rotation: Rotation,
    busy_lanes: BusyLanes,
    store: FromStore,
    reader: FromReader,
    /// The timetables' parts of it are filled in as it is saved.
    memo: OwnerState,
    report: Report,
    stuck_time: Option<StuckTime>,
    wake_at: Option<Uptime>,
    rng: fastrand::Rng,
}

impl Engine {
    /// `waker` is woken when a gate has news.
    pub fn new(
        policy: Policy,
        routes: Vec<EndpointSlot>,
        ownership: Ownership,
        waker: &Waker,
        seed: u64,
        now: Now,
    ) -> Self {
        let Ownership { epoch, clean, cursor, memo, report, lanes, version } = ownership;
        let timetable = |kind, schedule: &super::Schedule, firings: &crate::model::Firings| {
            let mut timetable =
                Timetable::new(kind, (!policy.once).then(|| schedule.clone()), firings.clone(), now.wall);
            if policy.once {
                timetable.request(now.wall);
            }
            timetable
        };
        let places = policy.concurrency;
        let enter = |route: EndpointSlot| {
            let pass = Pass::new(&route.gate, places, waker.clone());
            (route, pass)
        };
        Self {
            runs: Runs {
                instance: timetable(RunKind::Instance, &policy.schedule, &memo.instance),
                retry: timetable(RunKind::Retry, &policy.retry_schedule, &memo.retry),
                retry_cutoff: Timestamp::ZERO,
                is_finding_end: false,
            },
            taking_over_until: if clean { Uptime::ZERO } else { now.uptime + policy.former_lease },
            window: Window::new(routes.len() + 1, &lanes),
            routes: routes.into_iter().map(enter).collect(),
            policy,
            epoch,
            phase: Phase::Working,
            reader: FromReader { end: cursor.next, ..FromReader::default() },
            offsets: Offsets::new(cursor),
            rows: BTreeMap::new(),
            journal: Journal::default(),
            memo,
            report: report.unwrap_or(Report { since: now.wall, ..Report::default() }),
            store: FromStore {
                controls: Controls { version, ..Controls::default() },
                is_stale: true,
                ..FromStore::default()
            },
            split: BTreeMap::new(),
            rulings: BTreeMap::new(),
            in_flight: InFlight::default(),
            rotation: Rotation::default(),
            busy_lanes: BusyLanes::default(),
            stuck_time: None,
            wake_at: None,
            rng: fastrand::Rng::with_seed(seed),
        }
    }

    /// Decides what to do now. Call it after any event, when woken, and at [`Self::deadline`].
    pub fn poll(&mut self, now: Now) -> Vec<Action> {
        let mut actions = Vec::new();
        self.wake_at = None;
        if self.phase == Phase::Stopped {
            return actions;
        }
        self.journal.time_latest_checkpoint(now);
        self.observe_time(now);
        self.open_runs(now, &mut actions);
        self.hold_next();
        self.park_waiting(now);
        self.release_rows(now);
        self.dispatch(now, &mut actions);
        self.park_set_aside(now);
        self.close_runs(now);
        self.count_stuck_time(now);
        actions.extend(self.checkpoint(now));
        actions
    }

    /// Lets windows open and close, and ends the waits that are over.
    fn observe_time(&mut self, now: Now) {
        let changes = self.routes.iter().filter_map(|(route, _)| route.gate.lock().observe(now)).min();
        let rest_ends = self.window.end_rests(now.uptime);
        self.wake_by(changes.into_iter().chain(rest_ends).min());
    }

    pub fn deadline(&self) -> Option<Uptime> {
        self.wake_at
    }

    fn wake_by(&mut self, at: Option<Uptime>) {
        self.wake_at = self.wake_at.into_iter().chain(at).min();
    }

    /// The store has this [`Controls::version`] for the partition.
    pub fn handle_version(&mut self, version: i64) {
        self.store.is_stale |= version > self.store.controls.version;
    }

    /// A renewal that left the node at this time found the partition still in this epoch.
    pub fn handle_renewal(&mut self, left_at: Now) {
        self.journal.renewed_at = Some(left_at);
    }

    /// Finishes the tries under way, saves, and lets go.
    pub fn stop(&mut self) {
        if self.phase == Phase::Working {
            self.phase = Phase::Stopping;
        }
    }

    pub fn is_stopping(&self) -> bool {
        self.phase != Phase::Working
    }

    pub fn is_stopped(&self) -> bool {
        self.phase == Phase::Stopped
    }

    /// Whether it may start anything at all.
    fn is_working(&self, now: Now) -> bool {
        self.phase == Phase::Working
            && self.policy.active
            && !self.store.controls.paused
            && self.journal.confirmed_at.is_some()
            && now.uptime >= self.taking_over_until
    }

    fn message(&self, slot: Slot) -> Option<&Message> {
        match slot {
            Slot::Record(offset) => self.window.get(offset),
            Slot::Row(id) => self.rows.get(&id),
        }
    }

    fn message_mut(&mut self, slot: Slot) -> Option<&mut Message> {
        match slot {
            Slot::Record(offset) => self.window.get_mut(offset),
            Slot::Row(id) => self.rows.get_mut(&id),
        }
    }
}
