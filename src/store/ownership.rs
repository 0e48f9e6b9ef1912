//! Takes a partition over. The epoch rises, which fences every former owner.

use std::sync::Arc;

use super::{Result, Store, sql::Sql};
use crate::model::{EndpointName, Epoch, Instance, Ownership, Timestamp};

#[derive(Debug)]
pub struct Acquired {
    pub ownership: Ownership,
    pub generation: Arc<str>,
    pub topic_id: Option<String>,
    pub accepted_commit: Option<String>,
}

impl Store {
    /// `None` while the partition has no position, or another process's lease is live. The second keeps a node that
    /// wakes from a freeze, still believing in its assignment, from taking the partition back.
    pub async fn acquire(&self, instance: &Instance, endpoints: &[EndpointName]) -> Result<Option<Acquired>> {
        let me = &self.identity;
        let mut tx = self.db.begin().await?;
        let lock = Sql::new("UPDATE cursors SET epoch = epoch WHERE queue = ? AND part = ? RETURNING *");
        let Some(row) = tx.row(lock.at(instance)).await? else { return Ok(None) };
        let now = tx.now().await?;
        let clean = row.get::<Option<String>>("owner")?.is_none_or(|owner| owner == me.process);
        let free = clean || row.get::<Timestamp>("lease_until")? <= now;
        let Some(cursor) = row.cursor()?.filter(|_| free) else { return Ok(None) };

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
