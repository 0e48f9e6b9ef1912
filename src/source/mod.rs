//! What writes into queues and topics from outside.

mod amqp;
mod directory;
pub mod esqueue;
mod folder;
mod ledger;
mod outlet;
mod runner;
mod shift;

pub use runner::{Runner, probe};
