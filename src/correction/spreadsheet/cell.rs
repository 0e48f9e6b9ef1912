//! How a stored value is shown in a cell. No cell can be taken for a formula.

use crate::model::{Literal, is_unsafe};

pub const NULL: &str = "(null)";
pub const EMPTY: &str = "(empty)";
const ABSENT: &str = "(absent)";
const SEVERAL: &str = "(several values)";
const UNREADABLE: &str = "(unreadable)";
const NOT_SHOWN: &str = "(not shown)";
/// Excel cuts a cell at 32,767 characters.
const VALUE_LIMIT: usize = 30_000;

/// What a payload has at a column's path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stored {
    /// Every match has this value.
    Value(Literal),
    Several,
    /// A cell could not hold it unharmed.
    NotShown,
    /// Nothing matches, or only what holds other values.
    Absent,
    Unreadable,
}

impl Stored {
    pub fn of(mut values: impl Iterator<Item = Literal>) -> Self {
        let is_harmed = |text: &str| text.replace("\r\n", "").contains(|c| is_unsafe(c) && c != '\n' && c != '\t');
        match values.next() {
            None => Self::Absent,
            Some(first) if values.any(|other| other != first) => Self::Several,
            Some(value) if value.text().len() > VALUE_LIMIT || is_harmed(value.text()) => Self::NotShown,
            Some(value) => Self::Value(value),
        }
    }

    pub fn cell(&self) -> String {
        match self {
            Self::Value(Literal::Null) => NULL.into(),
            Self::Value(value) if needs_apostrophe(value.text()) => format!("'{}", value.text()),
            Self::Value(value) => value.text().into(),
            Self::Several => SEVERAL.into(),
            Self::NotShown => NOT_SHOWN.into(),
            Self::Absent => ABSENT.into(),
            Self::Unreadable => UNREADABLE.into(),
        }
    }
}

/// Whether it is a word that stands for something other than itself.
pub fn is_marker(text: &str) -> bool {
    [NULL, EMPTY, ABSENT, SEVERAL, UNREADABLE, NOT_SHOWN].iter().any(|marker| marker.eq_ignore_ascii_case(text))
}

pub fn needs_apostrophe(text: &str) -> bool {
    let is_number = || matches!(Literal::from_json(text), Ok(Literal::Number(_)));
    text.starts_with('\'') || is_marker(text.trim()) || is_formula(text) && !is_number()
}

fn is_formula(text: &str) -> bool {
    let start = text.trim_start_matches(|c: char| c.is_whitespace() || c.is_control());
    start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) || text.starts_with(['\t', '\r'])
}

/// An apostrophe before what a spreadsheet would take for a formula.
pub fn inert(cell: String) -> String {
    if is_formula(&cell) { format!("'{cell}") } else { cell }
}

#[cfg(test)]
mod tests {
    use super::inert;

    #[test]
    fn a_cell_that_could_be_a_formula_gets_an_apostrophe() {
        for cell in ["=1+1", "+1", "-1", "@SUM(A1)", " \n=1", "\0=1", "\tx", "＝1"] {
            assert_eq!(inert(cell.into()), format!("'{cell}"));
        }
        for cell in ["", "1", "a=b", "{\"a\": -1}"] {
            assert_eq!(inert(cell.into()), cell);
        }
    }
}
