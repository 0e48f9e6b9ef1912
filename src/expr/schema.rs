//! Checks a payload against a JSON Schema. A `$ref` never leaves the schema's own text.

use jsonschema::{PatternOptions, Validator};

use super::Message;
use crate::model::storable_text;

const MOST_SHOWN: usize = 5;

pub struct Schema(Validator);

impl Schema {
    pub fn compile(source: &str) -> Result<Self, String> {
        let schema = serde_json::from_str(source).map_err(|error| format!("it is not JSON: {error}"))?;
        let patterns = PatternOptions::fancy_regex().backtrack_limit(100_000);
        let options = jsonschema::options().should_validate_formats(true).with_pattern_options(patterns);
        options.build(&schema).map(Self).map_err(|error| match error.kind() {
            jsonschema::error::ValidationErrorKind::Referencing(cause) => {
                format!("a $ref or $schema is never fetched, so put what it names under $defs: {cause}")
            }
            _ => format!("it is not a JSON Schema: at ${}: {error}", error.instance_path()),
        })
    }

    /// A tombstone has no payload to check.
    pub fn validate(&self, message: &Message) -> Result<(), String> {
        let document = message.document();
        if document.bytes.is_none() {
            return Ok(());
        }
        let payload = serde_json::from_str(document.json()?.text())
            .map_err(|error| format!("the payload cannot be checked against the schema: {error}"))?;
        if self.0.is_valid(&payload) {
            return Ok(());
        }
        // Values are left out, so that one mistake makes one error group.
        let errors = self.0.iter_errors(&payload).take(MOST_SHOWN).map(|error| {
            let text = match error.instance_path().as_str() {
                "" => error.masked().to_string(),
                place => format!("{place}: {}", error.masked()),
            };
            storable_text(text.as_bytes(), 300)
        });
        Err(format!("the payload does not match the schema: {}", errors.collect::<Vec<_>>().join("; ")))
    }
}
