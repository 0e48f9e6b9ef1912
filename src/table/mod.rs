//! Rows and columns as messages: CSV and Maximo's flat files in, flat files out, and the JSON that rows make.

mod first_line;
mod flat_writer;
mod heading;
mod layout;
mod reader;
mod rows;
#[cfg(test)]
mod tests;

pub use flat_writer::flat_file;
pub use layout::{GROUP_ROWS, Layout, column};
pub use reader::{Content, Item, Reader};
