//! What JSON and XML have in common for a correction: paths that lead to values.

use super::{
    charset::Charset,
    json,
    leaf::{Leaf, Splice},
    xml::{self, XmlDocument},
};
use crate::{
    expr::{Json, JsonPath, XmlPath},
    model::Literal,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Json,
    Xml,
}

#[derive(Debug)]
pub enum Path {
    Json(JsonPath),
    Xml(XmlPath),
}

pub enum Document<'a> {
    Json(&'a str, Json),
    Xml(XmlDocument<'a>),
}

impl Format {
    /// What the text seems to be, by its first character.
    pub fn of(text: &str) -> Option<Self> {
        match text.trim_start().as_bytes().first()? {
            b'{' | b'[' => Some(Self::Json),
            b'<' => Some(Self::Xml),
            _ => None,
        }
    }

    pub fn has_markup(self, text: &str) -> bool {
        if self == Self::Json { json::has_markup(text) } else { xml::has_markup(text) }
    }
}

impl Path {
    pub fn parse(format: Format, path: &str) -> Result<Self, String> {
        let parsed = match format {
            Format::Json => JsonPath::parse(path).map(Self::Json),
            Format::Xml => XmlPath::parse(path).map(Self::Xml),
        };
        parsed.map_err(|cause| format!("{} is not a path: {cause}", Literal::from(path)))
    }

    pub fn format(&self) -> Format {
        if let Self::Json(_) = self { Format::Json } else { Format::Xml }
    }
}

impl<'a> Document<'a> {
    pub fn parse(format: Format, text: &'a str) -> Result<Self, String> {
        let (name, parsed) = match format {
            Format::Json => ("JSON", Json::parse(text).map(|root| Self::Json(text, root))),
            Format::Xml => ("XML", XmlDocument::parse(text).map(Self::Xml)),
        };
        parsed.map_err(|cause| format!("the payload cannot be read as {name}: {cause}"))
    }

    /// `None` unless the text is JSON or XML.
    pub fn detect(text: &'a str) -> Option<Self> {
        Self::parse(Format::of(text)?, text).ok()
    }

    /// `None` stands for a match that holds other values. A path of the other format matches nothing.
    pub fn matches(&self, path: &Path) -> Result<Vec<Option<Leaf>>, String> {
        Ok(match (self, path) {
            (Self::Json(text, root), Path::Json(path)) => {
                path.all(root)?.into_iter().map(|value| json::leaf(text, value.range())).collect()
            }
            (Self::Xml(document), Path::Xml(path)) if path.names_attribute() => {
                let of_element = |element: usize| {
                    let all = document.attributes(element).into_iter().zip(&document.xml.elements[element].attributes);
                    all.filter(|(_, (name, _))| path.ends_at(name)).map(|(leaf, _)| Some(leaf))
                };
                path.elements(&document.xml, 0)
                    .into_iter()
                    .filter(|element| *element > 0)
                    .flat_map(of_element)
                    .collect()
            }
            (Self::Xml(document), Path::Xml(path)) => {
                path.elements(&document.xml, 0).into_iter().map(|element| document.content(element)).collect()
            }
            _ => Vec::new(),
        })
    }

    pub fn leaves(&self) -> Box<dyn Iterator<Item = Leaf> + '_> {
        match self {
            Self::Json(text, _) => Box::new(json::leaves(text)),
            Self::Xml(document) => Box::new(document.leaves()),
        }
    }

    /// No splices if the leaf has that value already.
    pub fn set(&self, leaf: &Leaf, value: &Literal, charset: Charset) -> Result<Vec<Splice>, String> {
        match self {
            Self::Json(..) => json::set(leaf, value, charset),
            Self::Xml(document) => document.set(leaf, value, charset),
        }
    }

    /// Whether they mean the same.
    pub fn same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Json(_, left), Self::Json(_, right)) => json::same(left, right),
            (Self::Xml(left), Self::Xml(right)) => left.same(right),
            _ => false,
        }
    }
}
