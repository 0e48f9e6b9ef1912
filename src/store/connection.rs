//! Runs statements on either database. No statement waits longer than its limit, and a connection that did not
//! answer is never used again.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use sqlx::SqlitePool;
use tokio::time::timeout;
use tracing::Level;

use super::{
    error::{Error, Result},
    health::Health,
    pooled::{KeptTurn, Pooled, SqliteWriter},
    row::{Column, Row},
    servers::{Pools, Purpose, READ_LIMIT, Servers, WRITE_LIMIT},
    sql::{Dialect, Rendered, Sql, Value},
};
use crate::model::Timestamp;

pub(super) enum Backend {
    Sqlite { write: SqliteWriter, read: SqlitePool, _lock: std::fs::File },
    Postgres(Servers),
}

pub(super) struct Db {
    pub backend: Backend,
    pub health: Health,
    /// Its tables are those of this version.
    pub is_migrated: AtomicBool,
    /// Set only by tests, in place of the database's own.
    pub clock: Mutex<Option<Timestamp>>,
}

impl Db {
    pub fn new(backend: Backend) -> Arc<Self> {
        Arc::new(Self { backend, health: Health::default(), is_migrated: false.into(), clock: Mutex::default() })
    }

    pub fn dialect(&self) -> Dialect {
        match self.backend {
            Backend::Sqlite { .. } => Dialect::Sqlite,
            Backend::Postgres(_) => Dialect::Postgres,
        }
    }

    /// A connection for queries. Slow ones never keep a write waiting.
    pub async fn read(self: &Arc<Self>) -> Result<Connection> {
        self.connect(Purpose::Read).await
    }

    /// A transaction, which is rolled back unless it is committed.
    pub async fn begin(self: &Arc<Self>) -> Result<Connection> {
        self.connect(Purpose::Write).await?.begin().await
    }

    /// A connection on which each statement is a commit of its own.
    pub async fn connect(self: &Arc<Self>, purpose: Purpose) -> Result<Connection> {
        if !self.is_migrated.load(Relaxed) {
            return Err(self.health.latest().map_or(Error::NotOpen, |outage| outage.error));
        }
        let (db, dialect, now, asked) = (self.clone(), self.dialect(), *self.clock.lock(), Instant::now());
        let (pooled, turn, pools, in_transaction, is_ready) = Default::default();
        let mut link = Connection { db, purpose, dialect, asked, now, pooled, turn, pools, in_transaction, is_ready };
        let pooled = match &self.backend {
            Backend::Sqlite { read, .. } if purpose == Purpose::Read => {
                read.acquire().await.map(Pooled::Sqlite).map_err(Error::from)
            }
            Backend::Sqlite { write, .. } => write.acquire().await.map_err(Error::from).map(|(turn, pooled)| {
                link.turn = Some(turn);
                pooled
            }),
            Backend::Postgres(servers) => {
                let pools = servers.pools(purpose).await.map_err(|error| link.failed(error))?;
                link.pools = Some(pools.clone());
                link.turn = (purpose == Purpose::Own).then(|| pools.kept.turn_if_free()).flatten();
                link.pooled = link.turn.as_mut().and_then(KeptTurn::take);
                if link.pooled.is_some() {
                    return Ok(link);
                }
                match pools.abandoned.run_until_cancelled(pools.of(purpose).acquire()).await {
                    // Those that share their connections may only have waited for each other.
                    Some(Err(sqlx::Error::PoolTimedOut)) if matches!(purpose, Purpose::Read | Purpose::Write) => {
                        return Err(Error::Timeout(WRITE_LIMIT));
                    }
                    None | Some(Err(sqlx::Error::PoolTimedOut)) => Err(Error::Timeout(servers.answer_limit())),
                    Some(pooled) => pooled.map(Pooled::Postgres).map_err(Error::from),
                }
            }
        };
        link.pooled = Some(pooled.map_err(|error| link.failed(error))?);
        Ok(link)
    }

    pub async fn close(&self) {
        let close = async {
            match &self.backend {
                Backend::Sqlite { write, read, .. } => {
                    read.close().await;
                    write.with_pool(SqlitePool::close).await;
                }
                Backend::Postgres(servers) => {
                    if let Some(pools) = servers.present() {
                        pools.close().await;
                    }
                }
            }
        };
        // Everything is committed by now, so a connection that hangs may be left to the exit.
        let _ = timeout(Duration::from_secs(2), close).await;
    }
}

pub(super) struct Connection {
    db: Arc<Db>,
    purpose: Purpose,
    pub dialect: Dialect,
    pooled: Option<Pooled>,
    /// Set if the connection is to be kept for the next caller.
    turn: Option<KeptTurn>,
    /// Its latest statement ended well.
    is_ready: bool,
    /// Where a PostgreSQL connection came from.
    pools: Option<Arc<Pools>>,
    /// When the connection was asked for.
    asked: Instant,
    in_transaction: bool,
    now: Option<Timestamp>,
}

impl Connection {
    fn limit(&self) -> Duration {
        match (&self.db.backend, self.purpose) {
            (_, Purpose::Read) => READ_LIMIT,
            (Backend::Postgres(servers), Purpose::Renew) => servers.answer_limit(),
            _ => WRITE_LIMIT,
        }
    }

