//! What the nodes have seen of each end point, so that an outage outlasts a pause, a quiet schedule and a restart.

use std::collections::BTreeMap;

use super::{
    Result, Store,
    connection::Connection,
    encoding::json,
    row::Row,
    sql::{Sql, Value},
};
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
        let row = |(name, seen): (&EndpointName, &Evidence)| -> [Value; 2] {
            [name.into(), json(&stored.remove(name).unwrap_or_default().join(seen)).into()]
        };
        let (rows, conflict) =
            (Vec::from_iter(seen.iter().map(row)), "ON CONFLICT (name) DO UPDATE SET evidence = excluded.evidence");
        tx.insert("INSERT INTO endpoint_evidence (name, evidence)", rows, conflict).await?;
        tx.commit().await
    }
}
