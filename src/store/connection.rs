//! Runs statements on either database. No statement waits longer than its limit, and a connection that did not
//! answer is never used again.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use parking_lot::Mutex;
use sqlx::{
    AssertSqlSafe, PgPool, Postgres, Row as _, Sqlite, SqlitePool, pool::PoolConnection, postgres::PgRow,
    sqlite::SqliteRow,
};
use tokio::time::timeout;

use super::{
    Error, Result,
    sql::{Dialect, Sql, Value},
};
use crate::model::{LogDebouncer, Timestamp, roughly};

const WRITE_LIMIT: Duration = Duration::from_secs(20);
pub(super) const READ_LIMIT: Duration = Duration::from_secs(60);

pub(super) enum Pools {
    /// `write` has one connection and serves its callers in turn, so a bulk action cannot starve checkpoints.
    Sqlite {
        write: SqlitePool,
        read: SqlitePool,
        _lock: std::fs::File,
    },
    Postgres {
        write: PgPool,
        read: PgPool,
    },
}

pub(super) struct Db {
    pools: Pools,
    fault: Arc<Mutex<LogDebouncer>>,
    /// Set only by tests, in place of the database's own.
    pub clock: Mutex<Option<Timestamp>>,
}

impl Db {
    pub fn new(pools: Pools) -> Self {
        Self { pools, fault: Arc::default(), clock: Mutex::default() }
    }

    pub fn dialect(&self) -> Dialect {
        match self.pools {
            Pools::Sqlite { .. } => Dialect::Sqlite,
            Pools::Postgres { .. } => Dialect::Postgres,
        }
    }

    /// A connection for queries. Slow ones never keep a write waiting.
    pub async fn read(&self) -> Result<Connection> {
        let asked = Instant::now();
        let pooled = match &self.pools {
            Pools::Sqlite { read, .. } => read.acquire().await.map(Pooled::Sqlite),
            Pools::Postgres { read, .. } => read.acquire().await.map(Pooled::Postgres),
        };
        self.connection(pooled, asked, READ_LIMIT)
    }

    /// A connection on which each statement is a commit of its own.
    pub async fn write(&self) -> Result<Connection> {
        let asked = Instant::now();
        let pooled = match &self.pools {
            Pools::Sqlite { write, .. } => write.acquire().await.map(Pooled::Sqlite),
            Pools::Postgres { write, .. } => write.acquire().await.map(Pooled::Postgres),
        };
        self.connection(pooled, asked, WRITE_LIMIT)
    }

    /// A transaction, which is rolled back unless it is committed.
    pub async fn begin(&self) -> Result<Connection> {
        let mut tx = self.write().await?;
        tx.in_transaction = true;
        tx.run(Sql::new(if tx.dialect == Dialect::Sqlite { "BEGIN IMMEDIATE" } else { "BEGIN" })).await?;
        Ok(tx)
    }

    fn connection(&self, pooled: sqlx::Result<Pooled>, asked: Instant, limit: Duration) -> Result<Connection> {
        let pooled = pooled.map_err(|error| noted(&self.fault, asked, error.into()))?;
        let (dialect, now, fault) = (self.dialect(), *self.clock.lock(), self.fault.clone());
        Ok(Connection { pooled: Some(pooled), dialect, asked, limit, in_transaction: false, now, fault })
    }

    pub async fn close(&self) {
        let close = async {
            match &self.pools {
                Pools::Sqlite { write, read, .. } => (read.close().await, write.close().await),
                Pools::Postgres { write, read } => (read.close().await, write.close().await),
            }
        };
        // Everything is committed by now, so a connection that hangs may be left to the exit.
        let _ = timeout(Duration::from_secs(2), close).await;
    }
}

fn noted(fault: &Mutex<LogDebouncer>, asked: Instant, error: Error) -> Error {
    if fault.lock().attempt_failed(asked, Instant::now()) {
        tracing::error!("{error}; delivery pauses until progress can be saved");
    }
    error
}

enum Pooled {
    Sqlite(PoolConnection<Sqlite>),
    Postgres(PoolConnection<Postgres>),
}

macro_rules! bound {
    ($text:expr, $values:expr, $cached:expr, $list:expr) => {
        $values.iter().fold(sqlx::query(AssertSqlSafe($text)).persistent($cached), |query, value| match value {
            Value::Int(number) => query.bind(*number),
            Value::Text(text) => query.bind(text.as_deref()),
            Value::Blob(bytes) => query.bind(bytes.as_deref()),
            Value::Ints(list) => query.bind($list(list)),
        })
    };
}

