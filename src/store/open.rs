//! Opens and migrates the database.

use std::{
    collections::BTreeMap,
    fs::{File, TryLockError},
    path::Path,
    sync::atomic::Ordering::Relaxed,
    time::{Duration, Instant},
};

use sqlx::{
    ConnectOptions, Connection as _, SqlStr,
    migrate::{MigrateError, Migration, MigrationType, Migrator},
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous},
};

use super::{
    Store,
    connection::{Backend, Db},
    error::{Error, Result},
    identity::{Identity, random_id},
    pooled::SqliteWriter,
    queues::{Conflict, REGISTERED, Registration},
    row::Row,
    servers::{Found, Servers},
    sql::{Dialect, Sql},
};
use crate::{
    config::Database,
    model::{Cursor, Instance, Partition, QueueName},
};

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
    (
        "nodes",
        include_str!("../../migrations/sqlite/0005_nodes.sql"),
        include_str!("../../migrations/postgres/0005_nodes.sql"),
    ),
    (
        "remedies and starts",
        include_str!("../../migrations/sqlite/0006_remedies_and_starts.sql"),
        include_str!("../../migrations/postgres/0006_remedies_and_starts.sql"),
    ),
    (
        "actions",
        include_str!("../../migrations/sqlite/0007_actions.sql"),
        include_str!("../../migrations/postgres/0007_actions.sql"),
    ),
    (
        "causes and rules",
        include_str!("../../migrations/sqlite/0008_causes_and_rules.sql"),
        include_str!("../../migrations/postgres/0008_causes_and_rules.sql"),
    ),
    (
        "evidence and previews",
        include_str!("../../migrations/sqlite/0009_evidence_and_previews.sql"),
        include_str!("../../migrations/postgres/0009_evidence_and_previews.sql"),
    ),
    (
        "flow",
        include_str!("../../migrations/sqlite/0010_flow.sql"),
        include_str!("../../migrations/postgres/0010_flow.sql"),
    ),
    (
        "transactions",
        include_str!("../../migrations/sqlite/0011_transactions.sql"),
        include_str!("../../migrations/postgres/0011_transactions.sql"),
    ),
    (
        "proof and masks",
        include_str!("../../migrations/sqlite/0012_proof_and_masks.sql"),
        include_str!("../../migrations/postgres/0012_proof_and_masks.sql"),
    ),
];

const OWN_DATABASE: &str = "Siding needs a database or schema of its own";
/// The file lock already rules out a second owner, and a long lease spares an idle disk.
const SOLE_LEASE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Probed {
    /// What the database is.
    pub found: String,
    /// What [`Store::register`] would refuse.
    pub conflicts: Vec<Conflict>,
    /// The queues that have positions in their topic, each with the `start` that gave those, if one is known to have.
    pub started: BTreeMap<QueueName, Option<String>>,
    /// How many partitions each queue's topic had at its first start.
    pub first_partitions: BTreeMap<QueueName, Partition>,
    pub cursors: BTreeMap<Instance, Cursor>,
}

impl Store {
    /// Reaches no server, and is of no use before [`Self::open`]. `lease` is for a database that nodes share.
    pub async fn new(database: &Database, node: &str, lease: Duration) -> Result<Self> {
        let (backend, lease) = match database {
            Database::Sqlite(path) => (open_sqlite(path).await?, SOLE_LEASE),
            Database::Postgres(urls) => (Backend::Postgres(Servers::new(urls, lease)?), lease),
        };
        Ok(Self::with(Db::new(backend), Identity::new(node, lease)))
    }

    /// New connections use the password of `database`, which is otherwise the one that the store was made with.
    pub fn use_login_of(&self, database: &Database) -> Result<()> {
        match (&self.db.backend, database) {
            (Backend::Postgres(servers), Database::Postgres(urls)) => servers.use_login_of(urls),
            _ => Ok(()),
        }
    }

    /// After an error that [`Error::is_away`], call this again.
    pub async fn open(&self) -> Result<()> {
        let asked = Instant::now();
        if let Err(error) = self.migrate().await {
            if error.is_away() {
                self.db.health.failed(asked, &error);
            }
            return Err(error);
        }
        self.db.is_migrated.store(true, Relaxed);
        let mut tx = self.db.begin().await?;
        let id = Sql::new(
            "INSERT INTO store (one, id) VALUES (1, ?) ON CONFLICT (one) DO UPDATE SET id = store.id RETURNING id",
        );
        let id = tx.column(id.bind(random_id())).await?.pop().unwrap_or_default();
        if tx.dialect == Dialect::Sqlite {
            // Holding the lock proves that the former owner is gone, so a restart need not wait for its lease.
            tx.run(Sql::new("UPDATE cursors SET owner = NULL, lease_until = 0")).await?;
            tx.run(Sql::new("DELETE FROM nodes")).await?;
        }
        tx.commit().await?;
        self.identity.store.get_or_init(|| id);
        Ok(())
    }

    async fn migrate(&self) -> Result<()> {
        match &self.db.backend {
            Backend::Sqlite { write, .. } => {
                let migrator = migrator(Dialect::Sqlite);
                write.with_pool(|pool| migrator.run(pool)).await.map_err(migration_failed)
            }
            Backend::Postgres(servers) => {
                let Found { mut link, is_writable: true, .. } = servers.find().await? else {
                    return Err(Error::ReadOnly);
                };
                sqlx::raw_sql("SET client_min_messages = warning; SET lock_timeout = '10min'")
                    .execute(&mut link)
                    .await?;
                // The migrator holds an advisory lock, so nodes that start together take turns.
                migrator(Dialect::Postgres).run_direct(None, &mut link, false).await.map_err(migration_failed)?;
                Ok(link.close().await?)
            }
        }
    }

