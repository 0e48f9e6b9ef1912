//! What an import found in a spreadsheet.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::ParkedId;

/// Each row is counted once: as `changed`, `unchanged` or `refused`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct SheetReport {
    /// The paths of the columns that were read.
    pub fields: Vec<String>,
    pub changed: u64,
    pub unchanged: u64,
    /// Nothing of such a row is written.
    pub refused: u64,
    /// Why, for the first 1,000 of them.
    pub refusals: Vec<RowRefusal>,
    /// Cells that only spell the stored value in another way, and so are not written.
    pub respelt: Vec<Respelling>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct RowRefusal {
    /// As a spreadsheet numbers its rows.
    pub row: u64,
    pub id: Option<ParkedId>,
    pub cause: RowFault,
    pub explanation: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum RowFault {
    /// It has no id or revision, has too many cells, or contradicts another row.
    Malformed,
    /// Its id is not that of its message.
    NotFound,
    /// The message has been edited since the export.
    Stale,
    /// The message has been delivered or deleted.
    Resolved,
    /// A new value may not be what was typed.
    Doubtful,
    /// A new value has no place in the payload.
    Misfit,
}

/// The cells of one column that a spreadsheet program has respelt, with the first of them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Respelling {
    pub field: String,
    pub count: u64,
    pub row: u64,
    pub stored: String,
    pub cell: String,
}
