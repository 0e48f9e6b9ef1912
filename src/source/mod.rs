//! What writes into queues and topics from outside.

mod amqp;
mod checkpoints;
mod directory;
pub mod esqueue;
mod folder;
mod runner;
mod session;
mod writer;

pub use runner::{Runner, probe};
