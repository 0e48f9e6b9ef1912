//! An end point with `type = "file"`.

use std::path::PathBuf;

use crate::config::{
    credentials::template_start,
    reader::{Syntax, Table, keys, kinds::*},
};

#[derive(Debug)]
pub struct Directory {
    pub path: PathBuf,
    pub name: Option<String>,
    pub overwrite: bool,
}

keys! {
    pub struct Keys {
        /// Created if it is missing.
        directory: Option<PathBuf> = path().required("\"outbox\""),
        /// A template for the file's name.
        name: Option<String> = source(Syntax::Template),
        /// Lets a message replace an earlier one's file.
        overwrite: bool = boolean().or("false"),
    }
}

pub fn read(table: &Table) -> Option<Directory> {
    let Keys { directory, name, overwrite } = Keys::of(table);
    if let Some(text) = &name.value {
        let start = template_start(text);
        if text.starts_with('.') || text[..start.unwrap_or(text.len())].contains(['/', '\\']) {
            name.reject("is not a plain file name", "it cannot start with a dot, and folders belong in `directory`");
        } else if start.is_none() && !overwrite.value {
            name.reject("is the same for every message", "add {{ id }} to it, or set overwrite = true");
        }
    }
    Some(Directory { path: directory.value?, name: name.value, overwrite: overwrite.value })
}
