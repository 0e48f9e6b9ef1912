//! Applies messages to PostgreSQL, with their markers, in one round trip.
//!
//! The statements are prepared on the server and run with `EXECUTE`. sqlx could bind only values of a type that it
//! names itself, one statement to a round trip. An argument of `EXECUTE` is text that the server reads as whatever type
//! the statement needs, and any number of them travel in one query, which is one transaction.

use std::{collections::HashSet, fmt::Write as _, time::Duration};

use futures_util::StreamExt;
use sqlx::{
    AssertSqlSafe, Connection as _, PgConnection,
    postgres::{PgConnectOptions, PgDatabaseError},
};

use super::{Fault, Item, PRUNED_AT_ONCE, Plan};
use crate::expr::Scalar;

/// The classes of SQLSTATE that speak of the server, the session or the schema. The rest speak of the data.
const OUTAGES: &[&str] = &[
    "08", "0A", "0L", "0P", "25", "26", "28", "2D", "3D", "3F", "40", "42", "53", "55", "57", "58", "72", "F0", "HV",
    "XX",
];

pub async fn connect(options: &PgConnectOptions, plan: &Plan) -> Result<PgConnection, Fault> {
    let mut link = PgConnection::connect_with(options).await.map_err(Fault::setup("cannot connect to PostgreSQL"))?;
    // A commit that the server might forget would lose a message whose position has been saved.
    let session = format!(
        "SET statement_timeout = {}; SET client_min_messages = error; SELECT set_config('synchronous_commit', 'on', false) \
         WHERE current_setting('synchronous_commit') = 'off'",
        plan.timeout.as_millis().max(1)
    );
    run(&mut link, session).await.map_err(Fault::setup("cannot set up the session"))?;
    let doing = format!("cannot create the marker table {}", plan.markers);
    create_markers(&mut link, plan).await.map_err(Fault::setup(&doing))?;
    for (index, statement) in plan.statements.iter().enumerate().filter(|(_, statement)| !statement.is_call()) {
        let text = format!("PREPARE siding_{index} AS {}", statement.with(|place| format!("${}", place + 1)));
        // As a query of one statement, which the server holds it to.
        let prepared = sqlx::query(AssertSqlSafe(text)).persistent(false).execute(&mut link).await;
        prepared.map_err(Fault::setup("PostgreSQL refuses the statement"))?;
    }
    Ok(link)
}

/// It looks first, because even `IF NOT EXISTS` needs the right to create.
async fn create_markers(link: &mut PgConnection, plan: &Plan) -> sqlx::Result<()> {
    let (table, index) = (&plan.markers, plan.marker_index());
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
pub async fn apply(link: &mut PgConnection, plan: &Plan, items: &[Item<'_>]) -> Result<(), Fault> {
    let mut items: Vec<_> = items.iter().collect();
    while !items.is_empty() {
        let (mut completed, mut failure) = (0, None);
        let mut results = sqlx::raw_sql(AssertSqlSafe(script(plan, &items))).execute_many(&mut *link);
        while let Some(result) = results.next().await {
            match result {
                Ok(_) => completed += 1,
                Err(error) => failure = Some(error),
            }
        }
        drop(results);
        let Some(error) = failure else { break };
        let clashed = error.as_database_error().is_some_and(|error| error.is_unique_violation());
        if completed > 0 || !clashed {
            return Err(classify(&error, completed > 0));
        }
        let query = format!("SELECT id FROM {} WHERE id = ANY($1)", plan.markers);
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

fn script(plan: &Plan, items: &[&Item]) -> String {
    let markers: Vec<_> =
        items.iter().map(|item| format!("({},{})", quoted(&item.id), quoted(&item.instance))).collect();
    let mut script = format!("INSERT INTO {} (id, instance) VALUES {}", plan.markers, markers.join(","));
    for Item { row, .. } in items {
        let statement = &plan.statements[row.statement];
        let _ = if statement.is_call() {
            write!(script, "\n;{}", statement.with(|place| format!("({})", constant(&row.values[place]))))
        } else if row.values.is_empty() {
            write!(script, "\n;EXECUTE siding_{}", row.statement)
        } else {
            let arguments: Vec<_> = row.values.iter().map(constant).collect();
            write!(script, "\n;EXECUTE siding_{}({})", row.statement, arguments.join(","))
        };
    }
    script
}

fn constant(value: &Scalar) -> String {
    match value {
        Scalar::Null => "NULL".into(),
        Scalar::Bytes(bytes) => quoted(&format!("\\x{}", crate::endpoint::hex(bytes))),
        Scalar::Text(text) | Scalar::List { json: text, .. } | Scalar::Binary { text, .. } => quoted(text),
        Scalar::Bool(truth) => quoted(&truth.to_string()),
        Scalar::Integer(number) => quoted(&number.to_string()),
        // Many writers of JSON spell a whole number so, and an integer column would refuse it.
        Scalar::Decimal(digits) => quoted(digits.strip_suffix(".0").unwrap_or(digits)),
    }
}

/// No quote is left inside, so no setting of the server can make the text end early.
fn quoted(text: &str) -> String {
    format!("E'{}'", text.replace('\\', "\\134").replace('\'', "\\047"))
}

/// Gives the number of markers deleted.
pub async fn prune(link: &mut PgConnection, plan: &Plan, instance: &str) -> sqlx::Result<u64> {
    let table = &plan.markers;
    let delete = format!(
        "DELETE FROM {table} WHERE id = ANY(ARRAY(SELECT id FROM {table} WHERE instance = $1 AND applied_at < \
         (SELECT max(applied_at) FROM {table} WHERE instance = $1 AND applied_at < now() - make_interval(secs => $2)) \
         - make_interval(secs => $3) ORDER BY applied_at LIMIT {PRUNED_AT_ONCE}))"
    );
    let [keep, last_stretch] = [plan.keep, plan.last_stretch()].map(|span| Duration::as_secs_f64(&span));
    Ok(sqlx::query(AssertSqlSafe(delete))
        .bind(instance)
        .bind(keep)
        .bind(last_stretch)
        .execute(link)
        .await?
        .rows_affected())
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
        _ if of_the_data && past_markers => Fault::Refused { text, detail: error.detail().map(String::from) },
        _ => Fault::Outage(text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_constant_has_no_quote_or_backslash_of_the_values_own() {
        assert_eq!(quoted(r"it's \' $1; --"), r"E'it\047s \134\047 $1; --'");
        assert_eq!(constant(&Scalar::Bytes(vec![0, 39])), r"E'\134x0027'");
    }
}
