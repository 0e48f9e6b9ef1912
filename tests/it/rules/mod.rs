//! Rules say what known errors mean.

mod configuration;
mod corrections;
mod outcomes;

use serde_json::{Value, json};

use crate::support::*;

const ONE_TRY: &str = "mode = 'continuous'\nmax_try_count = 1";

/// Runs `test` with each database as the store.
fn on_both_databases(test: impl Fn(&Scenario)) {
    test(&Scenario::new());
    let scenario = Scenario::new();
    scenario.use_postgres();
    test(&scenario);
}

/// Refuses a body that starts with a status, with that status and the rest as the reply.
fn refuse_as_told(scenario: &Scenario) {
    scenario.target.answer(|request| {
        let told =
            request.text().split_once(' ').and_then(|(status, rest)| Some((status.parse().ok()?, rest.to_owned())));
        told.map_or_else(Reply::ok, |(status, rest)| Reply::status(status).body(rest))
    });
}

fn detail(siding: &Siding, row: &Value) -> Value {
    siding.get(&format!("/parked/{}", id(row)))
}

/// Waits until the rule has matched exactly so many tries, and so many of its messages are open.
#[track_caller]
fn await_counts(siding: &Siding, name: &str, matches: u64, open: u64) {
    let fits = |rule: &Value| rule["name"] == name && rule["matches"] == matches && rule["open"] == open;
    siding.await_api("/rules", |rules| rules["items"].as_array().unwrap().iter().any(fits));
}

#[track_caller]
fn reload(scenario: &Scenario, siding: &Siding) -> Value {
    scenario.command(&[]);
    siding.post("/reload", json!({})).is(200).json()
}
