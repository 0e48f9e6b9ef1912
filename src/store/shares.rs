//! Which of an alert's messages a recipient wants to hear of. Unlike the alerts' own queries, these read every failed row
//! of a queue.

use std::collections::BTreeMap;

use super::{
    Result, Store,
    encoding::json,
    overview::is_timed,
    row::Row,
    sql::{Sql, Value},
};
use crate::model::{Interest, ParkedId, QueueName, Share};

/// The failed messages of one error group that are of interest.
#[derive(Debug)]
pub struct Wanted {
    pub group: Option<String>,
    pub count: i64,
    pub is_any_held: bool,
    pub example: ParkedId,
    pub error: Option<String>,
}

/// What a recipient is owed of an alert.
pub struct Owed {
    pub share: Share,
    /// Otherwise it only keeps open what the recipient has been told of.
    pub is_news: bool,
}

fn narrow(sql: Sql, Interest { assignees, systems, rules }: &Interest) -> Sql {
    let lists = [("AND assignee IN", assignees), ("AND system IN", systems), ("AND rule IN", rules)];
    let given = lists.into_iter().filter(|(_, names)| !names.is_empty());
    given.fold(sql, |sql, (test, names)| sql.push(test).list(names.iter().map(String::as_str)))
}

impl Store {
    /// With `only`, that one message, if it is of interest. Messages that wait for a timed retry never are.
    pub async fn wanted(&self, queue: &QueueName, only: Option<ParkedId>, interest: &Interest) -> Result<Vec<Wanted>> {
        let sql = Sql::new(
            "SELECT g.*, p.error FROM (SELECT error_group, count(*) AS count, MIN(id) AS example,
             MIN(CASE WHEN status = 'hold' THEN id END) AS held FROM parked
             WHERE queue = ? AND status IN ('retry', 'hold') AND NOT",
        );
        let sql = only.into_iter().fold(is_timed(sql.bind(queue)), |sql, id| sql.push("AND id = ?").bind(id));
        let sql = narrow(sql, interest)
            .push("GROUP BY error_group) AS g JOIN parked p ON p.id = COALESCE(g.held, g.example)");
        let read = |row: &Row| {
            let held: Option<ParkedId> = row.get("held")?;
            Ok(Wanted {
                group: row.get("error_group")?,
                count: row.get("count")?,
                is_any_held: held.is_some(),
                example: held.unwrap_or(row.get("example")?),
                error: row.get("error")?,
            })
        };
        self.db.read().await?.rows(sql).await?.iter().map(read).collect()
    }

    /// Queues a notice of each alert in `owed`, and ends the recipient's part in the other alerts that are open.
    pub async fn reconcile_shares(&self, recipient: &str, mut owed: BTreeMap<i64, Owed>) -> Result<()> {
        let known = Sql::new(
            "SELECT n.alert_id, n.share, n.ended_at FROM notices n JOIN alerts a ON a.id = n.alert_id
             WHERE n.recipient = ? AND a.cleared_at IS NULL ORDER BY n.alert_id",
        );
        let (rows, mut writes) = (self.db.read().await?.rows(known.bind(recipient)).await?, Vec::new());
        for row in rows {
            let (alert, has_ended) = (row.get::<i64>("alert_id")?, row.get::<Option<i64>>("ended_at")?.is_some());
            let update = match owed.remove(&alert).map(|owed| json(&owed.share)) {
                Some(share) if has_ended || Some(&share) != row.get::<Option<String>>("share")?.as_ref() => {
                    Sql::new("UPDATE notices SET ended_at = NULL, share = ?").bind(share)
                }
                None if !has_ended => Sql::new("UPDATE notices SET ended_at = ?").bind(Value::Now(0)),
                _ => continue,
            };
            writes.push(update.push("WHERE alert_id = ? AND recipient = ?").bind(alert).bind(recipient));
        }
        for (alert, Owed { share, .. }) in owed.into_iter().filter(|(_, owed)| owed.is_news) {
            let insert = Sql::new(
                "INSERT INTO notices (alert_id, recipient, queued_at, share) SELECT id, ?, ?, ? FROM alerts
                 WHERE id = ? AND cleared_at IS NULL ON CONFLICT DO NOTHING",
            );
            writes.push(insert.bind(recipient).bind(Value::Now(0)).bind(json(&share)).bind(alert));
        }
        if writes.is_empty() {
            return Ok(());
        }
        let mut tx = self.db.begin().await?;
        // Nodes take turns, as they do with the alerts.
        tx.run(Sql::new("UPDATE store SET id = id")).await?;
        for write in writes {
            tx.run(write).await?;
        }
        tx.commit().await
    }
}
