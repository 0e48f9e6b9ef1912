//! Parses TOML into a tree in which every key and value knows where it was written.

use std::{
    ops::Range,
    path::{Path, PathBuf},
};

use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use super::hints;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub file: usize,
    pub start: usize,
    pub end: usize,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Problem {
    pub place: Place,
    pub title: String,
    pub hint: String,
}

#[derive(Clone, Default)]
pub struct Node {
    pub name: String,
    pub key: Place,
    pub place: Place,
    pub content: Content,
}

impl Node {
    /// Empty unless the node is a table.
    pub fn children(&self) -> &[Self] {
        match &self.content {
            Content::Table(children) => children,
            _ => &[],
        }
    }

    pub fn find(&self, keys: &[impl AsRef<str>]) -> Option<&Self> {
        keys.iter().try_fold(self, |node, key| node.children().iter().find(|child| child.name == key.as_ref()))
    }
}

#[derive(Clone)]
pub enum Content {
    /// A string, or a number, boolean or date as it was written. Any value may be a string, so all are read as text.
    Text(String),
    List(Vec<Node>),
    Table(Vec<Node>),
}

impl Default for Content {
    fn default() -> Self {
        Self::Table(Vec::new())
    }
}

pub struct SourceFile {
    pub name: String,
    pub folder: PathBuf,
    /// An index into [`Document::layers`].
    pub layer: usize,
    pub text: String,
    /// Where each `Content::Text` is, overridden ones too.
    pub values: Vec<Place>,
}

#[derive(Default)]
pub struct Document {
    pub files: Vec<SourceFile>,
    /// Each file that was named, with those that it includes.
    pub layers: Vec<Node>,
    /// The layers, each overriding those before it.
    pub root: Node,
    pub syntax_errors: Vec<Problem>,
}

impl Document {
    /// As `queues.toml:12`.
    pub fn locate(&self, place: Place) -> String {
        let file = &self.files[place.file];
        format!("{}:{}", file.name, file.text[..place.start].matches('\n').count() + 1)
    }

    /// Adds a file to the layer that is being read, and gives its tree.
    pub fn parse(&mut self, path: &Path, text: String) -> Node {
        let mut parser = Parser { file: self.files.len(), text: &text, values: Vec::new() };
        let (table, mut errors) = DeTable::parse_recoverable(&text);
        let root = parser.node("", 0..0, &Spanned::new(0..0, DeValue::Table(table.into_inner())));

        errors.sort_by_key(|error| error.span().map(|span| span.start));
        let mut line_end = None;
        for error in errors {
            let place = parser.place(error.span().unwrap_or(0..0));
            // A line's later errors follow from its first.
            if line_end.is_none_or(|end| place.start > end) {
                let line = line_around(&text, place.start);
                let hint = hints::for_syntax(error.message(), &text[line.clone()]).into();
                self.syntax_errors.push(Problem { place, title: format!("bad TOML: {}", error.message()), hint });
                line_end = Some(line.end);
            }
        }

        let mut values = parser.values;
        values.sort();
        let absolute = std::path::absolute(path).unwrap_or_else(|_| path.into());
        let folder = absolute.parent().unwrap_or(&absolute).into();
        self.files.push(SourceFile {
            name: path.display().to_string(),
            folder,
            layer: self.layers.len(),
            text,
            values,
        });
        root
    }
}

/// Without its line ending.
pub fn line_around(text: &str, position: usize) -> Range<usize> {
    let start = text[..position].rfind('\n').map_or(0, |newline| newline + 1);
    start..text[position..].find('\n').map_or(text.len(), |newline| position + newline)
}

struct Parser<'a> {
    file: usize,
    text: &'a str,
    values: Vec<Place>,
}

impl Parser<'_> {
    fn place(&self, span: Range<usize>) -> Place {
        let start = self.text.floor_char_boundary(span.start);
        Place { file: self.file, start, end: self.text.ceil_char_boundary(span.end).max(start) }
    }

    fn node(&mut self, name: &str, key: Range<usize>, value: &Spanned<DeValue>) -> Node {
        let place = self.place(value.span());
        let content = match value.get_ref() {
            DeValue::Table(table) => {
                Content::Table(table.iter().map(|(key, value)| self.node(key.get_ref(), key.span(), value)).collect())
            }
            DeValue::Array(items) => Content::List(items.iter().map(|item| self.node("", item.span(), item)).collect()),
            other => {
                self.values.push(place);
                Content::Text(other.as_str().unwrap_or(&self.text[place.start..place.end]).into())
            }
        };
        Node { name: name.into(), key: self.place(key), place, content }
    }
}
