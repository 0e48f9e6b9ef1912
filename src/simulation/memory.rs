//! The simulation's store: the plainest thing that keeps the real one's contract.

use std::collections::{BTreeMap, BTreeSet};

use super::calls::{Answer, Call, Content, LEASE, Ordering, Process, SIZE, endpoints};
use crate::model::{
    ActionId, Checkpoint, Claimed, Controls, Cursor, Due, Epoch, Lane, Offset, OwnerState, Ownership, ParkedId,
    Partition, Report, Saved, Standing, Status, Timestamp, Turn,
};

/// The owner of a partition that its process has disowned.
const NOBODY: Process = 0;

#[derive(Debug, Default)]
pub struct CursorRow {
    pub cursor: Cursor,
    pub epoch: Epoch,
    pub memo: OwnerState,
    pub controls: Controls,
    sequence: i64,
    owner: Option<Process>,
    lease_until: Timestamp,
    report: Option<Report>,
    /// The lanes of deleted rows, by version.
    pub deletions: Vec<(i64, Lane)>,
}

#[derive(Debug)]
pub struct Row {
    pub partition: Partition,
    pub offset: Offset,
    pub standing: Standing,
    /// Of each revision.
    pub contents: Vec<Content>,
    pub lane: Option<Lane>,
    pub urgent: bool,
    pub kept: bool,
    pub claim: Option<(i64, Timestamp)>,
    pub retry_at: Option<Timestamp>,
    /// The latest that took it.
    pub action: Option<ActionId>,
    pub was_deleted: bool,
    pub tried_revisions: BTreeSet<u32>,
}

/// A row as an action found it.
#[derive(Clone, Copy, Debug)]
pub struct Before {
    pub revision: u32,
    pub status: Status,
    pub urgent: bool,
    pub retry_at: Option<Timestamp>,
}

impl Row {
    pub fn revision(&self) -> u32 {
        self.contents.len() as u32 - 1
    }

    pub fn content(&self) -> Content {
        self.contents[self.revision() as usize]
    }

    fn turn(&self) -> Option<Turn> {
        match self.standing.status {
            Status::Retry | Status::Waiting if self.urgent => Some(Turn::Urgent),
            Status::Retry => Some(Turn::Retry),
            Status::Waiting => Some(Turn::Waiting),
            _ => None,
        }
    }
}

#[derive(Debug)]
pub struct Memory {
    pub cursors: Vec<CursorRow>,
    pub rows: BTreeMap<ParkedId, Row>,
    /// By their ids, from 1.
    pub actions: Vec<BTreeMap<ParkedId, Before>>,
    /// Everything that was asked of it, and when.
    pub calls: Vec<(Timestamp, Call)>,
    pub ordering: Ordering,
    orderings: BTreeMap<Process, Ordering>,
    /// When each process's lease ends.
    leases: BTreeMap<Process, Timestamp>,
    last_id: i64,
}

impl Memory {
    pub fn new(partitions: usize) -> Self {
        Self {
            cursors: (0..partitions).map(|_| CursorRow::default()).collect(),
            rows: BTreeMap::new(),
            actions: Vec::new(),
            calls: Vec::new(),
            ordering: 0,
            orderings: BTreeMap::new(),
            leases: BTreeMap::new(),
            last_id: 0,
        }
    }

    pub fn call(&mut self, now: Timestamp, call: Call) -> Answer {
        let answer = match &call {
            Call::Register(process, ordering) => {
                self.orderings.insert(*process, *ordering);
                if self.open().next().is_none() {
                    self.ordering = *ordering;
                }
                Answer::Registered(self.ordering == *ordering)
            }
            Call::Renew(process) => {
                self.leases.insert(*process, now + LEASE);
                let owned = self.cursors.iter().zip(0..).filter(|(row, _)| row.owner == Some(*process));
                Answer::Renewed(owned.map(|(row, partition)| (partition, row.epoch)).collect())
            }
            Call::Disown(process, partition, epoch) => {
                let row = &mut self.cursors[*partition as usize];
                if (row.owner, row.epoch) == (Some(*process), *epoch) {
                    row.owner = Some(NOBODY);
                }
                Answer::Done
            }
            Call::Acquire(process, partition) => {
                Answer::Acquired(self.acquire(now, *process, *partition).map(Box::new))
            }
            Call::Save(process, partition, checkpoint, tried) => {
                Answer::Saved(self.save(now, *process, *partition, checkpoint, tried))
            }
            Call::Act(operation, ids) => {
                let (acted, action) = self.act(now, *operation, ids);
                let contents = acted.done.iter().map(|id| self.rows[id].content()).collect();
                Answer::Acted(acted, action, contents)
            }
            Call::Undoable(action, kind) => Answer::Undoable(self.undoable(*action, *kind)),
            Call::HurryTimedRetries => self.hurry_timed_retries(now),
            Call::HoldNext(partition, end) => Answer::Held(self.hold_next(now, *partition, *end)),
            Call::Pause(partition, paused) => {
                self.touch(*partition).controls.paused = *paused;
                Answer::Done
            }
            Call::Run(partition) => {
                self.touch(*partition).controls.run_requested_at = Some(now);
                Answer::Done
            }
            Call::Seek(partition, to) => {
                let row = self.touch(*partition);
                (row.cursor, row.report, row.controls.hold_next) = (row.cursor.advanced_to(*to), None, None);
                row.memo.forget_position();
                row.memo.instance.open.iter_mut().for_each(|run| run.end = None);
                row.epoch.0 += 1;
                Answer::Done
            }
        };
        self.calls.push((now, call));
        answer
    }

