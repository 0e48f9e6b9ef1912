//! What a consumer group has committed.
//!
//! A client of its own asks each time. librdkafka's admin call for this, which a shared client could make, crashes the
//! process when the group's coordinator is slow or has moved.

use std::{sync::Arc, time::Duration};

use rdkafka::{TopicPartitionList, consumer::Consumer as _};
use tokio::sync::Semaphore;

use super::{
    client::Client,
    connector::Connector,
    error::{Result, blocking},
    ffi::commits::read,
};
use crate::model::{Offset, Partition};

/// Starts the metadata of Siding's commits; the store's id follows.
pub(super) const COMMIT_PREFIX: &str = "siding:";
/// For connecting, finding the coordinator and asking it.
const CALL_LIMIT: Duration = Duration::from_secs(5);
const CLIENTS_AT_ONCE: usize = 32;

/// The consumer group's committed offset for one partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Commit {
    pub offset: Offset,
    /// The id of the store behind the commit, if a Siding made it.
    pub store: Option<String>,
}

impl Commit {
    /// Tells this commit from any later one.
    pub fn mark(&self) -> String {
        format!("{}@{}", self.store.as_deref().unwrap_or_default(), self.offset)
    }
}

pub(super) struct Commits {
    connector: Arc<Connector>,
    clients: Semaphore,
}

impl Commits {
    pub fn new(connector: &Arc<Connector>) -> Self {
        Self { connector: connector.clone(), clients: Semaphore::new(CLIENTS_AT_ONCE) }
    }

    /// One answer for each of `partitions`.
    pub async fn of(&self, group: &str, topic: &str, partitions: &[Partition]) -> Result<Vec<Option<Commit>>> {
        if partitions.is_empty() {
            return Ok(Vec::new());
        }
        let _turn = self.clients.acquire().await;
        let (mut config, connector) = (self.connector.consumer_config(&[]), self.connector.clone());
        config.set("group.id", group);
        let (topic, mut asked) = (topic.to_owned(), TopicPartitionList::new());
        partitions.iter().for_each(|partition| _ = asked.add_partition(&topic, *partition));
        blocking(move || {
            let (client, diagnosis) = (Client::create(&config, &connector)?, &connector.diagnosis);
            let answers = client.consumer().committed_offsets(asked, CALL_LIMIT);
            // A client that may not look for its group's coordinator only waits for one.
            let refusal = client.hear_complaints();
            let commit = |(offset, metadata): (Offset, String)| Commit {
                offset,
                store: metadata.strip_prefix(COMMIT_PREFIX).map(String::from),
            };
            let answers = read(&answers.map_err(|error| diagnosis.explain(&refusal.unwrap_or(error), &topic))?);
            let answers = answers.map_err(|code| diagnosis.explain_code(code, &topic))?;
            Ok(answers.into_iter().map(|answer| answer.map(commit)).collect())
        })
        .await
    }
}
