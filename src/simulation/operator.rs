//! The simulated operator: does anything at random while faults rage, and afterwards only what status would advise.

use super::{
    calls::{Answer, Call},
    promises::Key,
    scenario::{CALM, pick},
    target::Nature,
    world::{Event, World},
};
use crate::model::{Action, ParkedId, Partition, Status};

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
        match self.rng.u8(..16) {
            0 => {
                let paused = self.rng.u8(..3) == 0;
                self.call(Call::Pause(partition, paused));
            }
            1 => self.paused_endpoints[self.rng.usize(..2)] = self.rng.u8(..3) == 0,
            2 => drop(self.call(Call::Run(partition))),
            3 => drop(self.call(Call::HoldNext(partition, self.end(partition)))),
            4 | 5 => drop(self.call(Call::Edit(id))),
            6 | 7 => self.act(Action::Retry, known),
            8 => self.act(Action::Hold, vec![id]),
            9 | 10 => self.act(Action::Delete, vec![id]),
            11 => self.act(Action::Reopen, vec![id]),
            12 if self.rng.u8(..3) == 0 => {
                let next = self.store.cursors[partition as usize].cursor.next;
                self.seek(partition, self.end(partition).min(next + 3));
            }
            _ => {}
        }
    }

    /// Corrects only what is wrong with a message: a good one that is stuck has to get through unaided.
    fn repair(&mut self) {
        self.paused_endpoints = [false; 2];
        for partition in 0..self.assigned.len() as Partition {
            let row = &self.store.cursors[partition as usize];
            let (paused, halted, stuck, next) =
                (row.controls.paused, row.memo.halt.is_some(), row.memo.stuck, row.cursor.next);
            if paused {
                self.call(Call::Pause(partition, false));
            } else if halted {
                self.seek(partition, self.starts[partition as usize].max(next));
            } else if stuck.is_some_and(|stuck| self.is_bad(Key { partition, offset: stuck.offset })) {
                self.call(Call::HoldNext(partition, self.end(partition)));
            }
        }
        let needs_help = |row: &super::memory::Row| {
            let hopeless = row.revision == 0 && self.is_bad(Key { partition: row.partition, offset: row.offset });
            row.standing.status == Status::Hold || (row.standing.status == Status::Retry && hopeless)
        };
        let ids: Vec<_> = self.store.open().filter(|(_, row)| needs_help(row)).map(|(id, _)| *id).collect();
        if !ids.is_empty() {
            self.act(Action::Hold, ids.clone());
            ids.iter().for_each(|id| drop(self.call(Call::Edit(*id))));
            self.act(Action::Retry, ids);
        }
    }

    fn is_bad(&self, key: Key) -> bool {
        !matches!(self.message(key).nature, Nature::Good | Nature::Fickle)
    }

    fn act(&mut self, action: Action, ids: Vec<ParkedId>) {
        let claimed: Vec<_> =
            ids.iter().filter(|id| self.store.rows.get(id).is_some_and(|row| row.claim.is_some())).copied().collect();
        let Answer::Acted(acted) = self.call(Call::Act(action, ids)) else { unreachable!() };
        // Acting on a claim that ran out abandons its try, which may have landed.
        for id in acted.done.iter().filter(|id| claimed.contains(id)) {
            self.ledger.crashed(self.store.rows[id].partition);
        }
        for row in acted.done.iter().map(|id| &self.store.rows[id]) {
            let key = Key { partition: row.partition, offset: row.offset };
            match action {
                Action::Delete => self.ledger.excuse(key),
                Action::Reopen => self.ledger.unordered(key),
                Action::Retry | Action::Hold => {}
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
