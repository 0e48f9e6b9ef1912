//! Systems share a queue without hurting each other, and each target is sent to at its own pace.

mod pace;
mod routes;
mod systems;
mod time;

use crate::support::*;

const CONTINUOUS: &str = "mode = 'continuous'";

fn from(system: &str, interface: &str, body: impl Into<Vec<u8>>) -> Record {
    Record::new(body).header("system", system).header("interface", interface)
}

fn accepted_with(scenario: &Scenario, word: &str) -> usize {
    scenario.target.requests().iter().filter(|request| request.accepted && request.text().contains(word)).count()
}
