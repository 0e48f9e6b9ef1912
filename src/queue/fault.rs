//! A Kafka error as status shows it.

use crate::{
    kafka,
    model::{Cause, Timestamp, Trouble},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub error: kafka::Error,
    pub since: Timestamp,
}

impl Fault {
    /// One that follows an `earlier` one goes back as far.
    pub fn after(earlier: Option<&Self>, error: kafka::Error) -> Self {
        Self { error, since: earlier.map_or_else(Timestamp::now, |earlier| earlier.since) }
    }

    pub fn trouble(&self) -> Trouble {
        trouble(&self.error)
    }
}

pub fn trouble(error: &kafka::Error) -> Trouble {
    let cause = match error {
        kafka::Error::NoTopic(_) => Cause::NoTopic,
        kafka::Error::Denied(_) => Cause::AccessDenied,
        kafka::Error::Unreachable(_) => Cause::KafkaUnreachable,
        kafka::Error::NoLeader(..) => Cause::NoLeader,
        kafka::Error::LeaderSilent(_) => Cause::LeaderSilent,
        kafka::Error::TooLarge(_) | kafka::Error::Refused(_) | kafka::Error::NoOffsets(..) | kafka::Error::Other(_) => {
            Cause::KafkaError
        }
    };
    Trouble { cause, reason: error.to_string() }
}
