//! Creates topics.

use std::time::Duration;

use rdkafka::{
    admin::{AdminClient, AdminOptions, NewTopic, TopicReplication},
    error::RDKafkaErrorCode as Code,
};

use super::{
    diagnosis::Diagnosis,
    error::{Error, Result},
    producer::RECORD_OVERHEAD,
    provider::Provider,
};
use crate::model::{Partition, millis};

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

impl Provider {
    /// False if the topic exists already; it is then left as it is.
    pub async fn create_topic(&self, plan: &TopicPlan) -> Result<bool> {
        let diagnosis = &self.connector.diagnosis;
        let explain = |error| diagnosis.explain(&error, &plan.name);
        let admin: AdminClient<Diagnosis> =
            self.connector.config(&[]).create_with_context(diagnosis.clone()).map_err(explain)?;
        let largest = (plan.max_message_size + RECORD_OVERHEAD).to_string();
        let retention = plan.retention.map(|retention| millis(retention).to_string());
        let replication = TopicReplication::Fixed(plan.replication.unwrap_or(-1));
        let mut topic = NewTopic::new(&plan.name, plan.partitions, replication).set("max.message.bytes", &largest);
        if let Some(retention) = &retention {
            topic = topic.set("retention.ms", retention);
        }
        let options = AdminOptions::new().request_timeout(Some(TIME_LIMIT)).operation_timeout(Some(TIME_LIMIT));
        match admin.create_topics([&topic], &options).await.map_err(explain)?.pop() {
            Some(Ok(_)) => Ok(true),
            Some(Err((_, Code::TopicAlreadyExists))) => Ok(false),
            Some(Err((_, Code::InvalidReplicationFactor))) => Err(Error::Other(
                "the cluster has fewer brokers than the replication factor; ask for a lower one".into(),
            )),
            Some(Err((_, code))) => Err(diagnosis.explain_code(code, &plan.name)),
            None => Err(Error::Other("the broker's answer did not mention the topic".into())),
        }
    }
}
