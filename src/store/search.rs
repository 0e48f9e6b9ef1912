//! Finds parked messages by a filter. A page reads one index range for each queue and status, so it costs the same
//! however many rows lie before or beside it.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::{
    Result, Store,
    message::{SUMMARY, summary},
    packed::{select_packed, unpack},
    sql::{Dialect, Sql, Value},
    text_search,
};
use crate::model::{Filter, ParkedId, ParkedMessage, QueueName, Status};

/// How many ids one statement fetches for a bulk action.
const IDS_PER_QUERY: usize = 25_000;

/// A filter whose `queue` and `status` have been resolved into lists. Either list may be empty, and nothing matches.
#[derive(Clone, Debug)]
pub struct Search {
    pub queues: Vec<QueueName>,
    pub statuses: Vec<Status>,
    pub filter: Filter,
    /// The only systems that the caller may see.
    pub systems: Option<Vec<String>>,
    /// Queues in which the filter's `text` and `key` are not looked for, with the messages that are known to have them.
    pub searched: Option<(Vec<QueueName>, Vec<ParkedId>)>,
}

/// Appends a condition on the column `system`, in any letter case.
pub(super) fn of_systems(sql: Sql, systems: Option<&[String]>) -> Sql {
    let Some(systems) = systems else { return sql };
    let pattern = |name: &String| {
        let plain = name.replace('!', "!!").replace('%', "!%").replace('_', "!_");
        plain.replace('*', "%").replace('?', "_")
    };
    let or = |sql: Sql, name| sql.push("OR upper(system) LIKE upper(?) ESCAPE '!'").bind(&*pattern(name));
    systems.iter().fold(sql.push("AND (1 = 0"), or).push(")")
}

impl Search {
    pub(super) fn is_empty(&self) -> bool {
        self.queues.is_empty() || self.statuses.is_empty()
    }

    /// Appends the filter's other conditions on the row `m`.
    pub(super) fn narrow(&self, mut sql: Sql, dialect: Dialect) -> Sql {
        let Filter {
            queue: _,
            status: _,
            partition,
            key,
            system,
            interface,
            endpoint,
            error_group,
            text,
            since,
            until,
            assignee,
            rule,
            edited,
            action_id,
        } = self.filter.clone();
        let conditions: [(_, Option<Value>); _] = [
            ("AND m.part = ?", partition.map(Value::from)),
            ("AND m.system = ?", system.map(Value::from)),
            ("AND m.interface = ?", interface.map(Value::from)),
            ("AND m.endpoint = ?", endpoint.map(Value::from)),
            ("AND m.error_group = ?", error_group.map(Value::from)),
            ("AND m.parked_at >= ?", since.map(Value::from)),
            ("AND m.parked_at < ?", until.map(Value::from)),
            ("AND m.rule = ?", rule.map(Value::from)),
            ("AND m.assignee = ?", assignee.map(Value::from)),
            ("AND (m.revision > 0) = (? = 1)", edited.map(Value::from)),
            ("AND m.id IN (SELECT parked_id FROM acted WHERE action_id = ?)", action_id.map(Value::from)),
        ];
        for (condition, value) in conditions {
            if let Some(value) = value {
                sql = sql.push(condition).bind(value);
            }
        }
        let sql = of_systems(sql, self.systems.as_deref());
        let by_content = |sql: Sql| {
            let sql = key.into_iter().fold(sql, |sql, key| sql.push("AND m.record_key = ?").bind(Bytes::from(key)));
            text.iter().fold(sql, |sql, text| text_search::narrow(sql, dialect, text))
        };
        let Some((queues, found)) = &self.searched else { return by_content(sql) };
        let sql = sql.push("AND CASE WHEN m.queue IN").list(queues).push("THEN m.id IN (?)").bind(&found[..]);
        by_content(sql.push("ELSE 1 = 1")).push("END")
    }

    /// Appends `FROM` and `WHERE` for every match, as `m`.
    pub(super) fn all(&self, select: Sql, dialect: Dialect) -> Sql {
        self.narrow(self.in_scope(select.push("FROM parked m")), dialect)
    }

    pub(super) fn in_scope(&self, sql: Sql) -> Sql {
        let sql = sql.push("WHERE m.queue IN (").values(self.queues.iter().map(|queue| [queue.into()]));
        sql.push(") AND m.status IN (").values(self.statuses.iter().map(|status| [(*status).into()])).push(")")
    }

