//! The traffic of each system's interfaces, summed over all nodes.

use std::{collections::BTreeMap, time::Duration};

use super::{
    Result, Search, Store,
    connection::Connection,
    row::Row,
    sql::{Sql, Value},
};
use crate::model::{InterfaceId, InterfaceStatus, RATES_KEPT, RECENT_RATE, Tally, Timestamp, Traffic, rate_slot};

/// Producers choose the names. Once there are this many, those that were read longest ago are forgotten.
const MOST_INTERFACES: usize = 10_000;
/// An interface that has sent nothing for this long is forgotten.
const KEPT: Duration = Duration::from_secs(90 * 86_400);

fn id(row: &Row) -> Result<InterfaceId> {
    Ok(InterfaceId { system: row.get("system")?, interface: row.get("interface")?, queue: row.get("queue")? })
}

/// Since each was first seen. A time of zero in the table means never.
async fn totals(db: &mut Connection) -> Result<BTreeMap<InterfaceId, Traffic>> {
    let read = |row: &Row| {
        let time = |column| row.get::<Timestamp>(column).map(|at| Some(at).filter(|at| *at != Timestamp::ZERO));
        let traffic = Traffic {
            read: row.get("read_count")?,
            tries: Tally::default(),
            last_read_at: time("last_read_at")?,
            last_delivered_at: time("last_delivered_at")?,
            endpoint: row.get::<Option<String>>("endpoint")?.map(|name| name.as_str().into()),
        };
        Ok((id(row)?, traffic))
    };
    let sql = Sql::new("SELECT * FROM interfaces ORDER BY last_read_at DESC LIMIT ?").bind(MOST_INTERFACES);
    db.rows(sql).await?.iter().map(read).collect()
}

impl Store {
    pub async fn add_traffic(&self, all: &BTreeMap<InterfaceId, Traffic>) -> Result<()> {
        let mut tx = self.db.begin().await?;
        let slot = rate_slot(tx.now().await?);
        let total = |(id, traffic): (&InterfaceId, &Traffic)| -> [Value; 7] {
            [
                (&id.queue).into(),
                id.system.as_str().into(),
                id.interface.as_str().into(),
                traffic.endpoint.as_ref().into(),
                traffic.read.into(),
                traffic.last_read_at.unwrap_or_default().into(),
                traffic.last_delivered_at.unwrap_or_default().into(),
            ]
        };
        tx.insert(
            "INSERT INTO interfaces (queue, system, interface, endpoint, read_count, last_read_at, last_delivered_at)",
            Vec::from_iter(all.iter().map(total)),
            "ON CONFLICT (queue, system, interface) DO UPDATE SET endpoint = COALESCE(excluded.endpoint, interfaces.endpoint),
             read_count = interfaces.read_count + excluded.read_count,
             last_read_at = CASE WHEN excluded.last_read_at > interfaces.last_read_at
                THEN excluded.last_read_at ELSE interfaces.last_read_at END,
             last_delivered_at = CASE WHEN excluded.last_delivered_at > interfaces.last_delivered_at
                THEN excluded.last_delivered_at ELSE interfaces.last_delivered_at END",
        )
        .await?;
        let rate = |(id, Traffic { tries, .. }): (&InterfaceId, &Traffic)| -> [Value; 6] {
            let (system, interface) = (id.system.as_str().into(), id.interface.as_str().into());
            [slot.into(), (&id.queue).into(), system, interface, tries.delivered.into(), tries.failed.into()]
        };
        tx.insert(
            "INSERT INTO interface_rates (slot, queue, system, interface, delivered, failed)",
            Vec::from_iter(all.iter().filter(|(_, traffic)| traffic.tries != Tally::default()).map(rate)),
            "ON CONFLICT (slot, queue, system, interface) DO UPDATE
             SET delivered = interface_rates.delivered + excluded.delivered, failed = interface_rates.failed + excluded.failed",
        )
        .await?;
        tx.commit().await
    }

    pub async fn traffic(&self) -> Result<BTreeMap<InterfaceId, Traffic>> {
        totals(&mut self.db.read().await?).await
    }

    /// Every interface that has had traffic, or has a message that `open` finds. Their states are left to the caller.
    pub async fn interfaces(&self, open: &Search) -> Result<BTreeMap<InterfaceId, InterfaceStatus>> {
        let mut db = self.db.read().await?;
        let mut all =
            BTreeMap::from_iter(totals(&mut db).await?.into_iter().map(|(id, it)| (id.clone(), status(id, it))));
        let now = db.now().await?;
        let rates = Sql::new(
            "SELECT queue, system, interface, CAST(SUM(delivered) AS BIGINT) AS delivered, CAST(SUM(failed) AS BIGINT) AS failed,
             CAST(SUM(CASE WHEN slot >= ? AND slot < ? THEN delivered ELSE 0 END) AS BIGINT) AS recent
             FROM interface_rates WHERE slot >= ? GROUP BY queue, system, interface",
        );
        for row in db.rows(rates.bind(rate_slot(now) - RECENT_RATE).bind(rate_slot(now)).bind(now - RATES_KEPT)).await?
        {
            let Some(status) = all.get_mut(&id(&row)?) else { continue };
            status.last_hour = Tally { delivered: row.get("delivered")?, failed: row.get("failed")? };
            status.delivered_per_second = row.get::<u64>("recent")? as f64 / RECENT_RATE.as_secs_f64();
        }
        if open.is_empty() {
            return Ok(all);
        }
        let parked = Sql::new(
            "SELECT m.queue, COALESCE(m.system, '') AS system, COALESCE(m.interface, '') AS interface, m.status, count(*) AS n",
        );
        let parked = open.all(parked, db.dialect).push(
            "AND (m.system IS NOT NULL OR m.interface IS NOT NULL) GROUP BY m.queue, m.system, m.interface, m.status LIMIT ?",
        );
        for row in db.rows(parked.bind(3 * MOST_INTERFACES)).await? {
            let entry = all.entry(id(&row)?).or_insert_with_key(|id| status(id.clone(), Traffic::default()));
            entry.parked.add(row.get("status")?, row.get("n")?);
        }
        Ok(all)
    }

    pub(super) async fn purge_interfaces(&self) -> Result<()> {
        let mut tx = self.db.begin().await?;
        let now = tx.now().await?;
        tx.run(Sql::new("DELETE FROM interface_rates WHERE slot < ?").bind(now - RATES_KEPT)).await?;
        let old = Sql::new(
            "DELETE FROM interfaces WHERE (last_read_at < ? AND last_delivered_at < ?)
             OR last_read_at < (SELECT last_read_at FROM interfaces ORDER BY last_read_at DESC LIMIT 1 OFFSET ?)",
        );
        tx.run(old.bind(now - KEPT).bind(now - KEPT).bind(MOST_INTERFACES)).await?;
        tx.commit().await
    }
}

fn status(id: InterfaceId, Traffic { endpoint, last_read_at, last_delivered_at, .. }: Traffic) -> InterfaceStatus {
    InterfaceStatus { endpoint, last_read_at, last_delivered_at, ..InterfaceStatus::unseen(id) }
}