    /// A server that has failed one connection is not trusted with the others.
    fn failed(&mut self, error: Error) -> Error {
        // A server whose renewals still come, however late, is slow and not away.
        let is_slowness =
            matches!(error, Error::Timeout(_)) && self.purpose != Purpose::Renew && self.db.health.is_slow();
        if is_slowness || error.is_own_delay() {
            self.pooled.take().into_iter().for_each(Pooled::discard);
            return error;
        }
        if self.purpose != Purpose::Read {
            self.db.health.failed(self.asked, &error);
        }
        if let (Backend::Postgres(servers), Some(pools)) = (&self.db.backend, &self.pools)
            && error.is_away()
        {
            servers.distrust(pools);
            if self.purpose == Purpose::Renew && matches!(error, Error::Timeout(_)) {
                pools.abandoned.cancel();
            }
        }
        if error.is_away()
            && let Some(pooled) = self.pooled.take()
        {
            pooled.discard();
        }
        error
    }

    /// `None` begins a transaction.
    pub(super) async fn send(&mut self, statement: Option<Rendered>) -> Result<Vec<Row>> {
        let limit = self.limit();
        let pooled = self.pooled.as_mut().ok_or(Error::Timeout(limit))?;
        self.is_ready = false;
        let answer = timeout(limit, async {
            match statement {
                Some(statement) => {
                    let (text, began) =
                        (tracing::enabled!(Level::TRACE).then(|| statement.text.clone()), Instant::now());
                    let rows = pooled.rows(statement).await;
                    tracing::trace!(micros = began.elapsed().as_micros(), statement = text);
                    rows
                }
                None => pooled.begin().await,
            }
        });
        let answer = match (&self.pools, &self.db.backend) {
            (Some(pools), Backend::Postgres(servers)) => match pools.abandoned.run_until_cancelled(answer).await {
                Some(answer) => answer.map_err(|_| limit),
                None => Err(servers.answer_limit()),
            },
            _ => answer.await.map_err(|_| limit),
        };
        self.is_ready = matches!(answer, Ok(Ok(_)));
        answer.map_err(Error::Timeout).and_then(|rows| Ok(rows?)).map_err(|error| self.failed(error))
    }

    pub async fn begin(mut self) -> Result<Self> {
        self.in_transaction = true;
        let clock = self.send(None).await?.first().map(|row| row.get(0)).transpose()?;
        self.now = self.now.or(clock);
        Ok(self)
    }

    /// The time, if it can be had without asking the database.
    pub(super) fn known_time(&mut self) -> Option<Timestamp> {
        if self.dialect == Dialect::Sqlite { Some(*self.now.get_or_insert_with(Timestamp::now)) } else { self.now }
    }

    pub async fn rows(&mut self, sql: Sql) -> Result<Vec<Row>> {
        let statement = sql.render(self.dialect, self.known_time());
        self.send(Some(statement)).await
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
        if self.known_time().is_none() {
            self.now = self.column(Sql::new("SELECT ?").bind(Value::Now(0))).await?.pop();
        }
        Ok(*self.now.get_or_insert_with(Timestamp::now))
    }

    pub async fn commit(mut self) -> Result<()> {
        if self.in_transaction {
            self.run(Sql::new("COMMIT")).await?;
            self.in_transaction = false;
        }
        self.db.health.wrote();
        Ok(())
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let Some(mut pooled) = self.pooled.take() else { return };
        if !self.in_transaction {
            return self.turn.take().filter(|_| self.is_ready).map_or((), |turn| turn.keep(pooled));
        }
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return pooled.discard() };
        runtime.spawn(async move {
            if !matches!(timeout(WRITE_LIMIT, pooled.rows(Rendered::plain("ROLLBACK"))).await, Ok(Ok(_))) {
                pooled.discard();
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt as _;

    use super::*;
    use crate::store::testing::Scratch;

    #[tokio::test]
    async fn checkpoints_keep_one_connection_but_not_one_that_was_left_in_a_statement() {
        let store = Scratch::postgres().await.open().await;
        let backend = async || {
            let mut link = store.db.connect(Purpose::Own).await.unwrap();
            link.column::<i64>(Sql::new("SELECT CAST(pg_backend_pid() AS BIGINT)")).await.unwrap()
        };
        let first = backend().await;
        assert_eq!(backend().await, first);
        let mut link = store.db.connect(Purpose::Own).await.unwrap();
        assert!(timeout(Duration::from_millis(200), link.run(Sql::new("SELECT pg_sleep(10)"))).await.is_err());
        drop(link);
        assert_ne!(backend().await, first);
    }

    #[tokio::test]
    async fn a_transaction_that_is_dropped_leaves_nothing_to_the_connections_next_user() {
        for scratch in [Scratch::sqlite(), Scratch::postgres().await] {
            let store = scratch.open().await;
            let pause = |name| Sql::new("INSERT INTO paused_endpoints (name, paused_at) VALUES (?, 1)").bind(name);
            for is_cut_short in [false, true] {
                let mut tx = store.db.connect(Purpose::Own).await.unwrap().begin().await.unwrap();
                tx.run(pause("dropped")).await.unwrap();
                is_cut_short.then(|| tx.run(pause("cut short")).now_or_never());
            }
            let mut link = store.db.connect(Purpose::Own).await.unwrap();
            link.run(pause("saved")).await.unwrap();
            let paused = Vec::from_iter(store.paused_endpoints().await.unwrap().into_keys());
            assert_eq!(paused, ["saved".into()], "{}", scratch.name());
        }
    }
}
