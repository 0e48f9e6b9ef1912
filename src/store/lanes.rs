//! Keeps one head in each lane that has open rows, and finds the lanes that have none.

use std::collections::HashSet;

use super::{Result, connection::Connection, sql::Sql};
use crate::model::{Instance, Lane};

const OLDEST_OPEN: &str = "(SELECT p.id FROM parked p WHERE p.queue = ? AND p.part = ? AND p.lane = list.value
    AND p.lane IS NOT NULL AND p.resolved_at IS NULL ORDER BY p.lane, p.id LIMIT 1)";

/// Makes the oldest open row of each lane its head. If `urgent`, a `waiting` one need not wait for a run.
pub(super) async fn promote(tx: &mut Connection, instance: &Instance, lanes: &[Lane], urgent: bool) -> Result<()> {
    if lanes.is_empty() {
        return Ok(());
    }
    let sql = Sql::new(
        "UPDATE parked SET head = 1, turn = CASE WHEN status = 'waiting' AND ? = 1 THEN 0 ELSE turn END WHERE id IN (SELECT",
    );
    tx.run(sql.bind(urgent).push(OLDEST_OPEN).at(instance).push("FROM (?) AS list)").bind(lanes)).await
}

/// Those of `lanes` that have no open row, sorted.
pub(super) async fn empty_among(tx: &mut Connection, instance: &Instance, lanes: Vec<Lane>) -> Result<Vec<Lane>> {
    if lanes.is_empty() {
        return Ok(lanes);
    }
    let lanes: Vec<_> = lanes.into_iter().collect::<HashSet<_>>().into_iter().collect();
    let sql = Sql::new("SELECT list.value FROM (?) AS list WHERE").bind(&lanes[..]);
    tx.column(sql.push(OLDEST_OPEN).at(instance).push("IS NULL ORDER BY 1")).await
}

pub(super) async fn deleted_since(tx: &mut Connection, instance: &Instance, version: i64) -> Result<Vec<Lane>> {
    let sql = Sql::new("SELECT deleted_lane FROM parked WHERE queue = ? AND part = ? AND deleted_version > ?");
    let lanes: Vec<Option<Lane>> = tx.column(sql.at(instance).bind(version)).await?;
    Ok(lanes.into_iter().flatten().collect())
}
