//! What operators have said of whole error groups, and when their messages are due.

use super::{Store, connection::Connection, error::Result, sql::Sql};
use crate::model::{ActionId, ErrorGroup, ParkedId, QueueName};

impl Store {
    /// `note` is the action that has the group's new note. `Some(None)` takes its assignee away.
    pub async fn mark_group(
        &self,
        (queue, group): (&QueueName, &str),
        assignee: Option<Option<&str>>,
        note: Option<ActionId>,
    ) -> Result<()> {
        let sql = Sql::new(
            "INSERT INTO group_marks (queue, error_group, assignee, note_id) VALUES (?, ?, ?, ?)
             ON CONFLICT (queue, error_group) DO UPDATE SET note_id = COALESCE(excluded.note_id, group_marks.note_id),
             assignee = CASE WHEN ? = 1 THEN excluded.assignee ELSE group_marks.assignee END",
        );
        let mut tx = self.db.begin().await?;
        tx.run(sql.bind(queue).bind(group).bind(assignee.flatten()).bind(note).bind(assignee.is_some())).await?;
        tx.commit().await
    }

    /// Fills in each group's assignee, note and timed retries, from the queues that the group was counted in.
    pub async fn add_marks(&self, groups: &mut [ErrorGroup]) -> Result<()> {
        if groups.is_empty() {
            return Ok(());
        }
        let mut db = self.db.read().await?;
        let marks = Sql::new(
            "SELECT m.queue, m.error_group, m.assignee, a.note FROM group_marks m LEFT JOIN actions a ON a.id = m.note_id
             WHERE m.error_group IN (",
        );
        let marks = marks.values(groups.iter().map(|group| [group.id.as_str().into()]));
        let marks = db.rows(marks.push(") ORDER BY COALESCE(m.note_id, 0)")).await?;
        let timed = Sql::new(
            "SELECT queue, error_group, count(*) AS n, MIN(retry_at) AS first FROM parked
             WHERE id IN (SELECT id FROM parked WHERE retry_at IS NOT NULL) AND error_group IS NOT NULL GROUP BY 1, 2",
        );
        let timed = db.rows(timed).await?;
        for (row, is_mark) in marks.iter().map(|row| (row, true)).chain(timed.iter().map(|row| (row, false))) {
            let (queue, id): (QueueName, String) = (row.get("queue")?, row.get("error_group")?);
            let Some(group) = groups.iter_mut().find(|group| group.id == id && group.queues.contains(&queue)) else {
                continue;
            };
            let marks = &mut group.marks;
            if is_mark {
                marks.assignee = row.get::<Option<String>>("assignee")?.or(marks.assignee.take());
                marks.note = row.get::<Option<String>>("note")?.or(marks.note.take());
            } else {
                marks.timed += row.get::<u64>("n")?;
                marks.retry_at = marks.retry_at.into_iter().chain([row.get("first")?]).min();
            }
        }
        Ok(())
    }

    /// A cause that comes back after it was cleared starts afresh.
    pub(super) async fn purge_group_marks(&self) -> Result<()> {
        let mut tx = self.db.begin().await?;
        let purge = Sql::new(
            "DELETE FROM group_marks WHERE NOT EXISTS (SELECT 1 FROM group_counts c WHERE c.queue = group_marks.queue
             AND c.status IN ('retry', 'hold', 'waiting') AND c.error_group = group_marks.error_group)",
        );
        tx.run(purge).await?;
        tx.commit().await
    }
}

/// Gives those of these rows that have just failed, and have no assignee, the assignee of their group.
pub(super) async fn inherit(tx: &mut Connection, ids: &[ParkedId]) -> Result<()> {
    const OF_GROUP: &str =
        "(SELECT m.assignee FROM group_marks m WHERE m.queue = parked.queue AND m.error_group = parked.error_group)";
    if ids.is_empty() {
        return Ok(());
    }
    let sql = Sql::new("UPDATE parked SET assignee =").push(OF_GROUP).push("WHERE id IN (?) AND assignee IS NULL AND");
    tx.run(sql.push(OF_GROUP).push("IS NOT NULL").bind(ids)).await
}
