//! Applies messages to MySQL or MariaDB, with their markers, in one transaction; and reads a query's rows.

use futures_util::TryStreamExt as _;
use sqlx::{
    AssertSqlSafe, Column as _, Connection as _, Executor as _, MySql, MySqlConnection, Row as _, SqlSafeStr as _,
    Type, TypeInfo as _,
    mysql::{MySqlConnectOptions, MySqlDatabaseError, MySqlRow},
};

use super::{
    page::{self, Page},
    plan::{Fault, Item, Markers, PRUNED_AT_ONCE, Plan, Row},
};
use crate::{
    expr::Scalar,
    model::{Blame, hex},
};

const DUPLICATE_KEY: u16 = 1062;
const LOCK_WAIT_TIMEOUT: u16 = 1205;
const DEADLOCK: u16 = 1213;
/// The classes of SQLSTATE that speak of the data: a warning made an error, a subquery with several rows, a bad value,
/// a constraint, a view's check and a `SIGNAL`.
const OF_THE_DATA: &[&str] = &["01", "21000", "22", "23", "44", "45"];
/// Those errors of the data that have only the general SQLSTATE: an invalid string, a wrong value for a column or for a
/// function, no partition for a value, and MySQL's `CHECK`.
const ALSO_OF_THE_DATA: &[u16] = &[1300, 1366, 1411, 1526, 3819];

pub struct Connection {
    pub link: MySqlConnection,
    /// The server hangs up on a larger statement.
    largest: usize,
}

/// sqlx would set a time zone and modes of its own, so that a statement did not mean what it does in the server's client.
pub fn options(url: &str) -> sqlx::Result<MySqlConnectOptions> {
    let options = url.parse::<MySqlConnectOptions>()?.pipes_as_concat(false).no_engine_substitution(false);
    Ok(if url.contains("timezone=") || url.contains("time-zone=") { options } else { options.timezone(None) })
}

pub async fn connect(options: &MySqlConnectOptions, plan: &Plan) -> Result<Connection, Fault> {
    let mut link = MySqlConnection::connect_with(options).await.map_err(Fault::setup("cannot connect to MySQL"))?;
    // Outside strict mode, a value that does not fit is cut or replaced without an error.
    let wait = plan.timeout.as_secs().max(1);
    let session = format!(
        "SET sql_mode = CONCAT(@@sql_mode, ',STRICT_ALL_TABLES'), innodb_lock_wait_timeout = {wait}, \
         lock_wait_timeout = {wait}, autocommit = 1"
    );
    run(&mut link, session).await.map_err(Fault::setup("cannot set up the session"))?;
    let largest =
        sqlx::query_scalar::<_, i64>("SELECT CAST(@@max_allowed_packet AS SIGNED)").fetch_one(&mut link).await;
    let largest = largest.map_err(Fault::setup("cannot set up the session"))? as usize;
    // It looks first, because even `IF NOT EXISTS` needs the right to create.
    if let Some(Markers { table, .. }) = &plan.markers
        && run(&mut link, format!("SELECT 1 FROM {table} LIMIT 0")).await.is_err()
    {
        let create = format!(
            "CREATE TABLE IF NOT EXISTS {table} (id VARBINARY(255) PRIMARY KEY, instance VARBINARY(255) NOT NULL, \
             applied_at BIGINT NOT NULL, INDEX age (instance, applied_at)) ENGINE = InnoDB"
        );
        run(&mut link, create).await.map_err(Fault::setup(&format!("cannot create the marker table {table}")))?;
    }
    for statement in &plan.statements {
        let text = AssertSqlSafe(statement.with(|_| "?".into())).into_sql_str();
        link.prepare(text).await.map_err(Fault::setup("MySQL refuses the statement"))?;
    }
    Ok(Connection { link, largest })
}

