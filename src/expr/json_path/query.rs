//! A parsed JSON path. Only what RFC 9535 calls well-typed can be built.

use regex::{Regex, RegexBuilder};

use crate::expr::json::Json;

#[derive(Debug)]
pub struct Segment {
    /// It follows `..`.
    pub descends: bool,
    pub selectors: Vec<Selector>,
}

#[derive(Debug)]
pub enum Selector {
    Name(String),
    /// A negative one counts from the end.
    Index(i64),
    Any,
    Slice {
        start: Option<i64>,
        end: Option<i64>,
        step: i64,
    },
    Filter(Condition),
}

/// A path inside a filter.
#[derive(Debug)]
pub struct Query {
    pub is_from_root: bool,
    pub segments: Vec<Segment>,
}

#[derive(Debug)]
pub enum Condition {
    Any(Vec<Condition>),
    All(Vec<Condition>),
    Not(Box<Condition>),
    Exists(Query),
    Equal(Term, Term),
    Less { left: Term, right: Term, or_equal: bool },
    Matches { text: Term, pattern: Pattern },
}

#[derive(Debug)]
pub enum Term {
    Literal(Json),
    /// Its match, if it has exactly one.
    Only(Query),
    Length(Box<Term>),
    Count(Query),
}

#[derive(Debug)]
pub enum Pattern {
    /// `None` is not a regular expression, and so matches nothing.
    Literal(Option<Regex>),
    InPayload {
        term: Term,
        is_whole: bool,
    },
}

/// Compiles an I-Regexp (RFC 9485).
pub fn regex(pattern: &str, is_whole: bool) -> Result<Option<Regex>, String> {
    let (mut translated, mut characters, mut in_class) = (String::new(), pattern.chars(), false);
    while let Some(character) = characters.next() {
        match character {
            '\\' => translated.extend([character].into_iter().chain(characters.next())),
            '.' if !in_class => translated += r"[^\n\r]",
            // Doubled, these are operators on classes for the regex crate.
            '&' | '~' if in_class => translated.extend(['\\', character]),
            _ => {
                in_class = character == '[' || in_class && character != ']';
                translated.push(character);
            }
        }
    }
    let build = |pattern: &str| match RegexBuilder::new(pattern).size_limit(1 << 20).build() {
        Err(regex::Error::CompiledTooBig(_)) => Err("a JSON path's regular expression is too large".to_owned()),
        built => Ok(built.ok()),
    };
    match build(&translated)? {
        Some(_) if is_whole => build(&format!("^(?:{translated})$")),
        built => Ok(built),
    }
}
