//! Keeps the counts of open rows, by status and by error group, in step with every change of the rows.

use std::collections::BTreeMap;

use super::{Result, connection::Connection, sql::Sql};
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
    pub fn of_bytes(bytes: i64) -> Self {
        Self { bytes, ..Self::default() }
    }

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

    pub async fn save(&self, tx: &mut Connection, instance: &Instance) -> Result<()> {
        if (self.rows, self.bytes) != Default::default() {
            let sql = Sql::new(
                "UPDATE cursors SET retry_rows = retry_rows + ?, hold_rows = hold_rows + ?,
                 waiting_rows = waiting_rows + ?, open_bytes = open_bytes + ? WHERE queue = ? AND part = ?",
            );
            tx.run(
                sql.bind(self.rows.retry).bind(self.rows.hold).bind(self.rows.waiting).bind(self.bytes).at(instance),
            )
            .await?;
        }
        let changed: Vec<_> = self.groups.iter().filter(|(_, count)| **count != 0).collect();
        for chunk in changed.chunks(1000) {
            let rows = chunk.iter().map(|((status, group), count)| {
                [
                    (&instance.queue).into(),
                    instance.partition.into(),
                    (*status).into(),
                    group.as_str().into(),
                    (**count).into(),
                ]
            });
            let add = Sql::new("INSERT INTO group_counts (queue, part, status, error_group, count)").values(rows).push(
                "ON CONFLICT (queue, status, error_group, part) DO UPDATE SET count = group_counts.count + excluded.count",
            );
            tx.run(add).await?;
        }
        if changed.iter().any(|(_, count)| **count < 0) {
            tx.run(Sql::new("DELETE FROM group_counts WHERE queue = ? AND part = ? AND count = 0").at(instance))
                .await?;
        }
        Ok(())
    }
}
