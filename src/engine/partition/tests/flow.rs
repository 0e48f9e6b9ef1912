//! The rules by which one message, lane or isolated value keeps out of the others' way.

use std::ops::Range;

use super::*;

const MILLISECOND: Duration = Duration::from_millis(1);

impl Bench {
    fn read_of(&mut self, value: &str, lanes: impl IntoIterator<Item = i64>) {
        self.routing.isolated = Some(value.into());
        self.read(&Vec::from_iter(lanes));
    }

    /// As the node does, so that the test may wait as long as it likes.
    fn sent_after(&mut self, span: Duration) -> Vec<Slot> {
        self.wait(span);
        self.engine.handle_renewal(self.now);
        self.sent()
    }
}

#[test]
fn a_route_has_its_own_tries() {
    let retries = [1, 2].map(|most| Retries { max_try_count: Some(most), backoff: vec![LEASE] }).into();
    let mut bench = Bench::new(Policy { retries, ..policy(Mode::Continuous) }, true);
    bench.read(&[1]);
    bench.routing.route = Some(0);
    bench.read(&[2]);
    bench.sent();
    [0, 1].into_iter().for_each(|offset| bench.answer(offset, REFUSED));
    assert_eq!(parked(&bench.save()), [(0, Status::Retry, 1), (1, Status::Hold, 1)]);
}

#[test]
fn with_save_each_a_lane_waits_for_its_own_checkpoint_and_for_no_other_lane() {
    let mut bench = Bench::new(Policy { save_each: true, ..policy(Mode::Continuous) }, true);
    bench.read(&[1, 1, 2, 2]);
    assert_eq!(bench.sent(), records([0, 2]));
    bench.answer(0, Outcome::Delivered);
    assert_eq!((bench.sent(), bench.saving.is_some()), (Vec::new(), true));
    bench.save();
    assert_eq!(bench.sent(), records([1]));
}

#[test]
fn a_message_that_is_turned_away_while_others_are_delivered_waits_longer_each_time() {
    let mut bench = Bench::continuous();
    bench.read(&[0]);
    let mut tried_at = Vec::new();
    for tenth in 1..=600 {
        bench.read(&[tenth]);
        // A probe goes alone, and the others follow its answer.
        for _ in 0..2 {
            for slot in bench.sent_after(50 * MILLISECOND) {
                let is_bad = slot == Slot::Record(0);
                tried_at.extend(is_bad.then_some(tenth));
                bench.engine.handle_outcome(slot, if is_bad { AWAY } else { Outcome::Delivered }, "503", bench.now);
            }
        }
        bench.saving.take().inspect(|_| bench.engine.handle_saved(Saved::default()));
    }
    assert!((6..=9).contains(&tried_at.len()), "{tried_at:?}");
    assert_eq!((bench.engine.window.len(), bench.engine.is_down(0)), (1, false));
}

/// The second at which a checkpoint first says that a message stays stuck, if the store is silent or has a pause in these.
fn reported_stuck_at(silent: Range<u32>, paused: Range<u32>) -> Option<u32> {
    let mut bench = Bench::continuous();
    bench.read(&[0, 1]);
    bench.sent();
    bench.answer(0, AWAY);
    bench.answer(1, Outcome::Delivered);
    (0..60).find(|second| {
        if !silent.contains(second) {
            bench.saving.take().inspect(|_| bench.engine.handle_saved(Saved::default()));
            bench.engine.store.controls.paused = paused.contains(second);
            bench.engine.handle_renewal(bench.now);
        }
        bench.sent();
        bench.wait(1000 * MILLISECOND);
        bench.saving.as_ref().is_some_and(|(checkpoint, _)| checkpoint.report.stays_stuck)
    })
}

#[test]
fn only_time_in_which_it_could_be_sent_counts_against_a_stuck_message() {
    assert_eq!(reported_stuck_at(0..0, 0..0), Some(10));
    assert_eq!(reported_stuck_at(2..20, 0..0), Some(27));
    assert_eq!(reported_stuck_at(0..0, 2..20), Some(28));
}

#[test]
fn a_target_that_turns_others_away_now_and_then_does_not_hide_a_stuck_message() {
    let mut bench = Bench::continuous();
    bench.read(&[0]);
    let (mut unlucky, mut outages) = (Vec::from_iter((20..150).step_by(20)), 0);
    for tenth in 1..=150 {
        bench.read(&[tenth]);
        for _ in 0..2 {
            for slot in bench.sent_after(50 * MILLISECOND) {
                let is_unlucky = unlucky.extract_if(.., |offset| slot == Slot::Record(*offset)).count() > 0;
                let outcome = if is_unlucky || slot == Slot::Record(0) { AWAY } else { Outcome::Delivered };
                bench.engine.handle_outcome(slot, outcome, "503", bench.now);
                outages += usize::from(is_unlucky && bench.engine.is_down(0));
            }
        }
        bench.saving.take().inspect(|_| bench.engine.handle_saved(Saved::default()));
    }
    assert_eq!((outages, bench.engine.report.stays_stuck), (7, true));
}

#[test]
fn a_value_that_does_not_answer_gets_one_place_and_the_others_get_the_rest() {
    let mut bench = Bench::continuous();
    bench.read_of("hangs", 0..10);
    bench.read_of("answers", 10..30);
    assert_eq!(bench.sent(), records([0, 10]));
    bench.answer(10, Outcome::Delivered);
    assert_eq!(bench.sent(), records([11, 12]));
    [11, 12].into_iter().for_each(|offset| bench.answer(offset, Outcome::Delivered));
    assert_eq!(bench.sent(), records([13, 14, 15]));
}

#[test]
fn the_records_of_a_value_that_is_down_are_parked_only_once_they_crowd_the_window() {
    for (count, expected) in [(100, 0), (3100, 27)] {
        let mut bench = Bench::new(Policy { max_parked: 100_000, ..policy(Mode::Continuous) }, true);
        bench.engine.handle_end(10_000);
        bench.read_of("away", 0..count);
        bench.sent();
        bench.answer(0, AWAY);
        bench.read_of("fine", [-1]);
        assert_eq!(bench.sent(), records([count]));
        bench.answer(count, Outcome::Delivered);
        bench.sent_after(MILLISECOND);
        let parks = &bench.engine.journal.parks;
        assert!((expected..=expected + 2 * usize::from(expected > 0)).contains(&parks.len()), "{}", parks.len());
        assert!(parks.iter().all(|park| park.standing.due_at > bench.now.wall && park.standing.tries == 0));
    }
}

/// What is parked once one lane has filled the window and a reply has taken this long.
fn overflow(reply: Duration, policy: Policy) -> usize {
    let mut bench = Bench::new(policy, true);
    bench.engine.handle_end(100_000);
    bench.read(&[7; 4000]);
    assert_eq!(bench.sent_after(Duration::from_secs(2)), records([0]));
    bench.wait(reply);
    bench.answer(0, Outcome::Delivered);
    bench.sent();
    bench.engine.journal.unsaved().parks as usize
}

#[test]
fn a_lane_that_fills_the_window_has_its_overflow_parked_unless_its_target_is_quicker_than_a_commit() {
    let roomy = || Policy { max_parked: 100_000, ..policy(Mode::Continuous) };
    assert_eq!([20 * MILLISECOND, MILLISECOND].map(|reply| overflow(reply, roomy())), [3999 - 3072, 0]);
    assert_eq!(overflow(20 * MILLISECOND, Policy { concurrency: 1, ..roomy() }), 0);
}
