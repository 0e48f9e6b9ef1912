//! Operators' guarded writes to parked rows. Of two that race, one wins and the other is told why it lost.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use super::{
    Audit, Result, Store,
    connection::Connection,
    lanes,
    row::Row,
    sql::Sql,
    tally::{self, Tally},
};
use crate::model::{Action, Actor, Instance, Lane, ParkedId, Status, Timestamp};

/// The most edits that one message keeps.
const REVISION_LIMIT: u32 = 100;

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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EditRefusal {
    NotFound,
    NotOnHold(Status),
    /// Someone else's edit came first, and made this revision.
    Stale(u32),
    TooManyRevisions(u32),
}

impl Store {
    /// Applies `action` to those of `ids` whose status is in `only`, in one transaction. Pass a chunk, not a backlog.
    pub async fn act(&self, action: Action, ids: &[ParkedId], only: &[Status], audit: &mut Audit) -> Result<Acted> {
        let mut tx = self.db.begin().await?;
        let versions = lock_partitions(&mut tx, ids).await?;
        let acted = act_locked(&mut tx, action, ids, only, &versions).await?;
        if !acted.done.is_empty() {
            super::tracking::acted(&mut tx, action, &acted.done, &audit.actor.name).await?;
            audit.write(&mut tx, acted.done.len() as i64).await?;
            self.commit_action(tx).await?;
        }
        Ok(acted)
    }

    /// Stores `value` as the next revision of a held message, and returns its number.
    pub async fn edit(
        &self,
        id: ParkedId,
        value: Bytes,
        unwrapped: Option<Bytes>,
        expected: Option<u32>,
        actor: &Actor,
    ) -> Result<std::result::Result<u32, EditRefusal>> {
        let mut tx = self.db.begin().await?;
        lock_partitions(&mut tx, &[id]).await?;
        let current = Sql::new(
            "SELECT p.queue, p.part, p.status, p.revision, p.size - COALESCE(length(r.value), 0) AS framing FROM parked p
             JOIN revisions r ON r.parked_id = p.id AND r.revision = p.revision WHERE p.id = ?",
        );
        let Some(row) = tx.row(current.bind(id)).await? else { return Ok(Err(EditRefusal::NotFound)) };
        let (instance, status, revision) = (row.instance()?, row.get("status")?, row.get::<u32>("revision")?);
        if status != Status::Hold {
            return Ok(Err(EditRefusal::NotOnHold(status)));
        } else if expected.is_some_and(|expected| expected != revision) {
            return Ok(Err(EditRefusal::Stale(revision)));
        } else if revision >= REVISION_LIMIT {
            return Ok(Err(EditRefusal::TooManyRevisions(REVISION_LIMIT)));
        }

        let (now, length) = (tx.now().await?, value.len() as i64);
        let added = length + unwrapped.as_ref().map_or(0, |payload| payload.len() as i64);
        let insert = Sql::new(
            "INSERT INTO revisions (parked_id, revision, edited_at, edited_by, note, value, unwrapped)
             VALUES (?, ?, ?, ?, ?, ?, ?)",
        );
        let insert = insert.bind(id).bind(revision + 1).bind(now).bind(&*actor.name).bind(actor.note.as_deref());
        tx.run(insert.bind(value).bind(unwrapped)).await?;
        let update = Sql::new(
            "UPDATE parked SET revision = ?, size = ?, stored_bytes = stored_bytes + ?, updated_at = ? WHERE id = ?",
        );
        tx.run(update.bind(revision + 1).bind(row.get::<i64>("framing")? + length).bind(added).bind(now).bind(id))
            .await?;
        tally::save(&mut tx, &[(&instance, &Tally::of_bytes(added))]).await?;
        Audit::of_message(actor, "edit", &instance.queue, id).write(&mut tx, 1).await?;
        self.commit_action(tx).await?;
        Ok(Ok(revision + 1))
    }
}

