//! Takes partitions over. The epoch rises, which fences every former owner.

use std::{sync::Arc, time::Duration};

use super::{
    connection::{Connection, Db},
    encoding::json,
    error::Result,
    identity::Identity,
    row::Row,
    servers::Purpose,
    sql::{Dialect, Sql},
    submission::Fingerprint,
    writer::Request,
};
use crate::model::{Condition, EndpointName, Epoch, Instance, Lane, Ownership, Report};

/// A request for a partition.
#[derive(Debug)]
pub struct Bid {
    pub instance: Instance,
    /// The partition is not given to a node whose queue has another topic or ordering than the store's.
    pub fingerprint: Arc<Fingerprint>,
    pub endpoints: Arc<[EndpointName]>,
    /// How long another process's lease must have been over. Any lease keeps a node that wakes from a freeze, still
    /// believing in its assignment, from taking the partition back.
    pub patience: Duration,
}

#[derive(Debug)]
pub struct Acquired {
    pub ownership: Ownership,
    pub generation: Arc<str>,
    pub topic_id: Option<String>,
    pub accepted_commit: Option<String>,
    /// How long the former owner, if it did not let go, may still believe in its lease.
    pub former_lease: Duration,
}

impl Request for Bid {
    /// `None` while the partition has no position, is another's, or is not for this configuration.
    type Answer = Option<Acquired>;

    fn instance(&self) -> &Instance {
        &self.instance
    }

    async fn commit(db: &Arc<Db>, me: &Identity, bids: &[&Self]) -> Result<Vec<Option<Acquired>>> {
        let mut tx = db.connect(Purpose::Own).await?.begin().await?;
        let (now, dialect) = (tx.now().await?, tx.dialect);
        // Only a free partition is locked, so that those who wait for one do not hold up its owner's checkpoints.
        let find = |Bid { instance, fingerprint, patience, .. }: &&Bid| {
            let find = Sql::new(
                "SELECT c.*, (SELECT n.lease_until - n.renewed_at FROM nodes n WHERE n.process = c.owner) AS former_lease
                 FROM cursors c WHERE c.queue = ? AND c.part = ? AND c.next_offset IS NOT NULL
                 AND (c.owner IS NULL OR c.owner = ? OR c.lease_until <= ?
                      AND NOT EXISTS (SELECT 1 FROM nodes n WHERE n.process = c.owner AND n.lease_until > ?))
                 AND EXISTS (SELECT 1 FROM queues q WHERE q.name = c.queue AND q.topic = ? AND q.ordering = ?)",
            );
            let ((topic, ordering), lapsed) = (fingerprint.columns(), now - *patience);
            let find = find.at(instance).bind(&*me.process).bind(lapsed).bind(lapsed).bind(topic).bind(ordering);
            find.push(if dialect == Dialect::Postgres { "FOR UPDATE OF c SKIP LOCKED" } else { "" })
        };
        let rows = tx.each(Vec::from_iter(bids.iter().map(find))).await?;
        let (mut answers, mut takes, mut with_rows) = (Vec::new(), Vec::new(), Vec::new());
        for (bid, rows) in bids.iter().zip(rows) {
            let acquired = rows.first().map(|row| acquired(row, me)).transpose()?;
            if let Some((acquired, row)) = acquired.as_ref().zip(rows.first()) {
                let take = Sql::new("UPDATE cursors SET epoch = ?, sequence = 0, owner = ?, node = ?, lease_until = ?");
                let take =
                    take.bind(acquired.ownership.epoch.0).bind(&*me.process).bind(&*me.node).bind(now + me.lease);
                // A source is not running until its new owner has reached what it reads.
                let starting = || Report { condition: Condition::TakingOver, since: now, ..Report::default() };
                let take = match *bid.fingerprint {
                    Fingerprint::Source => take.push(", report = ?").bind(json(&starting())),
                    Fingerprint::Queue { .. } => take,
                };
                takes.push(take.push("WHERE queue = ? AND part = ?").at(&bid.instance));
                with_rows.extend((row.counts()?.total() > 0).then_some((answers.len(), *bid)));
            }
            answers.push(acquired);
        }
        if takes.is_empty() {
            return Ok(answers);
        }
        tx.each(takes).await?;
        let (indexes, with_rows): (Vec<_>, Vec<_>) = with_rows.into_iter().unzip();
        for (index, lanes) in indexes.into_iter().zip(take_rows(&mut tx, &with_rows).await?) {
            answers[index].iter_mut().zip([lanes]).for_each(|(acquired, lanes)| acquired.ownership.lanes = lanes);
        }
        tx.commit().await?;
        Ok(answers)
    }
}

