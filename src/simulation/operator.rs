//! The simulated operator: does anything at random while faults rage, and afterwards only what status would advise.

use super::{
    calls::{Answer, Call, Content, Operation},
    promises::Key,
    scenario::{CALM, pick},
    target::Nature,
    world::{Event, World},
};
use crate::model::{Action, ParkedId, Partition, Status, Timestamp, Undoable};

impl World {
    pub fn operate(&mut self) {
        let delay = self.rng.u64(100..1200);
        self.after(delay, Event::Operator);
        if self.now < CALM { self.meddle() } else { self.repair() }
    }

    fn meddle(&mut self) {
        let partition = self.rng.i32(0..self.assigned.len() as Partition);
        let known: Vec<_> = self.store.rows.keys().copied().chain([ParkedId(0)]).collect();
        let id = pick(&mut self.rng, &known);
        let some = Vec::from_iter(known.iter().copied().filter(|_| self.rng.u8(..4) > 0));
        let later = Timestamp(self.time().0 + self.rng.i64(0..6000));
        match self.rng.u8(..22) {
            0 => {
                let paused = self.rng.u8(..3) == 0;
                self.call(Call::Pause(partition, paused));
            }
            1 => {
                let until =
                    self.rng.bool().then(|| self.time() + std::time::Duration::from_millis(self.rng.u64(..3000)));
                self.paused_endpoints[self.rng.usize(..2)] = (self.rng.u8(..3) == 0).then_some(until);
            }
            2 => drop(self.call(Call::Run(partition))),
            3 => self.hold_next(partition),
            4 | 5 => self.correct(vec![id], false, None),
            6 | 7 => self.act(Operation::Status(Action::Retry), known),
            8 => self.act(Operation::Status(Action::Hold), vec![id]),
            9 | 10 => self.act(Operation::Status(Action::Delete), vec![id]),
            11 => self.act(Operation::Status(Action::Reopen), vec![id]),
            13 | 14 => {
                let (retry, at) = pick(&mut self.rng, &[(false, None), (true, None), (true, Some(later))]);
                self.correct(some, retry, at);
            }
            15 => self.act(Operation::RetryAt(later), some),
            16 => {
                let action = pick(&mut self.rng, &[Action::Hold, Action::Delete]);
                self.act(Operation::Status(action), some);
            }
            17..=19 if !self.undoable.is_empty() => {
                let (action, kind) = pick(&mut self.rng, &self.undoable[self.undoable.len().saturating_sub(3)..]);
                let Answer::Undoable(ids) = self.call(Call::Undoable(action, kind)) else { unreachable!() };
                self.act(Operation::Undo(action, kind), ids);
            }
            12 if self.rng.u8(..3) == 0 => {
                let next = self.store.cursors[partition as usize].cursor.next;
                self.seek(partition, self.end(partition).min(next + 3));
            }
            _ => {}
        }
    }

    /// Corrects only what is wrong with a message: a good one that is stuck has to get through unaided.
    fn repair(&mut self) {
        // A pause that has an end must end by itself.
        self.paused_endpoints = self.paused_endpoints.map(|pause| pause.filter(Option::is_some));
        for partition in 0..self.assigned.len() as Partition {
            let row = &self.store.cursors[partition as usize];
            let (paused, halted, stuck, next) =
                (row.controls.paused, row.memo.halt.is_some(), row.memo.stuck, row.cursor.next);
            if paused {
                self.call(Call::Pause(partition, false));
            } else if halted {
                self.seek(partition, self.starts[partition as usize].max(next));
            } else if stuck.is_some_and(|stuck| self.is_bad(Key { partition, offset: stuck.offset })) {
                self.hold_next(partition);
            }
        }
        let needs_help = |row: &super::memory::Row| {
            let hopeless = row.content() == 0 && self.is_bad(Key { partition: row.partition, offset: row.offset });
            row.standing.status == Status::Hold || (row.standing.status == Status::Retry && hopeless)
        };
        let ids: Vec<_> = self.store.open().filter(|(_, row)| needs_help(row)).map(|(id, _)| *id).collect();
        if !ids.is_empty() {
            self.correct(ids, true, None);
        }
    }

    fn is_bad(&self, key: Key) -> bool {
        !matches!(self.message(key).nature, Nature::Good | Nature::Fickle)
    }

    fn hold_next(&mut self, partition: Partition) {
        self.added += 1;
        self.call(Call::HoldNext(partition, self.end(partition)));
    }

    fn correct(&mut self, ids: Vec<ParkedId>, retry: bool, at: Option<Timestamp>) {
        self.act(Operation::Correct { content: self.store.calls.len() as Content, retry, at }, ids);
    }

    fn act(&mut self, operation: Operation, ids: Vec<ParkedId>) {
        let claimed: Vec<_> =
            ids.iter().filter(|id| self.store.rows.get(id).is_some_and(|row| row.claim.is_some())).copied().collect();
        let Answer::Acted(acted, Some(action), _) = self.call(Call::Act(operation, ids)) else { return };
        let kind = match operation {
            Operation::Status(Action::Hold) => Some(Undoable::Hold),
            Operation::Status(Action::Delete) => Some(Undoable::Delete),
            Operation::Correct { .. } => Some(Undoable::Edit),
            _ => None,
        };
        self.undoable.extend(kind.map(|kind| (action, kind)));
        self.note("undone hold", matches!(operation, Operation::Undo(_, Undoable::Hold)));
        self.note("undone deletion", matches!(operation, Operation::Undo(_, Undoable::Delete)));
        for id in acted.done {
            let row = &self.store.rows[&id];
            let key = Key { partition: row.partition, offset: row.offset };
            // Acting on a claim that ran out abandons its try, which may have landed.
            if claimed.contains(&id) {
                self.ledger.crashed(row.partition);
            }
            match row.retry_at {
                Some(at) => self.not_before.insert(id, at),
                None => self.not_before.remove(&id),
            };
            match operation {
                Operation::Status(Action::Delete) => self.ledger.excuse(key),
                Operation::Status(Action::Reopen) | Operation::Undo(_, Undoable::Delete) => {
                    self.ledger.unordered(key);
                    self.added += 1;
                }
                _ => {}
            }
        }
    }

    fn seek(&mut self, partition: Partition, to: i64) {
        let from = self.store.cursors[partition as usize].cursor.next;
        self.call(Call::Seek(partition, to));
        self.excuse(partition, from..to);
        // What the owner had not saved is repeated, as after a crash.
        self.ledger.crashed(partition);
    }
}
