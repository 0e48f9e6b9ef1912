//! An end point with `type = "file"`.

use std::path::PathBuf;

use crate::config::{
    columns::{Children, check_distinct, children, names, separator},
    credentials::template_start,
    reader::{Syntax, Table, keys, kinds::*},
};

#[derive(Debug)]
pub struct Directory {
    pub path: PathBuf,
    pub name: Option<String>,
    pub overwrite: bool,
    pub flat: Option<FlatFile>,
}

#[derive(Clone, Debug)]
pub struct FlatFile {
    pub separator: u8,
    /// The parent's. Never empty.
    pub columns: Vec<String>,
    pub rows: Children,
}

keys! {
    pub struct Keys {
        /// Created if it is missing.
        directory: Option<PathBuf> = path().required("\"outbox\""),
        /// A template for the file's name.
        name: Option<String> = source(Syntax::Template),
        /// Lets a message replace an earlier one's file.
        overwrite: bool = boolean().or("false"),
        /// Writes XML or JSON as Maximo's FLATFILE handler does. By default the payload is written as it is.
        file_format: Option<&'static str> = word(&["maximo-flat"]),
        /// Between a flat file's cells.
        separator: u8 = separator().or(","),
        /// The fields of a record that a flat file has.
        columns: Option<Vec<String>> = names(),
        /// Each kind of child that gets rows in a flat file, with its columns.
        rows: Option<Children> = children(),
    }
}

pub fn read(table: &Table) -> Option<Directory> {
    let Keys { directory, name, overwrite, file_format, separator, columns, rows } = Keys::of(table);
    if let Some(text) = &name.value {
        let start = template_start(text);
        if text.starts_with('.') || text[..start.unwrap_or(text.len())].contains(['/', '\\']) {
            name.reject("is not a plain file name", "it cannot start with a dot, and folders belong in `directory`");
        } else if start.is_none() && !overwrite.value {
            name.reject("is the same for every message", "add {{ id }} to it, or set overwrite = true");
        }
    }
    if file_format.is_set() {
        columns.require(table, r#"["PONUM", "SITEID"]"#);
    }
    for key in [&*separator, &*columns, &*rows].into_iter().filter(|key| key.is_set() && !file_format.is_set()) {
        key.reject_key("is for flat files", "add file_format = \"maximo-flat\", or remove it");
    }
    let rows = rows.value.unwrap_or_default();
    let flat = columns.value.map(|columns| FlatFile { separator: separator.value, columns, rows });
    flat.iter().for_each(|flat| check_distinct(table, &flat.columns, &flat.rows));
    Some(Directory { path: directory.value?, name: name.value, overwrite: overwrite.value, flat })
}
