//! A running node takes a new configuration, whole or not at all.

mod changes;
mod files;
mod load;
mod refusals;

use serde_json::{Value, json};

use crate::support::*;

const CONTINUOUS: &str = "mode = 'continuous'\nmax_try_count = 1";

/// Writes what the scenario has been configured with, and gives the text.
fn save(scenario: &Scenario) -> String {
    scenario.command(&[]);
    std::fs::read_to_string(scenario.folder().join("queues.toml")).unwrap()
}

#[track_caller]
fn reload(scenario: &Scenario, siding: &Siding) -> Value {
    save(scenario);
    siding.post("/reload", json!({})).is(200).json()
}

/// How often a node has taken a partition of `queue`.
fn takings(siding: &Siding, queue: &str) -> usize {
    let instance = format!("instance={queue}-");
    siding.log().lines().filter(|line| line.contains("took the partition") && line.contains(&instance)).count()
}

/// Sends one message, and gives the request that delivered it.
#[track_caller]
fn delivery(scenario: &Scenario, queue: &Queue) -> Request {
    let body = unique("probe");
    queue.send([Record::new(&*body)]);
    let delivered =
        || scenario.target.requests().into_iter().find(|request| request.accepted && request.text().contains(&body));
    within(PATIENCE, "a delivery", || delivered().ok_or_else(String::new))
}
