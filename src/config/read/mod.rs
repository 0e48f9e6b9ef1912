//! The toolkit that sections read their keys with. It notes a mistake and carries on, so that one pass finds all.
//!
//! A value from a file is hidden in an error unless it was read as an ordinary one. A secret under a misspelt
//! key, or on a line that does not parse, is therefore hidden without anyone having to recognise it.

mod document;
mod expand;
mod file;
mod hints;
mod problems;
mod snippet;
mod table;
mod units;
mod value;

use std::{
    cell::RefCell,
    collections::BTreeMap,
    ffi::OsString,
    path::{Path, PathBuf},
};

use self::{
    document::{Document, Place},
    problems::Problem,
};
pub use self::{
    file::{read_bytes, read_text},
    hints::{did_you_mean, looks_secret},
    problems::Problems,
    table::Table,
    units::*,
    value::{Value, is_name_character},
};
use super::Secrets;

pub type Environment<'a> = &'a dyn Fn(&str) -> Option<OsString>;

/// A language that a value may be written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    Template,
    Expression,
    ReplyExpression,
    JsonPath,
    XmlPath,
    Schema,
    AvroSchema,
}

/// Says what is wrong with a source. It is passed in because the languages belong to a higher layer.
pub type Check = fn(Syntax, &str) -> Result<(), String>;

pub struct Reader<'a> {
    check: Check,
    document: Document,
    environment: Environment<'a>,
    problems: RefCell<Vec<Problem>>,
    secrets: RefCell<Secrets>,
    /// The values that an error may show, each with what it expands to if that may be shown too.
    shown: RefCell<BTreeMap<Place, Option<String>>>,
    /// Every key that a section asked for, with the words that it offered.
    #[cfg(test)]
    pub accepted: RefCell<BTreeMap<String, String>>,
}

impl<'a> Reader<'a> {
    pub fn open(files: &[PathBuf], environment: Environment<'a>, check: Check) -> Result<Self, Problems> {
        Ok(Self {
            check,
            document: Document::open(files)?,
            environment,
            problems: RefCell::default(),
            secrets: RefCell::default(),
            shown: RefCell::default(),
            #[cfg(test)]
            accepted: RefCell::default(),
        })
    }

    /// `read` gives `None` only after a mistake has been noted.
    pub fn read<T>(&self, read: impl FnOnce(&Table) -> Option<T>) -> Result<(T, Secrets), Problems> {
        let result = Value::root(self).table(read);
        // What was salvaged from a file with bad syntax tells which values are ordinary, but its mistakes are noise.
        let syntax = &self.document.syntax_errors;
        let problems = if syntax.is_empty() { self.problems.take() } else { syntax.clone() };
        match result {
            Some(result) if problems.is_empty() => Ok((result, self.secrets.take())),
            _ => Err(Problems::render(problems, &self.document, &self.shown.borrow(), &self.secrets.borrow())),
        }
    }

    fn folder(&self, place: Place) -> &Path {
        &self.document.files[place.file].folder
    }
}