/// Locks a partition for an operator's action and raises its version, which tells its owner to look.
pub(super) async fn lock(tx: &mut Connection, instance: &Instance) -> Result<Option<Row>> {
    let sql = Sql::new("UPDATE cursors SET version = version + 1 WHERE queue = ? AND part = ? RETURNING *");
    tx.row(sql.at(instance)).await
}

/// The partitions of `ids`, locked, each with its new version.
async fn lock_partitions(tx: &mut Connection, ids: &[ParkedId]) -> Result<BTreeMap<Instance, i64>> {
    let rows = tx.rows(Sql::new("SELECT DISTINCT queue, part FROM parked WHERE id IN (?)").bind(ids)).await?;
    let mut versions = BTreeMap::new();
    for instance in rows.iter().map(Row::instance).collect::<Result<BTreeSet<_>>>()? {
        if let Some(row) = lock(tx, &instance).await? {
            versions.insert(instance, row.get("version")?);
        }
    }
    Ok(versions)
}

#[derive(Default)]
struct Change {
    ids: Vec<ParkedId>,
    beheaded: Vec<Lane>,
    tally: Tally,
}

/// `versions` is needed only to delete.
pub(super) async fn act_locked(
    tx: &mut Connection,
    action: Action,
    ids: &[ParkedId],
    only: &[Status],
    versions: &BTreeMap<Instance, i64>,
) -> Result<Acted> {
    let now = tx.now().await?;
    let current = Sql::new(
        "SELECT id, queue, part, status, error_group, lane, head, claimed_until, stored_bytes FROM parked
         WHERE id IN (?) ORDER BY id",
    );
    let mut missing: BTreeSet<_> = ids.iter().copied().collect();
    let (mut acted, mut changes) = (Acted::default(), BTreeMap::<Instance, Change>::new());
    for row in tx.rows(current.bind(ids)).await? {
        let (id, status) = (row.get("id")?, row.get("status")?);
        missing.remove(&id);
        if !action.applies_to().contains(&status) || !only.contains(&status) {
            acted.refused.push((id, Refusal::Status(status)));
        } else if row.get::<Option<Timestamp>>("claimed_until")?.is_some_and(|until| until > now) {
            acted.refused.push((id, Refusal::Claimed));
        } else {
            let change = changes.entry(row.instance()?).or_default();
            change.ids.push(id);
            let group: Option<String> = row.get("error_group")?;
            change.tally.moved(Some((status, group.clone())), (action.result(), group), row.get("stored_bytes")?);
            if action == Action::Delete && row.get("head")? {
                change.beheaded.extend(row.get::<Option<Lane>>("lane")?);
            }
            acted.done.push(id);
        }
    }
    acted.refused.extend(missing.into_iter().map(|id| (id, Refusal::NotFound)));

    for (instance, change) in changes {
        let sql =
            Sql::new("UPDATE parked SET status = ?, updated_at = ?, claim = NULL, claimed_until = NULL, kept = 1,");
        let sql = sql.bind(action.result()).bind(now);
        let sql = match action {
            // Any time after zero marks it as tried before, and this one is due on every node's clock.
            Action::Retry => sql.push("turn = 0, due_at = 1, tries = 0, breaks = 0"),
            Action::Hold => sql.push("turn = NULL"),
            Action::Delete => {
                let version = versions.get(&instance).copied();
                let sql =
                    sql.push("turn = NULL, head = 0, resolved_at = ?, deleted_lane = COALESCE(deleted_lane, lane),");
                sql.bind(now).push("deleted_version = COALESCE(deleted_version, ?)").bind(version)
            }
            Action::Reopen => sql.push("lane = NULL, head = 1, resolved_at = NULL"),
        };
        tx.run(sql.push("WHERE id IN (?)").bind(&change.ids[..])).await?;
        lanes::promote(tx, &[(&instance, change.beheaded)], false).await?;
        tally::save(tx, &[(&instance, &change.tally)]).await?;
    }
    Ok(acted)
}
