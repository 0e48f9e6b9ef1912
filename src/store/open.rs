//! Opens and migrates the database.

use std::{
    fs::{File, TryLockError},
    path::Path,
    sync::Arc,
    time::Duration,
};

use secrecy::ExposeSecret;
use sqlx::{
    ConnectOptions, Connection as _, SqlStr,
    migrate::{MigrateError, Migration, MigrationType, Migrator},
    postgres::{PgConnectOptions, PgPoolOptions},
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous},
};

use super::{
    Error, Identity, Result, Store,
    connection::{Db, Pools, READ_LIMIT},
    random_id,
    sql::{Dialect, Sql},
    writer,
};
use crate::config::Database;

/// Description, SQLite text and PostgreSQL text, in order. A released one is never edited.
const MIGRATIONS: &[(&str, &str, &str)] = &[
    (
        "queues",
        include_str!("../../migrations/sqlite/0001_queues.sql"),
        include_str!("../../migrations/postgres/0001_queues.sql"),
    ),
    (
        "console",
        include_str!("../../migrations/sqlite/0002_console.sql"),
        include_str!("../../migrations/postgres/0002_console.sql"),
    ),
    (
        "notices and tracking",
        include_str!("../../migrations/sqlite/0003_notices_and_tracking.sql"),
        include_str!("../../migrations/postgres/0003_notices_and_tracking.sql"),
    ),
    (
        "group counts",
        include_str!("../../migrations/sqlite/0004_group_counts.sql"),
        include_str!("../../migrations/postgres/0004_group_counts.sql"),
    ),
];

const SHARED_LEASE: Duration = Duration::from_secs(3);
/// The file lock already rules out a second owner, and a long lease spares an idle disk.
const SOLE_LEASE: Duration = Duration::from_secs(30);
const CONNECT_LIMIT: Duration = Duration::from_secs(5);

impl Store {
    pub async fn open(database: &Database, node: &str) -> Result<Self> {
        let (pools, lease) = match database {
            Database::Sqlite(path) => (open_sqlite(path).await?, SOLE_LEASE),
            Database::Postgres(url) => (open_postgres(url[0].expose_secret()).await?, SHARED_LEASE),
        };
        let db = Arc::new(Db::new(pools));
        let mut tx = db.begin().await?;
        tx.run(Sql::new("INSERT INTO store (one, id) VALUES (1, ?) ON CONFLICT DO NOTHING").bind(random_id())).await?;
        let store = tx.column(Sql::new("SELECT id FROM store")).await?.pop().unwrap_or_default();
        if tx.dialect == Dialect::Sqlite {
            // Holding the lock proves that the former owner is gone, so a restart need not wait for its lease.
            tx.run(Sql::new("UPDATE cursors SET owner = NULL, lease_until = 0")).await?;
        }
        tx.commit().await?;
        let identity = Arc::new(Identity { store, node: node.into(), process: random_id(), lease });
        let writer = writer::spawn(db.clone(), identity.clone());
        Ok(Self { db, identity, writer, changed: Arc::default() })
    }

    /// Tries the database without changing it or disturbing a running service, and says what it found.
    pub async fn probe(database: &Database) -> Result<String> {
        match database {
            Database::Sqlite(path) if !path.exists() => {
                let folder = path.parent().unwrap_or(Path::new("."));
                tempfile::tempfile_in(folder).map_err(|error| cannot_use(path, &error))?;
                Ok(format!("SQLite file {} will be created at the first start", path.display()))
            }
            Database::Sqlite(path) => {
                let mut link = SqliteConnectOptions::new().filename(path).read_only(true).connect().await?;
                sqlx::query("SELECT count(*) FROM sqlite_schema").fetch_one(&mut link).await?;
                Ok(format!("SQLite file {} opens", path.display()))
            }
            Database::Postgres(url) => {
                let mut link = connect_postgres(&postgres_options(url[0].expose_secret())?).await?;
                let version: String = sqlx::query_scalar("SHOW server_version").fetch_one(&mut link).await?;
                Ok(format!("PostgreSQL {version} answers"))
            }
        }
    }
}

fn cannot_use(path: &Path, cause: &dyn std::fmt::Display) -> Error {
    Error::Refused(format!("cannot use {} as the database: {cause}; check service.database", path.display()))
}

