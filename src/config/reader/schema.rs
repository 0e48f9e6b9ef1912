//! The JSON Schema for editors, made from the declarations that the keys are read by.
//!
//! It never refuses what the reader accepts. So no key is required, since another file may set it, and a table with a
//! `type` takes the keys of all its types.

use serde_json::{Map, Value as Json, json};

pub type Declarations = fn() -> Vec<Declaration>;

pub struct Declaration {
    pub name: &'static str,
    pub description: &'static str,
    pub shape: Shape,
    /// As it would be written.
    pub default: Option<&'static str>,
}

/// What may be written for a key.
pub enum Shape {
    Text,
    /// Text such as these.
    Like(&'static [&'static str]),
    Number(u64, u64),
    Size,
    Boolean,
    Choice(Vec<&'static str>),
    /// A choice that brings further keys to its table.
    Type(Vec<(&'static str, Declarations)>),
    List(Box<Shape>),
    Table(Declarations),
    /// A list of tables.
    Tables(Declarations),
    /// A table whose keys the user chooses.
    Named(Box<Shape>),
    Either(Vec<Shape>),
    Any,
}

impl Shape {
    pub fn list(self) -> Self {
        Self::List(self.into())
    }

    pub fn named(self) -> Self {
        Self::Named(self.into())
    }
}

pub fn json_schema(shape: &Shape) -> Json {
    let either = |forms: Vec<Json>| json!({ "anyOf": forms });
    let choice = |words: &[&str]| either(vec![json!({ "enum": words }), spelling(words)]);
    match shape {
        Shape::Text => json!({ "type": ["string", "number", "boolean"] }),
        Shape::Like(examples) => json!({ "type": "string", "examples": examples }),
        Shape::Number(least, most) => json!({ "type": ["integer", "string"], "minimum": least, "maximum": most }),
        Shape::Size => json!({ "type": ["integer", "string"], "minimum": 0, "examples": ["512KiB", "10MiB", "1GiB"] }),
        Shape::Boolean => either(vec![json!({ "enum": [true, false] }), spelling(&["true", "false"])]),
        Shape::Choice(words) => choice(words),
        Shape::Type(types) => choice(&types.iter().map(|(word, _)| *word).collect::<Vec<_>>()),
        // A list may be written as one value, or as a string with commas.
        Shape::List(item) => {
            either(vec![json!({ "type": "array", "items": json_schema(item) }), json_schema(&Shape::Text)])
        }
        Shape::Table(declarations) => {
            let mut properties = Map::new();
            add_properties(&mut properties, *declarations, None);
            json!({ "type": "object", "properties": properties, "additionalProperties": false })
        }
        Shape::Tables(declarations) => json!({ "type": "array", "items": json_schema(&Shape::Table(*declarations)) }),
        Shape::Named(each) => json!({ "type": "object", "additionalProperties": json_schema(each) }),
        Shape::Either(forms) => either(forms.iter().map(json_schema).collect()),
        Shape::Any => json!({}),
    }
}

fn add_properties(properties: &mut Map<String, Json>, declarations: Declarations, of_type: Option<&str>) {
    for Declaration { name, description, shape, default } in declarations() {
        let mut schema = json_schema(&shape);
        let description = of_type.map(|word| format!("{word}: ")).unwrap_or_default() + description.trim();
        if let Some(text) = default {
            let is_bare = matches!(shape, Shape::Number(..) | Shape::Boolean);
            schema["default"] = text.parse().ok().filter(|_| is_bare).unwrap_or_else(|| Json::from(text));
        }
        let merged = match properties.shift_remove(name) {
            None => (schema, description),
            Some(mut earlier) => {
                let said = earlier.as_object_mut().and_then(|keys| keys.shift_remove("description"));
                let said = format!("{}\n{description}", said.as_ref().and_then(Json::as_str).unwrap_or_default());
                (if earlier == schema { schema } else { json!({ "anyOf": [earlier, schema] }) }, said)
            }
        };
        let (mut schema, description) = merged;
        schema["description"] = description.into();
        properties.insert(name.into(), schema);
        if let Shape::Type(types) = shape {
            types.into_iter().for_each(|(word, declarations)| add_properties(properties, declarations, Some(word)));
        }
    }
}

/// One of `words` in any letter case, for which a schema's patterns have no flag, or a `${…}`.
fn spelling(words: &[&str]) -> Json {
    let any_case = |c: char| match c.is_ascii_alphabetic() {
        true => format!("[{}{}]", c.to_ascii_lowercase(), c.to_ascii_uppercase()),
        false => c.into(),
    };
    let words: Vec<String> = words.iter().map(|word| word.chars().map(any_case).collect()).collect();
    json!({ "type": "string", "pattern": format!(r"^\s*({})\s*$|\$\{{", words.join("|")) })
}
