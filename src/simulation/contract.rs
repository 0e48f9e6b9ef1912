//! The store's contract, held on SQLite, on PostgreSQL and on the simulation's store alike.

use std::time::Duration;

use super::{
    calls::{Answer, Call, Content, LEASE, Operation, Real, SIZE},
    memory::Memory,
    scenario::EPOCH,
    world::World,
};
use crate::{
    model::{
        Action, ActionId, Checkpoint, Claim, Cursor, Due, Lane, Offset, Ownership, Park, ParkedId, Saved, Settlement,
        Standing, Status, Timestamp, Turn, Undoable,
    },
    store::{Refusal, testing::Scratch},
};

/// The three stores side by side. Every call goes to all of them, and they must give the same answer.
struct Stores {
    memory: Memory,
    real: Vec<(Real, Scratch)>,
    now: Timestamp,
    /// What the latest owner would put in its next checkpoint.
    next: (u32, Checkpoint),
}

impl Stores {
    async fn new(partitions: usize) -> Self {
        let mut real = Vec::new();
        for scratch in [Scratch::sqlite(), Scratch::postgres().await] {
            real.push((Real::new(scratch.open().await, partitions).await, scratch));
        }
        Self { memory: Memory::new(partitions), real, now: EPOCH, next: Default::default() }
    }

    async fn call(&mut self, call: Call) -> Answer {
        let expected = self.memory.call(self.now, call.clone());
        for (real, scratch) in &mut self.real {
            assert_eq!(real.call(self.now, call.clone()).await, expected, "{} differs on {call:?}", scratch.name());
        }
        expected
    }

    async fn acquire(&mut self, process: u32) -> Option<Ownership> {
        let Answer::Acquired(ownership) = self.call(Call::Acquire(process, 0)).await else { unreachable!() };
        let ownership = *ownership?;
        self.next =
            (process, Checkpoint { epoch: ownership.epoch, version: ownership.version, ..Checkpoint::default() });
        Some(ownership)
    }

    fn checkpoint(&mut self, fill: impl FnOnce(&mut Checkpoint)) -> Call {
        self.next.1.sequence += 1;
        let mut checkpoint = self.next.1.clone();
        fill(&mut checkpoint);
        Call::Save(self.next.0, 0, checkpoint.into(), Vec::new())
    }

    async fn save(&mut self, fill: impl FnOnce(&mut Checkpoint)) -> Saved {
        let call = self.checkpoint(fill);
        let Answer::Saved(saved) = self.call(call).await else { unreachable!() };
        saved.expect("it is not fenced")
    }

    /// Claims whatever may be sent, and gives the offsets.
    async fn claim(&mut self, settlements: Vec<Settlement>) -> Vec<Offset> {
        let saved = self.save(|checkpoint| (checkpoint.claims, checkpoint.settlements) = (claims(), settlements)).await;
        saved.claimed.iter().map(|row| row.offset).collect()
    }

    async fn act(&mut self, action: Action, id: i64) -> Result<(), Refusal> {
        self.perform(Operation::Status(action), &[id]).await.map(drop)
    }

    /// Gives the action's id and the rows' payloads, or the first refusal.
    async fn perform(&mut self, operation: Operation, ids: &[i64]) -> Result<(ActionId, Vec<Content>), Refusal> {
        let call = Call::Act(operation, ids.iter().copied().map(ParkedId).collect());
        let Answer::Acted(acted, action, contents) = self.call(call).await else { unreachable!() };
        acted.refused.first().map_or_else(|| Ok((action.unwrap(), contents)), |(_, refusal)| Err(*refusal))
    }

    async fn undoable(&mut self, action: ActionId, kind: Undoable) -> Vec<i64> {
        let Answer::Undoable(ids) = self.call(Call::Undoable(action, kind)).await else { unreachable!() };
        ids.into_iter().map(|id| id.0).collect()
    }

    /// One owner, and one lane whose rows 1, 2 and 3 have offsets 10, 20 and 30.
    async fn with_lane(head: Status) -> Self {
        let mut stores = Self::new(1).await;
        stores.acquire(1).await.unwrap();
        stores
            .save(|checkpoint| {
                checkpoint.parks = vec![park(10, head), park(20, Status::Waiting), park(30, Status::Waiting)]
            })
            .await;
        stores
    }
}

const LANE: Option<Lane> = Some(Lane(i64::MIN));
const CLAIM_LASTS: Duration = Duration::from_secs(10);

fn standing(status: Status) -> Standing {
    Standing {
        status,
        tries: 0,
        due_at: Timestamp::ZERO,
        endpoint: Some("a".into()),
        breaks: 0,
        failures: 0,
        setbacks: 0,
    }
}

fn park(offset: Offset, status: Status) -> Park {
    Park { offset, lane: LANE, size: SIZE, standing: standing(status) }
}

fn settled(id: i64, status: Status) -> Vec<Settlement> {
    vec![Settlement { id: ParkedId(id), lane: LANE, revision: 0, standing: standing(status) }]
}

