//! Keeps the counts of open rows, by status and by error group, in step with every change of the rows.

use std::collections::BTreeMap;

use super::{
    connection::Connection,
    error::Result,
    sql::{Sql, Value},
};
use crate::model::{Instance, ParkedCounts, Status};

/// A row's status and its error group.
pub(super) type Place = (Status, Option<String>);

/// The change that a transaction makes to a partition's counts.
#[derive(Debug, Default)]
pub(super) struct Tally {
    pub rows: ParkedCounts,
    pub bytes: i64,
    groups: BTreeMap<(Status, String), i64>,
}

impl Tally {
    pub fn moved(&mut self, from: Option<Place>, to: Place, stored_bytes: i64) {
        for ((status, group), count) in from.map(|from| (from, -1)).into_iter().chain([(to, 1)]) {
            if status.is_open() {
                self.rows.add(status, count);
                self.bytes += count * stored_bytes;
                if let Some(group) = group {
                    *self.groups.entry((status, group)).or_default() += count;
                }
            }
        }
    }
}

/// Adds each tally to its partition's counts.
pub(super) async fn save(tx: &mut Connection, tallies: &[(&Instance, &Tally)]) -> Result<()> {
    let (mut counts, mut groups, mut emptied) = (Vec::new(), Vec::<[Value; 5]>::new(), Vec::new());
    for (instance, Tally { rows, bytes, groups: changes }) in tallies {
        if (*rows, *bytes) != Default::default() {
            let sql = Sql::new(
                "UPDATE cursors SET retry_rows = retry_rows + ?, hold_rows = hold_rows + ?,
                 waiting_rows = waiting_rows + ?, open_bytes = open_bytes + ? WHERE queue = ? AND part = ?",
            );
            counts.push(sql.bind(rows.retry).bind(rows.hold).bind(rows.waiting).bind(*bytes).at(instance));
        }
        for ((status, group), count) in changes.iter().filter(|(_, count)| **count != 0) {
            let (queue, partition) = ((&instance.queue).into(), instance.partition.into());
            groups.push([queue, partition, (*status).into(), group.as_str().into(), (*count).into()]);
        }
        if changes.values().any(|count| *count < 0) {
            emptied.push(Sql::new("DELETE FROM group_counts WHERE queue = ? AND part = ? AND count = 0").at(instance));
        }
    }
    tx.each(counts).await?;
    tx.insert(
        "INSERT INTO group_counts (queue, part, status, error_group, count)",
        groups,
        "ON CONFLICT (queue, status, error_group, part) DO UPDATE SET count = group_counts.count + excluded.count",
    )
    .await?;
    tx.each(emptied).await.map(drop)
}
