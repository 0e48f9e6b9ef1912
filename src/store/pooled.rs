//! A connection from either database's pool, and a place that keeps one between its uses.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use sqlx::{AssertSqlSafe, Postgres, Sqlite, SqlitePool, pool::PoolConnection};
use tokio::{
    sync::{Mutex, OwnedMutexGuard},
    time::timeout,
};

use super::{
    row::Row,
    sql::{CLOCK, Rendered, Value},
};

/// A connection that has been idle for longer is tested before it is used.
pub(super) const TRUSTED_IDLE: Duration = Duration::from_secs(5);

pub(super) enum Pooled {
    Sqlite(PoolConnection<Sqlite>),
    Postgres(PoolConnection<Postgres>),
}

impl Pooled {
    pub async fn rows(&mut self, Rendered { text, values, cached }: Rendered) -> sqlx::Result<Vec<Row>> {
        Ok(match self {
            Self::Sqlite(pooled) => {
                let query = sqlx::query(AssertSqlSafe(text)).persistent(cached);
                let query = values.into_iter().fold(query, |query, value| match value {
                    Value::Int(number) => query.bind(number),
                    Value::Text(text) => query.bind(text),
                    Value::Blob(bytes) => query.bind(bytes.as_deref()),
                    Value::Ints(list) => query.bind(format!("{list:?}")),
                    Value::Now(_) | Value::Column(_) => query,
                });
                query.fetch_all(&mut **pooled).await?.into_iter().map(Row::Sqlite).collect()
            }
            Self::Postgres(pooled) => {
                let query = sqlx::query(AssertSqlSafe(text)).persistent(cached);
                let query = values.iter().fold(query, |query, value| match value {
                    Value::Int(number) => query.bind(*number),
                    Value::Now(later) => query.bind(*later),
                    Value::Text(text) => query.bind(text.as_deref()),
                    Value::Blob(bytes) => query.bind(bytes.as_deref()),
                    Value::Ints(list) => query.bind(list.as_slice()),
                    Value::Column(cells) => match cells.first() {
                        Some(Value::Text(_)) => query.bind(Vec::from_iter(cells.iter().map(Value::text))),
                        Some(Value::Blob(_)) => query.bind(Vec::from_iter(cells.iter().map(Value::blob))),
                        _ => query.bind(Vec::from_iter(cells.iter().map(Value::int))),
                    },
                });
                query.fetch_all(&mut **pooled).await?.into_iter().map(Row::Postgres).collect()
            }
        })
    }

    /// PostgreSQL gives its clock in the same round trip.
    pub async fn begin(&mut self) -> sqlx::Result<Vec<Row>> {
        match self {
            Self::Sqlite(_) => self.rows(Rendered::plain("BEGIN IMMEDIATE")).await,
            Self::Postgres(pooled) => {
                let begin = sqlx::raw_sql(AssertSqlSafe(format!("BEGIN; SELECT {CLOCK}")));
                Ok(begin.fetch_all(&mut **pooled).await?.into_iter().map(Row::Postgres).collect())
            }
        }
    }

    /// Closes the connection without a word, since the other side may be deaf.
    pub fn discard(self) {
        match self {
            Self::Sqlite(pooled) => drop(pooled.detach()),
            Self::Postgres(pooled) => drop(pooled.detach()),
        }
    }
}

/// A pool tests each connection that comes back, which would add a round trip to every checkpoint.
pub(super) struct Kept(Arc<Mutex<Place>>);

struct Place {
    pooled: Option<Pooled>,
    left_pool_at: Instant,
}

/// Whoever has this is alone in using the kept connection.
pub(super) struct KeptTurn(OwnedMutexGuard<Place>);

impl Default for Kept {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(Place { pooled: None, left_pool_at: Instant::now() })))
    }
}

impl Kept {
    /// Callers are served in order.
    async fn turn(&self) -> KeptTurn {
        KeptTurn(self.0.clone().lock_owned().await)
    }

    pub fn turn_if_free(&self) -> Option<KeptTurn> {
        self.0.clone().try_lock_owned().ok().map(KeptTurn)
    }

    /// For a caller that needs the pool to have all its connections.
    pub async fn give_back(&self) -> KeptTurn {
        let mut turn = self.turn().await;
        turn.0.pooled = None;
        turn
    }
}

impl KeptTurn {
    /// `None` if the caller must ask the pool. A connection soon goes back there, to be tested and in time replaced.
    pub fn take(&mut self) -> Option<Pooled> {
        let pooled = self.0.pooled.take().filter(|_| self.0.left_pool_at.elapsed() < TRUSTED_IDLE);
        if pooled.is_none() {
            self.0.left_pool_at = Instant::now();
        }
        pooled
    }

    pub fn keep(mut self, pooled: Pooled) {
        self.0.pooled = Some(pooled);
    }
}

/// SQLite's one connection for writes. Callers get it in turn, so a bulk action cannot starve checkpoints.
pub(super) struct SqliteWriter {
    pool: SqlitePool,
    kept: Kept,
}

impl SqliteWriter {
    pub fn new(pool: SqlitePool) -> Self {
        Self { pool, kept: Kept::default() }
    }

    pub async fn acquire(&self) -> sqlx::Result<(KeptTurn, Pooled)> {
        let acquire = async {
            let mut turn = self.kept.turn().await;
            let pooled = match turn.take() {
                Some(pooled) => pooled,
                None => Pooled::Sqlite(self.pool.acquire().await?),
            };
            Ok((turn, pooled))
        };
        timeout(self.pool.options().get_acquire_timeout(), acquire).await.unwrap_or(Err(sqlx::Error::PoolTimedOut))
    }

    /// For what sqlx does only with a pool. Other writes wait meanwhile.
    pub async fn with_pool<'a, Work: Future>(&'a self, work: impl FnOnce(&'a SqlitePool) -> Work) -> Work::Output {
        let _turn = self.kept.give_back().await;
        work(&self.pool).await
    }
}
