//! Lists parked messages by their error groups.

use std::collections::BTreeSet;

use super::{
    Result, Search, Store,
    row::Row,
    sql::{Dialect, Sql},
};
use crate::model::{ErrorGroup, Filter, ParkedCounts, QueueName, Status, VARIABLE_MARKS};

/// A group whose values have yet to be counted.
#[derive(Debug)]
pub struct FoundGroup {
    pub group: ErrorGroup,
    /// How many of its messages each queue has in each status.
    shares: Vec<(QueueName, Status, u64)>,
}

impl Search {
    /// Appends a query for each queue, status and error group: how many rows match, and the first and last of them.
    fn shares(&self, sql: Sql, dialect: Dialect) -> Sql {
        let sql = sql.push("SELECT m.queue, m.status, m.error_group,");
        let plain = Filter { queue: None, status: None, ..self.filter.clone() } == Filter::default();
        let sql = if plain && self.systems.is_none() && self.statuses.iter().all(|status| status.is_open()) {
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
    pub async fn error_groups(&self, search: &Search, skip: u64, limit: usize) -> Result<Vec<FoundGroup>> {
        if search.is_empty() {
            return Ok(Vec::new());
        }
        let mut db = self.db.read().await?;
        // The innermost grouping follows an index, so only its few results are sorted.
        let select = Sql::new(
            "SELECT g.*, oldest.parked_at AS first_at, newest.parked_at AS last_at, newest.error, newest.error_name,
             newest.rule FROM (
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

    /// For each group, the stored lists of values of its newest messages, each with how many have it. No more than
    /// about `limit` rows are read: a small group is read whole, and the large ones share what is left.
    pub async fn error_values(
        &self,
        search: &Search,
        groups: &[FoundGroup],
        limit: u64,
    ) -> Result<Vec<Vec<(String, u64)>>> {
        let mut db = self.db.read().await?;
        let (mut left, mut asks, mut owners) = (limit, Vec::new(), Vec::new());
        // The smallest comes last.
        for (index, FoundGroup { group, shares }) in groups.iter().enumerate().rev() {
            let total = group.count.cast_unsigned().max(1);
            let wanted = total.min(left / (index as u64 + 1)).max(1);
            left = left.saturating_sub(wanted);
            for (queue, status, count) in shares {
                // A range in place of equality keeps the planner from walking the ids in search of the group.
                let newest = Sql::new(
                    "SELECT error_values, count(*) AS n FROM (SELECT m.error_values FROM parked m WHERE m.queue = ?
                     AND m.status = ? AND m.error_group IS NOT NULL AND m.error_group BETWEEN ? AND ?",
                );
                let newest =
                    search.narrow(newest.bind(queue).bind(*status).bind(&*group.id).bind(&*group.id), db.dialect);
                let newest =
                    newest.push("ORDER BY m.error_group DESC, m.id DESC LIMIT ?) AS newest GROUP BY error_values");
                asks.push(newest.bind((count * wanted).div_ceil(total)));
                owners.push(index);
            }
        }
        let mut values = vec![Vec::new(); groups.len()];
        for (index, rows) in owners.into_iter().zip(db.each(asks).await?) {
            for row in rows {
                values[index].push((row.get::<Option<String>>("error_values")?.unwrap_or_default(), row.get("n")?));
            }
        }
        Ok(values)
    }
}

fn group(row: &Row) -> Result<FoundGroup> {
    let (mut queues, mut parked, mut shares) = (BTreeSet::new(), ParkedCounts::default(), Vec::new());
    // A queue's name holds neither a space nor a comma.
    for share in row.get::<String>("shares")?.split(',') {
        let [queue, status, count] = share.split(' ').collect::<Vec<_>>()[..] else { continue };
        queues.insert(QueueName::from(queue));
        if let Some(status) = Status::ALL.into_iter().find(|known| known.as_str() == status) {
            parked.add(status, count.parse().unwrap_or(0));
            shares.push((QueueName::from(queue), status, count.parse().unwrap_or(0)));
        }
    }
    shares.sort();
    let example: String = row.get("error")?;
    let group = ErrorGroup {
        id: row.get("error_group")?,
        // A row that has not been regrouped yet has only its error.
        name: row.get::<Option<String>>("error_name")?.unwrap_or_else(|| example.replace(VARIABLE_MARKS, "…")),
        variables: Vec::new(),
        counted: 0,
        rule: row.get("rule")?,
        advice: None,
        rule_toml: None,
        count: row.get("total")?,
        example,
        example_id: row.get("last_id")?,
        queues: queues.into_iter().collect(),
        parked,
        first_at: row.get("first_at")?,
        last_at: row.get("last_at")?,
        marks: Default::default(),
    };
    Ok(FoundGroup { group, shares })
}