fn claims() -> Vec<Claim> {
    let claim = |turn| Claim {
        due: Due { endpoint: Some("a".into()), turn, at: EPOCH },
        rows: 9,
        bytes: 999,
        lasts: CLAIM_LASTS,
    };
    Turn::ALL.map(claim).into()
}

#[tokio::test]
async fn a_live_lease_keeps_others_out_and_a_takeover_fences_the_former_owner() {
    let mut stores = Stores::new(1).await;
    assert!(stores.acquire(1).await.unwrap().clean);
    let cursor = Cursor { next: 5, finished: vec![7..9, 12..13] };
    stores.save(|checkpoint| checkpoint.cursor = cursor.clone()).await;
    let late = stores.checkpoint(|checkpoint| checkpoint.cursor = Cursor::at(99));
    assert_eq!(stores.acquire(2).await, None);

    stores.now = stores.now + LEASE;
    let taken = stores.acquire(2).await.unwrap();
    assert_eq!((taken.clean, &taken.cursor), (false, &cursor));
    assert_eq!(stores.call(late).await, Answer::Saved(None));
    stores.save(|checkpoint| checkpoint.release = true).await;
    assert!(stores.acquire(3).await.unwrap().clean);
}

#[tokio::test]
async fn a_renewal_keeps_others_out_until_the_partition_is_disowned() {
    let mut stores = Stores::new(1).await;
    let epoch = stores.acquire(1).await.unwrap().epoch;
    stores.now = stores.now + LEASE;
    assert_eq!(stores.call(Call::Renew(1)).await, Answer::Renewed([(0, epoch)].into()));
    assert_eq!(stores.acquire(2).await, None);
    stores.call(Call::Disown(1, 0, epoch)).await;
    assert!(!stores.acquire(2).await.unwrap().clean);
    assert_eq!(stores.call(Call::Renew(1)).await, Answer::Renewed([].into()));
}

#[tokio::test]
async fn a_process_with_a_former_ordering_can_neither_park_nor_take_a_partition() {
    let mut stores = Stores::new(1).await;
    stores.acquire(1).await.unwrap();
    assert_eq!(stores.call(Call::Register(2, 1)).await, Answer::Registered(true));
    stores.save(|checkpoint| checkpoint.cursor = Cursor::at(5)).await;
    let parks = stores.checkpoint(|checkpoint| checkpoint.parks = vec![park(10, Status::Hold)]);
    assert_eq!(stores.call(parks).await, Answer::Saved(None));
    assert_eq!(stores.acquire(1).await, None);

    stores.now = stores.now + LEASE;
    stores.acquire(2).await.unwrap();
    stores.save(|checkpoint| checkpoint.parks = vec![park(10, Status::Hold)]).await;
    assert_eq!(stores.call(Call::Register(3, 0)).await, Answer::Registered(false));
}

#[tokio::test]
async fn only_the_head_of_a_lane_is_claimed_and_its_delivery_hands_over_the_next() {
    let mut stores = Stores::with_lane(Status::Retry).await;
    assert_eq!(stores.claim(Vec::new()).await, [10]);
    assert_eq!(stores.claim(Vec::new()).await, [0; 0]);
    assert_eq!(stores.claim(settled(1, Status::Delivered)).await, [20]);
    assert_eq!(stores.claim(settled(2, Status::Delivered)).await, [30]);
    let saved = stores.save(|checkpoint| checkpoint.settlements = settled(3, Status::Delivered)).await;
    assert_eq!((saved.freed.first().copied(), saved.open, saved.queue_bytes), (LANE, 0, 0));
    // The one that failed stays, and those that only waited are gone.
    assert_eq!(stores.act(Action::Hold, 1).await, Err(Refusal::Status(Status::Delivered)));
    assert_eq!(stores.act(Action::Hold, 2).await, Err(Refusal::NotFound));
}

#[tokio::test]
async fn a_retried_message_waits_behind_a_held_one() {
    let mut stores = Stores::with_lane(Status::Hold).await;
    stores.act(Action::Hold, 2).await.unwrap();
    stores.act(Action::Retry, 2).await.unwrap();
    assert_eq!(stores.claim(Vec::new()).await, [0; 0]);
    stores.act(Action::Delete, 1).await.unwrap();
    assert_eq!(stores.claim(Vec::new()).await, [20]);
}

#[tokio::test]
async fn a_claim_keeps_operators_out_until_it_runs_out_and_then_their_action_stands() {
    let mut stores = Stores::with_lane(Status::Retry).await;
    stores.claim(Vec::new()).await;
    assert_eq!(stores.act(Action::Delete, 1).await, Err(Refusal::Claimed));
    stores.now = stores.now + CLAIM_LASTS;
    stores.act(Action::Delete, 1).await.unwrap();
    assert_eq!(stores.claim(settled(1, Status::Retry)).await, [20]);
    assert_eq!(stores.act(Action::Retry, 1).await, Err(Refusal::Status(Status::Deleted)));
}

