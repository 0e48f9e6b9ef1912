//! How fast each node has lately been sending to each end point.

use std::{collections::BTreeMap, time::Duration};

use super::{
    Result, Store,
    sql::{Sql, Value},
};
use crate::model::{EndpointName, Pace, PacePoint, rate_slot};

const KEPT: Duration = Duration::from_secs(15 * 60);

impl Store {
    pub async fn add_paces(&self, node: &str, paces: &[(EndpointName, Pace)]) -> Result<()> {
        let mut tx = self.db.begin().await?;
        let slot = rate_slot(tx.now().await?);
        let row = |(endpoint, pace): &(EndpointName, Pace)| -> [Value; 9] {
            let Pace { limit, rate, in_flight, replies, reply_micros, throttled } = *pace;
            let (node, time) = (node.into(), reply_micros.into());
            [
                slot.into(),
                endpoint.into(),
                node,
                limit.into(),
                rate.into(),
                in_flight.into(),
                replies.into(),
                time,
                throttled.into(),
            ]
        };
        tx.insert(
            "INSERT INTO paces (slot, endpoint, node, most, rate, in_flight, replies, reply_micros, throttled)",
            Vec::from_iter(paces.iter().map(row)),
            "ON CONFLICT (slot, endpoint, node) DO UPDATE SET rate = excluded.rate,
             most = CASE WHEN excluded.most < paces.most THEN paces.most ELSE excluded.most END,
             in_flight = CASE WHEN excluded.in_flight < paces.in_flight THEN paces.in_flight ELSE excluded.in_flight END,
             replies = paces.replies + excluded.replies, reply_micros = paces.reply_micros + excluded.reply_micros,
             throttled = paces.throttled + excluded.throttled",
        )
        .await?;
        tx.commit().await
    }

    /// Oldest first.
    pub async fn paces(&self) -> Result<BTreeMap<EndpointName, Vec<PacePoint>>> {
        let mut db = self.db.read().await?;
        let sql = Sql::new(
            "SELECT slot, endpoint, CAST(SUM(most) AS BIGINT) AS most, CAST(SUM(rate) AS BIGINT) AS rate,
             CAST(SUM(in_flight) AS BIGINT) AS in_flight, CAST(SUM(replies) AS BIGINT) AS replies,
             CAST(SUM(reply_micros) AS BIGINT) AS reply_micros, CAST(SUM(throttled) AS BIGINT) AS throttled
             FROM paces WHERE slot >= ? GROUP BY slot, endpoint ORDER BY slot",
        );
        let (since, mut all) = (db.now().await? - KEPT, BTreeMap::<EndpointName, Vec<_>>::new());
        for row in db.rows(sql.bind(since)).await? {
            let (replies, micros): (u64, u64) = (row.get("replies")?, row.get("reply_micros")?);
            all.entry(row.get::<String>("endpoint")?.as_str().into()).or_default().push(PacePoint {
                at: row.get("slot")?,
                limit: row.get("most")?,
                rate: row.get("rate")?,
                in_flight: row.get("in_flight")?,
                replies,
                reply_ms: micros.checked_div(replies).map(|micros| micros as f64 / 1000.0),
                throttled: row.get("throttled")?,
            });
        }
        Ok(all)
    }

    pub(super) async fn purge_paces(&self) -> Result<()> {
        let mut tx = self.db.begin().await?;
        let before = tx.now().await? - KEPT;
        tx.run(Sql::new("DELETE FROM paces WHERE slot < ?").bind(before)).await?;
        tx.commit().await
    }
}