    /// A statement for the ids and queues of the first `limit` matches above `after` and up to `through`.
    fn first(&self, sql: Sql, dialect: Dialect, (after, through): (ParkedId, ParkedId), limit: usize) -> Sql {
        let ranges = self
            .queues
            .iter()
            .flat_map(|queue| self.statuses.iter().map(move |status| [queue.into(), (*status).into()]));
        let sql =
            sql.push("SELECT found.id, scope.column1 AS queue FROM (").values(ranges).push(") AS scope CROSS JOIN");
        let sql = sql.push(match dialect {
            Dialect::Sqlite => {
                "parked found WHERE found.id IN (SELECT m.id FROM parked m WHERE m.status = scope.column2"
            }
            // Given an equality, the planner may walk the primary key instead, through every row of other statuses.
            Dialect::Postgres => {
                "LATERAL (SELECT m.id FROM parked m WHERE m.status BETWEEN scope.column2 AND scope.column2"
            }
        });
        let sql = sql.push("AND m.queue = scope.column1 AND m.id > ? AND m.id <= ?").bind(after).bind(through);
        let sql = self.narrow(sql, dialect).push(match dialect {
            // With the status named here too, it would sort every match.
            Dialect::Sqlite => "ORDER BY m.id LIMIT ?)",
            Dialect::Postgres => "ORDER BY m.status, m.id LIMIT ?) AS found",
        });
        sql.bind(limit).push("ORDER BY found.id LIMIT ?").bind(limit)
    }

    /// Appends a query for the summaries of the first `limit` matches above `after`.
    fn page(&self, sql: Sql, dialect: Dialect, after: ParkedId, limit: usize) -> Sql {
        let sql = sql.push(SUMMARY).push(
            ", CASE WHEN length(p.record_key) > 1024 THEN substr(p.record_key, 1, 1024) ELSE p.record_key END AS record_key
             FROM (",
        );
        let sql = self.first(sql, dialect, (after, ParkedId(i64::MAX)), limit);
        // Written so, SQLite cannot walk the whole table to spare itself a sort.
        sql.push(") AS page CROSS JOIN parked p WHERE p.id = page.id ORDER BY page.id")
    }
}

impl Store {
    /// Every queue that has ever been configured.
    pub async fn known_queues(&self) -> Result<Vec<QueueName>> {
        self.db.read().await?.column(Sql::new("SELECT name FROM queues ORDER BY name")).await
    }

    /// Oldest first, starting above the id `after`.
    pub async fn parked(&self, search: &Search, after: ParkedId, limit: usize) -> Result<Vec<ParkedMessage>> {
        if search.is_empty() {
            return Ok(Vec::new());
        }
        let mut db = self.db.read().await?;
        db.rows(search.page(Sql::new(""), db.dialect, after, limit)).await?.iter().map(summary).collect()
    }

    /// The oldest `limit` matches among the rows that exist now, by queue and in order.
    pub async fn parked_ids(&self, search: &Search, mut limit: usize) -> Result<BTreeMap<QueueName, Vec<ParkedId>>> {
        let mut found = BTreeMap::<_, Vec<_>>::new();
        let mut db = self.db.read().await?;
        let newest: Vec<Option<ParkedId>> = db.column(Sql::new("SELECT MAX(id) FROM parked")).await?;
        let Some(&Some(through)) = newest.first().filter(|_| !search.is_empty()) else { return Ok(found) };
        let (mut after, dialect) = (ParkedId(0), db.dialect);
        while limit > 0 {
            let wanted = limit.min(IDS_PER_QUERY);
            let select = select_packed(dialect, "id, queue").push("FROM (");
            let page = search.first(select, dialect, (after, through), wanted).push(") AS page");
            let mut rows: Vec<(ParkedId, QueueName)> = unpack(&db.rows(page).await?)?;
            rows.sort_unstable();
            limit = if rows.len() < wanted { 0 } else { limit - wanted };
            for (id, queue) in rows {
                after = id;
                found.entry(queue).or_default().push(id);
            }
        }
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::testing::Scratch;

    #[tokio::test]
    async fn a_page_neither_scans_nor_sorts_all_the_rows_of_sqlite() {
        let scratch = Scratch::sqlite();
        let store = scratch.open().await;
        let search = Search {
            queues: vec!["q".into()],
            statuses: Status::ALL.to_vec(),
            filter: Filter::default(),
            systems: None,
            searched: None,
        };
        let sql = search.page(Sql::new("EXPLAIN QUERY PLAN"), Dialect::Sqlite, ParkedId(0), 100);
        let rows = store.db.read().await.unwrap().rows(sql).await.unwrap();
        let steps: Vec<(i64, String)> =
            rows.iter().map(|row| (row.get("parent").unwrap(), row.get("detail").unwrap())).collect();
        let (search, _) = steps.iter().find(|(_, step)| step.contains("parked_statuses")).unwrap();
        assert_eq!(steps.iter().filter(|(parent, _)| parent == search).count(), 1, "{steps:#?}");
        assert!(!steps.iter().any(|(_, step)| ["SCAN p", "SCAN found"].contains(&&**step)), "{steps:#?}");
    }
}
