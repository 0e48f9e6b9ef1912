//! Hands lane heads to their owner. A claimed row is closed to operators until it is settled or the claim runs out.

use std::collections::HashMap;

use super::{
    connection::Connection,
    encoding::turn_code,
    error::Result,
    row::Row,
    sql::{Sql, Value},
    submission::{Reply, Stored, Submission},
};
use crate::model::{
    Claim, Claimed, Due, EndpointName, Instance, ParkedId, Record, Routing, Standing, Timestamp, Turn, millis,
    rule_actor,
};

const UNCLAIMED_HEADS: &str = "FROM parked WHERE queue = ? AND part = ? AND endpoint = ? AND turn = ? AND head = 1 AND turn IS NOT NULL AND claim IS NULL";

fn heads(sql: Sql, instance: &Instance, endpoint: Option<&EndpointName>, turn: Turn) -> Sql {
    sql.push(UNCLAIMED_HEADS).at(instance).bind(endpoint.map_or("", |name| name)).bind(turn_code(turn))
}

/// Tells each owner when its next unclaimed rows are due.
pub(super) async fn report_due(tx: &mut Connection, owners: &mut [(&Submission, &mut Reply)]) -> Result<()> {
    let (mut asked, mut asks) = (Vec::new(), Vec::new());
    for (index, (Submission { instance, endpoints, .. }, _)) in owners.iter().enumerate() {
        for endpoint in std::iter::once(None).chain(endpoints.iter().map(Some)) {
            let ask = |sql: Sql, (turn, end)| heads(sql.push(", (SELECT due_at"), instance, endpoint, turn).push(end);
            let ends =
                ["ORDER BY due_at LIMIT 1) AS t0", "ORDER BY due_at LIMIT 1) AS t1", "ORDER BY due_at LIMIT 1) AS t2"];
            asks.push(Turn::ALL.into_iter().zip(ends).fold(Sql::new("SELECT 0 AS none"), ask));
            asked.push((index, endpoint.cloned()));
        }
    }
    for ((index, endpoint), rows) in asked.into_iter().zip(tx.each(asks).await?) {
        let Some(row) = rows.first() else { continue };
        for (turn, column) in Turn::ALL.into_iter().zip(["t0", "t1", "t2"]) {
            let due = row.get::<Option<Timestamp>>(column)?.map(|at| Due { endpoint: endpoint.clone(), turn, at });
            owners[index].1.saved.due.extend(due);
        }
    }
    Ok(())
}

/// Gives each owner that is not paused the rows that it claims, with their content.
pub(super) async fn take(tx: &mut Connection, owners: &mut [(&Submission, &mut Reply)]) -> Result<()> {
    let mut claims = Vec::new();
    for (index, (submission, reply)) in owners.iter().enumerate() {
        let own = submission.checkpoint.claims.iter().filter(|_| !reply.saved.controls.paused);
        claims.extend(own.map(|claim| (index, *submission, claim)));
    }
    let select = |(_, submission, claim): &(usize, &Submission, &Claim)| {
        let select = Sql::new(
            "SELECT id, record_offset, lane, size, revision, status, tries, due_at, endpoint, breaks, failures, setbacks,
             size + COALESCE((SELECT
             length(unwrapped) FROM revisions r WHERE r.parked_id = parked.id AND r.revision = parked.revision), 0) AS memory",
        );
        let select = heads(select, &submission.instance, claim.due.endpoint.as_ref(), claim.due.turn);
        select.push("AND due_at <= ? ORDER BY due_at, id LIMIT ?").bind(claim.due.at).bind(claim.rows)
    };
    let found = tx.each(Vec::from_iter(claims.iter().map(select))).await?;
    let (mut owner_of, mut marks) = (HashMap::new(), HashMap::<_, Vec<i64>>::new());
    for ((index, submission, claim), rows) in claims.into_iter().zip(found) {
        let mut bytes = 0;
        for (row, earlier) in rows.iter().zip(0..) {
            let row = claimed(row)?;
            bytes += row.memory;
            if bytes > claim.bytes && earlier > 0 {
                break;
            }
            owner_of.insert(row.id, index);
            marks.entry((submission.checkpoint.sequence, millis(claim.lasts))).or_default().push(row.id.0);
            owners[index].1.saved.claimed.push(row);
        }
    }
    if owner_of.is_empty() {
        return Ok(());
    }
    let mark = |((sequence, lasts), ids): ((i64, i64), Vec<i64>)| {
        let mark = Sql::new("UPDATE parked SET claim = ?, claimed_until = ? WHERE id IN (?)");
        mark.bind(sequence).bind(Value::Now(lasts)).bind(ids)
    };
    tx.each(Vec::from_iter(marks.into_iter().map(mark))).await?;
    let content = Sql::new(
        "SELECT p.id, p.generation, p.record_offset, p.record_time, p.record_key, p.headers, r.value,
         CASE WHEN p.revision > 0 THEN (SELECT string_agg(e.edited_by, ',') FROM revisions e
                                        WHERE e.parked_id = p.id AND e.edited_by LIKE ?) END AS editors FROM parked p
         JOIN revisions r ON r.parked_id = p.id AND r.revision = p.revision WHERE p.id IN (?)",
    );
    for row in tx.rows(content.bind(rule_actor("%")).bind(Vec::from_iter(owner_of.keys().map(|id| id.0)))).await? {
        let id: ParkedId = row.get("id")?;
        // The owner holds a row that comes without its content, so that one damaged row stops only its own lane.
        match (stored(&row), owner_of.get(&id)) {
            (Ok(stored), Some(index)) => drop(owners[*index].1.stored.insert(id, stored)),
            (Err(error), _) => tracing::error!("parked message {id} is damaged: {error}"),
            (Ok(_), None) => {}
        }
    }
    Ok(())
}

fn claimed(row: &Row) -> Result<Claimed> {
    Ok(Claimed {
        id: row.get("id")?,
        offset: row.get("record_offset")?,
        lane: row.get("lane")?,
        size: row.get("size")?,
        memory: row.get("memory")?,
        routing: Routing::default(),
        revision: row.get("revision")?,
        standing: Standing {
            status: row.get("status")?,
            tries: row.get("tries")?,
            due_at: row.get("due_at")?,
            endpoint: row.endpoint()?,
            breaks: row.get("breaks")?,
            failures: row.get("failures")?,
            setbacks: row.get("setbacks")?,
        },
    })
}

fn stored(row: &Row) -> Result<Stored> {
    let record = Record {
        offset: row.get("record_offset")?,
        timestamp: row.get("record_time")?,
        key: row.get("record_key")?,
        value: row.get("value")?,
        headers: row.get("headers")?,
    };
    // A rule's name holds no comma.
    let editors = row.get::<Option<String>>("editors")?.iter().flat_map(|all| all.split(',')).map(Into::into).collect();
    Ok(Stored { record, generation: row.get::<String>("generation")?.into(), editors })
}

/// Frees what these checkpoints claimed when they were first committed.
pub(super) async fn undo(tx: &mut Connection, repeats: &[&Submission]) -> Result<()> {
    let undo = |Submission { instance, checkpoint, .. }: &&Submission| {
        let sql = "UPDATE parked SET claim = NULL, claimed_until = NULL WHERE queue = ? AND part = ? AND claim = ?";
        Sql::new(sql).at(instance).bind(checkpoint.sequence)
    };
    tx.each(Vec::from_iter(repeats.iter().map(undo))).await.map(drop)
}
