//! What writes into queues from outside.

pub mod esqueue;
