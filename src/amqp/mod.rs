//! The only user of fe2o3-amqp: AMQP 1.0 to ActiveMQ Classic, Artemis, RabbitMQ and IBM MQ.

mod body;
mod connection;
mod encoded;
mod frames;
mod message;
#[cfg(any(test, fuzzing))]
pub mod properties;
mod receiver;
mod sections;
mod sender;

pub use body::decode_body;
pub use connection::probe;
pub use message::{Incoming, Outgoing};
pub use receiver::Receiver;
pub use sender::{Sender, Unsent};

/// What went wrong, with the remedy where one is known. It may quote the broker, so redact it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

pub type Result<T> = std::result::Result<T, Error>;
