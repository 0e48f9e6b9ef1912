//! What all the values of one load share, and what is noted while they are read.

use std::{cell::RefCell, collections::BTreeMap};

use super::{
    document::{Document, Place, Problem},
    expand::Environment,
    files::Disk,
    secrets::Secrets,
};

/// A language that a value may be written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    Template,
    /// That of a template's output.
    ContentType,
    Expression,
    ReplyExpression,
    /// One that is evaluated for each item of a list.
    ItemExpression,
    JsonPath,
    XmlPath,
    /// An XML path that does not end at an attribute.
    XmlElements,
    Schema,
    RegistrySchema(SchemaLanguage),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SchemaLanguage {
    Avro,
    Protobuf,
    Json,
}

/// Says what is wrong with a source. It is passed in because the languages belong to a higher layer.
pub type Check = fn(Syntax, &str) -> Result<(), String>;

pub struct Context<'a> {
    pub check: Check,
    pub document: &'a Document,
    pub environment: Environment<'a>,
    pub disk: &'a Disk<'a>,
    pub notes: RefCell<Notes>,
}

#[derive(Default)]
pub struct Notes {
    pub problems: Vec<Problem>,
    pub warnings: Vec<Problem>,
    pub secrets: Secrets,
    /// The values that an error may show, each with what it expands to if that may be shown too.
    pub shown: BTreeMap<Place, Option<String>>,
    pub readings: BTreeMap<Place, Reading>,
}

/// All that one value contributed to the settings.
#[derive(Default)]
pub struct Reading {
    /// Expanded.
    pub text: String,
    /// The text of the template or schema that the value names.
    pub file: String,
    /// What may rightly differ between nodes: an absolute path, and a hash of the certificate or key there.
    pub on_node: Vec<u8>,
}
