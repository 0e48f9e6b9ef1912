//! Carries what a message's schema does not name, and so JSON cannot show, through an edit.

use prost::Message as _;
use prost_reflect::{DynamicMessage, Value};

use super::json;

/// Refuses an edit after which some would have no place.
pub fn keep(original: &DynamicMessage, edited: &mut DynamicMessage) -> Result<(), String> {
    for (field, before) in original.fields() {
        let (kind, is_there) = (field.kind(), edited.has_field(&field));
        if is_there && json::of_value(before, &kind) == json::of_value(&edited.get_field(&field), &kind) {
            edited.set_field(&field, before.clone());
        } else if has_unknown(before) {
            match (before, is_there.then(|| edited.get_field_mut(&field))) {
                (Value::Message(before), Some(Value::Message(after))) => keep(before, after)?,
                _ => {
                    return Err(format!(
                        "its {} has fields that the schema does not name, which this edit would drop",
                        field.name()
                    ));
                }
            }
        }
    }
    let mut unknown = Vec::new();
    original.unknown_fields().for_each(|field| field.encode(&mut unknown));
    edited.merge(&unknown[..]).map_err(|error| error.to_string())
}

fn has_unknown(value: &Value) -> bool {
    match value {
        Value::Message(message) => {
            message.unknown_fields().next().is_some() || message.fields().any(|(_, it)| has_unknown(it))
        }
        Value::List(items) => items.iter().any(has_unknown),
        Value::Map(entries) => entries.values().any(has_unknown),
        _ => false,
    }
}
