//! JSONPath as RFC 9535 defines it. The crates for it compare numbers as floats; this keeps them exact.

mod parse;
mod query;
mod search;

use std::ops::ControlFlow;

pub use self::parse::MOST_SEGMENTS;
use self::{query::Segment, search::Search};
use super::json::Json;

const MOST_MATCHES: usize = 1_000_000;

#[derive(Debug)]
pub struct JsonPath(Vec<Segment>);

impl JsonPath {
    pub fn parse(path: &str) -> Result<Self, String> {
        parse::path(path).map(Self)
    }

    /// Lanes are stored, so which match is the first must never change.
    pub fn first<'a>(&self, root: &'a Json) -> Result<Option<&'a Json>, String> {
        Search::new(root).first(&self.0, root)
    }

    pub fn all<'a>(&self, root: &'a Json) -> Result<Vec<&'a Json>, String> {
        let mut found = Vec::new();
        let ended = Search::new(root).walk(&self.0, root, &mut |value| {
            found.push(value);
            if found.len() > MOST_MATCHES { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        if ended.is_break() { Err(format!("a JSON path has more than {MOST_MATCHES} matches")) } else { Ok(found) }
    }
}
