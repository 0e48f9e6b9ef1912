//! Applies messages to a SQLite file, with their markers, in one transaction; and reads a query's rows.

use std::time::Instant;

use futures_util::TryStreamExt as _;
use sqlx::{
    AssertSqlSafe, Connection as _, Executor as _, Row as _, SqlSafeStr as _, SqliteConnection, TypeInfo as _,
    ValueRef as _,
    sqlite::{SqliteConnectOptions, SqliteRow},
};

use super::{
    page::{self, Page},
    plan::{Fault, Item, Markers, PRUNED_AT_ONCE, Plan, Row},
};
use crate::{expr::Scalar, model::Blame};

// SQLite's primary result codes.
const ERROR: i32 = 1;
const INTERRUPT: i32 = 9;
const TOO_BIG: i32 = 18;
const CONSTRAINT: i32 = 19;
const MISMATCH: i32 = 20;

/// How many of its instructions SQLite runs between two looks at the clock.
const INSTRUCTIONS_PER_LOOK: i32 = 100_000;

pub async fn connect(options: &SqliteConnectOptions, plan: &Plan) -> Result<SqliteConnection, Fault> {
    let doing = format!("cannot open {}, which must exist", options.get_filename().display());
    let mut link = SqliteConnection::connect_with(options).await.map_err(Fault::setup(&doing))?;
    let Some(markers) = &plan.markers else {
        // A source must send nothing that it then cannot mark as done.
        for statement in &plan.statements {
            let text = AssertSqlSafe(statement.with(|place| format!("?{}", place + 1))).into_sql_str();
            link.prepare(text).await.map_err(Fault::setup("SQLite refuses the statement"))?;
        }
        return Ok(link);
    };
    let (table, index) = (&markers.table, markers.index());
    let create = format!(
        "CREATE TABLE IF NOT EXISTS {table} \
         (id TEXT PRIMARY KEY, instance TEXT NOT NULL, applied_at INTEGER NOT NULL DEFAULT (unixepoch())) WITHOUT ROWID; \
         CREATE INDEX IF NOT EXISTS {index} ON {table} (instance, applied_at)"
    );
    let created = sqlx::raw_sql(AssertSqlSafe(create)).execute(&mut link).await;
    created.map_err(Fault::setup(&format!("cannot create the marker table {table}")))?;
    Ok(link)
}

