//! Reads the tracked messages of a period, a bounded stretch at a time.

use super::{
    find::{TrackedScope, read},
    search_hash,
};
use crate::{
    model::{QueueName, Timestamp, TrackedMessage},
    store::{Result, Store, search::of_systems, sql::Sql},
};

/// How many ids one statement looks through.
const STRETCH: i64 = 200_000;
/// A page ends with the message whose search values cross this.
const VALUES_PER_PAGE: i64 = 50_000;

/// By when Siding read the messages.
#[derive(Clone, Debug, Default)]
pub struct Period {
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub system: Option<String>,
    pub interface: Option<String>,
}

impl Period {
    /// Names are compared in any letter case, as routes compare them.
    fn narrow(&self, sql: Sql) -> Sql {
        let sql = self.since.into_iter().fold(sql, |sql, since| sql.push("AND received_at >= ?").bind(since));
        let sql = self.until.into_iter().fold(sql, |sql, until| sql.push("AND received_at < ?").bind(until));
        let sql =
            self.interface.iter().fold(sql, |sql, name| sql.push("AND upper(interface) = upper(?)").bind(&**name));
        of_systems(sql, self.system.as_ref().map(std::slice::from_ref))
    }
}

impl Store {
    /// Oldest first, above the cursor `after`, with the cursor that carries on. A page may be empty. With `values`, only
    /// those in which a record has one of these search values.
    pub async fn tracked_in(
        &self,
        (scope, period): (&TrackedScope, &Period),
        values: Option<&[String]>,
        after: i64,
        limit: usize,
    ) -> Result<(Vec<TrackedMessage>, Option<i64>)> {
        let mut db = self.db.read().await?;
        let first = db.column::<Option<i64>>(Sql::new("SELECT MIN(id) FROM tracked WHERE id > ?").bind(after)).await?;
        let Some(&Some(first)) = first.first() else { return Ok((Vec::new(), None)) };
        let (select, through) = (
            Sql::new(
                "SELECT id, (SELECT count(*) FROM tracked_values v WHERE v.tracked_id = tracked.id) AS others
                 FROM tracked WHERE id >= ? AND id <= ?",
            ),
            first.saturating_add(STRETCH),
        );
        let select = select.bind(first).bind(through);
        let select = match values.map(|values| Vec::from_iter(values.iter().map(|value| search_hash(value)))) {
            None => scope.narrow(select),
            Some(hashes) => {
                // Adding zero keeps the planner to the stretch of ids.
                let select =
                    select.push("AND (search_hash + 0 IN (?) OR id + 0 IN (SELECT tracked_id FROM tracked_values");
                let select = select.bind(hashes.clone()).push("WHERE tracked_id >= ? AND tracked_id <= ?").bind(first);
                scope.narrow_search(select.bind(through).push("AND search_hash + 0 IN (?)))").bind(hashes))
            }
        };
        let (mut ids, mut others, mut next) = (Vec::new(), 0, through);
        for row in db.rows(period.narrow(select).push("ORDER BY id LIMIT ?").bind(limit)).await? {
            ids.push(row.get("id")?);
            others += row.get::<i64>("others")?;
            if ids.len() == limit || others >= VALUES_PER_PAGE {
                next = row.get("id")?;
                break;
            }
        }
        Ok((read(&mut db, ids).await?.into_iter().map(|(_, message)| message).collect(), Some(next)))
    }

    /// When the queue's oldest entry that is no longer open was closed.
    pub async fn tracked_from(&self, queue: &QueueName) -> Result<Option<Timestamp>> {
        let sql = Sql::new("SELECT MIN(closed_at) FROM tracked WHERE queue = ? AND closed_at IS NOT NULL").bind(queue);
        Ok(self.db.read().await?.column::<Option<Timestamp>>(sql).await?.pop().flatten())
    }
}
