//! Reads parked messages by their ids.

use std::collections::HashMap;

use bytes::Bytes;

use super::{Result, Store, history::audit_entry, lanes::with_oldest_open, row::Row, sql::Sql};
use crate::model::{
    Content, ErrorValue, ExportedMessage, Followers, Header, HeaderText, Outcomes, ParkedDetail, ParkedId,
    ParkedMessage, QueueName, Record, Revision, Status, Try, Turn, text_and_base64,
};

/// With `record_key`, the columns of `p` that [`summary`] reads.
pub(super) const SUMMARY: &str =
    "SELECT p.id, p.queue, p.part, p.record_offset, p.status, p.tries, p.error, p.error_group, p.error_name, p.rule,
    p.revision, p.system, p.interface, p.endpoint, p.size, p.record_time, p.parked_at, p.updated_at, p.business_key, p.assignee,
    p.retry_at, p.action_id, (SELECT a.note FROM actions a WHERE a.id = p.note_id) AS note";

/// The head of the lane of `p`, if `p` is open and is not the head itself.
const AHEAD: &str =
    with_oldest_open!("CASE WHEN p.head = 0 AND p.resolved_at IS NULL THEN", ("p.queue", "p.part", "p.lane"), "END");

pub(super) fn summary(row: &Row) -> Result<ParkedMessage> {
    let (key, key_base64) = text_and_base64(row.get::<Option<Bytes>>("record_key")?.as_deref());
    Ok(ParkedMessage {
        id: row.get("id")?,
        queue: row.get("queue")?,
        partition: row.get("part")?,
        offset: row.get("record_offset")?,
        status: row.get("status")?,
        tries: row.get("tries")?,
        error: row.get("error")?,
        error_group: row.get("error_group")?,
        cause: row.get("error_name")?,
        rule: row.get("rule")?,
        revision: row.get("revision")?,
        key,
        key_base64,
        system: row.get("system")?,
        interface: row.get("interface")?,
        endpoint: row.endpoint()?,
        size: row.get("size")?,
        timestamp: row.get("record_time")?,
        parked_at: row.get("parked_at")?,
        updated_at: row.get("updated_at")?,
        business_key: row.get("business_key")?,
        assignee: row.get("assignee")?,
        note: row.get("note")?,
        retry_at: row.get("retry_at")?,
        action_id: row.get("action_id")?,
    })
}

fn attempt(row: &Row) -> Result<Try> {
    Ok(Try {
        started_at: row.get("started_at")?,
        duration_ms: row.get("duration_ms")?,
        outcome: row.get("outcome")?,
        revision: row.get("revision")?,
        error: row.get("error")?,
        reply: row.get("reply")?,
        rule: row.get::<Option<String>>("rule")?.and_then(|json| serde_json::from_str(&json).ok()),
        proof: None,
    })
}

fn revision(row: &Row) -> Result<Revision> {
    Ok(Revision {
        revision: row.get("revision")?,
        size: row.get("size")?,
        edited_at: row.get("edited_at")?,
        edited_by: row.get("edited_by")?,
        note: row.get("note")?,
    })
}

/// Whether a row has failed since an operator last hurried it, or is held.
fn is_stopped(status: Option<Status>, turn: Option<Turn>) -> bool {
    status == Some(Status::Hold) || turn == Some(Turn::Retry)
}

impl Store {
    pub async fn parked_message(&self, id: ParkedId) -> Result<Option<ParkedMessage>> {
        let sql = Sql::new(SUMMARY).push(", p.record_key FROM parked p WHERE p.id = ?");
        self.db.read().await?.row(sql.bind(id)).await?.as_ref().map(summary).transpose()
    }

    /// With no more of its key than a listing has.
    pub async fn parked_summary(&self, id: ParkedId) -> Result<Option<ParkedMessage>> {
        let sql = Sql::new(SUMMARY).push(", substr(p.record_key, 1, 1024) AS record_key FROM parked p WHERE p.id = ?");
        self.db.read().await?.row(sql.bind(id)).await?.as_ref().map(summary).transpose()
    }

