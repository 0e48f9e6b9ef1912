//! A node's lease, which covers all its partitions and is renewed with one statement.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use super::{
    Store,
    controls::{Pauses, STILL_PAUSED, pauses},
    encoding::json,
    error::{Error, Result},
    row::Row,
    servers::Purpose,
    sql::{Sql, Value},
};
use crate::model::{Epoch, Instance, NodeStatus, Timestamp, millis};

/// How long a node that did not stop cleanly is still listed.
const SHOWN: Duration = Duration::from_secs(600);
/// One text, which costs far less to fetch and compare than a row for each partition.
const OWNED: &str = "(SELECT string_agg(queue || ' ' || part || ' ' || epoch || ' ' || version, ',')
    FROM cursors WHERE owner = ?) AS owned";

/// The partitions that this process has, as the store last said.
#[derive(Default, PartialEq, Eq)]
pub struct Owned(String);

impl Owned {
    fn of(row: Option<Row>) -> Result<Self> {
        Ok(Self(row.map(|row| row.get::<Option<String>>("owned")).transpose()?.flatten().unwrap_or_default()))
    }

    /// Each with its epoch, and the version that operators' actions raise.
    pub fn partitions(&self) -> HashMap<Instance, (Epoch, i64)> {
        let entry = |entry: &str| {
            let mut words = entry.split(' ');
            let instance = Instance { queue: words.next()?.into(), partition: words.next()?.parse().ok()? };
            Some((instance, (Epoch(words.next()?.parse().ok()?), words.next()?.parse().ok()?)))
        };
        self.0.split(',').filter_map(entry).collect()
    }
}

impl Store {
    /// With the paused end points, in one statement, since every node asks several times a second.
    pub async fn owned_and_paused(&self) -> Result<(Owned, Pauses)> {
        let sql = Sql::new("SELECT name, paused_at, ends_at,").push(OWNED).bind(&*self.identity.process);
        let sql = sql.push("FROM store LEFT JOIN paused_endpoints ON").push(STILL_PAUSED).bind(Timestamp::now());
        let rows = self.db.read().await?.rows(sql).await?;
        let paused = pauses(&rows)?;
        Ok((Owned::of(rows.into_iter().next())?, paused))
    }

    /// Each partition in the answer is this process's for one lease from when the call began. `was_late` is whether
    /// the renewal before was too slow to keep the lease unbroken, and becomes whether this one is.
    pub async fn renew(&self, digest: &str, was_late: &mut bool) -> Result<Owned> {
        let (me, refusals) = (&self.identity, self.identity.refusals());
        let renew = Sql::new(
            "INSERT INTO nodes (process, name, version, digest, started_at, renewed_at, lease_until, refusals)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (process) DO UPDATE SET digest = excluded.digest,
             renewed_at = excluded.renewed_at, lease_until = excluded.lease_until, refusals = excluded.refusals RETURNING",
        );
        let renew = renew.bind(&*me.process).bind(&*me.node).bind(env!("CARGO_PKG_VERSION")).bind(digest);
        let renew = renew.bind(me.started_at).bind(Value::Now(0)).bind(Value::Now(millis(me.lease)));
        let renew = renew.bind((!refusals.is_empty()).then(|| json(&refusals))).push(OWNED).bind(&*me.process);
        let mut link = self.db.connect(Purpose::Renew).await?;
        let asked = Instant::now();
        let (owned, took) = (link.row(renew).await?, asked.elapsed());
        // One late renewal may be this node's own doing, as after a freeze.
        let is_late = took > me.lease * 2 / 3;
        if std::mem::replace(was_late, is_late) && is_late {
            self.db.health.failed(asked, &Error::Slow { took, lease: me.lease });
        } else if !is_late {
            self.db.health.renewed_in_time();
        }
        Owned::of(owned)
    }

    /// Takes partitions that nothing on this node works out from under its lease. Whoever takes one next waits, as
    /// after a crash.
    pub async fn disown(&self, partitions: &[(Instance, Epoch)]) -> Result<()> {
        let mut link = self.db.connect(Purpose::Write).await?;
        for (instance, epoch) in partitions {
            let disown =
                Sql::new("UPDATE cursors SET owner = '' WHERE queue = ? AND part = ? AND epoch = ? AND owner = ?");
            link.run(disown.at(instance).bind(epoch.0).bind(&*self.identity.process)).await?;
        }
        Ok(())
    }

    /// By name. A node that has been started again is listed once.
    pub async fn nodes(&self) -> Result<Vec<NodeStatus>> {
        let sql = Sql::new(
            "SELECT n.*, ? AS now, (SELECT count(*) FROM cursors WHERE owner = n.process) AS partitions FROM nodes n
             WHERE n.lease_until > ? AND (n.lease_until > ?
                OR NOT EXISTS (SELECT 1 FROM nodes later WHERE later.name = n.name AND later.renewed_at > n.renewed_at))
             ORDER BY n.name, n.started_at",
        );
        let sql = sql.bind(Value::Now(0)).bind(Value::Now(-millis(SHOWN))).bind(Value::Now(0));
        let read = |row: &Row| {
            Ok(NodeStatus {
                name: row.get("name")?,
                version: row.get("version")?,
                digest: row.get("digest")?,
                partitions: row.get("partitions")?,
                started_at: row.get("started_at")?,
                renewed_at: row.get("renewed_at")?,
                live: row.get::<Timestamp>("lease_until")? > row.get("now")?,
            })
        };
        self.db.read().await?.rows(sql).await?.iter().map(read).collect()
    }

    pub(super) async fn purge_nodes(&self) -> Result<()> {
        let purge = Sql::new("DELETE FROM nodes WHERE lease_until < ?").bind(Value::Now(-millis(SHOWN)));
        self.db.connect(Purpose::Write).await?.run(purge).await
    }
}