    pub fn agrees_with(&self, process: Process) -> bool {
        self.orderings.get(&process).copied().unwrap_or(0) == self.ordering
    }

    pub fn touch(&mut self, partition: Partition) -> &mut CursorRow {
        let row = &mut self.cursors[partition as usize];
        row.controls.version += 1;
        row
    }

    pub fn open(&self) -> impl Iterator<Item = (&ParkedId, &Row)> {
        self.rows.iter().filter(|(_, row)| row.standing.status.is_open())
    }

    pub fn open_in(&self, partition: Partition) -> impl Iterator<Item = (&ParkedId, &Row)> {
        self.open().filter(move |(_, row)| row.partition == partition)
    }

    /// The unclaimed lane heads, earliest due first.
    fn heads(&self, partition: Partition) -> Vec<(ParkedId, &Row)> {
        let mut lanes = BTreeSet::new();
        let heads = self.open_in(partition).filter(|(_, row)| row.lane.is_none_or(|lane| lanes.insert(lane)));
        let mut heads: Vec<_> = heads.filter(|(_, row)| row.claim.is_none()).map(|(id, row)| (*id, row)).collect();
        heads.sort_by_key(|(id, row)| (row.standing.due_at, *id));
        heads
    }

    fn acquire(&mut self, now: Timestamp, process: Process, partition: Partition) -> Option<Ownership> {
        let lanes: BTreeSet<_> = self.open_in(partition).filter_map(|(_, row)| row.lane).collect();
        let (agrees, row) = (self.agrees_with(process), &mut self.cursors[partition as usize]);
        let clean = row.owner.is_none_or(|owner| owner == process);
        let renewed = row.owner.and_then(|owner| self.leases.get(&owner).copied());
        if !agrees || (!clean && row.lease_until.max(renewed.unwrap_or_default()) > now) {
            return None;
        }
        (row.epoch.0, row.sequence, row.owner, row.lease_until) = (row.epoch.0 + 1, 0, Some(process), now + LEASE);
        self.rows.values_mut().filter(|row| row.partition == partition).for_each(|row| row.claim = None);
        let (cursor, memo, report) = (row.cursor.clone(), row.memo.clone(), row.report.clone());
        Some(Ownership {
            epoch: row.epoch,
            clean,
            cursor,
            memo,
            report,
            lanes: lanes.into_iter().collect(),
            version: row.controls.version,
        })
    }