pub async fn apply(link: &mut SqliteConnection, plan: &Plan, items: &[Item<'_>]) -> Result<(), Fault> {
    limit_time(link, plan).await.map_err(own)?;
    run(link, "BEGIN IMMEDIATE").await.map_err(own)?;
    let mut applied = Ok(());
    for item in items {
        applied = apply_one(link, plan, item).await;
        if applied.is_err() {
            break;
        }
    }
    if applied.is_ok() {
        // A deferred foreign key is checked only now.
        applied = run(link, "COMMIT").await.map_err(|error| classify(&error, &[CONSTRAINT]));
    }
    if matches!(applied, Err(Fault::Refused { .. })) {
        // Some errors have rolled back already. Were the transaction still open, the next BEGIN would fail and
        // the connection be closed, as it is after any other fault.
        let _ = run(link, "ROLLBACK").await;
    }
    applied
}

async fn apply_one(link: &mut SqliteConnection, plan: &Plan, item: &Item<'_>) -> Result<(), Fault> {
    if let Some(Markers { table, .. }) = &plan.markers {
        let mark = format!("INSERT INTO {table} (id, instance) VALUES (?, ?) ON CONFLICT (id) DO NOTHING");
        let marked = sqlx::query(AssertSqlSafe(mark)).bind(&item.id).bind(&item.instance).execute(&mut *link).await;
        if marked.map_err(own)?.rows_affected() == 0 {
            return Ok(());
        }
    }
    for row in item.rows {
        execute(link, plan, row).await?;
    }
    Ok(())
}

async fn execute(link: &mut SqliteConnection, plan: &Plan, row: &Row) -> Result<(), Fault> {
    let text = plan.statements[row.statement].with(|place| format!("?{}", place + 1));
    let query = row.values.iter().fold(sqlx::query(AssertSqlSafe(text.as_str())), |query, value| match value {
        Scalar::Null => query.bind(None::<i64>),
        Scalar::Bool(truth) => query.bind(truth),
        Scalar::Integer(number) => query.bind(number),
        Scalar::Decimal(digits) => match digits.parse::<f64>() {
            Ok(float) if float.to_string() == without_trailing_zeros(digits) => query.bind(float),
            _ => query.bind(digits),
        },
        Scalar::Text(text) | Scalar::List { json: text, .. } => query.bind(text),
        Scalar::Bytes(bytes) | Scalar::Binary { bytes, .. } => query.bind(&bytes[..]),
    });
    let Err(error) = query.execute(&mut *link).await else { return Ok(()) };
    // One code stands for a missing table and for malformed JSON. Only the first stops a statement from compiling.
    let explained = sqlx::query(AssertSqlSafe(format!("EXPLAIN {text}"))).persistent(false).execute(link).await;
    Err(classify(&error, if explained.is_ok() { &[ERROR, TOO_BIG, CONSTRAINT, MISMATCH] } else { &[] }))
}

fn without_trailing_zeros(digits: &str) -> &str {
    if digits.contains('.') { digits.trim_end_matches('0').trim_end_matches('.') } else { digits }
}

/// Gives the number of markers deleted.
pub async fn prune(link: &mut SqliteConnection, plan: &Plan, markers: &Markers, instance: &str) -> sqlx::Result<u64> {
    limit_time(link, plan).await?;
    let table = &markers.table;
    let delete = format!(
        "DELETE FROM {table} WHERE id IN (SELECT id FROM {table} WHERE instance = ?1 AND applied_at < \
         (SELECT max(applied_at) FROM {table} WHERE instance = ?1 AND applied_at < unixepoch() - ?2) - ?3 \
         LIMIT {PRUNED_AT_ONCE})"
    );
    let [keep, last_stretch] = [markers.keep, markers.last_stretch()].map(|span| span.as_secs_f64());
    Ok(sqlx::query(AssertSqlSafe(delete))
        .bind(instance)
        .bind(keep)
        .bind(last_stretch)
        .execute(link)
        .await?
        .rows_affected())
}

pub async fn read(link: &mut SqliteConnection, plan: &Plan, query: &str, limit: usize) -> sqlx::Result<Page> {
    limit_time(link, plan).await?;
    run(link, "PRAGMA query_only = true").await?;
    // A statement that is kept would keep its lock on the file too, if it is left before its last row.
    let (mut page, mut rows) = (Page::default(), sqlx::query(AssertSqlSafe(query)).persistent(false).fetch(&mut *link));
    while !page.is_cut
        && let Some(row) = rows.try_next().await?
    {
        page.add(&row, limit, cell)?;
    }
    drop(rows);
    run(link, "PRAGMA query_only = false").await.map(|()| page)
}

fn cell(row: &SqliteRow, index: usize) -> sqlx::Result<Scalar> {
    let value = row.try_get_raw(index)?;
    let (is_null, kind) = (value.is_null(), value.type_info().into_owned());
    Ok(match kind.name() {
        _ if is_null => Scalar::Null,
        "INTEGER" => Scalar::Integer(row.try_get_unchecked(index)?),
        "REAL" => page::number(&row.try_get_unchecked::<f64, _>(index)?.to_string()),
        "BLOB" => Scalar::Bytes(row.try_get_unchecked(index)?),
        _ => String::from_utf8(row.try_get_unchecked(index)?)
            .map_or_else(|it| Scalar::Bytes(it.into_bytes()), Scalar::Text),
    })
}

/// A statement runs on a thread of its own, where it would outlive an abandoned try and keep the file locked.
async fn limit_time(link: &mut SqliteConnection, plan: &Plan) -> sqlx::Result<()> {
    let deadline = Instant::now() + plan.timeout;
    link.lock_handle().await?.set_progress_handler(INSTRUCTIONS_PER_LOOK, move || Instant::now() < deadline);
    Ok(())
}

async fn run(link: &mut SqliteConnection, statement: &'static str) -> sqlx::Result<()> {
    sqlx::query(statement).execute(link).await.map(drop)
}

fn own(error: sqlx::Error) -> Fault {
    classify(&error, &[])
}

fn classify(error: &sqlx::Error, of_the_data: &[i32]) -> Fault {
    let Some(error) = error.as_database_error() else { return Fault::Outage(format!("SQLite: {error}")) };
    let text = format!("SQLite: {}", error.message());
    match error.code().and_then(|code| code.parse::<i32>().ok()).map(|extended| extended & 0xff) {
        Some(code) if of_the_data.contains(&code) => Fault::Refused { text, detail: None, blame: Blame::Message },
        Some(INTERRUPT) => Fault::Slow(text),
        _ => Fault::Outage(text),
    }
}
