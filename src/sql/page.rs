//! The first rows of a query, with nothing rounded.

use serde_json::value::RawValue;
use sqlx::Column as _;

use super::plan::size;
use crate::expr::Scalar;

/// The row that crosses this is the last.
pub const PAGE_BYTES: usize = 64 << 20;

/// A cell that is a `Decimal` or a `List` holds JSON.
#[derive(Default)]
pub struct Page {
    /// Empty if there are no rows.
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Scalar>>,
    pub bytes: usize,
    /// The query has more rows.
    pub is_cut: bool,
}

impl Page {
    pub(super) fn add<R: sqlx::Row>(
        &mut self,
        row: &R,
        limit: usize,
        cell: fn(&R, usize) -> sqlx::Result<Scalar>,
    ) -> sqlx::Result<()> {
        self.is_cut = self.rows.len() == limit || self.bytes >= PAGE_BYTES;
        if self.is_cut {
            return Ok(());
        } else if self.rows.is_empty() {
            self.columns = row.columns().iter().map(|column| column.name().into()).collect();
        }
        let cells = (0..row.len()).map(|index| cell(row, index)).collect::<sqlx::Result<Vec<_>>>()?;
        self.bytes += size(&cells);
        self.rows.push(cells);
        Ok(())
    }
}

/// Text for what JSON has no number for, such as NaN.
pub(super) fn number(text: &str) -> Scalar {
    match text.parse() {
        Ok(integer) => Scalar::Integer(integer),
        Err(_) if serde_json::from_str::<&RawValue>(text).is_ok() => Scalar::Decimal(text.into()),
        Err(_) => Scalar::Text(text.into()),
    }
}

pub(super) fn json(text: &str) -> Scalar {
    Scalar::List { json: text.into(), items: Vec::new() }
}

/// As ISO 8601 spells it: with a `T`, and with the minutes of its offset.
pub(super) fn time(text: &str) -> Scalar {
    let Some((date, time)) = text.split_once(' ').filter(|(_, time)| !time.contains(' ')) else {
        return Scalar::Text(text.into());
    };
    let lacks_minutes = time.split_once(['+', '-']).is_some_and(|(_, offset)| offset.len() == 2);
    Scalar::Text(format!("{date}T{time}{}", if lacks_minutes { ":00" } else { "" }))
}
