//! Reading the API's answers.

use serde_json::Value;

/// A parked message's id, as a path or a command takes it.
pub fn id(parked: &Value) -> String {
    parked["id"].to_string().trim_matches('"').to_owned()
}

/// Empty unless it is a string.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn column(rows: &[Value], field: &str) -> Vec<Value> {
    rows.iter().map(|row| row[field].clone()).collect()
}

#[track_caller]
pub fn epoch_millis(time: &Value) -> i64 {
    chrono::DateTime::parse_from_rfc3339(text(time)).expect("an RFC 3339 time").timestamp_millis()
}