    fn save(
        &mut self,
        now: Timestamp,
        process: Process,
        partition: Partition,
        checkpoint: &Checkpoint,
        tried: &[ParkedId],
    ) -> Option<Saved> {
        let (agrees, row) = (self.agrees_with(process), &mut self.cursors[partition as usize]);
        let parks_by_another_ordering = !agrees && !checkpoint.parks.is_empty() && row.sequence < checkpoint.sequence;
        if row.epoch != checkpoint.epoch || row.sequence > checkpoint.sequence || parks_by_another_ordering {
            return None;
        }
        let replay = std::mem::replace(&mut row.sequence, checkpoint.sequence) == checkpoint.sequence;
        (row.cursor, row.memo, row.report) =
            (checkpoint.cursor.clone(), checkpoint.memo.clone(), Some(checkpoint.report.clone()));
        (row.owner, row.lease_until) = if checkpoint.release { (None, now) } else { (Some(process), now + LEASE) };
        row.controls.hold_next.take_if(|named| Some(*named) == checkpoint.held);
        let controls = row.controls.clone();
        let deleted = row.deletions.iter().filter(|(version, _)| *version > checkpoint.version).map(|(_, lane)| *lane);
        let mut freed: BTreeSet<_> =
            checkpoint.settlements.iter().filter_map(|settlement| settlement.lane).chain(deleted).collect();
        if replay {
            for row in self.rows.values_mut().filter(|row| row.partition == partition) {
                row.claim.take_if(|(sequence, _)| *sequence == checkpoint.sequence);
            }
        } else {
            self.write(partition, checkpoint, tried);
        }
        freed.retain(|lane| self.open_in(partition).all(|(_, row)| row.lane != Some(*lane)));

        let claimed = if controls.paused { Vec::new() } else { self.claim(now, partition, checkpoint) };
        let heads = self.heads(partition);
        let mut due = Vec::new();
        for endpoint in std::iter::once(None).chain(endpoints().into_iter().map(Some)).filter(|_| !heads.is_empty()) {
            for turn in Turn::ALL {
                let first = heads.iter().find(|(_, row)| row.standing.endpoint == endpoint && row.turn() == Some(turn));
                due.extend(first.map(|(_, row)| Due { endpoint: endpoint.clone(), turn, at: row.standing.due_at }));
            }
        }
        let (open, queue_rows) = (self.open_in(partition).count() as i64, self.open().count() as u64);
        let queue_bytes = self.open().map(|(_, row)| SIZE * u64::from(row.revision() + 1)).sum();
        Some(Saved { controls, claimed, due, freed: freed.into_iter().collect(), open, queue_rows, queue_bytes })
    }

    fn write(&mut self, partition: Partition, checkpoint: &Checkpoint, tried: &[ParkedId]) {
        let has_failed = |standing: &Standing| matches!(standing.status, Status::Retry | Status::Hold);
        for settlement in &checkpoint.settlements {
            let Some(row) = self.rows.get_mut(&settlement.id) else { continue };
            row.tried_revisions.extend(tried.contains(&settlement.id).then_some(settlement.revision));
            let (was, status) = (row.standing.status, settlement.standing.status);
            if status == Status::Delivered && was.is_open() && row.revision() == settlement.revision {
                let (lane, hurried, kept) = (row.lane, row.turn() == Some(Turn::Urgent), row.kept);
                (row.standing.status, row.claim) = (status, None);
                if !kept {
                    self.rows.remove(&settlement.id);
                }
                let in_lane = |row: &&mut Row| row.partition == partition && lane.is_some() && row.lane == lane;
                if let Some(next) = self.rows.values_mut().filter(in_lane).find(|row| row.standing.status.is_open()) {
                    next.urgent |= hurried && next.standing.status == Status::Waiting;
                }
            } else if row.claim.take().is_some() {
                row.urgent &= !tried.contains(&settlement.id) && status != Status::Hold;
                row.kept |= has_failed(&settlement.standing);
                row.standing =
                    Standing { status: if status.is_open() { status } else { was }, ..settlement.standing.clone() };
            }
        }
        for park in &checkpoint.parks {
            self.last_id += 1;
            let (standing, kept) = (park.standing.clone(), has_failed(&park.standing));
            let row = Row {
                partition,
                offset: park.offset,
                standing,
                contents: vec![0],
                lane: park.lane,
                urgent: false,
                kept,
                claim: None,
                retry_at: None,
                action: None,
                was_deleted: false,
                tried_revisions: BTreeSet::new(),
            };
            self.rows.insert(ParkedId(self.last_id), row);
        }
    }

    fn claim(&mut self, now: Timestamp, partition: Partition, checkpoint: &Checkpoint) -> Vec<Claimed> {
        let mut claimed = Vec::new();
        for claim in &checkpoint.claims {
            let Due { endpoint, turn, at } = &claim.due;
            let fits = |row: &Row| {
                row.standing.endpoint == *endpoint && row.turn() == Some(*turn) && row.standing.due_at <= *at
            };
            let most = claim.rows.min((claim.bytes / SIZE).max(1) as usize);
            let ids: Vec<_> =
                self.heads(partition).into_iter().filter(|(_, row)| fits(row)).map(|(id, _)| id).take(most).collect();
            for id in ids {
                let row = self.rows.get_mut(&id).unwrap();
                row.claim = Some((checkpoint.sequence, now + claim.lasts));
                claimed.push(Claimed {
                    id,
                    offset: row.offset,
                    lane: row.lane,
                    size: SIZE,
                    memory: SIZE,
                    routing: Default::default(),
                    revision: row.revision(),
                    standing: row.standing.clone(),
                });
            }
        }
        claimed
    }
}
