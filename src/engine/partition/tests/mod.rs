//! The engine's rules, one to a test, with a clock and a store that the test plays.

mod flow;

use std::{task::Waker, time::Duration};

use super::*;
use crate::{
    engine::{Gate, Limits, Schedule},
    model::{
        Blame, Claimed, Condition, Cursor, Due, Halt, Mode, Outcome, ReadMark, Retries, Saved, Standing, Status, Turn,
    },
};

const LEASE: Duration = Duration::from_secs(3);
const REFUSED: Outcome = Outcome::Failed(Blame::Message);
const AWAY: Outcome = Outcome::Unavailable { broke: false, retry_after: None };
const NOTHING: [Slot; 0] = [];

/// An engine with one end point, whose first checkpoint has been answered.
struct Bench {
    engine: Engine,
    now: Now,
    /// Of the records that are read next.
    routing: Routing,
    /// The checkpoint that has left and has not been answered.
    saving: Option<(Checkpoint, Vec<Loss>)>,
}

fn policy(mode: Mode) -> Policy {
    let concurrency = if mode == Mode::Sequential { 1 } else { 4 };
    Policy {
        mode,
        active: true,
        schedule: Schedule::Always,
        retry_schedule: Schedule::Always,
        once: false,
        max_run: None,
        retries: vec![Retries { max_try_count: Some(2), backoff: vec![Duration::from_secs(60)] }],
        save_each: false,
        concurrency,
        checkpoint_interval: Duration::from_millis(100),
        max_unsaved: if mode == Mode::Sequential { 1 } else { 100 },
        saves_delivered: false,
        max_parked: 1000,
        max_parked_bytes: 1 << 20,
        partitions: 1,
        lease: LEASE,
        former_lease: LEASE,
    }
}

fn records(offsets: impl IntoIterator<Item = Offset>) -> Vec<Slot> {
    offsets.into_iter().map(Slot::Record).collect()
}

impl Bench {
    fn continuous() -> Self {
        Self::new(policy(Mode::Continuous), true)
    }

    fn new(policy: Policy, clean: bool) -> Self {
        let now = Now { wall: Timestamp(1_900_000_000_000), uptime: Duration::from_secs(100) };
        let gate = Gate::shared(Limits::default(), 1);
        let route = EndpointSlot {
            endpoint: "a".into(),
            gate,
            timeout: LEASE,
            hold_on_timeout: false,
            batch: None,
            is_isolated: true,
        };
        let (epoch, cursor, memo) = (Epoch(1), Cursor::at(0), OwnerState::default());
        let ownership = Ownership { epoch, clean, cursor, memo, report: None, lanes: Vec::new(), version: 0 };
        let mut engine = Engine::new(policy, vec![route], ownership, Waker::noop(), 1, now);
        engine.set_max_memory(1 << 20);
        let mut bench = Self { engine, now, routing: Routing::default(), saving: None };
        bench.save();
        bench
    }

    fn wait(&mut self, span: Duration) {
        self.now = Now { wall: self.now.wall + span, uptime: self.now.uptime + span };
    }

    /// The next records, each in the lane that is given for it.
    fn read(&mut self, lanes: &[i64]) {
        for lane in lanes {
            let (offset, lane, timestamp) = (self.engine.position(), Some(Lane(*lane)), Some(self.now.wall));
            let arrival = Arrival {
                offset,
                lane,
                route: Some(0),
                size: 10,
                memory: 10,
                routing: self.routing.clone(),
                timestamp,
            };
            assert!(self.engine.handle_record(arrival, self.now));
        }
    }

    /// The tries that start now.
    fn sent(&mut self) -> Vec<Slot> {
        let mut slots = Vec::new();
        for action in self.engine.poll(self.now) {
            match action {
                Action::Send { slot, .. } => slots.push(slot),
                Action::Save(checkpoint, losses) => self.saving = Some((*checkpoint, losses)),
                other => panic!("{other:?}"),
            }
        }
        slots
    }

    fn answer(&mut self, offset: Offset, outcome: Outcome) {
        self.engine.handle_outcome(Slot::Record(offset), outcome, "the target said so", self.now);
    }

    /// The checkpoint that is under way, or else the one that leaves once it is due.
    fn checkpoint(&mut self) -> (Checkpoint, Vec<Loss>) {
        if self.saving.is_none() {
            self.wait(Duration::from_millis(100));
            assert_eq!(self.sent(), NOTHING);
        }
        self.saving.take().expect("nothing was to be saved")
    }

    fn save(&mut self) -> Checkpoint {
        self.save_with(Saved::default())
    }

