//! What must hold for any schema, datum and JSON.

use serde_json::value::RawValue;

use super::{branches::Branches, decode::to_json, encode::from_json, schema::Schema};

const LIMIT: usize = 1 << 16;

/// True if `input` is a datum or JSON of that schema.
pub fn check(schema: &str, input: &[u8]) -> bool {
    let Ok(schema) = Schema::parse(&[schema]) else { return false };
    let read = |datum: &[u8], limit| {
        let json = to_json(&schema, datum, limit)?.text;
        serde_json::from_slice::<&RawValue>(&json).unwrap();
        Ok::<_, String>(json)
    };
    let written = from_json(&schema, input, &Branches::default(), Vec::new(), LIMIT)
        .map(|datum| read(&datum, 1000 * LIMIT).unwrap());
    read(input, LIMIT).is_ok() || written.is_ok()
}
