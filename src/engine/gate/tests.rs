//! The gate's rules, one to a test, on a clock that the test moves.

use std::{
    cell::RefCell,
    collections::VecDeque,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    task::Wake,
};

use super::*;
use crate::model::{Blame, Weekly};

const NEVER_TRIED: Timestamp = Timestamp::ZERO;
const TIMEOUT: u64 = 1000;
const AWAY: Outcome = Outcome::Unavailable { broke: false, retry_after: None };
const UNCLEAR: Outcome = Outcome::Failed(Blame::Unclear);

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn time(millis: u64) -> Now {
    Now { wall: Timestamp(millis as i64), uptime: ms(millis) }
}

#[derive(Default)]
struct Wakes(AtomicUsize);

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, Relaxed);
    }
}

struct Partition {
    pass: Pass,
    wakes: Arc<Wakes>,
    /// Of the tries under way, oldest first.
    grants: RefCell<VecDeque<Grant>>,
}

fn partitions<const N: usize>(limits: Limits) -> [Partition; N] {
    let gate = Gate::shared(limits, 1);
    std::array::from_fn(|_| {
        let wakes = Arc::<Wakes>::default();
        Partition { pass: Pass::new(&gate, 16, wakes.clone().into()), wakes, grants: RefCell::default() }
    })
}

fn down_after(count: u32) -> Limits {
    Limits { down_after: Some(count), ..Limits::default() }
}

/// The end of a message's first try.
fn first(outcome: Outcome) -> Ended<'static> {
    Ended { outcome, reason: "the reason", firsts: 1, broke_before: false, was_set_back: false, is_singled_out: false }
}

impl Partition {
    fn take(&self, at: u64) -> Result<bool, Option<Uptime>> {
        let grant = self.pass.take(NEVER_TRIED, None, time(at))?;
        self.grants.borrow_mut().push_back(grant);
        Ok(grant.is_probe())
    }

    /// True if the refusal was excused.
    fn finish(&self, ended: Ended, at: u64) -> bool {
        self.pass.finish(self.grants.borrow_mut().pop_front().unwrap(), None, ended, time(at))
    }

    /// A whole try, which the gate must allow at that time.
    #[track_caller]
    fn tries(&self, ended: Ended, at: u64) -> bool {
        self.take(at).unwrap();
        let grant = self.grants.borrow_mut().pop_back().unwrap();
        self.pass.finish(grant, None, ended, time(at))
    }

    /// The same for an isolated value.
    #[track_caller]
    fn tries_for(&self, value: &str, outcome: Outcome, at: u64) {
        let grant = self.pass.take(NEVER_TRIED, Some(&value.into()), time(at)).unwrap();
        self.pass.finish(grant, Some(&value.into()), first(outcome), time(at));
    }

    fn is_down(&self) -> bool {
        self.pass.gate.lock().down().is_some()
    }

    fn was_woken(&self) -> bool {
        self.wakes.0.swap(0, Relaxed) > 0
    }

    /// The waits before each of `count` probes that end alike.
    fn probe_waits(&self, mut at: u64, count: usize, ended: impl Fn() -> Ended<'static>) -> Vec<u64> {
        let wait = |_| {
            let wait = self.take(at).unwrap_err().unwrap().as_millis() as u64 + 1 - at;
            at += wait;
            self.tries(ended(), at);
            wait
        };
        (0..count).map(wait).collect()
    }
}

#[test]
fn max_in_flight_counts_the_tries_of_all_partitions_and_a_freed_place_goes_to_the_first_in_line() {
    let [a, b, c] = partitions(Limits { max_in_flight: MaxInFlight::Fixed(2).into(), ..Limits::default() });
    assert_eq!([a.take(0), b.take(0), c.take(0), a.take(0)], [Ok(false), Ok(false), Err(None), Err(None)]);
    c.was_woken();
    b.finish(first(Outcome::Delivered), 1);
    assert!(c.was_woken());
    assert_eq!([a.take(1), c.take(1)], [Err(None), Ok(false)]);
}

#[test]
fn a_partition_that_withdraws_gives_its_turn_to_the_next() {
    let [a, b] = partitions(Limits::default());
    assert_eq!((a.pass.ask(NEVER_TRIED, time(0)), b.take(0)), (Answer::Go, Err(None)));
    a.pass.withdraw();
    assert!(b.was_woken());
    assert_eq!(b.take(0), Ok(false));
}

#[test]
fn a_rate_limit_spaces_tries_and_idle_time_earns_no_burst() {
    let [a] = partitions(Limits { spacing: Some(ms(100)), ..Limits::default() });
    assert_eq!([a.take(0), a.take(89), a.take(90)], [Ok(false), Err(Some(ms(90))), Ok(false)]);
    assert_eq!([a.take(5000), a.take(5000)], [Ok(false), Err(Some(ms(5090)))]);
}