pub async fn apply(connection: &mut Connection, plan: &Plan, items: &[Item<'_>]) -> Result<(), Fault> {
    run(&mut connection.link, "START TRANSACTION".into()).await.map_err(|error| classify(&error, false))?;
    let applied = apply_all(connection, plan, items).await;
    let ending = match applied {
        Ok(()) => "COMMIT",
        Err(Fault::Refused { .. } | Fault::Contended(_)) => "ROLLBACK",
        Err(_) => return applied,
    };
    run(&mut connection.link, ending.into()).await.map_err(|error| classify(&error, false)).and(applied)
}

/// A repeat is rare, so it costs the extra round trips: its marker clashes, and each is then marked by itself.
async fn apply_all(connection: &mut Connection, plan: &Plan, items: &[Item<'_>]) -> Result<(), Fault> {
    let are_all_new = mark(&mut connection.link, plan, items).await?;
    for item in items {
        if are_all_new || mark(&mut connection.link, plan, std::slice::from_ref(item)).await? {
            for row in item.rows {
                execute(connection, plan, row).await?;
            }
        }
    }
    Ok(())
}

/// False, and it marks none, if any has a marker already.
async fn mark(link: &mut MySqlConnection, plan: &Plan, items: &[Item<'_>]) -> Result<bool, Fault> {
    let Some(Markers { table, .. }) = &plan.markers else { return Ok(true) };
    let marker = |item: &Item| {
        format!("(x'{}', x'{}', UNIX_TIMESTAMP())", hex(item.id.as_bytes()), hex(item.instance.as_bytes()))
    };
    let markers = Vec::from_iter(items.iter().map(marker)).join(",");
    match run(link, format!("INSERT INTO {table} (id, instance, applied_at) VALUES {markers}")).await {
        Ok(()) => Ok(true),
        Err(error) if said(&error).is_some_and(|said| said.number() == DUPLICATE_KEY) => Ok(false),
        Err(error) => Err(classify(&error, false)),
    }
}

async fn execute(Connection { link, largest }: &mut Connection, plan: &Plan, row: &Row) -> Result<(), Fault> {
    let statement = &plan.statements[row.statement];
    let values = Vec::from_iter(statement.places().map(|place| &row.values[place]));
    if values.iter().map(|value| super::plan::size(std::slice::from_ref(*value))).sum::<usize>() >= *largest {
        let text = format!("its values are larger than the server's max_allowed_packet of {largest} bytes");
        return Err(Fault::Refused { text, detail: None, blame: Blame::Message });
    }
    let query = sqlx::query(AssertSqlSafe(statement.with(|_| "?".into())));
    let query = values.into_iter().fold(query, |query, value| match value {
        Scalar::Null => query.bind(None::<&str>),
        Scalar::Bool(truth) => query.bind(truth),
        Scalar::Integer(number) => query.bind(number),
        Scalar::Decimal(text) | Scalar::Text(text) | Scalar::List { json: text, .. } => query.bind(text),
        Scalar::Bytes(bytes) | Scalar::Binary { bytes, .. } => query.bind(&bytes[..]),
    });
    query.execute(link).await.map(drop).map_err(|error| classify(&error, true))
}

/// Gives the number of markers deleted.
pub async fn prune(link: &mut MySqlConnection, markers: &Markers, instance: &str) -> sqlx::Result<u64> {
    let (table, [keep, last_stretch]) = (&markers.table, [markers.keep, markers.last_stretch()].map(|it| it.as_secs()));
    let newest =
        format!("SELECT max(applied_at) FROM {table} WHERE instance = ? AND applied_at < UNIX_TIMESTAMP() - {keep}");
    let newest: Option<i64> = sqlx::query_scalar(AssertSqlSafe(newest)).bind(instance).fetch_one(&mut *link).await?;
    let Some(newest) = newest else { return Ok(0) };
    let delete = format!("DELETE FROM {table} WHERE instance = ? AND applied_at < ? LIMIT {PRUNED_AT_ONCE}");
    let delete = sqlx::query(AssertSqlSafe(delete)).bind(instance).bind(newest - last_stretch as i64);
    Ok(delete.execute(link).await?.rows_affected())
}

/// The limit is the session's, because MariaDB ignores the order of a query within another.
pub async fn read(link: &mut MySqlConnection, query: &str, limit: usize) -> sqlx::Result<Page> {
    let script = format!(
        "SET sql_select_limit = {}; START TRANSACTION READ ONLY; {query}\n; COMMIT; SET sql_select_limit = DEFAULT",
        limit + 1
    );
    let (mut page, mut rows) = (Page::default(), sqlx::raw_sql(AssertSqlSafe(script)).fetch(link));
    while let Some(row) = rows.try_next().await? {
        page.add(&row, limit, cell)?;
    }
    Ok(page)
}

/// Every value comes as text, since the query is not prepared.
fn cell(row: &MySqlRow, index: usize) -> sqlx::Result<Scalar> {
    let Some(bytes) = row.try_get_unchecked::<Option<&[u8]>, _>(index)? else { return Ok(Scalar::Null) };
    let kind = row.column(index).type_info();
    let (name, Ok(text)) = (kind.name(), str::from_utf8(bytes)) else { return Ok(Scalar::Bytes(bytes.into())) };
    Ok(match name.trim_end_matches(" UNSIGNED") {
        "BOOLEAN" | "TINYINT" | "SMALLINT" | "MEDIUMINT" | "INT" | "BIGINT" | "YEAR" => page::number(text),
        "DECIMAL" | "FLOAT" | "DOUBLE" => page::number(text),
        "DATETIME" | "TIMESTAMP" => page::time(text),
        "JSON" => page::json(text),
        "DATE" | "TIME" | "SET" | "ENUM" => Scalar::Text(text.into()),
        _ if <str as Type<MySql>>::compatible(kind) => Scalar::Text(text.into()),
        _ => Scalar::Bytes(bytes.into()),
    })
}

async fn run(link: &mut MySqlConnection, script: String) -> sqlx::Result<()> {
    sqlx::raw_sql(AssertSqlSafe(script)).execute(link).await.map(drop)
}

fn said(error: &sqlx::Error) -> Option<&MySqlDatabaseError> {
    error.as_database_error()?.try_downcast_ref()
}

/// `has_values` is false where only Siding's own statements can be at fault.
fn classify(error: &sqlx::Error, has_values: bool) -> Fault {
    let Some(said) = said(error) else { return Fault::Lost(format!("the connection to MySQL was lost: {error}")) };
    let (number, state) = (said.number(), said.code().unwrap_or_default());
    let text = format!("{} (error {number})", said.message());
    let of_the_data = OF_THE_DATA.iter().any(|class| state.starts_with(class)) || ALSO_OF_THE_DATA.contains(&number);
    match number {
        DEADLOCK => Fault::Contended(text),
        LOCK_WAIT_TIMEOUT => Fault::Slow(text),
        _ if state.starts_with("08") || state == "70100" => Fault::Lost(text),
        _ if of_the_data && has_values => Fault::Refused { text, detail: None, blame: Blame::Message },
        _ => Fault::Outage(text),
    }
}
