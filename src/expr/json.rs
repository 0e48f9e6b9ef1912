//! A JSON document whose values keep their own text. A level is split into its members when it is first asked for.

use std::{
    fmt,
    ops::Range,
    sync::{Arc, OnceLock},
};

use indexmap::IndexMap;
use serde_json::value::RawValue;

use super::DEEPEST;

#[derive(Clone)]
pub struct Json(Arc<Node>);

struct Node {
    document: Arc<str>,
    range: Range<usize>,
    members: OnceLock<Result<Members, String>>,
}

pub enum Members {
    /// Of two members with one name, the last counts.
    Object(IndexMap<String, Json>),
    Array(Vec<Json>),
    None,
}

impl Json {
    pub fn parse(text: &str) -> Result<Self, String> {
        let document: Arc<str> = text.into();
        let root: &RawValue = serde_json::from_str(&document).map_err(|error| error.to_string())?;
        if is_too_deep(root.get()) {
            return Err(format!("it nests more than {DEEPEST} deep"));
        }
        Ok(Self::within(&document, root))
    }

    fn within(document: &Arc<str>, value: &RawValue) -> Self {
        let start = value.get().as_ptr().addr() - document.as_ptr().addr();
        let range = start..start + value.get().len();
        Self(Arc::new(Node { document: document.clone(), range, members: OnceLock::new() }))
    }

    /// As it was written.
    pub fn text(&self) -> &str {
        &self.0.document[self.0.range.clone()]
    }

    /// Where it is in the text that was parsed.
    pub fn range(&self) -> Range<usize> {
        self.0.range.clone()
    }

    /// Where the value starts, in bytes, if `root` is its document.
    pub fn start_in(&self, root: &Self) -> Option<usize> {
        Arc::ptr_eq(&self.0.document, &root.0.document).then_some(self.0.range.start)
    }

    /// A string's content, or any other value's own text.
    pub fn unquoted(&self) -> Result<String, String> {
        match self.text() {
            text if text.starts_with('"') => serde_json::from_str(text).map_err(damaged),
            text => Ok(text.into()),
        }
    }

    pub fn members(&self) -> Result<&Members, String> {
        let child = |value| Self::within(&self.0.document, value);
        let split = || match self.text() {
            text if text.starts_with('{') => {
                let members: IndexMap<String, &RawValue> = serde_json::from_str(text).map_err(damaged)?;
                Ok(Members::Object(members.into_iter().map(|(name, value)| (name, child(value))).collect()))
            }
            text if text.starts_with('[') => {
                let items: Vec<&RawValue> = serde_json::from_str(text).map_err(damaged)?;
                Ok(Members::Array(items.into_iter().map(child).collect()))
            }
            _ => Ok(Members::None),
        };
        self.0.members.get_or_init(split).as_ref().map_err(String::clone)
    }
}

impl Members {
    pub fn named(&self, name: &str) -> Option<&Json> {
        if let Self::Object(members) = self { members.get(name) } else { None }
    }

    pub fn values(&self) -> impl Iterator<Item = &Json> {
        let (members, items) = match self {
            Self::Object(members) => (Some(members.values()), &[][..]),
            Self::Array(items) => (None, &items[..]),
            Self::None => (None, &[][..]),
        };
        members.into_iter().flatten().chain(items)
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text())
    }
}

/// The first pass checks the syntax but not the escapes.
fn damaged(error: serde_json::Error) -> String {
    format!("a JSON string is damaged: {error}")
}

/// Follows JSON text byte by byte, to tell what is inside a string.
#[derive(Default)]
pub struct Quoting {
    pub inside: bool,
    escaped: bool,
}

impl Quoting {
    pub fn step(&mut self, byte: u8) {
        self.inside ^= byte == b'"' && !self.escaped;
        self.escaped = byte == b'\\' && !self.escaped;
    }
}

fn is_too_deep(valid: &str) -> bool {
    // Counting the brackets is far quicker, and settles it for most payloads.
    if memchr::memchr2_iter(b'{', b'[', valid.as_bytes()).nth(DEEPEST).is_none() {
        return false;
    }
    let (mut quoting, mut depth) = (Quoting::default(), 0);
    valid.bytes().any(|byte| {
        quoting.step(byte);
        match byte {
            b'{' | b'[' if !quoting.inside => depth += 1,
            b'}' | b']' if !quoting.inside => depth -= 1,
            _ => {}
        }
        depth > DEEPEST
    })
}