#[test]
fn a_paused_gate_grants_nothing_and_resuming_wakes_every_partition() {
    let [a, b] = partitions(Limits::default());
    a.pass.gate.lock().set_pause(Some(None), Timestamp(0));
    assert_eq!(a.take(0), Err(None));
    let _ = (a.was_woken(), b.was_woken());
    a.pass.gate.lock().set_pause(None, Timestamp(0));
    assert_eq!((a.was_woken(), b.was_woken(), a.take(0)), (true, true, Ok(false)));
}

#[test]
fn a_down_end_point_gets_one_probe_at_a_time_until_one_is_delivered() {
    let [a, b] = partitions(Limits::default());
    a.tries(first(AWAY), 0);
    assert_eq!([a.take(100), b.take(100)], [Ok(true), Err(None)]);
    a.finish(first(Outcome::Delivered), 110);
    assert_eq!([b.take(110), a.take(110)], [Ok(false); 2]);
}

#[test]
fn an_untried_message_probes_before_one_that_has_been_tried() {
    let [tried, untried] = partitions(Limits::default());
    tried.tries(first(AWAY), 0);
    tried.pass.ask(Timestamp(5), time(1));
    untried.pass.ask(NEVER_TRIED, time(2));
    assert_eq!(
        [tried.pass.take(Timestamp(5), None, time(100)).map(Grant::is_probe), untried.take(100)],
        [Err(None), Ok(true)]
    );
}

#[test]
fn probes_slow_down_to_one_in_five_to_ten_seconds() {
    let [a] = partitions(Limits::default());
    a.tries(first(AWAY), 0);
    let waits = a.probe_waits(0, 20, || first(AWAY));
    assert!(waits[0] <= 51 && waits[13..].iter().all(|wait| (5000..=10_001).contains(wait)), "{waits:?}");
}

#[test]
fn untried_messages_that_are_refused_probe_at_least_once_a_second() {
    let [a] = partitions(down_after(1));
    a.tries(first(UNCLEAR), 0);
    let waits = a.probe_waits(0, 20, || first(UNCLEAR));
    assert!(waits[10..].iter().all(|wait| (500..=1001).contains(wait)), "{waits:?}");
}

#[test]
fn retry_after_outlasts_a_success_and_is_capped_at_an_hour() {
    let [a] = partitions(Limits::default());
    assert_eq!([a.take(0), a.take(0)], [Ok(false); 2]);
    a.finish(first(Outcome::Unavailable { broke: false, retry_after: Some(Duration::MAX) }), 0);
    a.finish(first(Outcome::Delivered), 10);
    assert_eq!(a.take(20), Err(Some(ms(3_600_000))));
}

#[test]
fn probing_ends_two_seconds_after_nobody_waits_and_the_evidence_of_the_outage_only_with_an_answer() {
    let [a] = partitions(Limits::default());
    a.tries(first(AWAY), 0);
    let tick = |at| a.pass.gate.lock().tick(ms(at));
    assert_eq!((tick(1999), a.is_down()), (Some(ms(2000)), true));
    assert_eq!((tick(2000), a.is_down()), (None, false));
    let has_failed = || a.pass.gate.lock().evidence().failure.is_some();
    assert!(has_failed());
    a.tries(first(Outcome::Delivered), 3000);
    assert!(!has_failed());
}

#[test]
fn down_after_unclear_refusals_in_a_row_the_end_point_is_down_and_later_ones_are_excused() {
    let [a] = partitions(down_after(3));
    let seen = [0, 1, 2, 100].map(|at| (a.tries(first(UNCLEAR), at), a.is_down()));
    assert_eq!(seen, [(false, false), (false, false), (false, true), (true, true)]);
}

#[test]
fn a_delivery_or_a_clear_refusal_ends_a_streak_and_an_invalid_message_does_not() {
    for (between, goes_down) in
        [(Outcome::Delivered, false), (Outcome::Failed(Blame::Message), false), (Outcome::Invalid, true)]
    {
        let [a] = partitions(down_after(2));
        for outcome in [UNCLEAR, between, UNCLEAR] {
            a.tries(first(outcome), 0);
        }
        assert_eq!(a.is_down(), goes_down, "{between:?}");
    }
}

#[test]
fn retries_of_a_bad_message_and_a_gate_without_down_after_never_make_an_outage() {
    for (limits, firsts) in [(down_after(2), 0), (Limits::default(), 1)] {
        let [a] = partitions(limits);
        assert!((0..100).all(|at| !a.tries(Ended { firsts, ..first(UNCLEAR) }, at) && !a.is_down()));
    }
}

#[test]
fn the_same_error_for_one_message_after_another_is_an_outage_and_another_error_ends_that() {
    let [a] = partitions(down_after(3));
    let refuse = |(error, at)| (a.tries(first(Outcome::Failed(Blame::UnlessRepeated(error))), at), a.is_down());
    assert_eq!([(7, 0), (7, 0), (8, 0), (7, 0), (7, 0)].map(refuse), [(false, false); 5]);
    assert_eq!([(7, 0), (7, 100), (8, 300)].map(refuse), [(false, true), (true, true), (false, false)]);
}

