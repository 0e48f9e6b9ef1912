//! What status is made from. Any node can read it.

use super::{Result, Store, sql::Sql};
use crate::model::{
    Cursor, Instance, Mode, Offset, OwnerState, ParkedCounts, ParkedId, Partition, QueueName, Report, Status, Timestamp,
};

#[derive(Clone, Debug)]
pub struct PartitionRow {
    pub instance: Instance,
    pub cursor: Option<Cursor>,
    pub topic_id: Option<String>,
    /// The node whose lease is live.
    pub owner: Option<String>,
    /// When the lease ends or ended, if there ever was one.
    pub lease_until: Option<Timestamp>,
    pub paused_at: Option<Timestamp>,
    pub memo: OwnerState,
    pub report: Option<Report>,
    pub parked: ParkedCounts,
}

/// A failed or held message at the head of its lane.
#[derive(Clone, Debug)]
pub struct BlockingMessage {
    pub id: ParkedId,
    pub offset: Offset,
    pub status: Status,
    pub error: Option<String>,
    pub due_at: Timestamp,
    pub parked_at: Timestamp,
}

impl BlockingMessage {
    /// Its kind of error.
    pub fn cause(&self) -> String {
        self.error.as_deref().map(crate::model::error_group).unwrap_or_default()
    }
}

pub(super) fn blocker(row: &super::connection::Row) -> Result<BlockingMessage> {
    Ok(BlockingMessage {
        id: row.get("id")?,
        offset: row.get("record_offset")?,
        status: row.get("status")?,
        error: row.get("error")?,
        due_at: row.get("due_at")?,
        parked_at: row.get("parked_at")?,
    })
}

impl Store {
    /// Every partition that has a row, in order.
    pub async fn partitions(&self) -> Result<Vec<PartitionRow>> {
        let mut db = self.db.read().await?;
        let now = db.now().await?;
        let rows = db.rows(Sql::new("SELECT * FROM cursors ORDER BY queue, part")).await?;
        let read = |row: &super::connection::Row| {
            let lease_until: Timestamp = row.get("lease_until")?;
            let live = lease_until > now && row.get::<Option<String>>("owner")?.is_some();
            Ok(PartitionRow {
                instance: row.instance()?,
                cursor: row.cursor()?,
                topic_id: row.get("topic_id")?,
                owner: if live { row.get("node")? } else { None },
                lease_until: (lease_until > Timestamp::ZERO).then_some(lease_until),
                paused_at: row.get("paused_at")?,
                memo: row.get("memo")?,
                report: row.get("report")?,
                parked: row.counts()?,
            })
        };
        rows.iter().map(read).collect()
    }

    pub async fn partitions_with_open_rows(&self, queue: &QueueName) -> Result<Vec<Partition>> {
        let sql = Sql::new("SELECT part FROM cursors WHERE queue = ? AND retry_rows + hold_rows + waiting_rows > 0");
        self.db.read().await?.column(sql.bind(queue)).await
    }

    /// What blocks a sequential partition, or the oldest held message that stops a lane of a continuous one.
    pub async fn blocker(&self, instance: &Instance, mode: Mode) -> Result<Option<BlockingMessage>> {
        let sql = Sql::new(
            "SELECT id, record_offset, status, error, due_at, parked_at FROM parked WHERE queue = ? AND part = ?",
        );
        let sql = sql.at(instance).push(match mode {
            Mode::Sequential => "AND lane = 0 AND lane IS NOT NULL AND resolved_at IS NULL ORDER BY lane, id LIMIT 1",
            Mode::Continuous => "AND status = 'hold' AND head = 1 ORDER BY id LIMIT 1",
        });
        let Some(row) = self.db.read().await?.row(sql).await? else { return Ok(None) };
        let blocker = blocker(&row)?;
        Ok((blocker.status != Status::Waiting).then_some(blocker))
    }
}
