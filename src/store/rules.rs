//! What rules leave in the store: the revisions of their corrections, their deletions in tracking, and how often each has matched.

use std::collections::BTreeMap;

use super::{
    Result, Store,
    connection::Connection,
    sql::{Sql, Value},
    submission::{Ruled, Writing},
    tracking,
};
use crate::model::{Action, Diagnosis, QueueName, Timestamp, rule_actor};

#[derive(Clone, Copy, Debug, Default)]
pub struct RuleCounts {
    pub matches: u64,
    pub last_at: Option<Timestamp>,
    pub open: u64,
}

/// Call this once the checkpoints' rows are written and tracked, and before their tallies are saved.
pub(super) async fn record(tx: &mut Connection, writings: &mut [Writing<'_>]) -> Result<()> {
    for Writing { ruled, tally, .. } in &mut *writings {
        tally.bytes += ruled.iter().map(|row| added_bytes(row.diagnosis)).sum::<i64>();
    }
    let ruled: Vec<_> = writings.iter().flat_map(|writing| &writing.ruled).collect();
    correct(tx, &ruled).await?;
    let mut deleted = BTreeMap::<_, Vec<_>>::new();
    for Ruled { id, diagnosis, .. } in ruled.into_iter().filter(|row| row.is_deleted) {
        deleted.entry(diagnosis.rule.as_deref().unwrap_or_default()).or_default().push(*id);
    }
    for (rule, ids) in deleted {
        tracking::acted(tx, Action::Delete, &ids, &rule_actor(rule)).await?;
    }
    count_matches(tx, writings).await
}

async fn correct(tx: &mut Connection, rows: &[&Ruled<'_>]) -> Result<()> {
    let (mut revisions, mut updates, mut by_rule) =
        (Vec::<[Value; 7]>::new(), Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for Ruled { id, revision, diagnosis, .. } in rows {
        let Diagnosis { correction: Some(correction), rule: Some(rule), .. } = diagnosis else { continue };
        let (actor, next) = (rule_actor(rule), revision + 1);
        let (value, unwrapped) = (correction.value.clone().into(), correction.unwrapped.clone().into());
        let (now, note) = (tx.now().await?.into(), correction.note.as_str().into());
        revisions.push([(*id).into(), next.into(), now, actor.as_str().into(), note, value, unwrapped]);
        let update =
            Sql::new("UPDATE parked SET revision = ?, size = size + ?, stored_bytes = stored_bytes + ? WHERE id = ?");
        updates.push(update.bind(next).bind(correction.growth).bind(added_bytes(diagnosis)).bind(*id));
        by_rule.entry(actor).or_default().push(*id);
    }
    let insert = "INSERT INTO revisions (parked_id, revision, edited_at, edited_by, note, value, unwrapped)";
    tx.insert(insert, revisions, "").await?;
    tx.each(updates).await?;
    for (actor, ids) in by_rule {
        tracking::edited(tx, &ids, &actor).await?;
    }
    Ok(())
}

/// What a diagnosis's correction adds to the bytes that its row keeps.
fn added_bytes(diagnosis: &Diagnosis) -> i64 {
    let lengths = diagnosis.correction.iter().flat_map(|it| it.unwrapped.iter().chain([&it.value]));
    lengths.map(|bytes| bytes.len() as i64).sum()
}

async fn count_matches(tx: &mut Connection, writings: &[Writing<'_>]) -> Result<()> {
    let mut rows = Vec::<[Value; 5]>::new();
    for Writing { submission, .. } in writings {
        for (rule, count) in &submission.diagnoses.rule_matches {
            let (queue, partition) = ((&submission.instance.queue).into(), submission.instance.partition.into());
            rows.push([rule.as_str().into(), queue, partition, (*count).into(), tx.now().await?.into()]);
        }
    }
    let add = "ON CONFLICT (rule, queue, part) DO UPDATE SET count = rule_matches.count + excluded.count,
        last_at = excluded.last_at";
    tx.insert("INSERT INTO rule_matches (rule, queue, part, count, last_at)", rows, add).await.map(drop)
}

impl Store {
    /// For each rule that has ever matched in one of `queues`.
    pub async fn rule_counts(&self, queues: &[QueueName]) -> Result<BTreeMap<String, RuleCounts>> {
        if queues.is_empty() {
            return Ok(BTreeMap::new());
        }
        let sql = Sql::new(
            "SELECT m.rule, CAST(SUM(m.matches) AS BIGINT) AS matches, MAX(m.last_at) AS last_at,
             CAST(SUM((SELECT count(*) FROM parked p WHERE p.rule = m.rule AND p.queue = m.queue
                       AND p.rule IS NOT NULL AND p.resolved_at IS NULL)) AS BIGINT) AS still_open
             FROM (SELECT rule, queue, SUM(count) AS matches, MAX(last_at) AS last_at FROM rule_matches WHERE queue IN (",
        );
        let sql =
            sql.values(queues.iter().map(|queue| [queue.into()])).push(") GROUP BY rule, queue) AS m GROUP BY m.rule");
        let mut counts = BTreeMap::new();
        for row in self.db.read().await?.rows(sql).await? {
            let (matches, last_at, open) = (row.get("matches")?, row.get("last_at")?, row.get("still_open")?);
            counts.insert(row.get("rule")?, RuleCounts { matches, last_at, open });
        }
        Ok(counts)
    }
}
