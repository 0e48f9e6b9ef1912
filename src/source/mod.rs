//! What writes into queues and topics from outside.

mod amqp;
mod batches;
mod checkpoints;
mod directory;
pub mod esqueue;
mod folder;
mod forward;
mod message;
mod retries;
mod runner;
mod runs;
mod session;
mod sql;
mod sql_rows;
mod state;
mod writer;

pub use self::{runner::probe, state::Runner};
