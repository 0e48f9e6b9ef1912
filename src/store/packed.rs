//! Fetches many small rows as one text. The drivers spend more on each row and cell than the databases do on finding it.

use serde::de::DeserializeOwned;

use super::{
    error::{Error, Result},
    row::Row,
    sql::{Dialect, Sql},
};

/// Starts a query, to be continued from `FROM` on, whose answer [`unpack`] reads. `columns` are numbers or text.
pub(super) fn select_packed(dialect: Dialect, columns: &'static str) -> Sql {
    match dialect {
        Dialect::Sqlite => Sql::new("SELECT json_group_array(json_array(").push(columns).push(")) AS packed"),
        Dialect::Postgres => {
            Sql::new("SELECT CAST(json_agg(json_build_array(").push(columns).push(")) AS TEXT) AS packed")
        }
    }
}

/// A tuple for each row that was found, in no order.
pub(super) fn unpack<T: DeserializeOwned>(answer: &[Row]) -> Result<Vec<T>> {
    let text = answer.first().map(|row| row.get::<Option<String>>("packed")).transpose()?.flatten();
    let rows = serde_json::from_str(text.as_deref().unwrap_or("[]"));
    rows.map_err(|error| Error::Unreadable(format!("a value ({error})")))
}
