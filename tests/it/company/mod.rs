//! Siding among a company's own parts: its Kafka's login and rights, its registry, its database, its sign-in and its chat.

mod chat;
mod formats;
mod kafka_login;
mod kafka_setup;
mod keycloak;
mod postgres;
mod preflight;
mod samples;

use crate::support::*;

const CONTINUOUS: &str = "mode = 'continuous'\nmax_try_count = 1";

fn siding(scenario: &Scenario, arguments: &[&str]) -> Output {
    run(&mut scenario.command(arguments), b"")
}

/// Sends what is of an end point's name to that one, and the rest to `target`.
fn route_to(scenario: &Scenario, endpoints: &[&str]) {
    let routes =
        String::from_iter(endpoints.iter().map(|name| format!("{{ interface = '{name}', endpoint = '{name}' }}, ")));
    scenario.configure(&format!("processors.p.routes = [{routes}{{ endpoint = 'target' }}]"));
}

#[track_caller]
fn says(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "{part:?} is not in:\n{text}"));
}

#[track_caller]
fn await_reason(siding: &Siding, queue: &str, cause: &str) {
    siding.await_api(&format!("/queues/{queue}"), |queue| queue.to_string().contains(cause));
}
