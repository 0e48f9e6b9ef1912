//! Hands lane heads to their owner. A claimed row is closed to operators until it is settled or the claim runs out.

use std::{collections::HashMap, sync::Arc};

use super::{
    Result,
    connection::Connection,
    encoding::turn_code,
    sql::{Sql, Value},
};
use crate::model::{Claim, Claimed, Due, EndpointName, Instance, ParkedId, Record, Standing, Timestamp, Turn};

/// A parked row's record, with the value of its current revision.
#[derive(Debug, PartialEq, Eq)]
pub struct Stored {
    pub record: Record,
    pub generation: Arc<str>,
}

const UNCLAIMED_HEADS: &str = "FROM parked WHERE queue = ? AND part = ? AND endpoint = ? AND turn = ? AND head = 1 AND turn IS NOT NULL AND claim IS NULL";

fn heads(sql: Sql, instance: &Instance, endpoint: Option<&EndpointName>, turn: Turn) -> Sql {
    sql.push(UNCLAIMED_HEADS).at(instance).bind(endpoint.map_or("", |name| name)).bind(turn_code(turn))
}

pub(super) async fn due(tx: &mut Connection, instance: &Instance, endpoints: &[EndpointName]) -> Result<Vec<Due>> {
    let mut due = Vec::new();
    for endpoint in std::iter::once(None).chain(endpoints.iter().map(Some)) {
        let sql = Turn::ALL.into_iter().fold(Sql::new("SELECT 0"), |sql, turn| {
            heads(sql.push(", (SELECT due_at"), instance, endpoint, turn).push("ORDER BY due_at LIMIT 1)")
        });
        let Some(row) = tx.row(sql).await? else { continue };
        for (turn, column) in Turn::ALL.into_iter().zip(1..) {
            due.extend(row.get::<Option<Timestamp>>(column)?.map(|at| Due { endpoint: endpoint.cloned(), turn, at }));
        }
    }
    Ok(due)
}

pub(super) async fn take(
    tx: &mut Connection,
    instance: &Instance,
    sequence: i64,
    claim: &Claim,
    stored: &mut HashMap<ParkedId, Stored>,
) -> Result<Vec<Claimed>> {
    let select = Sql::new("SELECT id, record_offset, lane, size, revision, status, tries, due_at, endpoint, breaks, size + COALESCE((SELECT
         length(unwrapped) FROM revisions r WHERE r.parked_id = parked.id AND r.revision = parked.revision), 0) AS memory");
    let select = heads(select, instance, claim.due.endpoint.as_ref(), claim.due.turn);
    let select = select.push("AND due_at <= ? ORDER BY due_at, id LIMIT ?").bind(claim.due.at).bind(claim.rows);
    let (mut claimed, mut bytes) = (Vec::new(), 0);
    for row in tx.rows(select).await? {
        let (size, memory) = (row.get("size")?, row.get("memory")?);
        bytes += memory;
        if bytes > claim.bytes && !claimed.is_empty() {
            break;
        }
        claimed.push(Claimed {
            id: row.get("id")?,
            offset: row.get("record_offset")?,
            lane: row.get("lane")?,
            size,
            memory,
            batch_key: 0,
            revision: row.get("revision")?,
            standing: Standing {
                status: row.get("status")?,
                tries: row.get("tries")?,
                due_at: row.get("due_at")?,
                endpoint: row.endpoint()?,
                breaks: row.get("breaks")?,
            },
        });
    }
    if claimed.is_empty() {
        return Ok(claimed);
    }
    let ids = Value::Ints(claimed.iter().map(|row| row.id.0).collect());
    let until = tx.now().await? + claim.lasts;
    let mark = Sql::new("UPDATE parked SET claim = ?, claimed_until = ? WHERE id IN (?)");
    tx.run(mark.bind(sequence).bind(until).bind(ids.clone())).await?;
    let content = Sql::new(
        "SELECT p.id, p.generation, p.record_offset, p.record_time, p.record_key, p.headers, r.value FROM parked p
         JOIN revisions r ON r.parked_id = p.id AND r.revision = p.revision WHERE p.id IN (?)",
    );
    for row in tx.rows(content.bind(ids)).await? {
        let record = Record {
            offset: row.get("record_offset")?,
            timestamp: row.get("record_time")?,
            key: row.get("record_key")?,
            value: row.get("value")?,
            headers: row.get("headers")?,
        };
        stored.insert(row.get("id")?, Stored { record, generation: row.get::<String>("generation")?.into() });
    }
    Ok(claimed)
}

pub(super) async fn undo(tx: &mut Connection, instance: &Instance, sequence: i64) -> Result<()> {
    let sql =
        Sql::new("UPDATE parked SET claim = NULL, claimed_until = NULL WHERE queue = ? AND part = ? AND claim = ?");
    tx.run(sql.at(instance).bind(sequence)).await
}
