//! Applies messages to PostgreSQL, with their markers, in one round trip; and reads a query's rows.
//!
//! The statements are prepared on the server and run with `EXECUTE`. sqlx could bind only values of a type that it
//! names itself, one statement to a round trip. An argument of `EXECUTE` is text that the server reads as whatever type
//! the statement needs, and any number of them travel in one query, which is one transaction.

use std::{collections::HashSet, fmt::Write as _, time::Duration};

use futures_util::{StreamExt, TryStreamExt as _};
use sqlx::{
    AssertSqlSafe, Column as _, Connection as _, Executor as _, PgConnection, Row as _, SqlSafeStr as _,
    postgres::{PgDatabaseError, PgRow},
};

use super::{
    literal::{Type, constant, quoted},
    page::{self, Page},
    plan::{Fault, Item, Markers, PRUNED_AT_ONCE, Plan},
    session,
};
use crate::{config::Statement, expr::Scalar, model::Blame, postgres::Server};

/// The classes of SQLSTATE that speak of the server, the session or the schema. The rest speak of the data.
const OUTAGES: &[&str] = &[
    "08", "0A", "0L", "0P", "25", "26", "28", "2D", "3D", "3F", "40", "42", "53", "55", "57", "58", "72", "F0", "HV",
    "XX",
];

/// Those of [`OUTAGES`] that a value can raise too, as a bad `ltree`, `tsquery`, `regclass` or geometry does.
const DOUBTFUL: &[&str] = &["0A", "3F", "42", "XX000"];

// The ids of PostgreSQL's own types.
const BOOL: u32 = 16;
const BYTEA: u32 = 17;
/// `int8`, `int2`, `int4`, `float4`, `float8` and `numeric`.
const NUMBERS: [u32; 6] = [20, 21, 23, 700, 701, 1700];
const TIMESTAMPS: [u32; 2] = [1114, 1184];
const JSON: [u32; 2] = [114, 3802];

/// Each parameter of a prepared statement, followed through domains and arrays to a plain type.
const PARAMETER_TYPES: &str = "\
    WITH RECURSIVE step (place, kind, in_array, depth) AS ( \
        SELECT place, kind::oid, false, 0 FROM pg_prepared_statements, \
            unnest(parameter_types) WITH ORDINALITY AS parameter (kind, place) WHERE name = $1 OR statement = $2 \
        UNION ALL SELECT place, CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END, in_array OR typtype <> 'd', \
            depth + 1 FROM step JOIN pg_type ON oid = kind WHERE typtype = 'd' OR typinput = 'array_in'::regproc) \
    SELECT DISTINCT ON (place) typname::text, CASE WHEN in_array THEN typdelim::text END \
    FROM step JOIN pg_type ON oid = kind ORDER BY place, depth DESC";

pub struct Connection {
    pub link: PgConnection,
    /// For each statement, the types of its parameters.
    types: Vec<Vec<Type>>,
}

pub async fn connect(server: &Server, plan: &Plan) -> Result<Connection, Fault> {
    let (mut link, pems) = server.connect().await.map_err(Fault::setup("cannot connect to PostgreSQL"))?;
    let options = server.options(&pems);
    // A commit that the server might forget would lose a message whose position has been saved.
    let session = format!(
        "SET statement_timeout = {}; SET client_min_messages = error; SELECT set_config('synchronous_commit', 'on', false) \
         WHERE current_setting('synchronous_commit') = 'off'",
        plan.timeout.as_millis().max(1)
    );
    run(&mut link, session).await.map_err(Fault::setup("cannot set up the session"))?;
    let assumed = session::restore_time_settings(&mut link, options.get_options().unwrap_or_default()).await;
    if let Some(assumed) = assumed.map_err(Fault::setup("cannot set the session's time zone and date style"))? {
        let (user, database) = (options.get_username(), options.get_database().unwrap_or_default());
        plan.time_warning.call_once(|| {
            tracing::warn!(
                user,
                database,
                "a sql end point or source may not read the server's settings, so it reads dates and times with {assumed}; \
                 confirm or correct that with ALTER ROLE … SET"
            );
        });
    }
    if let Some(markers) = &plan.markers {
        let doing = format!("cannot create the marker table {}", markers.table);
        create_markers(&mut link, markers).await.map_err(Fault::setup(&doing))?;
    } else {
        // The order of a date's parts stays as it is for input.
        let output = "SET DateStyle = ISO; SET bytea_output = hex; SET extra_float_digits = 3";
        run(&mut link, output.into()).await.map_err(Fault::setup("cannot set up the session"))?;
    }
    let mut types = Vec::new();
    for (index, statement) in plan.statements.iter().enumerate() {
        types.push(
            prepare(&mut link, index, statement).await.map_err(Fault::setup("PostgreSQL refuses the statement"))?,
        );
    }
    Ok(Connection { link, types })
}

