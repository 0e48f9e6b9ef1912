//! One change of a correction, and the fields of a payload that a change can name. Numbers keep their spelling.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::value::RawValue;
use utoipa::{
    PartialSchema, ToSchema,
    openapi::{ObjectBuilder, RefOr, Schema, Type, schema::SchemaType},
};

const FORMS: &str = r#"a change is {"json": PATH, "set": VALUE} or {"xml": PATH, "set": VALUE}, each with an optional "was", or {"replace": OLD, "with": NEW}"#;

/// A JSON string, number, boolean or null. It can be deserialized only straight from JSON text.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Literal {
    Null,
    Boolean(bool),
    /// As JSON spells it.
    Number(String),
    Text(String),
}

/// Everything in XML is text, but for an element with `xsi:nil`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ValueKind {
    Null,
    Boolean,
    Number,
    Text,
}

/// Sets every value at a JSON or XML path, or replaces text. With `was`, only the values that are that are set.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(untagged, try_from = "ChangeKeys")]
pub enum Change {
    Json {
        #[serde(rename = "json")]
        path: String,
        set: Literal,
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(nullable = false)]
        was: Option<Literal>,
    },
    Xml {
        #[serde(rename = "xml")]
        path: String,
        set: Literal,
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(nullable = false)]
        was: Option<Literal>,
    },
    Replace {
        #[serde(rename = "replace")]
        old: String,
        with: String,
    },
}

/// A single value of a JSON or XML payload.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Field {
    /// Names this value alone, as `$.lines[2].site` does.
    pub path: String,
    /// Names it in every item of a list, as `$.lines[*].site` does.
    pub general_path: String,
    /// Text without its quotes and escapes, or else as JSON spells it.
    pub value: String,
    pub kind: ValueKind,
    /// From 1.
    pub line: usize,
    /// In characters, from 1.
    pub column: usize,
    /// Where the payload's text spells it, in UTF-16 code units.
    pub start: usize,
    pub end: usize,
}

impl Literal {
    pub fn from_json(json: &str) -> Result<Self, String> {
        let not_one = || "a value must be a JSON string, a number, true, false or null".to_owned();
        match serde_json::from_str::<&RawValue>(json).map_err(|_| not_one())?.get() {
            "null" => Ok(Self::Null),
            "true" => Ok(Self::Boolean(true)),
            "false" => Ok(Self::Boolean(false)),
            text if text.starts_with(['{', '[']) => Err(not_one()),
            text if text.starts_with('"') => serde_json::from_str(text).map(Self::Text).map_err(|it| it.to_string()),
            number => Ok(Self::Number(number.into())),
        }
    }

    /// `text` is what [`Self::text`] gives.
    pub fn of_kind(kind: ValueKind, text: &str) -> Self {
        match kind {
            ValueKind::Null => Self::Null,
            ValueKind::Boolean => Self::Boolean(text == "true"),
            ValueKind::Number => Self::Number(text.into()),
            ValueKind::Text => Self::Text(text.into()),
        }
    }

    pub fn kind(&self) -> ValueKind {
        match self {
            Self::Null => ValueKind::Null,
            Self::Boolean(_) => ValueKind::Boolean,
            Self::Number(_) => ValueKind::Number,
            Self::Text(_) => ValueKind::Text,
        }
    }

    /// Text as it is, and any other value as JSON spells it.
    pub fn text(&self) -> &str {
        match self {
            Self::Null => "null",
            Self::Boolean(true) => "true",
            Self::Boolean(false) => "false",
            Self::Number(text) | Self::Text(text) => text,
        }
    }
}

impl From<&str> for Literal {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Literal {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

/// As JSON.
impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Text(text) => serde_json::Value::from(&**text).fmt(f),
            other => f.write_str(other.text()),
        }
    }
}

impl Serialize for Literal {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_unit(),
            Self::Boolean(boolean) => serializer.serialize_bool(*boolean),
            Self::Number(json) => {
                RawValue::from_string(json.clone()).map_err(ser::Error::custom)?.serialize(serializer)
            }
            Self::Text(text) => serializer.serialize_str(text),
        }
    }
}

impl<'de> Deserialize<'de> for Literal {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_json(Box::<RawValue>::deserialize(deserializer)?.get()).map_err(de::Error::custom)
    }
}

impl PartialSchema for Literal {
    fn schema() -> RefOr<Schema> {
        let types = SchemaType::from_iter([Type::String, Type::Number, Type::Boolean, Type::Null]);
        let description = "A value takes the type of the one that it replaces, unless either is null.";
        ObjectBuilder::new().schema_type(types).description(Some(description)).into()
    }
}

impl ToSchema for Literal {}

impl Change {
    /// A path that starts with `$` is JSON's, and any other is XML's.
    pub fn set(path: &str, value: impl Into<Literal>, was: Option<Literal>) -> Self {
        let (path, set) = (path.trim().to_owned(), value.into());
        if path.starts_with('$') { Self::Json { path, set, was } } else { Self::Xml { path, set, was } }
    }

