//! Operators' guarded writes to parked rows. Of two that race, one wins and the other is told why it lost.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{
    Audit, Result, Store,
    checkpoint::lock_cursors,
    connection::Connection,
    row::Row,
    sql::{Sql, Value},
    transitions::{self, Current, Marks, NewRevision, Transition},
    undo,
};
use crate::model::{Action, ActionId, Instance, ParkedId, Status, Timestamp, Undoable};

/// The most edits that one message keeps.
pub const REVISION_LIMIT: u32 = 100;
const HURRIED_AT_ONCE: usize = 1000;
const RAISE_VERSION: &str = "UPDATE cursors SET version = version + 1 WHERE queue = ? AND part = ?";

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Acted {
    pub done: Vec<ParkedId>,
    pub refused: Vec<(ParkedId, Refusal)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    NotFound,
    /// The action does not apply to a row with this status.
    Status(Status),
    /// A try is under way.
    Claimed,
    /// It is no longer as it was seen, and is at this revision.
    Changed(u32),
    TooManyRevisions,
}

/// A row to act on, unless it differs from what is given here.
#[derive(Clone, Copy, Debug)]
pub struct Chosen {
    pub id: ParkedId,
    pub revision: Option<u32>,
    /// From [`Store::seen`].
    pub stamp: Option<i64>,
}

impl From<ParkedId> for Chosen {
    fn from(id: ParkedId) -> Self {
        Self { id, revision: None, stamp: None }
    }
}

#[derive(Debug)]
pub enum Effect {
    Status(Action),
    RetryAt(Timestamp),
    /// With `retry`, those that have failed or are held are retried too: then, if `at` is given.
    Revise {
        revisions: HashMap<ParkedId, NewRevision>,
        retry: bool,
        at: Option<Timestamp>,
    },
    Undo(ActionId, Undoable),
    /// The note is the actor's.
    Note,
    Assign(Option<String>),
}

impl Effect {
    fn refusal(&self, row: &Current, chosen: &Chosen, now: Timestamp) -> Option<Refusal> {
        let applies_to = match self {
            // These change nothing that a try or another operator depends on.
            Self::Note | Self::Assign(_) => return None,
            Self::Status(action) => action.applies_to(),
            Self::RetryAt(_) => Action::Retry.applies_to(),
            Self::Revise { .. } => &Status::OPEN,
            Self::Undo(..) => &Status::ALL,
        };
        let differs = chosen.revision.is_some_and(|revision| revision != row.revision)
            || chosen.stamp.is_some_and(|stamp| stamp != row.stamp())
            || matches!(self, Self::Revise { revisions, .. } if !revisions.contains_key(&row.id));
        if !applies_to.contains(&row.status) {
            Some(Refusal::Status(row.status))
        } else if row.claimed_until.is_some_and(|until| until > now) {
            Some(Refusal::Claimed)
        } else if differs {
            Some(Refusal::Changed(row.revision))
        } else {
            (matches!(self, Self::Revise { .. }) && row.revision >= REVISION_LIMIT).then_some(Refusal::TooManyRevisions)
        }
    }
}

impl Store {
    /// Has the effect on those of `chosen` whose status is in `only`, in one transaction with its record. Pass a chunk,
    /// not a backlog. `None` if the action that `audit` is part of has been stopped.
    pub async fn perform(
        &self,
        effect: &Effect,
        chosen: &[Chosen],
        only: &[Status],
        audit: &mut Audit,
    ) -> Result<Option<Acted>> {
        let mut tx = self.db.begin().await?;
        lock_partitions(&mut tx, &Vec::from_iter(chosen.iter().map(|one| one.id))).await?;
        let (mut rows, mut acted) = admit(&mut tx, effect, chosen, only).await?;
        let mut former = HashMap::new();
        if let Effect::Undo(action, kind) = *effect {
            former = undo::before(&mut tx, (action, kind), &acted.done).await?;
            let gone = rows.extract_if(.., |row| !former.contains_key(&row.id));
            acted.refused.extend(gone.map(|row| (row.id, Refusal::Changed(row.revision))));
            acted.done.retain(|id| former.contains_key(id));
        }
        if rows.is_empty() && audit.action_id().is_none() {
            return Ok(Some(acted));
        }
        let Some(action) = audit.write_action(&mut tx, &acted.done, acted.refused.len()).await? else {
            return Ok(None);
        };
        let marks = Marks { action: Some(action), note: audit.actor.note.as_ref().map(|_| action) };
        let each = |transition: &(dyn Fn(&Current) -> Transition + Sync)| {
            Vec::from_iter(rows.iter().map(|row| (row, transition(row))))
        };
        match effect {
            _ if rows.is_empty() => {}
            Effect::Status(action) => {
                transitions::apply(&mut tx, each(&|_| Transition::To(*action)), false, &marks).await?;
                super::tracking::acted(&mut tx, *action, &acted.done, &audit.actor.name).await?;
            }
            Effect::RetryAt(at) => {
                transitions::apply(&mut tx, each(&|_| Transition::RetryAt(*at)), false, &marks).await?
            }
            Effect::Revise { revisions, retry, at } => {
                transitions::add_revisions(&mut tx, &rows, revisions, &audit.actor).await?;
                let next = |row: &Current| match *retry && Action::Retry.applies_to().contains(&row.status) {
                    true => at.map_or(Transition::To(Action::Retry), Transition::RetryAt),
                    false => Transition::Keep,
                };
                transitions::apply(&mut tx, each(&next), true, &marks).await?;
                super::tracking::edited(&mut tx, &acted.done, &audit.actor.name).await?;
            }
            Effect::Undo(action, kind) => {
                undo::apply(&mut tx, (*action, *kind), each(&|row| former[&row.id]), &marks, &audit.actor).await?;
            }
            Effect::Note | Effect::Assign(_) => {
                let mut sql = Sql::new("UPDATE parked SET kept = 1, note_id = COALESCE(?, note_id)").bind(marks.note);
                if let Effect::Assign(assignee) = effect {
                    sql = sql.push(", assignee = ?").bind(assignee.as_deref());
                }
                tx.run(sql.push("WHERE id IN (?)").bind(&acted.done[..])).await?;
            }
        }
        self.commit_action(tx).await?;
        Ok(Some(acted))
    }

