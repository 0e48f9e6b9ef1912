//! Keeps one head in each lane that has open rows, and finds the lanes that have none.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    connection::Connection,
    error::Result,
    packed::{select_packed, unpack},
    sql::Sql,
    submission::{Reply, Submission},
};
use crate::model::{Instance, Lane};

/// `$before`, a subquery for the id of a lane's oldest open row, and `$after`, as one fixed text.
///
/// With `=` in place of `BETWEEN`, SQLite sorts the whole lane, and PostgreSQL may walk the table by id.
macro_rules! with_oldest_open {
    ($before:literal, ($queue:literal, $part:literal, $lane:literal), $after:literal) => {
        concat!(
            $before,
            " (SELECT o.id FROM parked o WHERE o.queue = ",
            $queue,
            " AND o.part = ",
            $part,
            " AND o.lane BETWEEN ",
            $lane,
            " AND ",
            $lane,
            " AND o.lane IS NOT NULL AND o.resolved_at IS NULL ORDER BY o.lane, o.id LIMIT 1) ",
            $after
        )
    };
}
pub(super) use with_oldest_open;

/// For each partition, the oldest open row of those of its lanes that have one.
async fn oldest(tx: &mut Connection, lanes: &[(&Instance, Vec<Lane>)]) -> Result<Vec<BTreeMap<Lane, i64>>> {
    const COLUMNS: &str = with_oldest_open!("list.value,", ("?", "?", "list.value"), "");
    let asked = lanes.iter().filter(|(_, lanes)| !lanes.is_empty()).map(|(instance, lanes)| {
        let lanes = Vec::from_iter(BTreeSet::from_iter(lanes.iter().copied()));
        select_packed(tx.dialect, COLUMNS).at(instance).push("FROM (?) AS list").bind(&lanes[..])
    });
    let asked = Vec::from_iter(asked);
    let mut found = tx.each(asked).await?.into_iter();
    let read = |(_, lanes): &(_, Vec<Lane>)| {
        let answer = if lanes.is_empty() { None } else { found.next() };
        let rows: Vec<(i64, Option<i64>)> = unpack(&answer.unwrap_or_default())?;
        Ok(rows.into_iter().filter_map(|(lane, id)| Some((Lane(lane), id?))).collect())
    };
    lanes.iter().map(read).collect()
}

/// Makes the oldest open row of each lane its head. If `urgent`, a `waiting` one need not wait for a run.
pub(super) async fn promote(tx: &mut Connection, lanes: &[(&Instance, Vec<Lane>)], urgent: bool) -> Result<()> {
    let heads: Vec<_> = oldest(tx, lanes).await?.into_iter().flat_map(BTreeMap::into_values).collect();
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
    let empty = |((_, asked), open): (&(_, Vec<Lane>), BTreeMap<Lane, i64>)| {
        Vec::from_iter(BTreeSet::from_iter(asked.iter().copied().filter(|lane| !open.contains_key(lane))))
    };
    let open = oldest(tx, lanes).await?;
    Ok(lanes.iter().zip(open).map(empty).collect())
}

/// Tells each owner of the lanes that its settlements, or an operator, left with no open row.
pub(super) async fn report_freed(tx: &mut Connection, owners: &mut [(&Submission, &mut Reply)]) -> Result<()> {
    let (mut touched, mut acted_on, mut asks) = (Vec::new(), Vec::new(), Vec::new());
    for (Submission { instance, checkpoint, .. }, reply) in &*owners {
        if reply.saved.controls.version != checkpoint.version {
            let deleted = select_packed(tx.dialect, "lane").push(
                "FROM (SELECT deleted_lane AS lane FROM parked WHERE queue = ? AND part = ? AND deleted_version > ?
                 UNION ALL SELECT lane FROM removed_lanes WHERE queue = ? AND part = ? AND version > ?) AS deleted
                 WHERE lane IS NOT NULL",
            );
            asks.push(deleted.at(instance).bind(checkpoint.version).at(instance).bind(checkpoint.version));
            acted_on.push(touched.len());
        }
        touched
            .push((instance, Vec::from_iter(checkpoint.settlements.iter().filter_map(|settlement| settlement.lane))));
    }
    for (index, rows) in acted_on.into_iter().zip(tx.each(asks).await?) {
        touched[index].1.extend(unpack(&rows)?.into_iter().map(|(lane,)| Lane(lane)));
    }
    let freed = empty_among(tx, &touched).await?;
    owners.iter_mut().zip(freed).for_each(|((_, reply), freed)| reply.saved.freed = freed);
    Ok(())
}