#[test]
fn one_error_is_no_repeat_even_with_a_down_after_of_one() {
    let [a] = partitions(down_after(1));
    let refuse = |_| (a.tries(first(Outcome::Failed(Blame::UnlessRepeated(7))), 0), a.is_down());
    assert_eq!([1, 2].map(refuse), [(false, false), (false, true)]);
}

#[test]
fn the_timeouts_of_one_message_are_no_outage_and_those_of_two_are() {
    let [a] = partitions(Limits::default());
    for round in 1..=10 {
        a.tries(Ended { broke_before: round > 1, ..first(Outcome::TimedOut) }, round * TIMEOUT);
    }
    assert!(!a.is_down());
    a.tries(first(Outcome::TimedOut), 11 * TIMEOUT);
    assert!(a.is_down());
}

#[test]
fn timeouts_during_which_another_message_was_answered_are_no_outage() {
    let [a] = partitions(Limits::default());
    assert_eq!([a.take(0), a.take(0), a.take(0)], [Ok(false); 3]);
    a.tries(first(Outcome::Delivered), 500);
    for _ in 0..3 {
        a.finish(first(Outcome::TimedOut), TIMEOUT);
    }
    assert!(!a.is_down());
}

#[test]
fn a_partition_that_ends_gives_back_its_tries_its_probe_and_its_place_in_line() {
    let [a, b] = partitions(Limits { max_in_flight: MaxInFlight::Fixed(1).into(), ..Limits::default() });
    a.tries(first(AWAY), 0);
    assert_eq!([a.take(100), a.take(100), b.take(100)], [Ok(true), Err(None), Err(None)]);
    b.was_woken();
    drop(a);
    assert_eq!((b.was_woken(), b.take(100)), (true, Ok(true)));
}

#[test]
fn a_pause_with_an_end_and_a_closed_window_end_by_themselves() {
    let closed = Weekly { windows: vec![("00:01-00:02".parse().unwrap(), true)], ..Weekly::default() };
    let [a] = partitions(Limits { closed, ..Limits::default() });
    a.pass.gate.lock().set_pause(Some(Some(Timestamp(500))), Timestamp(0));
    assert_eq!(a.pass.gate.lock().observe(time(0)), Some(ms(500)));
    let taken = [499, 500, 59_999, 60_000, 119_999, 120_000].map(|at| a.take(at).is_ok());
    assert_eq!(taken, [false, true, true, false, false, true]);
}

#[test]
fn a_try_that_fails_within_a_closed_window_is_no_outage() {
    let closed = Weekly { windows: vec![("00:01-00:02".parse().unwrap(), true)], ..Weekly::default() };
    let [a] = partitions(Limits { closed, ..Limits::default() });
    assert_eq!([a.take(59_000), a.take(60_000)], [Ok(false), Err(None)]);
    a.finish(first(AWAY), 61_000);
    assert_eq!((a.is_down(), a.pass.gate.lock().evidence().failure.clone()), (false, None));
}

#[test]
fn max_in_flight_follows_the_time_of_day() {
    let windows = vec![("00:01-00:02".parse().unwrap(), MaxInFlight::Fixed(3))];
    let [a] =
        partitions(Limits { max_in_flight: Weekly { windows, ..MaxInFlight::Fixed(1).into() }, ..Limits::default() });
    assert_eq!([0, 0, 60_000, 60_000, 60_000].map(|at| a.take(at).is_ok()), [true, false, true, true, false]);
}

#[test]
fn a_target_that_answers_429_is_throttled_and_not_down() {
    let [a] = partitions(Limits::default());
    a.tries(first(Outcome::Delivered), 0);
    a.tries(first(Outcome::Throttled { retry_after: None }), 1);
    assert_eq!((a.is_down(), a.take(2)), (false, Err(Some(ms(101)))));
    assert!(a.pass.gate.lock().evidence().is_throttled(Timestamp(2)));
}

#[test]
fn a_value_is_down_alone_until_five_in_a_row_are() {
    let [a] = partitions(Limits::default());
    for value in ["a", "b", "c", "d", "fine", "e", "f", "g", "h"] {
        a.tries_for(value, if value == "fine" { Outcome::Delivered } else { AWAY }, 0);
    }
    let admits = |value: &str| a.pass.admits(&value.into(), ms(1));
    assert!(matches!(
        (admits("a"), admits("fine"), a.is_down()),
        (Admission::Troubled(Some(_)), Admission::Open, false)
    ));
    assert_eq!(a.pass.gate.lock().troubled_values(Timestamp(1)).len(), 8);
    a.tries_for("i", AWAY, 0);
    assert!(a.is_down());
}

#[test]
fn a_hundred_thousand_values_take_bounded_memory_and_one_that_is_down_is_not_forgotten() {
    let [a] = partitions(Limits::default());
    a.tries_for("down", AWAY, 0);
    (0..100_000).for_each(|value| a.tries_for(&value.to_string(), Outcome::Delivered, 1));
    assert!(a.pass.gate.lock().isolation.len() <= 10_000);
    assert_eq!(a.pass.admits(&"down".into(), ms(1000)), Admission::Probe);
}
