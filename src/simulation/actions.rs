//! Operators' actions on the rows of the simulation's store.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    calls::{Answer, Content, Operation},
    memory::{Before, Memory, Row},
};
use crate::{
    model::{Action, ActionId, Lane, Offset, ParkedId, Partition, Status, Timestamp, Undoable},
    store::{Acted, HoldNext, REVISION_LIMIT, Refusal},
};

impl Row {
    fn set_status(&mut self, action: Action) {
        (self.standing.status, self.urgent, self.retry_at) = (action.result(), action == Action::Retry, None);
        if action == Action::Retry {
            (self.standing.due_at, self.standing.tries) = (Timestamp(1), 0);
            (self.standing.breaks, self.standing.setbacks) = (0, 0);
        }
    }

    fn retry(&mut self, at: Option<Timestamp>) {
        self.set_status(Action::Retry);
        if let Some(at) = at {
            (self.standing.due_at, self.urgent, self.retry_at) = (at, false, Some(at));
        }
    }

    fn revise(&mut self, content: Content) {
        self.contents.push(content);
    }

    fn can_undo(&self, action: ActionId, kind: Undoable, before: &Before) -> bool {
        let may_have_arrived = self.standing.breaks > 0 && self.tried_revisions.contains(&self.revision());
        match kind {
            Undoable::Hold => self.standing.status == Status::Hold && self.action == Some(action),
            Undoable::Delete => self.standing.status == Status::Deleted && self.action == Some(action),
            Undoable::Edit => {
                let made = self.contents[before.revision as usize + 1];
                self.standing.status.is_open() && self.content() == made && !may_have_arrived
            }
        }
    }
}

impl Operation {
    fn applies_to(self) -> &'static [Status] {
        match self {
            Self::Status(action) => action.applies_to(),
            Self::RetryAt(_) => Action::Retry.applies_to(),
            Self::Correct { .. } => &Status::OPEN,
            Self::Undo(..) => &Status::ALL,
        }
    }
}

impl Memory {
    /// The rows on which an action still stands.
    pub fn undoable(&self, action: ActionId, kind: Undoable) -> Vec<ParkedId> {
        let stands = |(id, before): &(&ParkedId, &Before)| self.rows[id].can_undo(action, kind, before);
        self.actions[action.0 as usize - 1].iter().filter(stands).map(|(id, _)| *id).collect()
    }

    pub fn act(&mut self, now: Timestamp, operation: Operation, ids: &[ParkedId]) -> (Acted, Option<ActionId>) {
        let (found, missing): (BTreeSet<_>, BTreeSet<_>) = ids.iter().partition(|id| self.rows.contains_key(id));
        let partitions: BTreeSet<_> = found.iter().map(|id: &ParkedId| self.rows[id].partition).collect();
        let (mut acted, mut record) = (Acted::default(), BTreeMap::new());
        let action = ActionId(self.actions.len() as i64 + 1);
        for id in found {
            let row = self.rows.get_mut(&id).unwrap();
            let refusal = match row.standing.status {
                status if !operation.applies_to().contains(&status) => Refusal::Status(status),
                _ if row.claim.is_some_and(|(_, until)| until > now) => Refusal::Claimed,
                _ if matches!(operation, Operation::Correct { .. }) && row.revision() >= REVISION_LIMIT => {
                    Refusal::TooManyRevisions
                }
                status => {
                    record.insert(
                        id,
                        Before { revision: row.revision(), status, urgent: row.urgent, retry_at: row.retry_at },
                    );
                    (row.claim, row.kept, row.action) = (None, true, Some(action));
                    self.perform(operation, id);
                    acted.done.push(id);
                    continue;
                }
            };
            acted.refused.push((id, refusal));
        }
        acted.refused.extend(missing.into_iter().map(|id| (id, Refusal::NotFound)));
        if acted.done.is_empty() {
            return (acted, None);
        }
        self.actions.push(record);
        partitions.into_iter().for_each(|partition| _ = self.touch(partition));
        (acted, Some(action))
    }

    fn perform(&mut self, operation: Operation, id: ParkedId) {
        let row = self.rows.get_mut(&id).unwrap();
        match operation {
            Operation::Status(action) => {
                row.set_status(action);
                let cursor = &mut self.cursors[row.partition as usize];
                if action == Action::Delete && !std::mem::replace(&mut row.was_deleted, true) {
                    cursor.deletions.extend(row.lane.map(|lane| (cursor.controls.version + 1, lane)));
                }
                row.lane.take_if(|_| action == Action::Reopen);
            }
            Operation::RetryAt(at) => row.retry(Some(at)),
            Operation::Correct { content, retry, at } => {
                row.revise(content);
                if retry && Action::Retry.applies_to().contains(&row.standing.status) {
                    row.retry(at);
                }
            }
            Operation::Undo(action, kind) => self.undo(action, kind, id),
        }
    }

    fn undo(&mut self, action: ActionId, kind: Undoable, id: ParkedId) {
        let (before, Row { partition, lane, .. }) = (self.actions[action.0 as usize - 1][&id], &self.rows[&id]);
        let new_lane = lane.map(|lane| Lane::of(format!("\0undo {action} {}", lane.0).as_bytes()));
        let follows = new_lane.is_some() && self.open_in(*partition).any(|(_, row)| row.lane == new_lane);
        let row = self.rows.get_mut(&id).unwrap();
        match kind {
            Undoable::Hold => {
                (row.standing.status, row.urgent, row.retry_at) = (before.status, before.urgent, before.retry_at)
            }
            Undoable::Delete => {
                row.standing.status =
                    if follows && before.status == Status::Waiting { Status::Waiting } else { Status::Hold };
                row.lane = new_lane;
            }
            Undoable::Edit => {
                row.revise(row.contents[before.revision as usize]);
                if before.status == Status::Hold {
                    row.set_status(Action::Hold);
                }
            }
        }
    }

    pub fn hurry_timed_retries(&mut self, now: Timestamp) -> Answer {
        let mut partitions = BTreeSet::new();
        for row in self.rows.values_mut() {
            let Some(at) = row.retry_at.take_if(|at| *at <= now) else { continue };
            row.urgent |= row.standing.status == Status::Retry && row.standing.due_at == at;
            partitions.insert(row.partition);
        }
        partitions.into_iter().for_each(|partition| _ = self.touch(partition));
        Answer::Done
    }

    pub fn hold_next(&mut self, now: Timestamp, partition: Partition, end: Offset) -> Option<HoldNext> {
        let (stuck, next) = (self.cursors[partition as usize].memo.stuck, self.cursors[partition as usize].cursor.next);
        let offset = stuck.map(|stuck| stuck.offset).or(Some(next).filter(|next| *next < end))?;
        let hold = |id| self.act(now, Operation::Status(Action::Hold), &[id]).0.done.pop();
        let held = stuck.and_then(|stuck| stuck.parked).and_then(hold);
        if held.is_none() {
            self.touch(partition).controls.hold_next = Some(offset);
        }
        Some(HoldNext { offset, held })
    }
}
