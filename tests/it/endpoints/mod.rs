//! Each type of end point, alone and in batches, behind real Kafka.

mod batches;
mod conflicts;
mod headers;
mod http;
mod http2;
mod local;
mod many;
mod maximo;
pub mod sql;
mod sql_values;

use serde_json::Value;

use crate::support::*;

/// A queue that holds a message at its first failure. The promise checkers are not told of what it is sent.
fn queue_to(scenario: &Scenario, endpoint: &str, partitions: i32) -> std::sync::Arc<Queue> {
    scenario.queue(endpoint, partitions, &format!("mode = 'continuous'\nmax_try_count = 1\nendpoint = '{endpoint}'"))
}

/// The errors of exactly `count` held messages, by offset.
#[track_caller]
fn held_errors(siding: &Siding, count: usize) -> Vec<String> {
    siding.await_parked("status=hold", count).iter().map(|row| row["error"].as_str().unwrap().into()).collect()
}

/// Waits until an end point is down for this reason.
#[track_caller]
fn await_down(siding: &Siding, name: &str, reason: &str) {
    let is_down = |item: &Value| item["name"] == name && item["reason"].as_str().is_some_and(|it| it.contains(reason));
    siding.await_api("/endpoints", |list| list["items"].as_array().unwrap().iter().any(is_down));
}

fn tombstone(key: &str) -> Record {
    Record { value: None, ..Record::keyed(key, "") }
}
