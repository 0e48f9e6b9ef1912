//! Empty databases for unit tests, and the means to play several processes and set the clock in one.

use std::{sync::Arc, time::Duration};

use sqlx::{AssertSqlSafe, Connection, PgConnection};

use super::{Identity, QueueFingerprint, Store, random_id, writer};
use crate::{
    config::Database,
    model::{QueueName, Timestamp},
};

/// A PostgreSQL one is a schema, which goes when the test services stop.
pub struct Scratch {
    database: Database,
    _folder: Option<tempfile::TempDir>,
}

impl Scratch {
    pub fn sqlite() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { database: Database::Sqlite(folder.path().join("siding.db")), _folder: Some(folder) }
    }

    pub async fn postgres() -> Self {
        let server =
            std::env::var("SIDING_TEST_POSTGRES").expect("PostgreSQL is needed: run the tests with scripts/test");
        let schema = format!("scratch_{}", random_id());
        let mut link = PgConnection::connect(&format!("{server}/postgres")).await.unwrap();
        sqlx::raw_sql(AssertSqlSafe(format!("CREATE SCHEMA {schema}"))).execute(&mut link).await.unwrap();
        Self {
            database: Database::Postgres(vec![format!("{server}/postgres?options=-csearch_path%3D{schema}").into()]),
            _folder: None,
        }
    }

    pub fn name(&self) -> &'static str {
        if matches!(self.database, Database::Sqlite(_)) { "SQLite" } else { "PostgreSQL" }
    }

    pub async fn open(&self) -> Store {
        Store::open(&self.database, "test").await.unwrap()
    }
}

impl Store {
    /// Adds a queue whose partitions all start at offset 0.
    pub async fn placed_queue(&self, partitions: usize) -> QueueName {
        let queue = QueueName::from("q");
        self.register(&[QueueFingerprint { queue: queue.clone(), topic: "t".into(), ordering: String::new() }])
            .await
            .unwrap();
        self.place(&queue, None, &vec![0; partitions]).await.unwrap();
        queue
    }

    pub fn another_process(&self, lease: Duration) -> Self {
        let identity = Arc::new(Identity { store: self.id().into(), node: "test".into(), process: random_id(), lease });
        Self { writer: writer::spawn(self.db.clone(), identity.clone()), identity, ..self.clone() }
    }

    pub fn set_clock(&self, now: Timestamp) {
        *self.db.clock.lock() = Some(now);
    }
}
