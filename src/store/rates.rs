//! The last hour's tries, summed over all nodes by the database's clock.

use std::collections::BTreeMap;

use super::{
    Result, Store,
    sql::{Sql, Value},
};
use crate::model::{QueueName, QueueRates, RATES_KEPT, Tally, rate_slot};

impl Store {
    pub async fn add_tries(&self, tries: &BTreeMap<QueueName, Tally>) -> Result<()> {
        let mut tx = self.db.begin().await?;
        let slot = rate_slot(tx.now().await?);
        let row = |(queue, tally): (&QueueName, &Tally)| -> [Value; 4] {
            [queue.into(), slot.into(), tally.delivered.into(), tally.failed.into()]
        };
        tx.insert(
            "INSERT INTO rates (queue, slot, delivered, failed)",
            Vec::from_iter(tries.iter().map(row)),
            "ON CONFLICT (slot, queue) DO UPDATE
             SET delivered = rates.delivered + excluded.delivered, failed = rates.failed + excluded.failed",
        )
        .await?;
        tx.commit().await
    }

    pub async fn rates(&self, queues: Vec<QueueName>) -> Result<Vec<QueueRates>> {
        let mut db = self.db.read().await?;
        let now = db.now().await?;
        let mut slots = BTreeMap::<QueueName, Vec<_>>::new();
        for row in db.rows(Sql::new("SELECT * FROM rates WHERE slot >= ?").bind(now - RATES_KEPT)).await? {
            let tally = Tally { delivered: row.get("delivered")?, failed: row.get("failed")? };
            slots.entry(row.get("queue")?).or_default().push((row.get("slot")?, tally));
        }
        let of = |queue: QueueName| {
            let slots = slots.remove(&queue).unwrap_or_default();
            QueueRates::new(queue, &slots, now)
        };
        Ok(queues.into_iter().map(of).collect())
    }

    pub(super) async fn purge_rates(&self) -> Result<()> {
        let mut tx = self.db.begin().await?;
        let before = tx.now().await? - RATES_KEPT;
        tx.run(Sql::new("DELETE FROM rates WHERE slot < ?").bind(before)).await?;
        tx.commit().await
    }
}
