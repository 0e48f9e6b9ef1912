//! An end point with `type = "sql"`.

use std::time::Duration;

use crate::config::{
    reader::{Field, Shape, Syntax, Table, keys, kinds::*, units::*},
    sql_url::{SqlUrl, sql_url},
    statement::Statement,
};

#[derive(Debug)]
pub struct Sql {
    pub database: SqlUrl,
    /// Never empty.
    pub steps: Vec<SqlStep>,
    pub tombstone_step: Option<SqlStep>,
    pub marker_table: String,
    pub keep_markers: Duration,
}

#[derive(Debug)]
pub struct SqlStep {
    pub statement: Statement,
    /// At least as many as the statement uses.
    pub parameters: Vec<String>,
    /// An expression that gives a list.
    pub for_each: Option<String>,
}

const MARKER_TABLE: &str = "siding_applied";
const EXAMPLE: &str = "\"INSERT INTO orders (id, total) VALUES ($1, $2)\"";

keys! {
    pub struct Keys {
        /// The target: postgres://…, mysql://… or sqlite://FILE.
        url: Option<SqlUrl> = sql_url(),
        /// With $1, $2… for the parameters.
        statement: Option<Statement> = parsed(Statement::parse),
        /// Several in one transaction, in place of statement.
        statements = later(Shape::Tables(StepKeys::declarations)),
        /// An expression for each.
        parameters: Option<Vec<String>> = list(source(Syntax::Expression)),
        /// For a null value.
        tombstone_statement: Option<Statement> = parsed(Statement::parse),
        /// Remembers what was applied.
        marker_table = later(Shape::Text).if_absent(MARKER_TABLE),
        /// A later repeat is applied again.
        keep_markers: Duration = duration(SECOND..=3650 * DAY).or("7d"),
    }
}

keys! {
    struct StepKeys {
        /// With $1, $2… for the parameters.
        statement: Option<Statement> = parsed(Statement::parse).required(EXAMPLE),
        /// An expression for each. By default the end point's.
        parameters = later(Shape::Text.list()),
        /// An expression that gives a list. The statement runs for each item, which its parameters know as item.
        for_each: Option<String> = source(Syntax::Expression),
    }
}

pub fn read(table: &Table) -> Option<Sql> {
    let Keys { url, statement, statements, parameters, tombstone_statement, marker_table, keep_markers } =
        Keys::of(table);
    if !statements.is_set() {
        statement.require(table, EXAMPLE);
    } else if statement.is_set() {
        statement.reject_key("is set beside `statements`", "move it into that list");
    }
    if statement.value.as_ref().is_some_and(|statement| statement.uses().is_empty()) && parameters.is_set() {
        parameters.reject_key("is set, but `statement` uses none", "write $1, $2… in it, with no quotes around them");
    }
    let is_sqlite = matches!(url.value, Some(SqlUrl::Sqlite(_)));
    let shared = parameters.unless_wrong().map(Option::unwrap_or_default);
    let listed = |table: &Table| {
        let StepKeys { statement, parameters, for_each } = StepKeys::of(table);
        let syntax = if for_each.is_set() { Syntax::ItemExpression } else { Syntax::Expression };
        let own = if parameters.is_set() { parameters.list(|item| item.source(syntax)) } else { shared.clone() };
        Some(SqlStep { for_each: for_each.value, ..step(&statement, own, is_sqlite)? })
    };
    let steps = match statements.is_set() {
        true => statements.non_empty_list(|item| item.table(listed)),
        false => step(&statement, shared.clone(), is_sqlite).map(|step| vec![step]),
    };
    Some(Sql {
        marker_table: marker_table.parse(|text| table_name(text, !is_sqlite)).unwrap_or_else(|| MARKER_TABLE.into()),
        keep_markers: keep_markers.value,
        tombstone_step: step(&tombstone_statement, shared, is_sqlite),
        database: url.value?,
        steps: steps?,
    })
}

fn step(field: &Field<Option<Statement>>, parameters: Option<Vec<String>>, is_sqlite: bool) -> Option<SqlStep> {
    let statement = field.value.clone()?;
    if statement.is_call() && is_sqlite {
        field.reject("is a CALL", "SQLite has no procedures");
    }
    let parameters = parameters?;
    if let Some(highest) = statement.uses().last().filter(|highest| **highest > parameters.len()) {
        let fault = format_args!("uses ${highest}, and `parameters` has {}", parameters.len());
        field.reject(fault, "list an expression for each, as in parameters = [\"key\", \"json.total\"]");
    }
    Some(SqlStep { statement, parameters, for_each: None })
}

/// Short enough for PostgreSQL to keep the names of its indexes whole.
fn table_name(text: &str, has_schemas: bool) -> Result<String, String> {
    let is_name = |name: &str| {
        name.len() <= 55
            && name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    if text.splitn(if has_schemas { 2 } else { 1 }, '.').all(is_name) {
        Ok(text.to_ascii_lowercase())
    } else {
        Err("write up to 55 letters, digits and `_`, starting with a letter; a server takes SCHEMA.TABLE too".into())
    }
}
