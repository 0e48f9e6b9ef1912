//! What operators are told: status, its causes, alerts and their notices.

pub mod alerts;
mod causes;
pub mod endpoints;
mod facts;
pub mod notices;
pub mod sources;
pub mod status;

pub use facts::{rows_of, unread};