    /// Those of `ids` that exist, in order. Pass a chunk.
    pub async fn parked_summaries(&self, ids: &[ParkedId]) -> Result<Vec<ParkedMessage>> {
        let sql = Sql::new(SUMMARY).push(", substr(p.record_key, 1, 1024) AS record_key FROM parked p");
        self.db
            .read()
            .await?
            .rows(sql.push("WHERE p.id IN (?) ORDER BY p.id").bind(ids))
            .await?
            .iter()
            .map(summary)
            .collect()
    }

    pub async fn parked_detail(&self, id: ParkedId) -> Result<Option<ParkedDetail>> {
        let mut db = self.db.read().await?;
        let sql = Sql::new(SUMMARY).push(", p.record_key, p.headers, p.turn, p.due_at, p.error_values,").push(AHEAD);
        let Some(row) = db.row(sql.push("AS behind FROM parked p WHERE p.id = ?").bind(id)).await? else {
            return Ok(None);
        };
        let tries = Sql::new("SELECT * FROM tries WHERE parked_id = ? ORDER BY id");
        let revisions = Sql::new(
            "SELECT revision, CAST(length(COALESCE(unwrapped, value)) AS BIGINT) AS size, edited_at, edited_by, note
             FROM revisions WHERE parked_id = ? ORDER BY revision",
        );
        let audit = Sql::new(
            "SELECT * FROM audit WHERE id IN (SELECT id FROM audit WHERE parked_id = ? AND action <> 'read' UNION ALL SELECT e.id FROM acted a
             JOIN audit e ON e.action_id = a.action_id AND e.action_id IS NOT NULL AND e.queue = a.queue WHERE a.parked_id = ?)
             ORDER BY id DESC LIMIT 100",
        );
        Ok(Some(ParkedDetail {
            message: summary(&row)?,
            behind: row.get("behind")?,
            due_at: (row.get::<Option<Turn>>("turn")? == Some(Turn::Retry)).then_some(row.get("due_at")?),
            error_name: row.get("error_name")?,
            error_fields: ErrorValue::fields(&row.get::<Option<String>>("error_values")?.unwrap_or_default()),
            advice: None,
            headers: row.get::<Vec<Header>>("headers")?.iter().map(HeaderText::from).collect(),
            history: db.rows(tries.bind(id)).await?.iter().map(attempt).collect::<Result<_>>()?,
            revisions: db.rows(revisions.bind(id)).await?.iter().map(revision).collect::<Result<_>>()?,
            audit: db.rows(audit.bind(id).bind(id)).await?.iter().rev().map(audit_entry).collect::<Result<_>>()?,
        }))
    }

    /// The open messages after `id` in its lane: how many, and the first `limit`.
    pub async fn followers(&self, id: ParkedId, limit: usize) -> Result<Followers> {
        let behind = |select: Sql| {
            let from = "FROM parked p JOIN parked a ON a.id = ? AND a.resolved_at IS NULL WHERE p.queue = a.queue
                AND p.part = a.part AND p.lane BETWEEN a.lane AND a.lane AND p.lane IS NOT NULL
                AND p.resolved_at IS NULL AND p.id > a.id";
            select.push(from).bind(id)
        };
        let mut db = self.db.read().await?;
        let count = db.column(behind(Sql::new("SELECT count(*)"))).await?.pop().unwrap_or(0);
        let first = behind(Sql::new(SUMMARY).push(", substr(p.record_key, 1, 1024) AS record_key"));
        let rows = db.rows(first.push("ORDER BY p.lane, p.id LIMIT ?").bind(limit)).await?;
        Ok(Followers { count, first: rows.iter().map(summary).collect::<Result<_>>()? })
    }

    /// A revision's value, and the payload that was found inside it. `None` if there is no such revision.
    pub async fn revision(&self, id: ParkedId, revision: u32) -> Result<Option<(Option<Bytes>, Option<Bytes>)>> {
        let sql = Sql::new("SELECT value, unwrapped FROM revisions WHERE parked_id = ? AND revision = ?");
        let row = self.db.read().await?.row(sql.bind(id).bind(revision)).await?;
        row.map(|row| Ok((row.get("value")?, row.get("unwrapped")?))).transpose()
    }

    /// The original and the present revision of each of `ids`, with its key and headers. Mind their sizes.
    pub async fn first_and_present(&self, ids: &[ParkedId]) -> Result<Vec<(ParkedId, Record)>> {
        let sql = Sql::new(
            "SELECT p.id, p.record_key, p.headers, r.value FROM parked p JOIN revisions r ON r.parked_id = p.id
             AND r.revision IN (0, p.revision) WHERE p.id IN (?) ORDER BY p.id, r.revision",
        );
        let read = |row: &Row| {
            let (key, headers) = (row.get("record_key")?, row.get("headers")?);
            Ok((row.get("id")?, Record { key, headers, ..Record::of(row.get::<Option<Bytes>>("value")?) }))
        };
        self.db.read().await?.rows(sql.bind(ids)).await?.iter().map(read).collect()
    }

    pub async fn headers(&self, id: ParkedId) -> Result<Vec<Header>> {
        let row = self.db.read().await?.row(Sql::new("SELECT headers FROM parked WHERE id = ?").bind(id)).await?;
        row.map_or(Ok(Vec::new()), |row| row.get("headers"))
    }

    /// The bytes of the payloads that were found inside the envelopes of `ids`.
    pub async fn unwrapped_sizes(&self, ids: &[ParkedId]) -> Result<HashMap<ParkedId, u64>> {
        let sql = Sql::new(
            "SELECT p.id, CAST(length(r.unwrapped) AS BIGINT) AS size FROM parked p JOIN revisions r ON r.parked_id = p.id
             AND r.revision = p.revision WHERE p.id IN (?) AND r.unwrapped IS NOT NULL",
        );
        let rows = self.db.read().await?.rows(sql.bind(ids)).await?;
        rows.iter().map(|row| Ok((row.get("id")?, row.get("size")?))).collect()
    }

    /// Those of `ids` that exist, whole and in order. Mind their sizes.
    pub async fn exported(&self, ids: &[ParkedId]) -> Result<Vec<ExportedMessage>> {
        let sql = Sql::new(SUMMARY).push(
            ", p.record_key, p.headers, COALESCE(r.unwrapped, r.value) AS value FROM parked p
             JOIN revisions r ON r.parked_id = p.id AND r.revision = p.revision WHERE p.id IN (?) ORDER BY p.id",
        );
        let read = |row: &Row| {
            let (headers, value): (Vec<Header>, Option<Bytes>) = (row.get("headers")?, row.get("value")?);
            Ok(ExportedMessage { message: summary(row)?, content: Content::new(&headers, value.as_deref()) })
        };
        self.db.read().await?.rows(sql.bind(ids)).await?.iter().map(read).collect()
    }

    /// Ids that do not exist, or whose queue is not `visible`, are in no count.
    pub async fn outcomes(
        &self,
        ids: &[ParkedId],
        visible: impl Fn(&QueueName, Option<&str>) -> bool,
    ) -> Result<Outcomes> {
        let sql = Sql::new(
            "SELECT p.id, p.queue, p.system, p.status, p.turn, p.retry_at, h.status AS head_status, h.turn AS head_turn FROM parked p
             LEFT JOIN parked h ON h.id =",
        );
        let mut outcomes = Outcomes::default();
        for row in self.db.read().await?.rows(sql.push(AHEAD).push("WHERE p.id IN (?)").bind(ids)).await? {
            if !visible(&row.get("queue")?, row.get::<Option<String>>("system")?.as_deref()) {
                continue;
            }
            match row.get("status")? {
                Status::Delivered => outcomes.delivered += 1,
                Status::Deleted => outcomes.deleted += 1,
                _ if row.get::<Option<i64>>("retry_at")?.is_some() => outcomes.pending.push(row.get("id")?),
                open if is_stopped(Some(open), row.get("turn")?) => outcomes.failed += 1,
                _ if is_stopped(row.get("head_status")?, row.get("head_turn")?) => outcomes.behind += 1,
                _ => outcomes.pending.push(row.get("id")?),
            }
        }
        Ok(outcomes)
    }
}
