//! What writes into queues and topics from outside.

mod amqp;
mod checkpoints;
mod directory;
pub mod esqueue;
mod folder;
mod runner;
mod session;
mod state;
mod writer;

pub use self::{runner::probe, state::Runner};
