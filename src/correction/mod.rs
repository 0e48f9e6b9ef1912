//! Corrects, splits and masks payloads, and finds what can be corrected in them. Nothing here does I/O.
//!
//! A correction splices: every byte outside the values that it changes stays as it was, in the payload's own encoding.

mod apply;
mod charset;
mod difference;
mod document;
mod fields;
mod json;
mod leaf;
mod mask;
mod masked_values;
mod spelling;
mod split;
pub mod spreadsheet;
#[cfg(test)]
mod tests;
mod unescaped;
mod xml;

pub use apply::Correction;
pub use difference::between;
pub use fields::{MOST_FIELDS, fields};
pub use mask::{Mask, MaskedField};
pub use masked_values::MaskedValues;
pub use split::{Splitter, WHOLE_LIMIT};
pub use unescaped::Needle;
