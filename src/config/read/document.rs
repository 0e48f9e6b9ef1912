//! Parses the files and layers them into one tree, in which every key and value knows where it was written.

use std::{
    ops::Range,
    path::{Path, PathBuf},
};

use config::{ConfigError, Map, Source, ValueKind};
use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use super::{
    file::read_text,
    hints,
    problems::{Problem, Problems},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub file: usize,
    pub start: usize,
    pub end: usize,
}

#[derive(Clone, Default)]
pub struct Node {
    pub name: String,
    pub key: Place,
    pub place: Place,
    pub content: Content,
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
    pub text: String,
    /// Where each `Content::Text` is, overridden ones too.
    pub values: Vec<Place>,
}

#[derive(Default)]
pub struct Document {
    pub files: Vec<SourceFile>,
    pub root: Node,
    pub syntax_errors: Vec<Problem>,
}

impl Document {
    pub fn open(paths: &[PathBuf]) -> Result<Self, Problems> {
        let mut document = Self::default();
        let mut roots = Vec::new();
        let mut unreadable = Vec::new();
        for path in paths {
            match read_text(path) {
                Ok(text) => roots.push(document.parse(path, text)),
                Err(cause) => unreadable.push(format!("cannot read {}: {cause}", path.display())),
            }
        }
        if roots.is_empty() || !unreadable.is_empty() {
            return Err(Problems::of_files(unreadable));
        }
        document.root = layer(&roots).map_err(|error| Problems::of_files(vec![error.to_string()]))?;
        Ok(document)
    }

    fn parse(&mut self, path: &Path, text: String) -> Node {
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
        self.files.push(SourceFile { name: path.display().to_string(), folder, text, values });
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

/// One file as the `config` crate sees it. That crate keeps no positions, so it is handed the shape of the tree with
/// a number for each node. It also splits top-level keys at dots, so everything sits under one key.
#[derive(Clone, Debug)]
struct Layer(config::Value);

const ROOT: &str = "root";
/// Holds a table's own number. The keys of its children start with a dot.
const ITSELF: &str = "itself";

impl Source for Layer {
    fn clone_into_box(&self) -> Box<dyn Source + Send + Sync> {
        Box::new(self.clone())
    }

    fn collect(&self) -> Result<Map<String, config::Value>, ConfigError> {
        Ok(Map::from_iter([(ROOT.into(), self.0.clone())]))
    }
}

fn layer(roots: &[Node]) -> Result<Node, ConfigError> {
    let mut nodes = Vec::new();
    let layers = roots.iter().map(|root| Layer(number(root, &mut nodes)));
    let merged = layers.fold(config::Config::builder(), |builder, layer| builder.add_source(layer)).build()?;
    restore(merged.cache.into_table()?.swap_remove(ROOT).unwrap_or_default(), &nodes)
}

fn number<'a>(node: &'a Node, nodes: &mut Vec<&'a Node>) -> config::Value {
    let own = config::Value::from(nodes.len() as u64);
    nodes.push(node);
    let Content::Table(children) = &node.content else { return own };
    let children = children.iter().map(|child| (format!(".{}", child.name), number(child, nodes)));
    children.chain([(ITSELF.into(), own)]).collect::<Map<_, _>>().into()
}

fn restore(value: config::Value, nodes: &[&Node]) -> Result<Node, ConfigError> {
    let ValueKind::Table(mut table) = value.kind else { return Ok(nodes[value.into_uint()? as usize].clone()) };
    let own = nodes[table.shift_remove(ITSELF).unwrap_or_default().into_uint()? as usize];
    let children = table.into_values().map(|child| restore(child, nodes)).collect::<Result<_, _>>()?;
    Ok(Node { name: own.name.clone(), key: own.key, place: own.place, content: Content::Table(children) })
}
