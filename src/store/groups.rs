//! Lists parked messages by their error groups.

use std::collections::BTreeSet;

use super::{
    Result, Search, Store,
    row::Row,
    sql::{Dialect, Sql},
};
use crate::model::{ErrorGroup, Filter, ParkedCounts, QueueName, Status};

impl Search {
    /// Appends a query for each queue, status and error group: how many rows match, and the first and last of them.
    fn shares(&self, sql: Sql, dialect: Dialect) -> Sql {
        let sql = sql.push("SELECT m.queue, m.status, m.error_group,");
        let plain = Filter { queue: None, status: None, ..self.filter.clone() } == Filter::default();
        let sql = if plain && self.statuses.iter().all(|status| status.is_open()) {
            // A range in place of equality keeps the planner from walking the ids in search of the group.
            const OF_GROUP: &str = "(SELECT p.id FROM parked p WHERE p.queue = m.queue AND p.status = m.status
                AND p.error_group IS NOT NULL AND p.error_group BETWEEN m.error_group AND m.error_group";
            let sql = sql
                .push("SUM(m.count) AS n,")
                .push(OF_GROUP)
                .push("ORDER BY p.error_group, p.id LIMIT 1) AS first_id,");
            self.in_scope(
                sql.push(OF_GROUP)
                    .push("ORDER BY p.error_group DESC, p.id DESC LIMIT 1) AS last_id FROM group_counts m"),
            )
        } else {
            self.all(sql.push("count(*) AS n, MIN(m.id) AS first_id, MAX(m.id) AS last_id"), dialect)
        };
        sql.push("AND m.error_group IS NOT NULL GROUP BY m.queue, m.status, m.error_group")
    }
}

impl Store {
    /// Largest first. A message with no error is in no group.
    pub async fn error_groups(&self, search: &Search, skip: u64, limit: usize) -> Result<Vec<ErrorGroup>> {
        if search.is_empty() {
            return Ok(Vec::new());
        }
        let mut db = self.db.read().await?;
        // The innermost grouping follows an index, so only its few results are sorted.
        let select = Sql::new(
            "SELECT g.*, oldest.parked_at AS first_at, newest.parked_at AS last_at, newest.error FROM (
             SELECT error_group, CAST(SUM(n) AS BIGINT) AS total, MIN(first_id) AS first_id, MAX(last_id) AS last_id,
             string_agg(queue || ' ' || status || ' ' || n, ',') AS shares FROM (",
        );
        let sql = search.shares(select, db.dialect).push(
            ") AS share GROUP BY error_group ORDER BY total DESC, error_group LIMIT ? OFFSET ?) AS g
             JOIN parked oldest ON oldest.id = g.first_id JOIN parked newest ON newest.id = g.last_id
             ORDER BY g.total DESC, g.error_group",
        );
        db.rows(sql.bind(limit).bind(skip)).await?.iter().map(group).collect()
    }
}

fn group(row: &Row) -> Result<ErrorGroup> {
    let (mut queues, mut parked) = (BTreeSet::new(), ParkedCounts::default());
    let shares: String = row.get("shares")?;
    // A queue's name holds neither a space nor a comma.
    for share in shares.split(',') {
        let [queue, status, count] = share.split(' ').collect::<Vec<_>>()[..] else { continue };
        queues.insert(QueueName::from(queue));
        if let Some(status) = Status::ALL.into_iter().find(|known| known.as_str() == status) {
            parked.add(status, count.parse().unwrap_or(0));
        }
    }
    Ok(ErrorGroup {
        id: row.get("error_group")?,
        count: row.get("total")?,
        example: row.get("error")?,
        example_id: row.get("last_id")?,
        queues: queues.into_iter().collect(),
        parked,
        first_at: row.get("first_at")?,
        last_at: row.get("last_at")?,
        marks: Default::default(),
    })
}
