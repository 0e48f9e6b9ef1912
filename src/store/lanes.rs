//! Keeps one head in each lane that has open rows, and finds the lanes that have none.

use std::collections::BTreeSet;

use super::{
    connection::Connection,
    error::Result,
    sql::Sql,
    submission::{Reply, Submission},
};
use crate::model::{Instance, Lane};

/// With `=` in place of `BETWEEN`, SQLite sorts the whole lane, and PostgreSQL may walk the table by id.
const OLDEST_OPEN: &str = "(SELECT p.id FROM parked p WHERE p.queue = ? AND p.part = ?
    AND p.lane BETWEEN list.value AND list.value AND p.lane IS NOT NULL AND p.resolved_at IS NULL ORDER BY p.lane, p.id LIMIT 1)";

/// The oldest open row of each of each partition's lanes, or `None` for a lane that has none.
async fn oldest(tx: &mut Connection, lanes: &[(&Instance, Vec<Lane>)]) -> Result<Vec<Vec<(Lane, Option<i64>)>>> {
    let asked = lanes.iter().filter(|(_, lanes)| !lanes.is_empty()).map(|(instance, lanes)| {
        let lanes = Vec::from_iter(BTreeSet::from_iter(lanes.iter().copied()));
        let sql = Sql::new("SELECT list.value AS lane,").push(OLDEST_OPEN).at(instance);
        sql.push("AS id FROM (?) AS list ORDER BY 1").bind(&lanes[..])
    });
    let mut found = tx.each(Vec::from_iter(asked)).await?.into_iter();
    let read = |(_, lanes): &(_, Vec<Lane>)| {
        let rows = if lanes.is_empty() { None } else { found.next() };
        rows.iter().flatten().map(|row| Ok((row.get("lane")?, row.get("id")?))).collect()
    };
    lanes.iter().map(read).collect()
}

/// Makes the oldest open row of each lane its head. If `urgent`, a `waiting` one need not wait for a run.
pub(super) async fn promote(tx: &mut Connection, lanes: &[(&Instance, Vec<Lane>)], urgent: bool) -> Result<()> {
    let heads: Vec<_> = oldest(tx, lanes).await?.into_iter().flatten().filter_map(|(_, id)| id).collect();
    if heads.is_empty() {
        return Ok(());
    }
    let sql = Sql::new(
        "UPDATE parked SET head = 1, turn = CASE WHEN status = 'waiting' AND ? = 1 THEN 0 ELSE turn END WHERE id IN (?)",
    );
    tx.run(sql.bind(urgent).bind(heads)).await
}

/// For each partition, those of its lanes that have no open row, sorted.
pub(super) async fn empty_among(tx: &mut Connection, lanes: &[(&Instance, Vec<Lane>)]) -> Result<Vec<Vec<Lane>>> {
    let empty = |lanes: Vec<(Lane, Option<i64>)>| {
        lanes.into_iter().filter(|(_, id)| id.is_none()).map(|(lane, _)| lane).collect()
    };
    Ok(oldest(tx, lanes).await?.into_iter().map(empty).collect())
}

/// Tells each owner of the lanes that its settlements, or an operator, left with no open row.
pub(super) async fn report_freed(tx: &mut Connection, owners: &mut [(&Submission, &mut Reply)]) -> Result<()> {
    let (mut touched, mut acted_on, mut asks) = (Vec::new(), Vec::new(), Vec::new());
    for (Submission { instance, checkpoint, .. }, reply) in &*owners {
        if reply.saved.controls.version != checkpoint.version {
            let deleted = Sql::new(
                "SELECT deleted_lane FROM parked WHERE queue = ? AND part = ? AND deleted_version > ?
                 UNION ALL SELECT lane FROM removed_lanes WHERE queue = ? AND part = ? AND version > ?",
            );
            asks.push(deleted.at(instance).bind(checkpoint.version).at(instance).bind(checkpoint.version));
            acted_on.push(touched.len());
        }
        touched
            .push((instance, Vec::from_iter(checkpoint.settlements.iter().filter_map(|settlement| settlement.lane))));
    }
    for (index, rows) in acted_on.into_iter().zip(tx.each(asks).await?) {
        for row in rows {
            touched[index].1.extend(row.get::<Option<Lane>>("deleted_lane")?);
        }
    }
    let freed = empty_among(tx, &touched).await?;
    owners.iter_mut().zip(freed).for_each(|((_, reply), freed)| reply.saved.freed = freed);
    Ok(())
}