    /// Lets the timed retries whose time has come go without a run, as any retry by an operator does. Says whether
    /// there may be more of them.
    pub async fn hurry_timed_retries(&self) -> Result<bool> {
        let due =
            Sql::new("SELECT id FROM parked WHERE retry_at IS NOT NULL AND retry_at <= ? ORDER BY retry_at LIMIT ?");
        let ids: Vec<ParkedId> = self.db.read().await?.column(due.bind(Value::Now(0)).bind(HURRIED_AT_ONCE)).await?;
        if ids.is_empty() {
            return Ok(false);
        }
        let mut tx = self.db.begin().await?;
        lock_partitions(&mut tx, &ids).await?;
        // A run of the retry instance may have tried a row first.
        let hurry = Sql::new(
            "UPDATE parked SET turn = CASE WHEN status = 'retry' AND due_at = retry_at THEN 0 ELSE turn END,
             retry_at = NULL WHERE id IN (?) AND retry_at + 0 <= ?",
        );
        tx.run(hurry.bind(&ids[..]).bind(Value::Now(0))).await?;
        self.commit_action(tx).await?;
        Ok(ids.len() == HURRIED_AT_ONCE)
    }
}

/// Locks a partition for an operator's action and raises its version, which tells its owner to look.
pub(super) async fn lock(tx: &mut Connection, instance: &Instance) -> Result<Option<Row>> {
    tx.row(Sql::new(RAISE_VERSION).push("RETURNING *").at(instance)).await
}

/// The same for the partitions of `ids`, in the same number of round trips however many those are.
async fn lock_partitions(tx: &mut Connection, ids: &[ParkedId]) -> Result<()> {
    let rows = tx.rows(Sql::new("SELECT DISTINCT queue, part FROM parked WHERE id IN (?)").bind(ids)).await?;
    let instances = rows.iter().map(Row::instance).collect::<Result<BTreeSet<_>>>()?;
    if instances.len() > 1 {
        lock_cursors(tx, instances.iter()).await?;
    }
    tx.each(Vec::from_iter(instances.iter().map(|instance| Sql::new(RAISE_VERSION).at(instance)))).await.map(drop)
}

/// The rows that may have the effect, in order, and why the others may not.
async fn admit(
    tx: &mut Connection,
    effect: &Effect,
    chosen: &[Chosen],
    only: &[Status],
) -> Result<(Vec<Current>, Acted)> {
    let (now, mut unmet) = (tx.now().await?, BTreeMap::from_iter(chosen.iter().map(|one| (one.id, one))));
    let (mut rows, mut acted) = (Vec::new(), Acted::default());
    for row in Current::read(tx, &Vec::from_iter(unmet.keys().copied())).await? {
        let Some(chosen) = unmet.remove(&row.id) else { continue };
        let unwanted = (!only.contains(&row.status)).then_some(Refusal::Status(row.status));
        match unwanted.or_else(|| effect.refusal(&row, chosen, now)) {
            Some(refusal) => acted.refused.push((row.id, refusal)),
            None => {
                acted.done.push(row.id);
                rows.push(row);
            }
        }
    }
    acted.refused.extend(unmet.into_keys().map(|id| (id, Refusal::NotFound)));
    Ok((rows, acted))
}

/// Holds a row whose partition is locked, as an action of its own. Says whether it could.
pub(super) async fn hold_locked(tx: &mut Connection, id: ParkedId, audit: &mut Audit) -> Result<bool> {
    let (rows, acted) = admit(tx, &Effect::Status(Action::Hold), &[id.into()], &Status::ALL).await?;
    let Some(row) = rows.first() else { return Ok(false) };
    let action = audit.write_action(tx, &acted.done, 0).await?;
    let marks = Marks { action, note: action.filter(|_| audit.actor.note.is_some()) };
    transitions::apply(tx, vec![(row, Transition::To(Action::Hold))], false, &marks).await?;
    Ok(true)
}