    fn save_with(&mut self, saved: Saved) -> Checkpoint {
        let (checkpoint, _) = self.checkpoint();
        let parked = checkpoint.parks.len();
        let (open, queue_rows) = (saved.open + parked as i64, saved.queue_rows + parked as u64);
        self.engine.handle_saved(Saved { open, queue_rows, ..saved });
        checkpoint
    }
}

fn parked(checkpoint: &Checkpoint) -> Vec<(Offset, Status, u32)> {
    checkpoint.parks.iter().map(|park| (park.offset, park.standing.status, park.standing.tries)).collect()
}

#[test]
fn a_lane_has_one_try_at_a_time_and_other_lanes_go_beside_it() {
    let mut bench = Bench::continuous();
    bench.read(&[1, 1, 2]);
    assert_eq!(bench.sent(), records([0, 2]));
    bench.answer(0, Outcome::Delivered);
    assert_eq!(bench.sent(), records([1]));
}

#[test]
fn no_more_than_concurrency_are_under_way() {
    let mut bench = Bench::continuous();
    bench.read(&[1, 2, 3, 4, 5, 6]);
    assert_eq!(bench.sent(), records(0..4));
    bench.answer(2, Outcome::Delivered);
    assert_eq!(bench.sent(), records([4]));
}

#[test]
fn the_cursor_passes_no_message_that_is_unfinished() {
    let mut bench = Bench::continuous();
    bench.read(&[1, 2, 3]);
    bench.sent();
    [1, 2].into_iter().for_each(|offset| bench.answer(offset, Outcome::Delivered));
    assert_eq!(bench.save().cursor, Cursor { next: 0, finished: Vec::from_iter(std::iter::once(1..3)) });
    bench.answer(0, Outcome::Delivered);
    assert_eq!(bench.save().cursor, Cursor::at(3));
}

#[test]
fn a_failed_message_is_parked_with_those_behind_it_in_the_checkpoint_that_passes_them() {
    let mut bench = Bench::continuous();
    bench.read(&[1, 1]);
    bench.sent();
    bench.answer(0, REFUSED);
    let checkpoint = bench.save();
    assert_eq!(parked(&checkpoint), [(0, Status::Retry, 1), (1, Status::Waiting, 0)]);
    assert_eq!(checkpoint.cursor, Cursor::at(2));
}

#[test]
fn an_outage_uses_no_try_and_parks_nothing() {
    let mut bench = Bench::continuous();
    bench.read(&[1]);
    bench.sent();
    bench.answer(0, AWAY);
    bench.wait(Duration::from_secs(2));
    let actions = bench.engine.poll(bench.now);
    assert!(matches!(actions[0], Action::Send { slot: Slot::Record(0), number: 1 }), "{actions:?}");
    assert!(actions.iter().all(|action| !matches!(action, Action::Save(saved, _) if !saved.parks.is_empty())));
}

#[test]
fn a_sequential_partition_saves_each_message_before_it_sends_the_next() {
    let mut bench = Bench::new(policy(Mode::Sequential), true);
    bench.read(&[0, 0]);
    assert_eq!(bench.sent(), records([0]));
    bench.answer(0, Outcome::Delivered);
    assert_eq!(bench.sent(), NOTHING);
    assert_eq!(bench.save().cursor, Cursor::at(1));
    assert_eq!(bench.sent(), records([1]));
}

#[test]
fn sending_stops_at_max_unsaved_until_a_checkpoint_is_answered() {
    let mut bench = Bench::new(Policy { max_unsaved: 2, ..policy(Mode::Continuous) }, true);
    bench.read(&[1, 2, 3]);
    assert_eq!(bench.sent(), records([0, 1]));
    [0, 1].into_iter().for_each(|offset| bench.answer(offset, Outcome::Delivered));
    assert_eq!(bench.sent(), NOTHING);
    bench.save();
    assert_eq!(bench.sent(), records([2]));
}

#[test]
fn nothing_is_sent_once_the_lease_has_run_out_until_it_is_renewed() {
    let mut bench = Bench::continuous();
    bench.wait(LEASE);
    bench.read(&[1]);
    assert_eq!(bench.sent(), NOTHING);
    bench.engine.handle_renewal(bench.now);
    assert_eq!(bench.sent(), records([0]));
}

#[test]
fn a_lease_also_runs_out_by_the_wall_clock_which_goes_on_during_a_suspend() {
    let mut bench = Bench::continuous();
    bench.now.wall = bench.now.wall + LEASE;
    bench.read(&[1]);
    assert_eq!(bench.sent(), NOTHING);
    bench.save();
    assert_eq!(bench.sent(), records([0]));
}

