//! What status is made from. Any node can read it.

use std::{collections::BTreeMap, time::Duration};

use super::{
    Result, Store,
    row::Row,
    sql::{Sql, Value},
};
use crate::model::{
    Cursor, Instance, Mode, Offset, OwnerState, ParkedCounts, ParkedId, QueueName, Report, Status, TimedRetries,
    Timestamp, millis,
};

#[derive(Clone, Debug)]
pub struct PartitionRow {
    pub instance: Instance,
    pub cursor: Option<Cursor>,
    pub topic_id: Option<String>,
    /// The node whose lease is live.
    pub owner: Option<String>,
    /// The node whose lease has run out, and that did not let go.
    pub silent_owner: Option<String>,
    /// Whether either of those is this process.
    pub is_ours: bool,
    /// Why the partition's progress cannot be saved although the database works.
    pub refusal: Option<String>,
    /// When the lease ends or ended, if there ever was one.
    pub lease_until: Option<Timestamp>,
    pub paused_at: Option<Timestamp>,
    pub memo: OwnerState,
    pub report: Option<Report>,
    pub parked: ParkedCounts,
}

impl PartitionRow {
    /// For a partition that the store does not know.
    pub fn unplaced(instance: Instance) -> Self {
        Self {
            instance,
            cursor: None,
            topic_id: None,
            owner: None,
            silent_owner: None,
            is_ours: false,
            refusal: None,
            lease_until: None,
            paused_at: None,
            memo: OwnerState::default(),
            report: None,
            parked: ParkedCounts::default(),
        }
    }
}

/// A failed or held message at the head of its lane.
#[derive(Clone, Debug)]
pub struct BlockingMessage {
    pub id: ParkedId,
    pub offset: Offset,
    pub status: Status,
    pub error: Option<String>,
    pub error_group: Option<String>,
    pub due_at: Timestamp,
    pub parked_at: Timestamp,
    /// The time for which an operator has set its retry, until it is tried.
    pub retry_at: Option<Timestamp>,
}

/// How long a timed retry whose time has come may wait for its try before it counts as failing again.
const TIMED_GRACE: Duration = Duration::from_secs(60);

/// Appends the condition that a row waits for a timed retry, or for the try that this has just made due.
pub(super) fn is_timed(sql: Sql) -> Sql {
    let sql = sql.push("(status = 'retry' AND (retry_at IS NOT NULL OR turn = 0 AND tries = 0 AND due_at > ?))");
    sql.bind(Value::Now(-millis(TIMED_GRACE)))
}

/// The start of a query for what [`blocker`] reads.
pub(super) fn select_blockers() -> Sql {
    is_timed(Sql::new("SELECT id, record_offset, status, error, error_group, due_at, parked_at, CASE WHEN"))
        .push("THEN due_at END AS timed_for FROM parked")
}

/// A range in place of equality keeps the planner from walking the ids, through every row that has been resolved.
pub(super) fn find_blocker(instance: &Instance, mode: Mode) -> Sql {
    let sql = select_blockers().push("WHERE lane IS NOT NULL AND queue = ? AND").at(instance);
    match mode {
        Mode::Sequential => {
            sql.push("part = ? AND lane BETWEEN 0 AND 0 AND resolved_at IS NULL ORDER BY lane, id LIMIT 1")
        }
        Mode::Continuous => sql
            .push("part BETWEEN ? AND ? AND status = 'hold' AND head = 1 ORDER BY part, id LIMIT 1")
            .bind(instance.partition),
    }
}

impl BlockingMessage {
    /// Its kind of error.
    pub fn cause(&self) -> String {
        self.error_group.clone().unwrap_or_default()
    }
}

pub(super) fn blocker(row: &Row) -> Result<BlockingMessage> {
    Ok(BlockingMessage {
        id: row.get("id")?,
        offset: row.get("record_offset")?,
        status: row.get("status")?,
        error: row.get("error")?,
        error_group: row.get("error_group")?,
        due_at: row.get("due_at")?,
        parked_at: row.get("parked_at")?,
        retry_at: row.get("timed_for")?,
    })
}

