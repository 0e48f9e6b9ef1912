//! The database, which is the truth: cursors, parked messages, runs, controls, alerts and the audit trail.
//!
//! SQL is written once for SQLite and PostgreSQL. Every change of a partition's rows first writes its cursor row, and
//! takes several partitions in sorted order, so that owners and operators neither interleave nor deadlock.

mod actions;
mod alerts;
mod audit;
mod backup;
mod causes;
mod checkpoint;
mod claims;
mod connection;
mod controls;
mod encoding;
mod history;
mod lanes;
mod message;
mod notices;
mod open;
mod overview;
mod ownership;
mod parking;
mod purge;
mod queues;
mod rates;
mod search;
mod seek;
mod sessions;
mod sql;
mod tally;
#[cfg(test)]
pub mod testing;
mod tracking;
mod writer;

use std::{sync::Arc, time::Duration};

use tokio::sync::{Notify, mpsc};

pub use actions::{EditRefusal, Refusal};
pub use alerts::Condition as AlertCondition;
pub use audit::Audit;
pub use backup::{Backup, back_up};
pub use causes::Example;
pub use checkpoint::{Detail, Reply, Submission};
pub use claims::Stored;
pub use notices::Notice;
pub use overview::{BlockingMessage, PartitionRow};
pub use ownership::Acquired;
pub use queues::QueueFingerprint;
pub use search::Search;
pub use seek::{Seek, SeekRefusal, Sought};
pub use tracking::TrackingEvent;
#[cfg(test)]
pub use {actions::Acted, controls::HoldNext};

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    #[error("the database failed: {0}")]
    Database(#[from] Arc<sqlx::Error>),
    #[error("the database did not answer within {} s", .0.as_secs())]
    Timeout(Duration),
    #[error("the database holds {0} that this version of Siding cannot read")]
    Unreadable(String),
    #[error("{0}")]
    Refused(String),
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        Self::Database(Arc::new(error))
    }
}

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone)]
pub struct Store {
    db: Arc<connection::Db>,
    identity: Arc<Identity>,
    writer: mpsc::UnboundedSender<writer::Request>,
    changed: Arc<Notify>,
}

struct Identity {
    store: String,
    node: String,
    /// Tells this process from an earlier one on the same node.
    process: String,
    lease: Duration,
}

impl Store {
    /// Tells this database from every other.
    pub fn id(&self) -> &str {
        &self.identity.store
    }

    /// Whether other nodes may be using it too.
    pub fn is_shared(&self) -> bool {
        self.db.dialect() == sql::Dialect::Postgres
    }

    pub fn lease(&self) -> Duration {
        self.identity.lease
    }

    /// Completes after an operator action made through this node.
    pub async fn changed(&self) {
        self.changed.notified().await;
    }

    pub async fn ping(&self) -> Result<()> {
        self.db.read().await?.rows(sql::Sql::new("SELECT id FROM store")).await.map(drop)
    }

    pub async fn close(&self) {
        self.db.close().await;
    }

    /// Commits an operator's action and tells this node's owners at once. Other nodes find it by polling.
    async fn commit_action(&self, tx: connection::Connection) -> Result<()> {
        tx.commit().await?;
        self.changed.notify_one();
        Ok(())
    }
}

fn random_id() -> String {
    format!("{:012x}", fastrand::u64(..1 << 48))
}
