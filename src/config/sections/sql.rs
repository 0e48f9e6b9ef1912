//! The keys of an end point with `type = "sql"`.

use crate::config::{
    Database, Sql, Statement, Syntax, database,
    read::{DAY, SECOND, Table, Value},
};

pub fn read(table: &Table) -> Option<Sql> {
    let url = table.require("url", "\"postgres://USER:PASSWORD@HOST/DATABASE\"").hidden();
    let database = database::read(&url);
    if matches!(&database, Some(Database::Postgres(hosts)) if hosts.len() > 1) {
        url.reject("names several hosts", "an end point takes one; give an address that follows the primary");
    }
    let listed = table.get("parameters");
    let parameters = if listed.is_set() { listed.list(|item| item.source(Syntax::Expression)) } else { Some(vec![]) };
    let statement = |value: Value| {
        let statement = value.parse(Statement::parse)?;
        if let Some((highest, parameters)) = statement.uses().last().zip(parameters.as_ref())
            && *highest > parameters.len()
        {
            let fault = format_args!("uses ${highest}, and `parameters` has {}", parameters.len());
            value.reject(fault, "list an expression for each, as in parameters = [\"key\", \"json.total\"]");
        }
        if statement.is_call() && matches!(database, Some(Database::Sqlite(_))) {
            value.reject("is a CALL", "SQLite has no procedures");
        }
        Some(statement)
    };
    let tombstone_statement = statement(table.get("tombstone_statement"));
    let statement = statement(table.require("statement", "\"INSERT INTO orders (id, total) VALUES ($1, $2)\""));
    if statement.as_ref().is_some_and(|statement| statement.uses().is_empty()) && listed.is_set() {
        listed.reject_key("is set, but `statement` uses none", "write $1, $2… in it, with no quotes around them");
    }
    let has_schemas = !matches!(database, Some(Database::Sqlite(_)));
    let marker_table = table.get("marker_table").parse(|text| table_name(text, has_schemas));
    Some(Sql {
        marker_table: marker_table.unwrap_or_else(|| "siding_applied".into()),
        keep_markers: table.get("keep_markers").duration(SECOND..=3650 * DAY).unwrap_or(7 * DAY),
        tombstone_statement,
        database: database?,
        statement: statement?,
        parameters: parameters?,
    })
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
        Err("write up to 55 letters, digits and `_`, starting with a letter; PostgreSQL takes SCHEMA.TABLE too".into())
    }
}
