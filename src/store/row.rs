//! A row of either database, and the types that its columns can be read as.

use bytes::Bytes;
use sqlx::{Row as _, postgres::PgRow, sqlite::SqliteRow};

use super::error::{Error, Result};

pub(super) enum Row {
    Sqlite(SqliteRow),
    Postgres(PgRow),
}

impl Row {
    /// A column by its name or its number.
    pub fn get<T: Column>(&self, index: impl Index) -> Result<T> {
        T::read(self, index)?.ok_or_else(|| Error::Unreadable(format!("a null in column {index:?}")))
    }
}

pub(super) trait Index: sqlx::ColumnIndex<SqliteRow> + sqlx::ColumnIndex<PgRow> + Copy {}
impl Index for usize {}
impl Index for &str {}

/// A type that a column can be read as. `None` is SQL's null.
pub(super) trait Column: Sized {
    fn read(row: &Row, index: impl Index) -> Result<Option<Self>>;
}

impl<T: Column> Column for Option<T> {
    fn read(row: &Row, index: impl Index) -> Result<Option<Self>> {
        T::read(row, index).map(Some)
    }
}

macro_rules! native_columns {
    ($($type:ty: $native:ty),*) => {$(
        impl Column for $type {
            fn read(row: &Row, index: impl Index) -> Result<Option<Self>> {
                let value: Option<$native> = match row {
                    Row::Sqlite(row) => row.try_get(index)?,
                    Row::Postgres(row) => row.try_get(index)?,
                };
                Ok(value.map(Self::from))
            }
        }
    )*};
}

native_columns!(i64: i64, String: String, Bytes: Vec<u8>);
