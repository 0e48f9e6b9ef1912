//! Which record each union of records holds. The JSON does not say, so headers do.

use std::fmt::Write as _;

use indexmap::IndexMap;

use crate::model::{AVRO_BRANCHES, AVRO_TYPE, Header, Record};

/// Of the header's value. Servers commonly refuse a header line of 8 KiB.
const HEADER_LIMIT: usize = 2048;
/// Stands where no more paths fit.
const TRUNCATED: &str = "truncated";

/// The full name of the branch at each JSON path.
#[derive(Clone, Debug, Default)]
pub struct Branches(IndexMap<String, String>);

impl Branches {
    /// Those that a record's headers ask for.
    pub fn of(record: &Record) -> Self {
        let listed = record.header(AVRO_BRANCHES).and_then(|json| serde_json::from_slice(json).ok());
        let mut branches = Self(listed.unwrap_or_default());
        branches.0.extend(record.header(AVRO_TYPE).map(|name| ("$".into(), String::from_utf8_lossy(name).into())));
        branches
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn at(&self, path: &Path) -> Option<&str> {
        self.0.get(&path.0).map(String::as_str)
    }

    pub fn note(&mut self, path: &Path, name: &str) {
        if self.0.contains_key(TRUNCATED) {
            return;
        }
        let size = |(path, name): (&String, &String)| path.len() + name.len() + r#""":"","#.len();
        let fits = self.0.iter().map(size).sum::<usize>() + path.0.len() + name.len() <= HEADER_LIMIT;
        let (path, name) = if fits { (&*path.0, name) } else { (TRUNCATED, "true") };
        self.0.insert(path.into(), name.into());
    }

    pub fn headers(&self) -> Vec<Header> {
        let root = self.0.get("$").map(|name| Header::new(AVRO_TYPE, name.clone()));
        let all = (!self.is_empty()).then(|| Header::new(AVRO_BRANCHES, serde_json::json!(self.0).to_string()));
        root.into_iter().chain(all).collect()
    }
}

/// The JSON path of the value that is being converted. One that is not followed stays empty, and costs nothing.
pub struct Path(String);

impl Path {
    pub fn root(is_followed: bool) -> Self {
        Self(if is_followed { "$".into() } else { String::new() })
    }

    /// Gives what [`Self::leave`] needs.
    pub fn enter_member(&mut self, name: &str) -> usize {
        let outer = self.0.len();
        if outer > 0 {
            let is_plain = name.starts_with(|c: char| !c.is_ascii_digit())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            let _ = if is_plain { write!(self.0, ".{name}") } else { write!(self.0, "[{}]", serde_json::json!(name)) };
        }
        outer
    }

    pub fn enter_item(&mut self, index: usize) -> usize {
        let outer = self.0.len();
        if outer > 0 {
            let _ = write!(self.0, "[{index}]");
        }
        outer
    }

    pub fn leave(&mut self, outer: usize) {
        self.0.truncate(outer);
    }
}
