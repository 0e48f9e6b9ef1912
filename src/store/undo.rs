//! Takes back an edit, a hold or a deletion, from what `acted` kept of each row.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{
    Store,
    connection::Connection,
    encoding::ordinary_turn,
    error::Result,
    lanes,
    row::Row,
    sql::{Sql, Value},
    tally::{self, Tally},
    transitions::{self, Current, INSERT_REVISIONS, Marks, Transition},
};
use crate::model::{Action, ActionId, Actor, Lane, ParkedId, Status, Undoable};

/// Appends `FROM` and `WHERE` for the rows `p` on which the action, whose record of them is `a`, still stands.
fn standing(select: Sql, action: ActionId, kind: Undoable) -> Sql {
    select.push("FROM acted a JOIN parked p ON p.id = a.parked_id WHERE a.action_id = ?").bind(action).push(match kind {
        Undoable::Hold => "AND p.status = 'hold' AND p.action_id = a.action_id",
        Undoable::Delete => "AND p.status = 'deleted' AND p.action_id = a.action_id",
        // The value is also the edit's once a later edit has been undone. A try with no answer may have arrived.
        Undoable::Edit => {
            "AND p.resolved_at IS NULL AND (p.revision = a.revision + 1
             OR (SELECT value FROM revisions r WHERE r.parked_id = p.id AND r.revision = p.revision)
              = (SELECT value FROM revisions r WHERE r.parked_id = p.id AND r.revision = a.revision + 1))
             AND NOT (p.breaks > 0 AND EXISTS (SELECT 1 FROM tries t WHERE t.parked_id = p.id AND t.revision = p.revision))"
        }
    })
}

impl Store {
    /// The messages for which the action can still be undone, oldest first.
    pub async fn undoable(&self, action: ActionId, kind: Undoable) -> Result<Vec<ParkedId>> {
        const PAGE: usize = 25_000;
        let (mut db, mut found) = (self.db.read().await?, Vec::new());
        loop {
            let sql = standing(Sql::new("SELECT a.parked_id"), action, kind);
            let sql = sql.push("AND a.parked_id > ? ORDER BY a.parked_id LIMIT ?");
            let page: Vec<ParkedId> = db.column(sql.bind(*found.last().unwrap_or(&ParkedId(0))).bind(PAGE)).await?;
            found.extend(&page);
            if page.len() < PAGE {
                return Ok(found);
            }
        }
    }
}

/// How those of `ids` on which the action still stands stood before it.
pub(super) async fn before(
    tx: &mut Connection,
    (action, kind): (ActionId, Undoable),
    ids: &[ParkedId],
) -> Result<HashMap<ParkedId, Transition>> {
    let sql = standing(Sql::new("SELECT a.parked_id, a.status, a.turn, a.retry_at"), action, kind);
    let read = |row: &Row| {
        let (status, turn, retry_at) = (row.get("status")?, row.get("turn")?, row.get("retry_at")?);
        Ok((row.get("parked_id")?, Transition::Restore { status, turn, retry_at }))
    };
    tx.rows(sql.push("AND a.parked_id IN (?)").bind(ids)).await?.iter().map(read).collect()
}

fn was(transition: Transition, status: Status) -> bool {
    matches!(transition, Transition::Restore { status: former, .. } if former == status)
}

/// `rows` are in order, each with how it stood before the action.
pub(super) async fn apply(
    tx: &mut Connection,
    (action, kind): (ActionId, Undoable),
    rows: Vec<(&Current, Transition)>,
    marks: &Marks,
    actor: &Actor,
) -> Result<()> {
    let ids = Vec::from_iter(rows.iter().map(|(row, _)| row.id));
    match kind {
        Undoable::Hold => transitions::apply(tx, rows, false, marks).await,
        Undoable::Delete => {
            bring_back(tx, action, rows, marks).await?;
            super::tracking::acted(tx, Action::Reopen, &ids, &actor.name).await
        }
        Undoable::Edit => {
            let copy = Sql::new(INSERT_REVISIONS).push(
                "SELECT p.id, p.revision + 1, ?, ?, ?, r.value, r.unwrapped FROM acted a JOIN parked p ON p.id = a.parked_id
                 JOIN revisions r ON r.parked_id = a.parked_id AND r.revision = a.revision
                 WHERE a.action_id = ? AND a.parked_id IN (?)",
            );
            let copy = copy.bind(Value::Now(0)).bind(&*actor.name).bind(actor.note.as_deref());
            tx.run(copy.bind(action).bind(&ids[..])).await?;
            // The payload that was held must not go out under a retry that was meant for its correction.
            let next = |former| if was(former, Status::Hold) { Transition::To(Action::Hold) } else { Transition::Keep };
            let rows = Vec::from_iter(rows.into_iter().map(|(row, former)| (row, next(former))));
            transitions::apply(tx, rows, true, marks).await?;
            super::tracking::edited(tx, &ids, &actor.name).await
        }
    }
}

/// Later messages of a lane may have gone since the deletion, so its rows come back in a new lane, where they keep
/// their order among themselves. The first of each lane is on hold: nothing is sent out of order unless someone says so.
async fn bring_back(
    tx: &mut Connection,
    action: ActionId,
    rows: Vec<(&Current, Transition)>,
    marks: &Marks,
) -> Result<()> {
    let new_lane = |row: &Current| row.lane.map(|lane| Lane::of(format!("\0undo {action} {}", lane.0).as_bytes()));
    let mut touched = BTreeMap::<_, Vec<Lane>>::new();
    for (row, _) in &rows {
        touched.entry(&row.instance).or_default().extend(new_lane(row));
    }
    let touched = Vec::from_iter(touched);
    let empty = touched.iter().zip(lanes::empty_among(tx, &touched).await?);
    let mut headless: HashSet<_> =
        empty.flat_map(|((instance, _), lanes)| lanes.into_iter().map(move |lane| (*instance, lane))).collect();
    let (mut tallies, mut updates) = (BTreeMap::<_, Tally>::new(), Vec::new());
    for (row, former) in rows {
        let lane = new_lane(row);
        let is_head = lane.is_none_or(|lane| headless.remove(&(&row.instance, lane)));
        let status = if !is_head && was(former, Status::Waiting) { Status::Waiting } else { Status::Hold };
        row.count(tallies.entry(&row.instance).or_default(), status);
        let sql = marks.update().push(", status = ?, turn = ?, lane = ?, head = ?, resolved_at = NULL WHERE id = ?");
        updates.push(sql.bind(status).bind(ordinary_turn(status)).bind(lane).bind(is_head).bind(row.id));
    }
    tx.each(updates).await?;
    tally::save(tx, &Vec::from_iter(tallies.iter().map(|(instance, tally)| (*instance, tally)))).await
}
