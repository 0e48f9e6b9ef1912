//! An end point with `type = "sql"`.

use std::time::Duration;

use super::statement::Statement;
use crate::config::{
    database::{self, Database},
    reader::{Shape, Syntax, Table, keys, kinds::*, units::*},
};

#[derive(Debug)]
pub struct Sql {
    pub database: Database,
    pub statement: Statement,
    pub tombstone_statement: Option<Statement>,
    /// At least as many as the statements use.
    pub parameters: Vec<String>,
    pub marker_table: String,
    pub keep_markers: Duration,
}

const MARKER_TABLE: &str = "siding_applied";

keys! {
    pub struct Keys {
        /// The target: postgres://… or sqlite://FILE.
        url: Option<Database> = text(database::read).hidden().required("\"postgres://USER:PASSWORD@HOST/DATABASE\""),
        /// With $1, $2… for the parameters.
        statement: Option<Statement> =
            parsed(Statement::parse).required("\"INSERT INTO orders (id, total) VALUES ($1, $2)\""),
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

pub fn read(table: &Table) -> Option<Sql> {
    let Keys { url, statement, parameters, tombstone_statement, marker_table, keep_markers } = Keys::of(table);
    if matches!(&url.value, Some(Database::Postgres(hosts)) if hosts.len() > 1) {
        url.reject("names several hosts", "an end point takes one; give an address that follows the primary");
    }
    if statement.value.as_ref().is_some_and(|statement| statement.uses().is_empty()) && parameters.is_set() {
        parameters.reject_key("is set, but `statement` uses none", "write $1, $2… in it, with no quotes around them");
    }
    let is_sqlite = matches!(url.value, Some(Database::Sqlite(_)));
    let parameters = parameters.unless_wrong().map(Option::unwrap_or_default);
    for field in [&statement, &tombstone_statement] {
        let Some(statement) = &field.value else { continue };
        if let Some((highest, parameters)) = statement.uses().last().zip(parameters.as_ref())
            && *highest > parameters.len()
        {
            let fault = format_args!("uses ${highest}, and `parameters` has {}", parameters.len());
            field.reject(fault, "list an expression for each, as in parameters = [\"key\", \"json.total\"]");
        }
        if statement.is_call() && is_sqlite {
            field.reject("is a CALL", "SQLite has no procedures");
        }
    }
    Some(Sql {
        marker_table: marker_table.parse(|text| table_name(text, !is_sqlite)).unwrap_or_else(|| MARKER_TABLE.into()),
        keep_markers: keep_markers.value,
        tombstone_statement: tombstone_statement.value,
        database: url.value?,
        statement: statement.value?,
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
