//! Takes a partition over. The epoch rises, which fences every former owner.

use std::{sync::Arc, time::Duration};

use super::{Result, Store, sql::Sql};
use crate::model::{EndpointName, Epoch, Instance, Ownership};

#[derive(Debug)]
pub struct Acquired {
    pub ownership: Ownership,
    pub generation: Arc<str>,
    pub topic_id: Option<String>,
    pub accepted_commit: Option<String>,
}

impl Store {
    /// `None` while the partition has no position, or until `patience` after another process's lease has run out. The
    /// second keeps a node that wakes from a freeze, still believing in its assignment, from taking the partition back.
    pub async fn acquire(
        &self,
        instance: &Instance,
        endpoints: &[EndpointName],
        patience: Duration,
    ) -> Result<Option<Acquired>> {
        let me = &self.identity;
        let mut tx = self.db.begin().await?;
        let now = tx.now().await?;
        // Only a free partition is locked, so that those who wait for one do not hold up its owner's checkpoints.
        let lock = Sql::new("UPDATE cursors SET epoch = epoch WHERE queue = ? AND part = ?")
            .at(instance)
            .push("AND (owner IS NULL OR owner = ? OR lease_until <= ?) RETURNING *")
            .bind(&*me.process)
            .bind(now - patience);
        let Some(row) = tx.row(lock).await? else { return Ok(None) };
        let Some(cursor) = row.cursor()? else { return Ok(None) };
        let clean = row.get::<Option<String>>("owner")?.is_none_or(|owner| owner == me.process);

        let epoch = row.get::<i64>("epoch")? + 1;
        let take = Sql::new(
            "UPDATE cursors SET epoch = ?, sequence = 0, owner = ?, node = ?, lease_until = ? WHERE queue = ? AND part = ?",
        );
        tx.run(take.bind(epoch).bind(&*me.process).bind(&*me.node).bind(now + me.lease).at(instance)).await?;
        let mut lanes = Vec::new();
        if row.counts()?.total() > 0 {
            let unclaim = Sql::new(
                "UPDATE parked SET claim = NULL, claimed_until = NULL WHERE queue = ? AND part = ? AND claim IS NOT NULL",
            );
            tx.run(unclaim.at(instance)).await?;
            // Rows last routed to an end point that the queue no longer has would otherwise never be claimed.
            let reroute = Sql::new(
                "UPDATE parked SET endpoint = '' WHERE queue = ? AND part = ? AND status IN ('retry', 'hold', 'waiting')
                 AND endpoint <> ''",
            );
            let reroute =
                endpoints.iter().fold(reroute.at(instance), |sql, name| sql.push("AND endpoint <> ?").bind(name));
            tx.run(reroute).await?;
            let open = Sql::new(
                "SELECT DISTINCT lane FROM parked
                 WHERE queue = ? AND part = ? AND resolved_at IS NULL AND lane IS NOT NULL ORDER BY lane",
            );
            lanes = tx.column(open.at(instance)).await?;
        }
        tx.commit().await?;
        Ok(Some(Acquired {
            ownership: Ownership {
                epoch: Epoch(epoch),
                clean,
                cursor,
                memo: row.get("memo")?,
                report: row.get("report")?,
                lanes,
                version: row.get("version")?,
            },
            generation: row.get::<String>("generation")?.into(),
            topic_id: row.get("topic_id")?,
            accepted_commit: row.get("accepted_commit")?,
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{model::Timestamp, store::testing::Scratch};

    #[tokio::test]
    async fn patience_delays_only_a_takeover_from_another_process() {
        let (lease, patience, began) = (Duration::from_secs(3), Duration::from_secs(10), Timestamp(1_000_000));
        for scratch in [Scratch::sqlite(), Scratch::postgres().await] {
            let store = scratch.open().await;
            let queue = store.placed_queue(1).await;
            let (owner, rival) = (store.another_process(lease), store.another_process(lease));
            let takes_cleanly = async |process: &Store, now| {
                store.set_clock(now);
                process.acquire(&queue.instance(0), &[], patience).await.unwrap().map(|taken| taken.ownership.clean)
            };

            assert_eq!(takes_cleanly(&owner, began).await, Some(true), "{}", scratch.name());
            assert_eq!(takes_cleanly(&owner, began).await, Some(true), "{}", scratch.name());
            let free_at = began + lease + patience;
            assert_eq!(takes_cleanly(&rival, free_at - Duration::from_millis(1)).await, None, "{}", scratch.name());
            assert_eq!(takes_cleanly(&rival, free_at).await, Some(false), "{}", scratch.name());
        }
    }
}
