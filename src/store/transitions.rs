//! Writes what an operator's action makes of rows whose partitions are locked, and keeps lanes and counts in step.

use std::collections::{BTreeMap, HashMap};

use bytes::Bytes;

use super::{
    connection::Connection,
    error::Result,
    lanes,
    packed::{select_packed, unpack},
    sql::{Sql, Value},
    tally::{self, Tally},
};
use crate::model::{Action, ActionId, Actor, Instance, Lane, ParkedId, Status, Timestamp};

/// A row as an action finds it.
pub(super) struct Current {
    pub id: ParkedId,
    pub instance: Instance,
    pub status: Status,
    pub revision: u32,
    pub group: Option<String>,
    pub lane: Option<Lane>,
    pub claimed_until: Option<Timestamp>,
    pub stored_bytes: i64,
    pub system: Option<String>,
    is_head: bool,
    action: Option<ActionId>,
}

impl Current {
    /// Those of `ids` that exist, in order.
    pub async fn read(db: &mut Connection, ids: &[ParkedId]) -> Result<Vec<Self>> {
        const COLUMNS: &str = "id, queue, part, status, revision, error_group, lane, head, claimed_until, stored_bytes, action_id, system";
        let select = select_packed(db.dialect, COLUMNS).push("FROM parked WHERE id IN (?)").bind(ids);
        let rows = unpack(&db.rows(select).await?)?;
        let read =
            |(id, queue, partition, status, revision, group, lane, head, until, stored_bytes, action, system)| Self {
                id,
                instance: Instance { queue, partition },
                status,
                revision,
                group,
                lane: Option::map(lane, Lane),
                claimed_until: Option::map(until, Timestamp),
                stored_bytes,
                system,
                is_head: u8::eq(&head, &1),
                action,
            };
        let mut rows = Vec::from_iter(rows.into_iter().map(read));
        rows.sort_unstable_by_key(|row| row.id);
        Ok(rows)
    }

    /// Differs once the row has been edited, acted on, or has failed for another cause.
    pub fn stamp(&self) -> i64 {
        let (action, group) = (self.action.map_or(0, |id| id.0), self.group.as_deref().unwrap_or_default());
        Lane::of(format!("{} {action} {group}", self.revision).as_bytes()).0
    }