#[test]
fn after_an_owner_that_did_not_let_go_its_lease_is_waited_out() {
    let mut bench = Bench::new(Policy { former_lease: 2 * LEASE, ..policy(Mode::Continuous) }, false);
    bench.read(&[1]);
    for expected in [Vec::new(), records([0])] {
        bench.wait(LEASE);
        bench.engine.handle_renewal(bench.now);
        assert_eq!(bench.sent(), expected);
    }
}

#[test]
fn a_stop_lets_go_only_after_the_tries_under_way_have_been_saved() {
    let mut bench = Bench::continuous();
    bench.read(&[1, 1]);
    bench.sent();
    bench.engine.stop();
    assert!(!bench.save().release);
    bench.answer(0, Outcome::Delivered);
    let last = bench.save();
    assert_eq!((last.release, last.cursor, bench.engine.is_stopped()), (true, Cursor::at(1), true));
}

#[test]
fn a_record_is_sent_only_while_there_is_room_to_park_it() {
    let mut bench = Bench::new(Policy { max_parked: 2, ..policy(Mode::Continuous) }, true);
    bench.read(&[1, 2, 3]);
    assert_eq!(bench.sent(), records([0, 1]));
    [0, 1].into_iter().for_each(|offset| bench.answer(offset, REFUSED));
    assert_eq!(bench.save().report.condition, Condition::Full);
    assert_eq!(bench.sent(), NOTHING);
}

#[test]
fn a_pause_in_the_stores_reply_stops_the_next_try() {
    let mut bench = Bench::continuous();
    for (version, paused, expected) in [(1, true, Vec::new()), (2, false, records([0, 1]))] {
        bench.engine.handle_version(version);
        bench.save_with(Saved { controls: Controls { version, paused, ..Controls::default() }, ..Saved::default() });
        bench.read(&[version]);
        assert_eq!(bench.sent(), expected);
    }
}

#[test]
fn a_parked_row_is_claimed_when_it_is_due_and_not_before() {
    let mut bench = Bench::continuous();
    let due = vec![Due { endpoint: Some("a".into()), turn: Turn::Retry, at: bench.now.wall + Duration::from_secs(1) }];
    bench.engine.handle_version(1);
    assert_eq!(bench.save_with(Saved { due, open: 1, ..Saved::default() }).claims, []);
    assert_eq!((bench.sent(), bench.saving.is_some()), (Vec::new(), false));

    bench.wait(Duration::from_secs(1));
    let (endpoint, id) = (Some("a".into()), ParkedId(7));
    let standing = Standing {
        status: Status::Retry,
        tries: 1,
        due_at: bench.now.wall,
        endpoint,
        breaks: 0,
        failures: 1,
        setbacks: 0,
    };
    let row =
        Claimed { id, offset: 0, lane: None, size: 10, memory: 10, routing: Routing::default(), revision: 0, standing };
    assert_eq!(bench.save_with(Saved { claimed: vec![row], open: 1, ..Saved::default() }).claims.len(), 1);
    assert_eq!(bench.sent(), [Slot::Row(id)]);
}

#[test]
fn a_backlog_is_rescued_at_half_its_retention() {
    let mut bench = Bench::continuous();
    bench.engine.set_retention(Some(Duration::from_secs(4)));
    bench.engine.routes[0].0.gate.lock().set_pause(Some(None), bench.now.wall);
    bench.read(&[1, 2]);
    bench.wait(Duration::from_millis(1800));
    assert_eq!(parked(&bench.save()), []);
    bench.wait(Duration::from_millis(200));
    assert_eq!(parked(&bench.save()), [(0, Status::Waiting, 0), (1, Status::Waiting, 0)]);
}

#[test]
fn vanished_records_are_reported_and_halt_only_a_sequential_partition() {
    for (mode, halt, next) in [(Mode::Continuous, None, 5), (Mode::Sequential, Some(Halt::RecordsLost), 0)] {
        let mut bench = Bench::new(policy(mode), true);
        bench.engine.handle_start(5, bench.now);
        let (checkpoint, losses) = bench.checkpoint();
        assert_eq!(Vec::from_iter(losses.iter().map(|loss| (loss.first, loss.last))), [(0, 4)]);
        assert_eq!((checkpoint.memo.halt, checkpoint.cursor.next), (halt, next));
    }
}

#[test]
fn the_records_in_hand_are_parked_when_the_log_is_found_cut_since_they_may_be_the_only_copies() {
    let mut bench = Bench::continuous();
    bench.read(&[1]);
    let mark = ReadMark { end: 1, leader_epoch: 3 };
    bench.engine.handle_read_mark(mark);
    bench.engine.halt(Halt::Diverged { at: Some(0) });
    let checkpoint = bench.save();
    assert_eq!((parked(&checkpoint), checkpoint.memo.read_mark), (vec![(0, Status::Waiting, 0)], Some(mark)));
    assert!(!bench.engine.wants_records(bench.now));
}
