//! The handle through which a process uses the database. The other files add its queries and actions.

use std::{sync::Arc, time::Duration};

use tokio::sync::Notify;

use super::{
    connection::{Connection, Db},
    error::Result,
    health::Outage,
    identity::Identity,
    ownership::{Acquired, Bid},
    servers::Purpose,
    sql::{Dialect, Sql},
    submission::{Reply, Submission},
    writer::Writer,
};

const SIGN_OFF_LIMIT: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Store {
    pub(super) db: Arc<Db>,
    pub(super) identity: Arc<Identity>,
    checkpoints: Writer<Submission>,
    bids: Writer<Bid>,
    changed: Arc<Notify>,
}

impl Store {
    pub(super) fn with(db: Arc<Db>, identity: Identity) -> Self {
        let identity = Arc::new(identity);
        let (checkpoints, bids) =
            (Writer::spawn(db.clone(), identity.clone()), Writer::spawn(db.clone(), identity.clone()));
        Self { db, identity, checkpoints, bids, changed: Arc::default() }
    }

    /// Tells this database from every other, once it is open.
    pub fn id(&self) -> &str {
        self.identity.store.get().map_or("", String::as_str)
    }

    /// Whether other nodes may be using the database too.
    pub fn is_shared(&self) -> bool {
        self.db.dialect() == Dialect::Postgres
    }

    pub fn lease(&self) -> Duration {
        self.identity.lease
    }

    /// Why nothing can be saved, if that has lasted.
    pub fn outage(&self) -> Option<Outage> {
        self.db.health.outage()
    }

    /// Whether a write has failed lately.
    pub fn is_in_doubt(&self) -> bool {
        self.db.health.latest().is_some()
    }

    /// The same, unless the database is only slow.
    pub fn has_just_failed(&self) -> bool {
        self.is_in_doubt() && !self.db.health.is_slow()
    }

    /// Completes after an operator action made through this node.
    pub async fn changed(&self) {
        self.changed.notified().await;
    }

    pub async fn ping(&self) -> Result<()> {
        self.db.read().await?.rows(Sql::new("SELECT id FROM store")).await.map(drop)
    }

    /// `None` while the partition has no position, is another process's, or is not for the bid's configuration.
    pub async fn acquire(&self, bid: Arc<Bid>) -> Result<Option<Acquired>> {
        self.bids.ask(bid).await
    }

    /// `None` if the epoch has passed, or if the checkpoint parks by an ordering that the queue no longer has. After
    /// an error the checkpoint may or may not be in; send it again.
    pub async fn save(&self, submission: Arc<Submission>) -> Result<Option<Reply>> {
        self.checkpoints.ask(submission).await
    }

    pub async fn close(&self) {
        if !self.is_in_doubt() {
            let leave = Sql::new(
                "DELETE FROM nodes WHERE process = ? AND NOT EXISTS (SELECT 1 FROM cursors WHERE owner = process)",
            );
            let sign_off =
                async { self.db.connect(Purpose::Renew).await?.run(leave.bind(&*self.identity.process)).await };
            // A node that is left on the list only shows as silent for a while.
            let _ = tokio::time::timeout(SIGN_OFF_LIMIT, sign_off).await;
        }
        self.db.close().await;
    }

    /// Commits an operator's action and tells this node's owners at once. Other nodes find it by polling.
    pub(super) async fn commit_action(&self, tx: Connection) -> Result<()> {
        tx.commit().await?;
        self.changed.notify_one();
        Ok(())
    }
}
