//! What alerts need to know of parked rows. It is asked every second, so each query makes a bounded number of index
//! probes, however many rows there are, but for passing over those that wait for a timed retry.

use super::{
    BlockingMessage, Result, Store,
    lanes::with_oldest_open,
    overview::{blocker, is_timed, select_blockers},
    row::Row,
    sql::Sql,
};
use crate::model::{ParkedId, QueueName, Status, Timestamp};

/// How many of a queue's oldest waiting rows are looked at for a stopped lane.
const WAITING_EXAMINED: usize = 200;

/// The oldest row of an error group.
#[derive(Debug)]
pub struct Example {
    pub group: String,
    pub id: ParkedId,
    pub error: String,
}

impl Store {
    /// Up to `limit` of the error groups that have a row with this status.
    pub async fn groups_with(&self, queue: &QueueName, status: Status, limit: usize) -> Result<Vec<String>> {
        let sql = Sql::new(
            "WITH RECURSIVE walk (name, step) AS (SELECT CAST('' AS TEXT), 0 UNION ALL
             SELECT (SELECT error_group FROM parked WHERE queue = ? AND status = ? AND error_group IS NOT NULL
                     AND error_group > walk.name ORDER BY error_group LIMIT 1), step + 1
             FROM walk WHERE name IS NOT NULL AND step < ?)
             SELECT name FROM walk WHERE name IS NOT NULL AND step > 0",
        );
        self.db.read().await?.column(sql.bind(queue).bind(status).bind(limit)).await
    }

    /// One for each of `groups` that has a row with this status, other than one that waits for a timed retry.
    pub async fn examples(&self, queue: &QueueName, status: Status, groups: &[String]) -> Result<Vec<Example>> {
        if groups.is_empty() {
            return Ok(Vec::new());
        }
        // A range in place of equality keeps the planner from walking the ids in search of the group.
        let sql = Sql::new("WITH wanted (name) AS (").values(groups.iter().map(|group| [group.as_str().into()])).push(
            ") SELECT id, error_group, error FROM parked WHERE id IN (SELECT
             (SELECT id FROM parked WHERE queue = ? AND status = ? AND error_group IS NOT NULL
              AND error_group BETWEEN wanted.name AND wanted.name AND NOT",
        );
        let sql =
            is_timed(sql.bind(queue).bind(status)).push("ORDER BY error_group, id LIMIT 1) FROM wanted) ORDER BY id");
        let read =
            |row: &Row| Ok(Example { group: row.get("error_group")?, id: row.get("id")?, error: row.get("error")? });
        self.db.read().await?.rows(sql).await?.iter().map(read).collect()
    }

    /// A failed or held message behind which another has been waiting since before `since`.
    pub async fn lane_blocker(&self, queue: &QueueName, since: Timestamp) -> Result<Option<BlockingMessage>> {
        let row = self.db.read().await?.row(find_lane_blocker(queue, since)).await?;
        row.as_ref().map(blocker).transpose()
    }
}

fn find_lane_blocker(queue: &QueueName, since: Timestamp) -> Sql {
    let sql = select_blockers().push(with_oldest_open!(
        "WHERE id IN (SELECT",
        ("w.queue", "w.part", "w.lane"),
        "FROM (SELECT queue, part, lane, parked_at FROM parked WHERE queue = ? AND status BETWEEN 'waiting' AND 'waiting'
               ORDER BY status, id LIMIT ?) AS w WHERE w.parked_at <= ?)
         AND status <> 'waiting' AND NOT"
    ));
    is_timed(sql.bind(queue).bind(WAITING_EXAMINED).bind(since)).push("ORDER BY id + 0 LIMIT 1")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        model::Mode,
        store::{overview::find_blocker, testing::Scratch},
    };

    /// These run every second, and after a bulk action the planner's statistics are out of date.
    #[tokio::test]
    async fn postgresql_finds_what_blocks_without_reading_the_rows_that_have_been_resolved() {
        let store = Scratch::postgres().await.open().await;
        let (queue, mut db) = (store.placed_queue(1).await, store.db.read().await.unwrap());
        for (status, turn, head, finds) in [
            (
                "hold",
                None,
                true,
                [Mode::Continuous, Mode::Sequential].map(|it| find_blocker(&queue.instance(0), it)).to_vec(),
            ),
            ("waiting", Some(2), false, vec![find_lane_blocker(&queue, Timestamp::now())]),
        ] {
            db.run(Sql::new("TRUNCATE parked CASCADE")).await.unwrap();
            let fill = Sql::new(
                "INSERT INTO parked (queue, part, generation, record_offset, lane, head, status, turn, due_at, tries, breaks,
                 endpoint, size, stored_bytes, kept, parked_at, updated_at, headers)
                 SELECT 'q', 0, 'g', n, 0, ?, ?, ?, 0, 0, 0, '', 0, 0, 1, 0, 0, '' FROM generate_series(1, 10000) n",
            );
            db.run(fill.bind(head).bind(status).bind(turn)).await.unwrap();
            db.run(Sql::new("ANALYZE parked")).await.unwrap();
            let resolve = "UPDATE parked SET status = 'deleted', head = 0, turn = NULL, resolved_at = 1 WHERE record_offset < 900";
            db.run(Sql::new(resolve)).await.unwrap();
            for find in finds {
                let explain = Sql { text: format!("EXPLAIN ANALYZE {}", find.text), ..find };
                let plan: Vec<String> = db.column(explain).await.unwrap();
                let passed =
                    plan.iter().filter_map(|line| line.split_once("Removed by Filter: ")?.1.parse::<u64>().ok());
                assert!(passed.sum::<u64>() < 10, "{plan:#?}");
            }
        }
    }
}