async fn prepare(link: &mut PgConnection, index: usize, statement: &Statement) -> sqlx::Result<Vec<Type>> {
    let (name, text) = (format!("siding_{index}"), statement.with(|place| format!("${}", place + 1)));
    if !statement.is_call() {
        // As a query of one statement, which the server holds it to.
        sqlx::query(AssertSqlSafe(format!("PREPARE {name} AS {text}"))).persistent(false).execute(&mut *link).await?;
    } else if let Err(error) = link.prepare(AssertSqlSafe(text.as_str()).into_sql_str()).await {
        // `PREPARE` takes no CALL, so the protocol asks. The call works even if the server cannot tell a type, or sqlx
        // does not know one.
        if error.as_database_error().is_some_and(|error| error.code().as_deref() != Some("42P18")) {
            return Err(error);
        }
    }
    let types: Vec<(String, Option<String>)> =
        sqlx::query_as(PARAMETER_TYPES).bind(name).bind(text).fetch_all(link).await?;
    Ok(types
        .into_iter()
        .map(|(name, between)| Type { name, delimiter: between.and_then(|it| it.parse().ok()) })
        .collect())
}

/// It looks first, because even `IF NOT EXISTS` needs the right to create.
async fn create_markers(link: &mut PgConnection, markers: &Markers) -> sqlx::Result<()> {
    let (table, index) = (&markers.table, markers.index());
    if sqlx::query_scalar("SELECT to_regclass($1) IS NULL").bind(table).fetch_one(&mut *link).await? {
        let create = format!(
            "SELECT pg_advisory_xact_lock(hashtext('siding {index}')); \
             CREATE TABLE IF NOT EXISTS {table} \
             (id text COLLATE \"C\" PRIMARY KEY, instance text NOT NULL, applied_at timestamptz NOT NULL DEFAULT now()); \
             CREATE INDEX IF NOT EXISTS {index} ON {table} (instance, applied_at)"
        );
        run(link, create).await?;
    }
    Ok(())
}

