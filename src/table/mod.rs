//! Rows and columns as messages: CSV and Maximo's flat files in, flat files out, and the JSON that rows make.

mod first_line;
mod flat_writer;
mod heading;
mod layout;
mod numbers;
mod reader;
mod rows;
mod saved;
#[cfg(test)]
mod tests;

pub use flat_writer::flat_file;
pub use layout::{GROUP_ROWS, Layout, column};
pub use numbers::{NumberList, former_spellings, is_rounded};
pub use reader::{Content, Item, Reader};
pub use saved::SavedTable;