impl Store {
    /// Every partition that has a row, or those of one queue, in order.
    pub async fn partitions(&self, queue: Option<&QueueName>) -> Result<Vec<PartitionRow>> {
        let sql = Sql::new(
            "SELECT queue, part, topic_id, next_offset, finished, owner, node, c.lease_until, paused_at, memo, report,
             retry_rows, hold_rows, waiting_rows, n.lease_until AS node_lease_until, n.refusals, ? AS now
             FROM cursors c LEFT JOIN nodes n ON n.process = c.owner",
        );
        let sql = queue.into_iter().fold(sql.bind(Value::Now(0)), |sql, queue| sql.push("WHERE queue = ?").bind(queue));
        let (rows, own_refusals) = (self.db.read().await?.rows(sql).await?, self.identity.refusals());
        let read = |row: &Row| {
            let instance = row.instance()?;
            let lease_until =
                row.get::<Timestamp>("lease_until")?.max(row.get::<Option<_>>("node_lease_until")?.unwrap_or_default());
            let (process, node): (Option<String>, Option<String>) = (row.get("owner")?, row.get("node")?);
            let (is_live, node) = (lease_until > row.get("now")?, node.filter(|_| process.is_some()));
            let (cursor, memo) = (row.cursor(), row.get::<OwnerState>("memo"));
            let refused = |refusals: &BTreeMap<String, String>| refusals.get(&instance.to_string()).cloned();
            let refusals = row.get::<Option<String>>("refusals")?.and_then(|text| serde_json::from_str(&text).ok());
            let damage = cursor.as_ref().err().or(memo.as_ref().err()).map(ToString::to_string);
            let elsewhere = || refused(&refusals.filter(|_| is_live)?);
            Ok(PartitionRow {
                refusal: damage
                    .or_else(|| (!own_refusals.is_empty()).then(|| refused(&own_refusals))?)
                    .or_else(elsewhere),
                cursor: cursor.unwrap_or_default(),
                topic_id: row.get("topic_id")?,
                is_ours: process.as_ref() == Some(&self.identity.process),
                owner: node.clone().filter(|_| is_live),
                silent_owner: node.filter(|_| !is_live),
                lease_until: (lease_until > Timestamp::ZERO).then_some(lease_until),
                paused_at: row.get("paused_at")?,
                memo: memo.unwrap_or_default(),
                report: row.get("report")?,
                parked: row.counts()?,
                instance,
            })
        };
        let mut rows = rows.iter().map(read).collect::<Result<Vec<_>>>()?;
        rows.sort_by(|a, b| a.instance.cmp(&b.instance));
        Ok(rows)
    }

    /// Of each queue or source that has any. The cost depends on their number alone.
    pub async fn timed_retries(&self) -> Result<BTreeMap<QueueName, TimedRetries>> {
        // The expression keeps the planner from walking every row in the order of its queue.
        let sql = Sql::new(
            "SELECT queue, count(*) AS count, MIN(retry_at) AS first_at, MAX(retry_at) AS last_at FROM parked
             WHERE retry_at IS NOT NULL AND retry_at > 0 GROUP BY queue || '', queue",
        );
        let read = |row: &Row| {
            let (count, first_at, last_at) = (row.get("count")?, row.get("first_at")?, row.get("last_at")?);
            Ok((row.get("queue")?, TimedRetries { count, first_at, last_at }))
        };
        self.db.read().await?.rows(sql).await?.iter().map(read).collect()
    }

    /// For each partition, what blocks it if the mode is sequential, or else the oldest held message that stops a lane.
    pub async fn blockers(&self, instances: &[&Instance], mode: Mode) -> Result<Vec<Option<BlockingMessage>>> {
        if instances.is_empty() {
            return Ok(Vec::new());
        }
        let finds = Vec::from_iter(instances.iter().map(|instance| find_blocker(instance, mode)));
        let read =
            |rows: &Vec<Row>| Ok(rows.first().map(blocker).transpose()?.filter(|head| head.status != Status::Waiting));
        self.db.read().await?.each(finds).await?.iter().map(read).collect()
    }
}
