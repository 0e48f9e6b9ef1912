//! What the nodes have seen of each end point, so that an outage outlasts a pause, a quiet schedule and a restart.

use std::collections::BTreeMap;

use super::{Result, Store, connection::Connection, encoding::json, row::Row, sql::Sql};
use crate::model::{EndpointName, Evidence};

async fn all(db: &mut Connection) -> Result<BTreeMap<EndpointName, Evidence>> {
    // It is only shown, so what a newer node wrote is better left out than an error.
    let read = |row: &Row| {
        let evidence = serde_json::from_str(&row.get::<String>("evidence")?).unwrap_or_default();
        Ok((row.get::<String>("name")?.as_str().into(), evidence))
    };
    db.rows(Sql::new("SELECT name, evidence FROM endpoint_evidence")).await?.iter().map(read).collect()
}

impl Store {
    pub async fn evidence(&self) -> Result<BTreeMap<EndpointName, Evidence>> {
        all(&mut self.db.read().await?).await
    }

    pub async fn add_evidence(&self, seen: &BTreeMap<EndpointName, Evidence>) -> Result<()> {
        let mut tx = self.db.begin().await?;
        // Nodes take turns, or one could write over what another has just added.
        tx.run(Sql::new("UPDATE store SET id = id")).await?;
        let mut stored = all(&mut tx).await?;
        let write = |(name, seen): (&EndpointName, &Evidence)| {
            let sql = Sql::new(
                "INSERT INTO endpoint_evidence (name, evidence) VALUES (?, ?)
                 ON CONFLICT (name) DO UPDATE SET evidence = excluded.evidence",
            );
            sql.bind(name).bind(json(&stored.remove(name).unwrap_or_default().join(seen)))
        };
        let writes = Vec::from_iter(seen.iter().map(write));
        tx.each(writes).await?;
        tx.commit().await
    }
}
