//! Writes each message to Kafka once, however often it comes.
//!
//! A transaction carries a random token, and before it commits the store gets the marks of its messages under that
//! token. A new writer fences the former one, asks Kafka for the last committed token, and so knows which marks count.
//! Whatever goes missing on either side can make a repeat, and never a loss.

mod ledger;
mod writer;

pub use writer::{Error, TRANSACTION_BYTES, TRANSACTION_MESSAGES, Writer};