    /// Splits `PATH=VALUE` at the first `=` that is not part of the path.
    pub fn split_assignment(argument: &str) -> Result<(&str, &str), String> {
        split_after_path(argument, '=').filter(|(path, _)| !path.trim().is_empty()).ok_or_else(|| {
            "write PATH=VALUE with all of the path's brackets closed, such as '$.siteid=BEDFORD' or '//SITEID=BEDFORD'"
                .into()
        })
    }
}

/// Splits at the first `separator` outside a path's brackets, namespaces and quotes.
pub fn split_after_path(text: &str, separator: char) -> Option<(&str, &str)> {
    let has_escapes = text.trim_start().starts_with('$');
    let (mut depth, mut closer, mut is_escaped) = (0_usize, None, false);
    for (at, character) in text.char_indices() {
        match (character, closer) {
            _ if std::mem::take(&mut is_escaped) => {}
            ('\\', Some(_)) => is_escaped = has_escapes,
            (_, Some(end)) => closer = (character != end).then_some(end),
            ('\'' | '"', None) if depth > 0 => closer = Some(character),
            ('{', None) if !has_escapes => closer = Some('}'),
            ('[', None) => depth += 1,
            (']', None) => depth = depth.saturating_sub(1),
            _ if character == separator && depth == 0 => {
                return Some((&text[..at], &text[at + separator.len_utf8()..]));
            }
            _ => {}
        }
    }
    None
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Json { path, set, was } | Self::Xml { path, set, was } => {
                write!(f, "set {path} to {set}")?;
                was.iter().try_for_each(|was| write!(f, " where it was {was}"))
            }
            Self::Replace { old, with } => {
                write!(f, "replace {} with {}", Literal::from(&**old), Literal::from(&**with))
            }
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a change, such as {\"json\": \"$.siteid\", \"set\": \"BEDFORD\"}")]
struct ChangeKeys {
    json: Option<String>,
    xml: Option<String>,
    #[serde(default, deserialize_with = "even_if_null")]
    set: Option<Literal>,
    #[serde(default, deserialize_with = "even_if_null")]
    was: Option<Literal>,
    replace: Option<String>,
    with: Option<String>,
}

fn even_if_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Literal>, D::Error> {
    Literal::deserialize(deserializer).map(Some)
}

impl TryFrom<ChangeKeys> for Change {
    type Error = &'static str;

    fn try_from(ChangeKeys { json, xml, set, was, replace, with }: ChangeKeys) -> Result<Self, Self::Error> {
        match (json, xml, set, replace, with) {
            (Some(path), None, Some(set), None, None) => Ok(Self::Json { path, set, was }),
            (None, Some(path), Some(set), None, None) => Ok(Self::Xml { path, set, was }),
            (None, None, None, Some(old), Some(with)) if was.is_none() => Ok(Self::Replace { old, with }),
            _ => Err(FORMS),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_is_written_as_it_was_read_with_every_digit() {
        for (json, words) in [
            (
                r#"{"json":"$.a","set":12345678901234567890.10,"was":null}"#,
                "set $.a to 12345678901234567890.10 where it was null",
            ),
            (r#"{"xml":"//A","set":"x\ny","was":true}"#, r#"set //A to "x\ny" where it was true"#),
            (r#"{"json":"$.a","set":null}"#, "set $.a to null"),
            (r#"{"replace":"A","with":""}"#, r#"replace "A" with """#),
        ] {
            let change: Change = serde_json::from_str(json).unwrap();
            assert_eq!((&*serde_json::to_string(&change).unwrap(), &*change.to_string()), (json, words));
        }
    }

    #[test]
    fn a_change_of_another_form_is_refused_with_the_cause() {
        for (json, cause) in [
            (r#"{"json":"$.a","set":1,"wass":2}"#, "unknown field `wass`"),
            (r#"{"json":"$.a","set":[1]}"#, "a value must be a JSON string"),
            (r#"{"json":"$.a"}"#, FORMS),
            (r#"{"json":"$.a","xml":"/a","set":1}"#, FORMS),
            (r#"{"replace":"a","with":"b","was":"c"}"#, FORMS),
            (r#""$.a=1""#, "expected a change, such as"),
        ] {
            let error = serde_json::from_str::<Change>(json).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn an_assignment_is_split_after_its_path() {
        for (path, value) in [
            ("$.a", "b=c"),
            ("$.lines[?@.item == 'a]=\\'' && @.x[0] >= 1].site", "it's"),
            ("$['a=b']", ""),
            ("//Line[@dir='c:\\'][Type=\"]\"]/@site", "[x"),
            ("/{http://example.com/?v=1}Order/Site", "{="),
        ] {
            assert_eq!(Change::split_assignment(&format!("{path}={value}")), Ok((path, value)));
        }
        for argument in ["$.a", "=b", "$.a[?@.b == 1"] {
            assert!(Change::split_assignment(argument).is_err(), "{argument}");
        }
        assert!(matches!(Change::set(" $.a", "b", None), Change::Json { .. }));
        assert!(matches!(Change::set("//a", "b", None), Change::Xml { .. }));
    }
}