async fn open_sqlite(path: &Path) -> Result<Pools> {
    let lock = lock_sqlite(path)?;
    let options = SqliteConnectOptions::new()
        .filename(path)
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Full)
        .foreign_keys(true)
        .pragma("journal_size_limit", (64 << 20).to_string())
        // Fewer checkpoints of the log, and fewer hand-overs between its thread and ours, in a bulk action.
        .pragma("wal_autocheckpoint", "4000")
        .row_buffer_size(1024)
        .disable_statement_logging();
    let pool = |size| SqlitePoolOptions::new().max_connections(size).test_before_acquire(false);
    let write = pool(1).connect_with(options.clone().pragma("cache_size", "-8192")).await;
    let write = write.map_err(|error| cannot_use(path, &error))?;
    migrator(Dialect::Sqlite).run(&write).await.map_err(migration_failed)?;
    let read = pool(4).connect_lazy_with(options.pragma("query_only", "on"));
    Ok(Pools::Sqlite { write, read, _lock: lock })
}

/// The lock is on a file of its own: closing any handle of the database itself would drop SQLite's locks.
fn lock_sqlite(path: &Path) -> Result<File> {
    let mut private = File::options();
    private.append(true).create(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut private, 0o600);
    if !path.exists() {
        private.open(path).map_err(|error| cannot_use(path, &error))?;
    }
    let mut lock_path = path.canonicalize().map_err(|error| cannot_use(path, &error))?.into_os_string();
    lock_path.push("-lock");
    let lock = private.open(lock_path).map_err(|error| cannot_use(path, &error))?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::Error(error)) => Err(cannot_use(path, &error)),
        Err(TryLockError::WouldBlock) => Err(Error::Refused(format!(
            "another Siding process is using {}. SQLite serves one node: stop the other process, or give every node \
             the same postgres:// database",
            path.display()
        ))),
    }
}

fn postgres_options(url: &str) -> Result<PgConnectOptions> {
    Ok(url.parse::<PgConnectOptions>()?.application_name("siding").disable_statement_logging())
}

async fn connect_postgres(options: &PgConnectOptions) -> Result<sqlx::PgConnection> {
    let connected = tokio::time::timeout(CONNECT_LIMIT, options.connect()).await;
    Ok(connected.map_err(|_| Error::Timeout(CONNECT_LIMIT))??)
}

async fn open_postgres(url: &str) -> Result<Pools> {
    let options = postgres_options(url)?;
    let mut link = connect_postgres(&options).await?;
    sqlx::raw_sql("SET client_min_messages = warning; SET lock_timeout = '10min'").execute(&mut link).await?;
    // The migrator holds an advisory lock, so nodes that start together take turns.
    migrator(Dialect::Postgres).run_direct(None, &mut link, false).await.map_err(migration_failed)?;
    link.close().await?;
    let pool = || {
        let pool = PgPoolOptions::new().max_connections(4).acquire_timeout(CONNECT_LIMIT).after_connect(|link, _| {
            // The first two end the transaction of a node that froze or vanished while it held a cursor's lock.
            let settings = format!(
                "SET idle_in_transaction_session_timeout = '2500ms'; SET tcp_user_timeout = '10s'; \
                 SET statement_timeout = {}; SET jit = off; SET default_transaction_isolation = 'read committed'; \
                 SELECT set_config('synchronous_commit', 'on', false) \
                 WHERE current_setting('synchronous_commit') = 'off'",
                READ_LIMIT.as_millis()
            );
            Box::pin(async move { sqlx::raw_sql(sqlx::AssertSqlSafe(settings)).execute(link).await.map(drop) })
        });
        pool.connect_lazy_with(options.clone())
    };
    Ok(Pools::Postgres { write: pool(), read: pool() })
}

fn migrator(dialect: Dialect) -> Migrator {
    let migrations = MIGRATIONS.iter().zip(1..).map(|(&(description, sqlite, postgres), version)| {
        let text = if dialect == Dialect::Sqlite { sqlite } else { postgres };
        Migration::new(version, description.into(), MigrationType::Simple, SqlStr::from_static(text), false)
    });
    Migrator::with_migrations(migrations.collect())
}

fn migration_failed(error: MigrateError) -> Error {
    Error::Refused(match error {
        MigrateError::VersionMissing(version) => format!(
            "the database has migration {version}, which this version of Siding does not know; run the newer Siding \
             that wrote it, or restore a backup"
        ),
        other => format!("cannot migrate the database: {other}; Siding needs a database or schema of its own"),
    })
}