#[tokio::test]
async fn a_checkpoint_sent_twice_parks_once_and_claims_the_same_rows() {
    let mut stores = Stores::new(1).await;
    stores.acquire(1).await.unwrap();
    let call = stores
        .checkpoint(|checkpoint| (checkpoint.parks, checkpoint.claims) = (vec![park(10, Status::Retry)], claims()));
    let first = stores.call(call.clone()).await;
    assert!(matches!(&first, Answer::Saved(Some(saved)) if saved.open == 1 && saved.claimed.len() == 1));
    assert_eq!(stores.call(call).await, first);
}

#[tokio::test]
async fn the_owner_learns_of_a_lane_that_an_operator_emptied_even_if_a_row_was_reopened() {
    let mut stores = Stores::with_lane(Status::Hold).await;
    for id in 1..=3 {
        stores.act(Action::Delete, id).await.unwrap();
    }
    stores.act(Action::Reopen, 3).await.unwrap();
    let saved = stores.save(|_| {}).await;
    assert_eq!((saved.freed.first().copied(), saved.open), (LANE, 1));
}

#[tokio::test]
async fn a_correction_keeps_its_lane_in_order_and_is_undone_for_the_rows_that_have_not_gone() {
    let mut stores = Stores::with_lane(Status::Hold).await;
    let correct = |content| Operation::Correct { content, retry: true, at: None };
    let (edit, contents) = stores.perform(correct(7), &[1, 2, 3]).await.unwrap();
    assert_eq!((contents, stores.claim(Vec::new()).await), (vec![7; 3], vec![10]));
    assert_eq!(stores.perform(correct(8), &[1]).await, Err(Refusal::Claimed));
    let delivered = vec![Settlement { revision: 1, ..settled(1, Status::Delivered).remove(0) }];
    assert_eq!(stores.claim(delivered).await, [20]);

    assert_eq!(stores.undoable(edit, Undoable::Edit).await, [2, 3]);
    let undo = Operation::Undo(edit, Undoable::Edit);
    assert_eq!(stores.perform(undo, &[2]).await, Err(Refusal::Claimed));
    assert_eq!(stores.perform(undo, &[3]).await.unwrap().1, [0]);
    assert_eq!(stores.undoable(edit, Undoable::Edit).await, [2]);
}

#[tokio::test]
async fn a_late_delivery_of_a_former_revision_does_not_resolve_a_corrected_row() {
    let mut stores = Stores::with_lane(Status::Retry).await;
    stores.claim(Vec::new()).await;
    stores.now = stores.now + CLAIM_LASTS;
    stores.perform(Operation::Correct { content: 7, retry: true, at: None }, &[1]).await.unwrap();
    assert_eq!(stores.claim(settled(1, Status::Delivered)).await, [10]);
}

#[tokio::test]
async fn an_undone_deletion_comes_back_in_order_with_its_first_row_on_hold() {
    let mut stores = Stores::with_lane(Status::Retry).await;
    let (deletion, _) = stores.perform(Operation::Status(Action::Delete), &[1, 2]).await.unwrap();
    stores.perform(Operation::Undo(deletion, Undoable::Delete), &[1, 2]).await.unwrap();
    assert_eq!(stores.claim(Vec::new()).await, [30]);
    stores.act(Action::Retry, 1).await.unwrap();
    assert_eq!(stores.claim(Vec::new()).await, [10]);
}

#[tokio::test]
async fn a_timed_retry_keeps_its_lane_through_a_hold_and_is_hurried_at_its_time() {
    let (mut stores, at) = (Stores::with_lane(Status::Hold).await, EPOCH + Duration::from_secs(1));
    stores.perform(Operation::RetryAt(at), &[1]).await.unwrap();
    let (hold, _) = stores.perform(Operation::Status(Action::Hold), &[1]).await.unwrap();
    stores.perform(Operation::Undo(hold, Undoable::Hold), &[1]).await.unwrap();
    assert_eq!(stores.claim(Vec::new()).await, [0; 0]);
    for (now, turn) in [(EPOCH, Turn::Retry), (at, Turn::Urgent)] {
        stores.now = now;
        stores.call(Call::HurryTimedRetries).await;
        assert_eq!(stores.save(|_| {}).await.due, [Due { endpoint: Some("a".into()), turn, at }]);
    }
}

/// This is what makes the simulation evidence about the real stores.
#[tokio::test]
async fn the_real_stores_answer_simulated_histories_exactly_as_the_simulated_one_does() {
    for seed in 0..super::number_from("SIDING_CONTRACT_SEEDS").unwrap_or(12) {
        let mut world = World::new(seed, false);
        world.run().unwrap();
        let mut stores = Stores::new(world.assigned.len()).await;
        for (index, (now, call)) in world.store.calls.into_iter().enumerate() {
            stores.now = now;
            stores.call(call).await;
            for (real, scratch) in stores.real.iter().filter(|_| index % 5 == 0) {
                let [counted, read] = real.groups_both_ways().await;
                assert_eq!(counted, read, "the group counts of {} have drifted", scratch.name());
            }
        }
    }
}
