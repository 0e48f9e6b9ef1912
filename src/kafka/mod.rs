//! The only user of rdkafka. Its blocking calls run off the async threads, and each has a time limit.

mod admin;
mod browse;
mod client;
mod ffi;
mod member;
mod mock;
mod producer;
mod reader;
mod topic;

pub use admin::TopicPlan;
pub use client::{Provider, check_properties};
pub use member::{Assignment, Member, PendingCommits};
pub use mock::MockBroker;
pub use producer::{Producer, RECORD_OVERHEAD};
pub use reader::{Polled, Reader};
pub use topic::{Commit, Description, Topic, Watermarks};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("topic {0} does not exist; create it (siding topics create) or correct the queue's topic")]
    NoTopic(String),
    #[error("Kafka denies access to {0}; grant it to the provider's user")]
    Denied(String),
    #[error("cannot reach Kafka: {0}")]
    Unreachable(String),
    #[error("the message is larger than topic {0} accepts; raise its max.message.bytes")]
    TooLarge(String),
    #[error("topic {0} refuses the record; a compacted topic, for one, needs a key")]
    Refused(String),
    #[error("Kafka: {0}")]
    Other(String),
}

pub type Result<T> = std::result::Result<T, Error>;

async fn blocking<T: Send + 'static>(call: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(call).await.map_err(|error| Error::Other(error.to_string()))?
}
