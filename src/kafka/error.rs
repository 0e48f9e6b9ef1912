//! What can go wrong with Kafka, in words for an operator.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("topic {0} does not exist; create it or correct the queue's topic")]
    NoTopic(String),
    #[error("Kafka denies access to {0}; grant it to the provider's user")]
    Denied(String),
    #[error("cannot reach Kafka: {0}")]
    Unreachable(String),
    #[error("partition {1} of topic {0} has no leader; start a broker that has a replica of it")]
    NoLeader(String, i32),
    /// The broker, by its id and address.
    #[error("the partition's leader, {0}, does not answer")]
    LeaderSilent(String),
    #[error("the message is larger than topic {0} accepts; raise its max.message.bytes")]
    TooLarge(String),
    #[error("topic {0} refuses the record; a compacted topic, for one, needs a key")]
    Refused(String),
    #[error(
        "`start` names group {0}, which has no offset in topic {1}; check the name, in which letter case counts. Kafka \
         forgets a group after offsets.retention.minutes"
    )]
    NoOffsets(String, String),
    #[error("Kafka: {0}")]
    Other(String),
}

impl Error {
    /// Whether a new client might not meet the same error.
    pub fn may_be_the_clients(&self) -> bool {
        matches!(self, Self::Unreachable(_) | Self::LeaderSilent(_) | Self::Other(_))
    }
}

pub type Result<T> = std::result::Result<T, Error>;

/// Runs a blocking call off the async threads.
pub(super) async fn blocking<T: Send + 'static>(call: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(call).await.map_err(|error| Error::Other(error.to_string()))?
}
