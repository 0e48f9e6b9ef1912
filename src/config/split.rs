//! `split`, which makes a message of each record in a larger one.

use super::reader::{Kind, Syntax, Table, keys, kinds::*};

/// It has at least one path. The payload's own format decides between two.
#[derive(Clone, Debug)]
pub struct Split {
    pub json: Option<String>,
    pub xml: Option<String>,
}

impl Split {
    /// A path that starts with `$` is for JSON, and any other for XML.
    pub fn at(path: &str) -> Self {
        let is_json = path.trim_start().starts_with('$');
        Self { json: is_json.then(|| path.trim().into()), xml: (!is_json).then(|| path.into()) }
    }
}

keys! {
    struct Keys {
        /// A JSON path to the records, such as $.orders[*]
        json: Option<String> = source(Syntax::JsonPath),
        /// An XML path to the records, such as //WORKORDER
        xml: Option<String> = source(Syntax::XmlElements),
    }
}

pub fn split() -> Kind<Option<Split>> {
    table(Keys::declarations, read)
}

fn read(table: &Table) -> Option<Split> {
    let Keys { json, xml } = Keys::of(table);
    if !json.is_set() && !xml.is_set() {
        table.reject("needs a path", r#"write { xml = "//WORKORDER" } or { json = "$.orders[*]" }"#);
    }
    (json.value.is_some() || xml.value.is_some()).then_some(Split { json: json.value, xml: xml.value })
}