    pub fn count(&self, tally: &mut Tally, status: Status) {
        tally.moved(Some((self.status, self.group.clone())), (status, self.group.clone()), self.stored_bytes);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Transition {
    /// The status stays.
    Keep,
    To(Action),
    RetryAt(Timestamp),
    /// As it stood before a hold.
    Restore {
        status: Status,
        turn: Option<i64>,
        retry_at: Option<Timestamp>,
    },
}

impl Transition {
    fn result(self) -> Option<Status> {
        match self {
            Self::Keep => None,
            Self::To(action) => Some(action.result()),
            Self::RetryAt(_) => Some(Status::Retry),
            Self::Restore { status, .. } => Some(status),
        }
    }

    /// Appends the assignments other than the status.
    fn assign(self, sql: Sql) -> Sql {
        match self {
            Self::Keep => sql,
            // Any time after zero marks it as tried before, and this one is due on every node's clock.
            Self::To(Action::Retry) => {
                sql.push(", turn = 0, due_at = 1, tries = 0, breaks = 0, setbacks = 0, retry_at = NULL")
            }
            Self::RetryAt(at) => {
                sql.push(", turn = 1, due_at = ?, tries = 0, breaks = 0, setbacks = 0, retry_at = ?").bind(at).bind(at)
            }
            Self::To(Action::Hold) => sql.push(", turn = NULL, retry_at = NULL"),
            Self::To(Action::Delete) => sql
                .push(", turn = NULL, retry_at = NULL, head = 0, resolved_at = ?,")
                .push("deleted_lane = COALESCE(deleted_lane, lane), deleted_version = COALESCE(deleted_version,")
                .push("(SELECT c.version FROM cursors c WHERE c.queue = parked.queue AND c.part = parked.part))")
                .bind(Value::Now(0)),
            Self::To(Action::Reopen) => sql.push(", lane = NULL, head = 1, resolved_at = NULL"),
            Self::Restore { turn, retry_at, .. } => sql.push(", turn = ?, retry_at = ?").bind(turn).bind(retry_at),
        }
    }
}

/// What every row of one transaction is marked with.
pub(super) struct Marks {
    pub action: Option<ActionId>,
    /// The same, if the action has a note.
    pub note: Option<ActionId>,
}

impl Marks {
    /// The start of an UPDATE. Ending the claim makes the action stand over a try that outlasted it.
    pub fn update(&self) -> Sql {
        let sql = Sql::new(
            "UPDATE parked SET updated_at = ?, claim = NULL, claimed_until = NULL, kept = 1, action_id = ?,
             note_id = COALESCE(?, note_id)",
        );
        sql.bind(Value::Now(0)).bind(self.action).bind(self.note)
    }
}

/// A value, and the payload inside it if it is an envelope.
#[derive(Clone, Debug)]
pub struct NewRevision {
    pub value: Bytes,
    pub unwrapped: Option<Bytes>,
}

pub(super) const INSERT_REVISIONS: &str =
    "INSERT INTO revisions (parked_id, revision, edited_at, edited_by, note, value, unwrapped)";

/// The rows go on to these revisions with [`apply`].
pub(super) async fn add_revisions(
    tx: &mut Connection,
    rows: &[Current],
    revisions: &HashMap<ParkedId, NewRevision>,
    actor: &Actor,
) -> Result<()> {
    let now = tx.now().await?;
    let cells = |row: &Current| -> Option<[Value; 7]> {
        let (NewRevision { value, unwrapped }, next) = (revisions.get(&row.id)?.clone(), row.revision + 1);
        let (name, note) = (actor.name.as_str(), actor.note.as_deref());
        Some([row.id.into(), next.into(), now.into(), name.into(), note.into(), value.into(), unwrapped.into()])
    };
    tx.insert(INSERT_REVISIONS, Vec::from_iter(rows.iter().filter_map(cells)), "").await.map(drop)
}

const NEXT_REVISION: &str = ", revision = revision + 1,
    size = size + (SELECT CAST(SUM(CASE WHEN r.revision = parked.revision THEN -1 ELSE 1 END * COALESCE(length(r.value), 0))
        AS BIGINT) FROM revisions r WHERE r.parked_id = parked.id AND r.revision >= parked.revision),
    stored_bytes = stored_bytes + (SELECT COALESCE(length(r.value), 0) + COALESCE(length(r.unwrapped), 0)
        FROM revisions r WHERE r.parked_id = parked.id AND r.revision = parked.revision + 1)";

/// With `is_revised`, each row has been given one more revision, which becomes its present one.
pub(super) async fn apply(
    tx: &mut Connection,
    rows: Vec<(&Current, Transition)>,
    is_revised: bool,
    marks: &Marks,
) -> Result<()> {
    let mut alike = BTreeMap::<_, Vec<&Current>>::new();
    for (row, transition) in rows {
        alike.entry(transition).or_default().push(row);
    }
    let (mut tallies, mut beheaded) = (BTreeMap::<_, Tally>::new(), BTreeMap::<_, Vec<_>>::new());
    for (transition, rows) in alike {
        let sql = transition.assign(marks.update().push(", status = COALESCE(?, status)").bind(transition.result()));
        let (ids, mut revised) = (Vec::from_iter(rows.iter().map(|row| row.id)), HashMap::<ParkedId, i64>::new());
        if is_revised {
            let sql = sql.push(NEXT_REVISION).push("WHERE id IN (?) RETURNING id, stored_bytes").bind(&ids[..]);
            revised = tx.rows(sql).await?.iter().map(|row| Ok((row.get(0)?, row.get(1)?))).collect::<Result<_>>()?;
        } else {
            tx.run(sql.push("WHERE id IN (?)").bind(&ids[..])).await?;
        }
        for row in rows {
            let tally = tallies.entry(&row.instance).or_default();
            tally.bytes += revised.get(&row.id).map_or(0, |bytes| bytes - row.stored_bytes);
            row.count(tally, transition.result().unwrap_or(row.status));
            if transition == Transition::To(Action::Delete) && row.is_head {
                beheaded.entry(&row.instance).or_default().extend(row.lane);
            }
        }
    }
    lanes::promote(tx, &Vec::from_iter(beheaded), false).await?;
    tally::save(tx, &Vec::from_iter(tallies.iter().map(|(instance, tally)| (*instance, tally)))).await
}
