//! Fetches many small rows as one text. The drivers spend more on each row and cell than the databases do on finding it.

use serde::de::DeserializeOwned;

use super::{
    connection::Connection,
    error::{Error, Result},
    sql::{Dialect, Sql},
};

impl Connection {
    /// Gives `columns`, which are numbers or text, as a tuple for each row, in no order. `rest` appends from `FROM` on.
    pub async fn packed<T: DeserializeOwned>(
        &mut self,
        columns: &'static str,
        rest: impl FnOnce(Sql) -> Sql,
    ) -> Result<Vec<T>> {
        let select = match self.dialect {
            Dialect::Sqlite => Sql::new("SELECT json_group_array(json_array(").push(columns).push("))"),
            Dialect::Postgres => Sql::new("SELECT CAST(json_agg(json_build_array(").push(columns).push(")) AS TEXT)"),
        };
        let text = self.column::<Option<String>>(rest(select)).await?.pop().flatten();
        let rows = serde_json::from_str(text.as_deref().unwrap_or("[]"));
        rows.map_err(|error| Error::Unreadable(format!("a value among {columns} ({error})")))
    }
}
