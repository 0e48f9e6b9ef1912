//! A source with `type = "sql"`.

use std::time::Duration;

use chrono_tz::Tz;

use crate::{
    config::{
        columns::{Grouping, GroupingKeys, names},
        queues::SCHEDULE,
        reader::{Table, keys, kinds::*, units::*},
        sql_url::{SqlUrl, sql_url},
        statement::Statement,
    },
    engine::Schedule,
};

#[derive(Debug)]
pub struct SqlSource {
    pub database: SqlUrl,
    pub query: Statement,
    pub done_statement: Statement,
    /// Columns, at least as many as `done_statement` uses.
    pub parameters: Vec<String>,
    pub key: Option<String>,
    pub payload: Option<String>,
    pub headers: Vec<String>,
    pub grouping: Grouping,
    pub schedule: Schedule,
    pub timeout: Duration,
}

keys! {
    pub struct Keys {
        /// The database: postgres://…, mysql://… or sqlite://FILE.
        url: Option<SqlUrl> = sql_url(),
        /// Selects the rows that have yet to be sent, in their order.
        query: Option<Statement> = parsed(Statement::parse).required("\"SELECT * FROM outbox ORDER BY id\""),
        /// Takes a row out of the query once Kafka has it. With $1, $2… for the parameters.
        done_statement: Option<Statement> = parsed(Statement::parse).required("\"DELETE FROM outbox WHERE id = $1\""),
        /// A column of the query for each.
        parameters: Option<Vec<String>> = names().required("[\"id\"]"),
        /// The column that becomes the Kafka key.
        key: Option<String> = line(),
        /// The column that is the whole message. By default the row is, as JSON.
        payload: Option<String> = line(),
        /// Columns that become headers, and are left out of the JSON.
        headers: Option<Vec<String>> = names(),
        /// When to run the query. always is every second.
        schedule = later(SCHEDULE),
        /// For connecting, for the query, and for a batch's done_statement.
        timeout: Duration = duration(SECOND..=HOUR).or("30s"),
    } with { grouping: GroupingKeys }
}

pub fn read(table: &Table, zone: Tz) -> Option<SqlSource> {
    let Keys { url, query, done_statement, parameters, key, payload, headers, schedule, timeout, grouping } =
        Keys::of(table);
    match &query.value {
        Some(text) if !text.is_query() => query.reject("is not a query", "start it with SELECT or WITH"),
        Some(text) if !text.uses().is_empty() => query.reject(
            "has a parameter",
            "Siding keeps no last id, since a late commit would be missed; select every row that is not done",
        ),
        Some(text) if text.limits_rows() && grouping.group_by.is_set() => query.reject(
            "limits its rows, which could cut a group in two",
            "remove the LIMIT or FETCH; Siding reads only as many rows as it needs",
        ),
        Some(text) if !text.orders_rows() => {
            query.warn("has no ORDER BY, so rows are sent in any order", "end it with one, such as ORDER BY id");
        }
        _ => {}
    }
    if let Some((statement, columns)) = done_statement.value.as_ref().zip(parameters.value.as_ref()) {
        match statement.uses().last() {
            None => done_statement.reject(
                "uses no parameter, so it would also take rows that have not been sent",
                "pick the row with a condition such as WHERE id = $1",
            ),
            Some(highest) if *highest > columns.len() => done_statement.reject(
                format_args!("uses ${highest}, and `parameters` has {}", columns.len()),
                "list a column of the query for each",
            ),
            Some(_) if statement.is_call() && matches!(url.value, Some(SqlUrl::Sqlite(_))) => {
                done_statement.reject("is a CALL", "SQLite has no procedures");
            }
            Some(_) if statement.takes_range() => done_statement.warn(
                "takes a range of rows, so one that commits late would never be sent",
                "pick the row with a condition such as WHERE id = $1",
            ),
            Some(_) => {}
        }
    }
    if payload.is_set() && (grouping.group_by.is_set() || grouping.rows.is_set()) {
        payload.reject_key("makes a message of one row's column", "remove it, or else `group_by` and `rows`");
    }
    Some(SqlSource {
        grouping: grouping.grouping(table, &[]),
        schedule: schedule.parse(|text| Schedule::parse(text, zone)).unwrap_or(Schedule::Always),
        database: url.value?,
        query: query.value?,
        done_statement: done_statement.value?,
        parameters: parameters.value?,
        key: key.value,
        payload: payload.value,
        headers: headers.value.unwrap_or_default(),
        timeout: timeout.value,
    })
}
