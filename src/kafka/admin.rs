//! Creates topics.

use std::{sync::Arc, time::Duration};

use rdkafka::error::RDKafkaErrorCode as Code;

use super::{
    client::Client,
    error::{Error, Result},
    ffi::setup,
    producer::RECORD_OVERHEAD,
    provider::Provider,
};
use crate::model::{Partition, millis, storable_text};

const TIME_LIMIT: Duration = Duration::from_secs(15);

#[derive(Clone, Debug)]
pub struct TopicPlan {
    pub name: String,
    pub partitions: Partition,
    /// `None` leaves it to the broker, as it does for `retention`.
    pub replication: Option<i32>,
    pub retention: Option<Duration>,
    pub max_message_size: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Creation {
    /// It is left as it is.
    Existed,
    Created,
    /// The settings that it lacks, and what the broker had against them.
    CreatedWithout(String, String),
}

impl Provider {
    /// Managed services refuse some of a topic's settings. It then gets as many of them as they allow.
    pub async fn create_topic(&self, plan: &TopicPlan) -> Result<Creation> {
        let client = Arc::new(Client::create(&self.connector.consumer_config(&[]), &self.connector)?);
        let explain = |code| {
            client.hear_complaints();
            self.connector.diagnosis.explain_code(code, &plan.name)
        };
        let mut settings = vec![("max.message.bytes", (plan.max_message_size + RECORD_OVERHEAD).to_string())];
        settings.extend(plan.retention.map(|retention| ("retention.ms", millis(retention).to_string())));
        let (topic, mut objection) = ((&*plan.name, plan.partitions, plan.replication.unwrap_or(-1)), None);
        // Each bit leaves a setting out.
        for omitted in 0..1 << settings.len() {
            let (left_out, kept): (Vec<_>, Vec<_>) =
                settings.iter().enumerate().partition(|(bit, _)| omitted >> bit & 1 == 1);
            let kept = Vec::from_iter(kept.into_iter().map(|(_, setting)| setting));
            let Err((code, reason)) = setup::create_topic(&client, topic, &kept, TIME_LIMIT).await.map_err(explain)?
            else {
                let names = Vec::from_iter(left_out.iter().map(|(_, (name, _))| *name)).join(" and ");
                return Ok(objection.map_or(Creation::Created, |reason| Creation::CreatedWithout(names, reason)));
            };
            let reason = storable_text(reason.trim_end_matches('.').as_bytes(), 500);
            match code {
                Code::TopicAlreadyExists => return Ok(Creation::Existed),
                Code::TopicAuthorizationFailed => {
                    return Err(Error::Denied(format!("topic {}, on which this needs Create", plan.name)));
                }
                Code::InvalidReplicationFactor => {
                    return Err(Error::Other(format!(
                        "{reason}; ask for another replication factor with --replication"
                    )));
                }
                Code::InvalidConfig | Code::PolicyViolation | Code::InvalidRequest if !kept.is_empty() => {
                    objection.get_or_insert(reason);
                }
                _ => return Err(Error::Other(reason)),
            }
        }
        Err(Error::Other(objection.unwrap_or_default()))
    }
}