    /// Tries the database without changing it or disturbing a running service, and says what it found. It refuses
    /// what [`Self::open`] would.
    pub async fn probe(database: &Database, lease: Duration, registration: &Registration) -> Result<Probed> {
        const LATEST: &str = "SELECT MAX(version) FROM _sqlx_migrations";
        const CURSORS: &str = "SELECT queue, part, next_offset, finished FROM cursors";
        // A database that Siding has never used has none of its tables.
        let (found, latest, [registered, cursors]): (_, Option<i64>, [Vec<Row>; 2]) = match database {
            Database::Sqlite(path) if !path.exists() => {
                let folder = path.parent().unwrap_or(Path::new("."));
                tempfile::tempfile_in(folder).map_err(|error| cannot_use(path, &error))?;
                let found = format!("SQLite file {} will be created at the first start", path.display());
                return Ok(Probed { found, ..Probed::default() });
            }
            Database::Sqlite(path) => {
                let mut link = SqliteConnectOptions::new().filename(path).read_only(true).connect().await?;
                sqlx::query("SELECT count(*) FROM sqlite_schema").fetch_one(&mut link).await?;
                let latest = sqlx::query_scalar(LATEST).fetch_one(&mut link).await.unwrap_or_default();
                let registered = sqlx::query(REGISTERED).fetch_all(&mut link).await.unwrap_or_default();
                let cursors = sqlx::query(CURSORS).fetch_all(&mut link).await.unwrap_or_default();
                let rows = [registered, cursors].map(|rows| rows.into_iter().map(Row::Sqlite).collect());
                (format!("SQLite file {} opens", path.display()), latest, rows)
            }
            Database::Postgres(urls) => {
                let Found { mut link, version, is_writable: true, .. } = Servers::new(urls, lease)?.find().await?
                else {
                    return Err(Error::ReadOnly);
                };
                let latest = sqlx::query_scalar(LATEST).fetch_one(&mut link).await.unwrap_or_default();
                let registered = sqlx::query(REGISTERED).fetch_all(&mut link).await.unwrap_or_default();
                let cursors = sqlx::query(CURSORS).fetch_all(&mut link).await.unwrap_or_default();
                let rows = [registered, cursors].map(|rows| rows.into_iter().map(Row::Postgres).collect());
                (format!("PostgreSQL {version} answers"), latest, rows)
            }
        };
        if let Some(version) = latest.filter(|latest| *latest > MIGRATIONS.len() as i64) {
            return Err(migration_failed(MigrateError::VersionMissing(version)));
        }
        let cursor = |row: &Row| Ok(Some(row.instance()?).zip(row.cursor()?));
        let first = |row: &Row| Ok(Some(row.get("name")?).zip(row.get::<Option<Partition>>("first_partitions")?));
        Ok(Probed {
            found,
            first_partitions: registered.iter().map(first).filter_map(Result::transpose).collect::<Result<_>>()?,
            cursors: cursors.iter().map(cursor).filter_map(Result::transpose).collect::<Result<_>>()?,
            conflicts: registration.conflicts(&registered)?,
            started: registration.started(&registered)?,
        })
    }
}

fn cannot_use(path: &Path, cause: &dyn std::fmt::Display) -> Error {
    Error::Refused(format!("cannot use {} as the database: {cause}; check service.database", path.display()))
}

async fn open_sqlite(path: &Path) -> Result<Backend> {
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
        .with_regexp()
        .disable_statement_logging();
    let pool = |size| SqlitePoolOptions::new().max_connections(size).test_before_acquire(false);
    let write = pool(1).connect_with(options.clone().pragma("cache_size", "-8192")).await;
    let write = write.map_err(|error| cannot_use(path, &error))?;
    let read = pool(4).connect_lazy_with(options.pragma("query_only", "on"));
    Ok(Backend::Sqlite { write: SqliteWriter::new(write), read, _lock: lock })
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

fn migrator(dialect: Dialect) -> Migrator {
    let migrations = MIGRATIONS.iter().zip(1..).map(|(&(description, sqlite, postgres), version)| {
        let text = if dialect == Dialect::Sqlite { sqlite } else { postgres };
        Migration::new(version, description.into(), MigrationType::Simple, SqlStr::from_static(text), false)
    });
    Migrator::with_migrations(migrations.collect())
}

fn migration_failed(error: MigrateError) -> Error {
    let error = match error {
        MigrateError::Execute(cause) | MigrateError::ExecuteMigration(cause, _) => match Error::from(cause) {
            away if away.is_away() => return away,
            other => return Error::Refused(format!("cannot migrate the database: {other}; {OWN_DATABASE}")),
        },
        other => other,
    };
    Error::Refused(match error {
        MigrateError::VersionMissing(version) => format!(
            "the database has migration {version}, which this version of Siding does not know; run the newer Siding \
             that wrote it, or restore a backup"
        ),
        other => format!("cannot migrate the database: {other}; {OWN_DATABASE}"),
    })
}