fn acquired(row: &Row, me: &Identity) -> Result<Acquired> {
    Ok(Acquired {
        ownership: Ownership {
            epoch: Epoch(row.get::<i64>("epoch")? + 1),
            clean: row.get::<Option<String>>("owner")?.is_none_or(|owner| owner == me.process),
            cursor: row.cursor()?.unwrap_or_default(),
            memo: row.get("memo")?,
            report: row.get("report")?,
            lanes: Vec::new(),
            version: row.get("version")?,
        },
        generation: row.get::<String>("generation")?.into(),
        topic_id: row.get("topic_id")?,
        accepted_commit: row.get("accepted_commit")?,
        former_lease: row.get::<Option<u64>>("former_lease")?.map_or(me.lease, Duration::from_millis),
    })
}

/// Frees the partitions' parked rows of their former owners, and gives each one's lanes.
async fn take_rows(tx: &mut Connection, bids: &[&Bid]) -> Result<Vec<Vec<Lane>>> {
    let for_each = |statement: fn(&Bid) -> Sql| Vec::from_iter(bids.iter().map(|bid| statement(bid)));
    tx.each(for_each(|bid| {
        let sql =
            "UPDATE parked SET claim = NULL, claimed_until = NULL WHERE queue = ? AND part = ? AND claim IS NOT NULL";
        Sql::new(sql).at(&bid.instance)
    }))
    .await?;
    // Rows last routed to an end point that the queue no longer has would otherwise never be claimed.
    tx.each(for_each(|bid| {
        let reroute = Sql::new(
            "UPDATE parked SET endpoint = '' WHERE queue = ? AND part = ? AND status IN ('retry', 'hold', 'waiting')
             AND endpoint <> '' AND replace(?, ',' || endpoint || ',', '') = ?",
        );
        let known = format!(",{},", bid.endpoints.join(","));
        reroute.at(&bid.instance).bind(&*known).bind(known)
    }))
    .await?;
    let open = for_each(|bid| {
        let open = Sql::new(
            "SELECT DISTINCT lane FROM parked
             WHERE queue = ? AND part = ? AND resolved_at IS NULL AND lane IS NOT NULL ORDER BY lane",
        );
        open.at(&bid.instance)
    });
    tx.each(open).await?.iter().map(|rows| rows.iter().map(|row| row.get("lane")).collect()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        model::Timestamp,
        store::{
            Store,
            testing::{Scratch, bid},
        },
    };

    #[tokio::test]
    async fn patience_delays_only_a_takeover_from_another_process() {
        let (lease, patience, began) = (Duration::from_secs(3), Duration::from_secs(10), Timestamp(1_000_000));
        for scratch in [Scratch::sqlite(), Scratch::postgres().await] {
            let store = scratch.open().await;
            let queue = store.placed_queue(1).await;
            let (owner, rival) = (store.another_process(lease), store.another_process(lease));
            let takes_cleanly = async |process: &Store, now| {
                store.set_clock(now);
                process
                    .acquire(Arc::new(Bid { patience, ..bid(queue.instance(0), &[]) }))
                    .await
                    .unwrap()
                    .map(|taken| taken.ownership.clean)
            };

            assert_eq!(takes_cleanly(&owner, began).await, Some(true), "{}", scratch.name());
            assert_eq!(takes_cleanly(&owner, began).await, Some(true), "{}", scratch.name());
            let free_at = began + lease + patience;
            assert_eq!(takes_cleanly(&rival, free_at - Duration::from_millis(1)).await, None, "{}", scratch.name());
            assert_eq!(takes_cleanly(&rival, free_at).await, Some(false), "{}", scratch.name());
        }
    }
}
