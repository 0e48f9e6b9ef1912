//! Picks the value that names a message's lane.

use super::{Json, Message, json_path::JsonPath, xml_path::XmlPath};
use crate::config;

/// A longer value is cut, which can only put two lanes in one.
const VALUE_LIMIT: usize = 1024;

pub struct Selectors(Vec<Selector>);

enum Selector {
    Header(String),
    Json(JsonPath),
    Xml(XmlPath),
    First(Vec<Selectors>),
}

impl Selectors {
    pub fn compile(selectors: &[config::Selector]) -> Result<Self, String> {
        let compile = |selector: &config::Selector| match selector {
            config::Selector::Header(name) => Ok(Selector::Header(name.clone())),
            config::Selector::Json(path) => JsonPath::parse(path).map(Selector::Json),
            config::Selector::Xml(path) => XmlPath::parse(path).map(Selector::Xml),
            config::Selector::First(all) => {
                all.iter().map(|it| Self::compile(it)).collect::<Result<_, _>>().map(Selector::First)
            }
        };
        selectors.iter().map(compile).collect::<Result<_, _>>().map(Self)
    }

    /// Their values joined by `/`, or why one of them has none. Lanes are stored, so this must never change.
    pub fn value(&self, message: &Message) -> Result<Vec<u8>, String> {
        let mut parts = Vec::new();
        for selector in self.applying_to(message) {
            let part = match selector {
                Selector::Header(name) => header(message, name),
                Selector::First(alternatives) => alternatives.iter().find_map(|it| it.value(message).ok()),
                Selector::Json(path) => {
                    let found = path.first(message.document().json()?)?.filter(|found| found.text() != "null");
                    found.map(|found| found.unquoted()).transpose()?.map(String::into_bytes)
                }
                Selector::Xml(path) => path.first(message.document().xml()?, 0).map(Vec::from),
            };
            parts.push(part.filter(|part| !part.is_empty()).ok_or("a value that order_by names is missing or empty")?);
        }
        let mut value = parts.join(&b'/');
        value.truncate(VALUE_LIMIT);
        Ok(value)
    }

    /// Where there are paths for both JSON and XML, only those for the payload's own format count.
    fn applying_to(&self, message: &Message) -> impl Iterator<Item = &Selector> {
        let has = |kind: fn(&Selector) -> bool| self.0.iter().any(kind);
        let mixed = has(|it| matches!(it, Selector::Json(_))) && has(|it| matches!(it, Selector::Xml(_)));
        let is_json = mixed && message.document().json().is_ok();
        self.0.iter().filter(move |selector| match selector {
            Selector::Json(_) => !mixed || is_json,
            Selector::Xml(_) => !is_json,
            _ => true,
        })
    }

    /// As [`Self::value`], for each record of a message that has several. A selector with one match gives that to all.
    /// If the others differ in their numbers of matches, nothing says which belong together, and there are no values.
    pub fn each_value(&self, message: &Message) -> Vec<Vec<u8>> {
        let matches = |selector: &Selector| -> Option<Vec<Vec<u8>>> {
            Some(match selector {
                Selector::Header(name) => vec![header(message, name)?],
                Selector::First(all) => all.iter().map(|it| it.each_value(message)).find(|found| !found.is_empty())?,
                Selector::Json(path) => {
                    let text =
                        |found: &Json| found.unquoted().ok().filter(|_| found.text() != "null").unwrap_or_default();
                    path.all(message.document().json().ok()?).ok()?.into_iter().map(|it| text(it).into()).collect()
                }
                Selector::Xml(path) => {
                    let xml = message.document().xml().ok()?;
                    path.elements(xml, 0).into_iter().filter_map(|it| path.value(xml, it)).map(Vec::from).collect()
                }
            })
        };
        let columns: Vec<_> = self.applying_to(message).map(matches).collect::<Option<_>>().unwrap_or_default();
        let count = columns.iter().map(Vec::len).max().unwrap_or(0);
        if columns.iter().any(|column| column.len() != 1 && column.len() != count) {
            return Vec::new();
        }
        let records = (0..count).map(|at| Vec::from_iter(columns.iter().map(|column| &*column[at % column.len()])));
        records.filter(|parts| parts.iter().all(|part| !part.is_empty())).map(|parts| parts.join(&b'/')).collect()
    }
}

/// An envelope says in its fields what a raw record says in these two headers.
fn header(message: &Message, name: &str) -> Option<Vec<u8>> {
    let fields = [("system", &message.system), ("interface", &message.interface)];
    let field = || fields.into_iter().find(|(field, _)| name.eq_ignore_ascii_case(field))?.1.clone();
    message.record.header(name).map(|value| value.to_vec()).or_else(|| field().map(String::into_bytes))
}
