//! Keeps one head in each lane that has open rows, and finds the lanes that have none.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    connection::Connection,
    error::{Error, Result},
    row::Row,
    sql::Sql,
    submission::{Reply, Submission},
};
use crate::model::{Instance, Lane};

/// With `=` in place of `BETWEEN`, SQLite sorts the whole lane, and PostgreSQL may walk the table by id.
const OLDEST_OPEN: &str = "(SELECT p.id FROM parked p WHERE p.queue = ? AND p.part = ?
    AND p.lane BETWEEN list.value AND list.value AND p.lane IS NOT NULL AND p.resolved_at IS NULL ORDER BY p.lane, p.id LIMIT 1)";

/// Lists come as one text, as in [`Connection::packed`], because they may be long.
fn numbers(rows: &[Row]) -> Result<Vec<i64>> {
    let text = rows.first().map(|row| row.get::<Option<String>>("numbers")).transpose()?.flatten().unwrap_or_default();
    let number = |word: &str| word.parse().map_err(|_| Error::Unreadable(format!("the lane or id {word:?}")));
    text.split_whitespace().map(number).collect()
}

/// For each partition, the oldest open row of those of its lanes that have one.
async fn oldest(tx: &mut Connection, lanes: &[(&Instance, Vec<Lane>)]) -> Result<Vec<BTreeMap<Lane, i64>>> {
    let asked = lanes.iter().filter(|(_, lanes)| !lanes.is_empty()).map(|(instance, lanes)| {
        let lanes = Vec::from_iter(BTreeSet::from_iter(lanes.iter().copied()));
        let sql = Sql::new("SELECT string_agg(list.value || ' ' ||").push(OLDEST_OPEN).at(instance);
        sql.push(", ' ') AS numbers FROM (?) AS list").bind(&lanes[..])
    });
    let mut found = tx.each(Vec::from_iter(asked)).await?.into_iter();
    let read = |(_, lanes): &(_, Vec<Lane>)| {
        let rows = if lanes.is_empty() { None } else { found.next() };
        Ok(numbers(&rows.unwrap_or_default())?.chunks_exact(2).map(|pair| (Lane(pair[0]), pair[1])).collect())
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
            let deleted = Sql::new(
                "SELECT string_agg(CAST(lane AS TEXT), ' ') AS numbers FROM (
                 SELECT deleted_lane AS lane FROM parked WHERE queue = ? AND part = ? AND deleted_version > ?
                 UNION ALL SELECT lane FROM removed_lanes WHERE queue = ? AND part = ? AND version > ?) AS deleted",
            );
            asks.push(deleted.at(instance).bind(checkpoint.version).at(instance).bind(checkpoint.version));
            acted_on.push(touched.len());
        }
        touched
            .push((instance, Vec::from_iter(checkpoint.settlements.iter().filter_map(|settlement| settlement.lane))));
    }
    for (index, rows) in acted_on.into_iter().zip(tx.each(asks).await?) {
        touched[index].1.extend(numbers(&rows)?.into_iter().map(Lane));
    }
    let freed = empty_among(tx, &touched).await?;
    owners.iter_mut().zip(freed).for_each(|((_, reply), freed)| reply.saved.freed = freed);
    Ok(())
}
