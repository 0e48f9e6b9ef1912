//! Empty databases for unit tests, and the means to play several processes and set the clock in one.

use std::time::Duration;

use sqlx::{AssertSqlSafe, Connection, PgConnection};

use super::{
    Bid, Fingerprint, Placement, Registration, Store,
    identity::{Identity, random_id},
};
use crate::{
    config::Database,
    model::{EndpointName, Instance, QueueName, Timestamp},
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
        let store = Store::new(&self.database, "test", Duration::from_secs(3)).await.unwrap();
        store.open().await.unwrap();
        store
    }
}

/// That of [`Store::placed_queue`], if `ordering` is empty.
pub fn fingerprint(ordering: &str) -> Fingerprint {
    Fingerprint::Queue { topic: "t".into(), ordering: ordering.into() }
}

pub fn bid(instance: Instance, endpoints: &[EndpointName]) -> Bid {
    Bid { instance, fingerprint: fingerprint("").into(), endpoints: endpoints.into(), patience: Duration::ZERO }
}

impl Store {
    /// Adds a queue whose partitions all start at offset 0.
    pub async fn placed_queue(&self, partitions: usize) -> QueueName {
        let (queue, fingerprint) = (QueueName::from("q"), fingerprint(""));
        let registration = Registration { new: [(queue.clone(), fingerprint.clone())].into(), kept: None };
        assert_eq!(self.register(&registration).await.unwrap(), []);
        let topic = Placement { fingerprint: &fingerprint, id: None, partitions: partitions as i32 };
        assert!(
            self.place(&queue, &topic, &Vec::from_iter((0..topic.partitions).zip(std::iter::repeat(0)))).await.unwrap()
        );
        queue
    }

    pub fn another_process(&self, lease: Duration) -> Self {
        Self::with(self.db.clone(), Identity::new("test", lease))
    }

    pub fn set_clock(&self, now: Timestamp) {
        *self.db.clock.lock() = Some(now);
    }
}
