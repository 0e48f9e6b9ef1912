//! Alerts as stored conditions. Every node reports what it sees, and an alert clears once no node has seen it for a
//! while, so a cluster needs no leader and opens each alert once.

use std::time::Duration;

use super::{Result, Store, connection::Row, sql::Sql};
use crate::model::{Alert, AlertKind, QueueName, variant_name};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Condition {
    pub kind: AlertKind,
    pub subject: String,
    pub queue: Option<QueueName>,
    pub message: String,
}

fn alert(row: &Row) -> Result<Alert> {
    Ok(Alert {
        id: row.get("id")?,
        kind: row.get("kind")?,
        queue: row.get("queue")?,
        subject: row.get("subject")?,
        message: row.get("message")?,
        opened_at: row.get("opened_at")?,
        cleared_at: row.get("cleared_at")?,
    })
}

impl Store {
    /// Opens or renews an alert for each condition and clears those unseen for `linger`. Returns what opened or cleared.
    pub async fn reconcile_alerts(&self, mut seen: Vec<Condition>, linger: Duration) -> Result<Vec<Alert>> {
        if seen.is_empty() && self.alerts(false, None, 1).await?.is_empty() {
            return Ok(Vec::new());
        }
        seen.sort();
        seen.dedup_by(|a, b| (a.kind, &a.subject) == (b.kind, &b.subject));
        let mut tx = self.db.begin().await?;
        // Nodes take turns, or two could renew and clear the same alerts in different orders.
        tx.run(Sql::new("UPDATE store SET id = id")).await?;
        let now = tx.now().await?;
        let mut changed = Vec::new();
        for Condition { kind, subject, queue, message } in &seen {
            let renew = Sql::new(
                "UPDATE alerts SET seen_at = ?, message = ? WHERE kind = ? AND subject = ? AND cleared_at IS NULL RETURNING id",
            );
            if tx.row(renew.bind(now).bind(&**message).bind(variant_name(kind)).bind(&**subject)).await?.is_none() {
                let open = Sql::new(
                    "INSERT INTO alerts (kind, subject, queue, message, opened_at, seen_at) VALUES (?, ?, ?, ?, ?, ?) RETURNING *",
                );
                let open = open.bind(variant_name(kind)).bind(&**subject).bind(queue.as_ref()).bind(&**message);
                changed.extend(tx.rows(open.bind(now).bind(now)).await?);
            }
        }
        let clear = Sql::new("UPDATE alerts SET cleared_at = ? WHERE cleared_at IS NULL AND seen_at < ? RETURNING *");
        changed.extend(tx.rows(clear.bind(now).bind(now - linger)).await?);
        tx.commit().await?;
        changed.iter().map(alert).collect()
    }

    /// Newest first, starting below the id `before`.
    pub async fn alerts(&self, with_cleared: bool, before: Option<i64>, limit: usize) -> Result<Vec<Alert>> {
        let sql = Sql::new("SELECT * FROM alerts WHERE id < ?").bind(before.unwrap_or(i64::MAX));
        let sql = if with_cleared { sql } else { sql.push("AND cleared_at IS NULL") };
        self.db.read().await?.rows(sql.push("ORDER BY id DESC LIMIT ?").bind(limit)).await?.iter().map(alert).collect()
    }
}