/// A repeat is rare, so it costs the extra round trips: its marker clashes, and the rest go again without it.
pub async fn apply(Connection { link, types }: &mut Connection, plan: &Plan, items: &[Item<'_>]) -> Result<(), Fault> {
    let (mut items, mut is_rerun) = (items.iter().collect::<Vec<_>>(), false);
    while !items.is_empty() {
        let (mut completed, mut failure) = (0_usize, None);
        let mut results = sqlx::raw_sql(AssertSqlSafe(script(plan, types, &items)?)).execute_many(&mut *link);
        while let Some(result) = results.next().await {
            match result {
                Ok(_) => completed += 1,
                Err(error) => failure = Some(error),
            }
        }
        drop(results);
        let Some(error) = failure else { break };
        let clashed = error.as_database_error().is_some_and(|error| error.is_unique_violation());
        if completed > 0 {
            // The markers were the first command, and an error after the last is the commit's.
            let failed = items.iter().flat_map(|item| item.rows).take(completed).last().map(|row| row.statement);
            let Some(failed) = failed else { return Err(classify(&error, false)) };
            match blame(link, failed, &plan.statements[failed], &error).await {
                // The schema may have been mended between the error and the check.
                Fault::Refused { blame: Blame::UnlessRepeated(_), .. } if !is_rerun => is_rerun = true,
                fault => return Err(fault),
            }
            continue;
        }
        let Some(markers) = plan.markers.as_ref().filter(|_| clashed) else { return Err(classify(&error, false)) };
        let query = format!("SELECT id FROM {} WHERE id = ANY($1)", markers.table);
        let ids: Vec<&str> = items.iter().map(|item| item.id.as_str()).collect();
        let marked = sqlx::query_scalar(AssertSqlSafe(query)).bind(ids).fetch_all(&mut *link).await;
        let marked: HashSet<String> = marked.map_err(|error| classify(&error, false))?.into_iter().collect();
        if marked.is_empty() {
            return Err(classify(&error, false));
        }
        items.retain(|item| !marked.contains(&item.id));
    }
    Ok(())
}

fn script(plan: &Plan, types: &[Vec<Type>], items: &[&Item]) -> Result<String, Fault> {
    let markers: Vec<_> =
        items.iter().map(|item| format!("({},{})", quoted(&item.id), quoted(&item.instance))).collect();
    let mut script = match &plan.markers {
        Some(Markers { table, .. }) => format!("INSERT INTO {table} (id, instance) VALUES {}", markers.join(",")),
        None => "SELECT".into(),
    };
    for row in items.iter().flat_map(|item| item.rows) {
        let statement = &plan.statements[row.statement];
        let spell = |(place, value)| {
            constant(value, types[row.statement].get(place).unwrap_or(&Type::default())).map_err(|why| {
                let text = format!("the parameter ${} cannot be sent: {why}", statement.uses()[place]);
                Fault::Refused { text, detail: None, blame: Blame::Message }
            })
        };
        let arguments: Vec<_> = row.values.iter().enumerate().map(spell).collect::<Result<_, _>>()?;
        let _ = write!(script, "\n;{}", command(row.statement, statement, &arguments));
    }
    Ok(script)
}

fn command(index: usize, statement: &Statement, arguments: &[String]) -> String {
    if statement.is_call() {
        statement.with(|place| format!("({})", arguments[place]))
    } else if arguments.is_empty() {
        format!("EXECUTE siding_{index}")
    } else {
        format!("EXECUTE siding_{index}({})", arguments.join(","))
    }
}

/// Gives the number of markers deleted.
pub async fn prune(link: &mut PgConnection, markers: &Markers, instance: &str) -> sqlx::Result<u64> {
    let table = &markers.table;
    let delete = format!(
        "DELETE FROM {table} WHERE id = ANY(ARRAY(SELECT id FROM {table} WHERE instance = $1 AND applied_at < \
         (SELECT max(applied_at) FROM {table} WHERE instance = $1 AND applied_at < now() - make_interval(secs => $2)) \
         - make_interval(secs => $3) ORDER BY applied_at LIMIT {PRUNED_AT_ONCE}))"
    );
    let [keep, last_stretch] = [markers.keep, markers.last_stretch()].map(|span| Duration::as_secs_f64(&span));
    Ok(sqlx::query(AssertSqlSafe(delete))
        .bind(instance)
        .bind(keep)
        .bind(last_stretch)
        .execute(link)
        .await?
        .rows_affected())
}

pub async fn read(link: &mut PgConnection, query: &str, limit: usize) -> sqlx::Result<Page> {
    let script = format!(
        "BEGIN READ ONLY; DECLARE siding_rows NO SCROLL CURSOR FOR {query}; FETCH {} FROM siding_rows; COMMIT",
        limit + 1
    );
    let (mut page, mut rows) = (Page::default(), sqlx::raw_sql(AssertSqlSafe(script)).fetch(link));
    while let Some(row) = rows.try_next().await? {
        page.add(&row, limit, cell)?;
    }
    Ok(page)
}

/// Every value comes as text, since the query is not prepared.
fn cell(row: &PgRow, index: usize) -> sqlx::Result<Scalar> {
    let Some(text) = row.try_get_unchecked::<Option<&str>, _>(index)? else { return Ok(Scalar::Null) };
    Ok(match row.column(index).type_info().oid().map_or(0, |oid| oid.0) {
        BOOL => Scalar::Bool(text == "t"),
        BYTEA => Scalar::Bytes(row.try_get_unchecked(index)?),
        kind if NUMBERS.contains(&kind) => page::number(text),
        kind if TIMESTAMPS.contains(&kind) => page::time(text),
        kind if JSON.contains(&kind) => page::json(text),
        _ => Scalar::Text(text.into()),
    })
}

async fn run(link: &mut PgConnection, script: String) -> sqlx::Result<()> {
    sqlx::raw_sql(AssertSqlSafe(script)).execute(link).await.map(drop)
}

/// `past_markers` is false where only Siding's own statements can be at fault.
fn classify(error: &sqlx::Error, past_markers: bool) -> Fault {
    let Some(error) = error.as_database_error().and_then(|error| error.try_downcast_ref::<PgDatabaseError>()) else {
        return Fault::Lost(format!("the connection to PostgreSQL was lost: {error}"));
    };
    let code = error.code();
    let text = format!("{} (SQLSTATE {code})", error.message());
    // Row-level security refuses one row with the code of a missing grant.
    let of_the_data =
        !OUTAGES.iter().any(|class| code.starts_with(class)) || error.routine() == Some("ExecWithCheckOptions");
    match code {
        "40001" | "40P01" => Fault::Contended(text),
        "57014" => Fault::Slow(text),
        _ if code.starts_with("08") || code.starts_with("57P") => Fault::Lost(text),
        _ if of_the_data && past_markers => {
            Fault::Refused { text, detail: error.detail().map(String::from), blame: Blame::Message }
        }
        _ => Fault::Outage(text),
    }
}

/// Where the code leaves doubt, a value is at fault if the server accepts the statement without the values.
async fn blame(link: &mut PgConnection, index: usize, statement: &Statement, error: &sqlx::Error) -> Fault {
    let (fault, said) = (classify(error, true), error.as_database_error());
    let (Fault::Outage(text), Some(said)) = (&fault, said.and_then(|it| it.try_downcast_ref::<PgDatabaseError>()))
    else {
        return fault;
    };
    // No check reaches the tables that a function uses, or the rights that are looked at only while a statement runs.
    let is_within_function = said.r#where().is_some() && !matches!(said.code(), "42601" | "XX000");
    if !DOUBTFUL.iter().any(|class| said.code().starts_with(class)) || said.code() == "42501" || is_within_function {
        return fault;
    }
    let checked = if statement.is_call() {
        let text = AssertSqlSafe(statement.with(|place| format!("${}", place + 1))).into_sql_str();
        async { link.clear_cached_statements().await.and(link.prepare(text).await.map(drop)) }.await
    } else {
        run(link, format!("EXPLAIN {}", command(index, statement, &vec!["NULL".into(); statement.uses().len()]))).await
    };
    match checked.map_err(|error| classify(&error, true)) {
        // A domain may refuse the NULL.
        Ok(()) | Err(Fault::Refused { .. }) => Fault::Refused {
            blame: Blame::unless_repeated(text),
            text: text.clone(),
            detail: said.detail().map(String::from),
        },
        Err(_) => fault,
    }
}
