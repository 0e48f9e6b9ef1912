//! The spreadsheet round trip: chosen fields as CSV, and that file, once it has been edited, as changes.
//!
//! Excel rewrites cells that nobody touched. Each cell is therefore judged against the value that was exported, and one
//! that may not be what its author meant is reported and never written.

mod cell;
mod columns;
mod dates;
mod import;
mod numbers;
mod read;
#[cfg(test)]
mod tests;
mod verdict;

pub use cell::inert;
pub use columns::{Columns, Found};
pub use import::Import;
pub use read::{FILE_LIMIT, Sheet};
