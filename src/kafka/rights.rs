//! What the provider's user may do with a topic or a group, as the broker itself says. Asking changes nothing.

use std::{sync::Arc, time::Duration};

use rdkafka::error::RDKafkaErrorCode as Code;

use super::{
    client::Client,
    error::{Error, Result},
    ffi::setup::{self, Operation},
    provider::Provider,
};

const GROUP_LIMIT: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rights {
    pub read: bool,
    pub write: bool,
    pub describe_configs: bool,
}

impl Rights {
    fn of(operations: Vec<Operation>) -> Self {
        let has = |wanted| operations.contains(&wanted);
        Self {
            read: has(Operation::RD_KAFKA_ACL_OPERATION_READ),
            write: has(Operation::RD_KAFKA_ACL_OPERATION_WRITE),
            describe_configs: has(Operation::RD_KAFKA_ACL_OPERATION_DESCRIBE_CONFIGS),
        }
    }
}

impl Provider {
    /// `None` from a broker that does not tell.
    pub async fn topic_rights(&self, topic: &str) -> Result<Option<Rights>> {
        Ok(self.questions.topic_rights(topic).await?.map(Rights::of))
    }

    /// Whether the user may be in the group. `topic` is any that the user may describe. Not for a running service, for
    /// the reason in `commits`.
    pub async fn may_join(&self, group: &str, topic: &str) -> Result<Option<bool>> {
        // This also waits until the group has a coordinator.
        match self.commits.of(group, topic, &[0]).await {
            Err(Error::Denied(_)) => return Ok(Some(false)),
            committed => drop(committed?),
        }
        let client = Arc::new(Client::create(&self.connector.consumer_config(&[]), &self.connector)?);
        Ok(match setup::group_rights(&client, group, GROUP_LIMIT).await {
            Ok(rights) => rights.map(|rights| Rights::of(rights).read),
            Err(Code::GroupAuthorizationFailed) => Some(false),
            // Some managed services do not have this call.
            Err(_) => None,
        })
    }

    /// For a topic that Siding writes to. Says what was found, or else which right is missing.
    pub async fn check_writing(&self, topic: &str, exactly_once: bool) -> Result<String> {
        match self.topic_rights(topic).await? {
            Some(Rights { write: false, .. }) => Err(Error::Denied(format!("topic {topic}, on which it needs Write"))),
            Some(Rights { read: false, .. }) if exactly_once => {
                Err(Error::Denied(format!("topic {topic}, on which exactly_once needs Read")))
            }
            Some(_) => Ok(format!("topic {topic} exists, and Siding may write to it")),
            None => Ok(format!("topic {topic} exists; the broker does not tell whether Siding may write to it")),
        }
    }
}
