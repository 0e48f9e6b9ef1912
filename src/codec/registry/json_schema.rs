//! JSON under a JSON Schema. It is read as it is, and checked against its schema when it is written.

use std::error::Error;

use jsonschema::{Draft, PatternOptions, Retrieve, Uri, Validator};
use serde::de::IgnoredAny;
use serde_json::Value;

use super::conversion::{Conversion, Datum, Json};
use crate::model::{Record, storable_text, without_utf8_mark};

/// Reading needs no validator, so a schema that gives none stops only writing.
pub struct Schema(pub Result<Validator, String>);

/// A `$ref` finds only what the registry lists as the schema's references.
struct References(Vec<(String, String)>);

impl Retrieve for References {
    fn retrieve(&self, uri: &Uri<String>) -> Result<Value, Box<dyn Error + Send + Sync>> {
        let is_named = |name: &str| {
            let start = uri.as_str().strip_suffix(name.trim_start_matches(['.', '/']));
            start.is_some_and(|start| start.is_empty() || start.ends_with('/'))
        };
        let found = self.0.iter().filter(|(name, _)| is_named(name)).max_by_key(|(name, _)| name.len());
        Ok(serde_json::from_str(&found.ok_or("it is not among the schema's references")?.1)?)
    }
}

impl Schema {
    pub fn parse(mut texts: Vec<(String, String)>) -> Self {
        let (_, own) = texts.pop().unwrap_or_default();
        let compile = |schema: Value| {
            let patterns = PatternOptions::fancy_regex().backtrack_limit(100_000);
            let options = jsonschema::options().with_pattern_options(patterns).with_retriever(References(texts));
            // Confluent's default.
            let options = if schema.get("$schema").is_none() { options.with_draft(Draft::Draft7) } else { options };
            options.build(&schema).map_err(|error| format!("it is not a usable JSON Schema: {error}"))
        };
        Self(serde_json::from_str(&own).map_err(|error| format!("it is not JSON: {error}")).and_then(compile))
    }
}

fn within(limit: usize, json: &[u8]) -> Result<(), String> {
    if json.len() > limit { Err(format!("it has over {limit} bytes")) } else { Ok(()) }
}

impl Conversion for Schema {
    fn read(&self, datum: Datum, limit: usize) -> Result<Json, String> {
        let text = datum.plain()?;
        within(limit, text)?;
        let checked = str::from_utf8(text).map_err(|_| "it is not UTF-8")?;
        serde_json::from_str::<IgnoredAny>(checked).map_err(|error| format!("it is not JSON: {error}"))?;
        Ok(Json { text: text.into(), binary: Vec::new(), headers: Vec::new() })
    }

    fn write(&self, json: &[u8], _: &Record, mut prefix: Vec<u8>, limit: usize) -> Result<Vec<u8>, String> {
        let (validator, json) = (self.0.as_ref().map_err(Clone::clone)?, without_utf8_mark(json));
        within(limit, json)?;
        let value: Value = serde_json::from_slice(json).map_err(|error| format!("it is not JSON: {error}"))?;
        // Values are left out, so that one mistake makes one error group.
        validator.validate(&value).map_err(|error| {
            storable_text(format!("at ${}: {}", error.instance_path(), error.masked()).as_bytes(), 300)
        })?;
        prefix.extend_from_slice(json);
        Ok(prefix)
    }

    fn revise(&self, json: &[u8], _: Datum, prefix: Vec<u8>, limit: usize) -> Result<Vec<u8>, String> {
        self.write(json, &Record::default(), prefix, limit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_keeps_its_bytes_and_is_checked_against_the_references_when_it_is_written() {
        let texts = [
            ("site.json", r#"{"type": "string", "maxLength": 3}"#),
            ("https://example.com/money.json", r#"{"type": "number"}"#),
            (
                "",
                r#"{"properties": {"site": {"$ref": "site.json"}, "sum": {"$ref": "https://example.com/money.json"}}}"#,
            ),
        ];
        let schema = Schema::parse(texts.map(|(name, text)| (name.into(), text.into())).into());
        let write = |json: &str| schema.write(json.as_bytes(), &Record::default(), Vec::new(), 100);
        let json = r#"{ "site": "BED", "sum": 10.50, "id": 18446744073709551615 }"#;
        assert_eq!(write(json).unwrap(), json.as_bytes());
        assert!(write(r#"{"site": "BEDFORD"}"#).unwrap_err().starts_with("at $/site: "));
        assert!(write(r#"{"sum": "1"}"#).unwrap_err().starts_with("at $/sum: "));

        let unusable = Schema::parse(vec![(String::new(), r#"{"$ref": "http://127.0.0.1:1/absent"}"#.into())]);
        assert!(unusable.0.as_ref().is_err_and(|fault| fault.contains("not among the schema's references")));
        assert_eq!(
            unusable.read(Datum { bytes: json.as_bytes(), in_header: None }, 100).unwrap().text,
            json.as_bytes()
        );
        assert!(unusable.read(Datum { bytes: b"{", in_header: None }, 100).is_err());
    }
}
