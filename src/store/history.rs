//! Reads what has happened: runs and the audit trail.

use super::{Result, Scope, Store, row::Row, sql::Sql};
use crate::model::{AuditEntry, AuditFilter, Partition, QueueName, RunSummary};

pub(super) fn audit_entry(row: &Row) -> Result<AuditEntry> {
    Ok(AuditEntry {
        id: row.get("id")?,
        at: row.get("at")?,
        actor: row.get("actor")?,
        action: row.get("action")?,
        queue: row.get("queue")?,
        parked_id: row.get("parked_id")?,
        target: row.get("target")?,
        count: row.get("count")?,
        note: row.get("note")?,
        action_id: row.get("action_id")?,
        retry_at: row.get("retry_at")?,
        parked_ids: Vec::new(),
        progress: None,
    })
}

impl Store {
    /// Newest first. The partitions' parts in one run of the retry instance are joined.
    pub async fn runs(&self, queue: &QueueName, skip: u64, limit: usize) -> Result<Vec<RunSummary>> {
        let sql = Sql::new(
            "SELECT CASE WHEN kind = 'instance' THEN part END AS instance, MIN(started_at) AS began,
             CASE WHEN count(finished_at) = count(*) THEN MAX(finished_at) END AS ended,
             CAST(SUM(delivered) AS BIGINT) AS delivered, CAST(SUM(failed) AS BIGINT) AS failed
             FROM runs WHERE queue = ? GROUP BY 1, kind, fired_at ORDER BY began DESC, kind, 1 LIMIT ? OFFSET ?",
        );
        let read = |row: &Row| {
            let partition: Option<Partition> = row.get("instance")?;
            Ok(RunSummary {
                instance: partition.map_or_else(|| queue.retry_instance(), |number| queue.instance(number).to_string()),
                started_at: row.get("began")?,
                finished_at: row.get("ended")?,
                delivered: row.get("delivered")?,
                failed: row.get("failed")?,
            })
        };
        self.db.read().await?.rows(sql.bind(queue).bind(limit).bind(skip)).await?.iter().map(read).collect()
    }

    /// Newest first, starting below the id `before`. With a scope, only the entries about what is in it.
    pub async fn audit_trail(
        &self,
        scope: Option<&Scope>,
        only_by: Option<&str>,
        filter: &AuditFilter,
        before: Option<i64>,
        limit: usize,
    ) -> Result<Vec<AuditEntry>> {
        let sql = Sql::new("SELECT * FROM audit WHERE id < ?").bind(before.unwrap_or(i64::MAX));
        let sql = only_by.into_iter().fold(sql, |sql, actor| sql.push("AND actor = ?").bind(actor));
        let sql =
            filter.actor.iter().fold(sql, |sql, actor| sql.push("AND lower(actor) = lower(?)").bind(actor.trim()));
        let named = |actions: &String| Vec::from_iter(actions.split(',').map(|action| action.trim().to_lowercase()));
        let sql = filter.action.iter().fold(sql, |sql, actions| sql.push("AND action IN").list(named(actions)));
        let sql = filter.since.into_iter().fold(sql, |sql, since| sql.push("AND at >= ?").bind(since));
        let sql = filter.until.into_iter().fold(sql, |sql, until| sql.push("AND at < ?").bind(until));
        let sql = scope.into_iter().fold(sql, |sql, Scope { queues, endpoints }| {
            sql.push("AND (queue IN").list(queues).push("OR endpoint IN").list(endpoints).push(")")
        });
        let mut db = self.db.read().await?;
        let rows = db.rows(sql.push("ORDER BY id DESC LIMIT ?").bind(limit)).await?;
        self.with_actions(&mut db, rows.iter().map(audit_entry).collect::<Result<_>>()?).await
    }
}
