//! Removes what has outlived its retention, in transactions short enough for checkpoints to pass between them.

use std::{collections::BTreeSet, time::Duration};

use super::{Result, Store, connection::Connection, sql::Sql};
use crate::model::{Instance, ParkedId, Timestamp};

const KEEP_CLEARED_ALERTS: Duration = Duration::from_secs(30 * 86_400);
const KEEP_AUDIT: Duration = Duration::from_secs(400 * 86_400);
/// Far longer than Kafka keeps the token without which they mean nothing.
const KEEP_MARKS: Duration = Duration::from_hours(30 * 24);
/// Far longer than an owner goes without a checkpoint.
const KEEP_REMOVED_LANES: Duration = Duration::from_hours(1);
const CHUNK_ROWS: usize = 500;
const CHUNK_BYTES: u64 = 32 << 20;

impl Store {
    /// Returns how many delivered and deleted messages it removed. Open messages and open alerts always stay.
    pub async fn purge(&self, resolved_before: Timestamp) -> Result<u64> {
        let mut purged = 0;
        while let Some(count) = self.purge_messages(resolved_before).await? {
            purged += count;
        }
        let now = Timestamp::now();
        let alerts = "DELETE FROM alerts WHERE id IN (SELECT id FROM alerts WHERE cleared_at < ? ORDER BY id LIMIT ?)";
        let audit = "DELETE FROM audit WHERE id IN (SELECT id FROM audit WHERE at < ? ORDER BY at LIMIT ?)";
        let acted = "DELETE FROM acted WHERE (action_id, parked_id) IN (SELECT action_id, parked_id FROM acted
            WHERE action_id IN (SELECT id FROM actions WHERE at < ?) LIMIT ?)";
        let actions = "DELETE FROM actions WHERE id IN (SELECT id FROM actions WHERE at < ? ORDER BY at LIMIT ?)";
        let trail = [audit, acted, actions].map(|delete| (delete, now - KEEP_AUDIT));
        let marks = "DELETE FROM transactions WHERE (writer, number, token) IN
            (SELECT writer, number, token FROM transactions WHERE written_at < ? LIMIT ?)";
        let lanes = "DELETE FROM removed_lanes WHERE deleted_at IN
            (SELECT deleted_at FROM removed_lanes WHERE deleted_at < ? LIMIT ?)";
        let others = [(alerts, KEEP_CLEARED_ALERTS), (marks, KEEP_MARKS), (lanes, KEEP_REMOVED_LANES)];
        for (delete, before) in others.map(|(delete, keep)| (delete, now - keep)).into_iter().chain(trail) {
            loop {
                let mut tx = self.db.begin().await?;
                let removed = tx.rows(Sql::new(delete).push("RETURNING 1").bind(before).bind(CHUNK_ROWS)).await?;
                tx.commit().await?;
                if removed.len() < CHUNK_ROWS {
                    break;
                }
            }
        }
        self.purge_selections().await?;
        self.purge_group_marks().await?;
        self.purge_sessions().await?;
        self.purge_rates().await?;
        self.purge_paces().await?;
        self.purge_interfaces().await?;
        self.purge_nodes().await?;
        Ok(purged)
    }

    /// One chunk; `None` if there was nothing to remove.
    async fn purge_messages(&self, before: Timestamp) -> Result<Option<u64>> {
        let due = Sql::new(
            "SELECT id, queue, part, stored_bytes FROM parked WHERE resolved_at IS NOT NULL AND resolved_at < ?
             ORDER BY resolved_at LIMIT ?",
        );
        let rows = self.db.read().await?.rows(due.bind(before).bind(CHUNK_ROWS)).await?;
        let (mut ids, mut instances, mut bytes) = (Vec::<ParkedId>::new(), BTreeSet::new(), 0);
        for row in rows {
            ids.push(row.get("id")?);
            instances.insert(row.instance()?);
            bytes += row.get::<u64>("stored_bytes")?;
            if bytes >= CHUNK_BYTES {
                break;
            }
        }
        if ids.is_empty() {
            return Ok(None);
        }
        let mut tx = self.db.begin().await?;
        let removed = remove_resolved(&mut tx, &instances, &ids, before).await?.len();
        tx.commit().await?;
        Ok(Some(removed as u64))
    }
}

/// Removes those of `ids` that were resolved before that time, and says which. `instances` has their partitions.
pub(super) async fn remove_resolved(
    tx: &mut Connection,
    instances: &BTreeSet<Instance>,
    ids: &[ParkedId],
    before: Timestamp,
) -> Result<Vec<ParkedId>> {
    // Without the partitions' locks, a row could vanish under an operator who is reopening it.
    for instance in instances {
        tx.run(Sql::new("UPDATE cursors SET version = version WHERE queue = ? AND part = ?").at(instance)).await?;
    }
    // Adding zero makes the planner go by the ids, not through every row that is due.
    let lanes = Sql::new(
        "INSERT INTO removed_lanes (queue, part, version, lane, deleted_at)
         SELECT queue, part, deleted_version, deleted_lane, resolved_at FROM parked
         WHERE id IN (?) AND deleted_lane IS NOT NULL AND resolved_at + 0 > ?",
    );
    tx.run(lanes.bind(ids).bind(Timestamp::now() - KEEP_REMOVED_LANES)).await?;
    let delete = Sql::new("DELETE FROM parked WHERE id IN (?) AND resolved_at + 0 < ? RETURNING id");
    tx.column(delete.bind(ids).bind(before)).await
}
