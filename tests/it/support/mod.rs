//! The harness. Every call blocks, so a test is a plain `#[test]`:
//!
//! ```text
//! let scenario = Scenario::new();
//! let orders = scenario.queue("orders", 3, "mode = 'continuous'\nmax_try_count = 1");
//! scenario.target.answer(|request| Reply::status(if request.text() == "bad" { 400 } else { 200 }));
//! orders.send([Record::keyed("a", "bad"), Record::keyed("b", "good")]);
//! let siding = scenario.start();
//! let held = siding.await_parked("status=hold", 1);
//! siding.cli(&["parked", "delete", &id(&held[0])]).succeeds();
//! ```
//!
//! When a scenario is dropped it waits until each message has arrived or is parked, and then runs the promise checkers.

mod broker;
mod cluster;
mod command;
mod failure;
mod json;
mod kafka;
mod listener;
mod mail;
mod maximo;
pub mod promises;
mod proxy;
mod queue_manager;
mod registry;
mod scenario;
mod services;
mod siding;
mod sql;
mod target;
mod wait;

pub use self::{
    broker::*,
    cluster::*,
    command::*,
    json::*,
    kafka::*,
    listener::Listener,
    mail::*,
    maximo::*,
    promises::{Key, Summary},
    proxy::*,
    queue_manager::QueueManager,
    registry::*,
    scenario::*,
    services::*,
    siding::*,
    sql::*,
    target::*,
    wait::*,
};