impl Pooled {
    async fn rows(&mut self, text: String, values: Vec<Value>, cached: bool) -> sqlx::Result<Vec<Row>> {
        Ok(match self {
            Self::Sqlite(pooled) => {
                let rows = bound!(text, values, cached, |list| format!("{list:?}")).fetch_all(&mut **pooled).await?;
                rows.into_iter().map(Row::Sqlite).collect()
            }
            Self::Postgres(pooled) => {
                let rows = bound!(text, values, cached, Vec::as_slice).fetch_all(&mut **pooled).await?;
                rows.into_iter().map(Row::Postgres).collect()
            }
        })
    }

    /// Closes it without a word, since the other side may be deaf.
    fn discard(self) {
        match self {
            Self::Sqlite(pooled) => drop(pooled.detach()),
            Self::Postgres(pooled) => drop(pooled.detach()),
        }
    }
}

pub(super) struct Connection {
    pooled: Option<Pooled>,
    pub dialect: Dialect,
    /// When the pool was asked for it.
    asked: Instant,
    limit: Duration,
    in_transaction: bool,
    now: Option<Timestamp>,
    fault: Arc<Mutex<LogDebouncer>>,
}

impl Connection {
    pub async fn rows(&mut self, sql: Sql) -> Result<Vec<Row>> {
        let cached = sql.cached;
        let (text, values) = sql.render(self.dialect);
        let pooled = self.pooled.as_mut().ok_or(Error::Timeout(self.limit))?;
        match timeout(self.limit, pooled.rows(text, values, cached)).await {
            Ok(rows) => rows.map_err(|error| noted(&self.fault, self.asked, error.into())),
            Err(_) => {
                if let Some(pooled) = self.pooled.take() {
                    pooled.discard();
                }
                Err(noted(&self.fault, self.asked, Error::Timeout(self.limit)))
            }
        }
    }

    pub async fn row(&mut self, sql: Sql) -> Result<Option<Row>> {
        Ok(self.rows(sql).await?.into_iter().next())
    }

    pub async fn run(&mut self, sql: Sql) -> Result<()> {
        self.rows(sql).await.map(drop)
    }

    /// The first column of every row.
    pub async fn column<T: Column>(&mut self, sql: Sql) -> Result<Vec<T>> {
        self.rows(sql).await?.iter().map(|row| row.get(0)).collect()
    }

    /// The database's clock, read once. Leases and claims use it, so that nodes need not agree on the time.
    pub async fn now(&mut self) -> Result<Timestamp> {
        if self.now.is_none() && self.dialect == Dialect::Postgres {
            let sql = Sql::new("SELECT CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)");
            self.now = self.column(sql).await?.pop();
        }
        Ok(*self.now.get_or_insert_with(Timestamp::now))
    }

    pub async fn commit(mut self) -> Result<()> {
        if self.in_transaction {
            self.run(Sql::new("COMMIT")).await?;
            self.in_transaction = false;
        }
        if let Some(lasted) = self.fault.lock().succeeded(Instant::now()) {
            tracing::info!("the database works again after {}", roughly(lasted));
        }
        Ok(())
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let Some(mut pooled) = self.pooled.take().filter(|_| self.in_transaction) else { return };
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return pooled.discard() };
        runtime.spawn(async move {
            if !matches!(timeout(WRITE_LIMIT, pooled.rows("ROLLBACK".into(), Vec::new(), true)).await, Ok(Ok(_))) {
                pooled.discard();
            }
        });
    }
}

pub(super) enum Row {
    Sqlite(SqliteRow),
    Postgres(PgRow),
}

impl Row {
    /// A column by its name or its number.
    pub fn get<T: Column>(&self, index: impl Index) -> Result<T> {
        T::read(self, index)?.ok_or_else(|| Error::Unreadable(format!("a null in column {index:?}")))
    }
}

pub(super) trait Index: sqlx::ColumnIndex<SqliteRow> + sqlx::ColumnIndex<PgRow> + Copy {}
impl Index for usize {}
impl Index for &str {}

/// A type that a column can be read as. `None` is SQL's null.
pub(super) trait Column: Sized {
    fn read(row: &Row, index: impl Index) -> Result<Option<Self>>;
}

impl<T: Column> Column for Option<T> {
    fn read(row: &Row, index: impl Index) -> Result<Option<Self>> {
        T::read(row, index).map(Some)
    }
}

macro_rules! native_columns {
    ($($type:ty: $native:ty),*) => {$(
        impl Column for $type {
            fn read(row: &Row, index: impl Index) -> Result<Option<Self>> {
                let value: Option<$native> = match row {
                    Row::Sqlite(row) => row.try_get(index)?,
                    Row::Postgres(row) => row.try_get(index)?,
                };
                Ok(value.map(Self::from))
            }
        }
    )*};
}

native_columns!(i64: i64, String: String, Bytes: Vec<u8>);
