//! Writes records to one topic in transactions, each with a token that tells afterwards whether it was committed.
//!
//! The token is the metadata of an offset, committed in the same transaction to a group that has the producer's id.

use std::{sync::Arc, time::Duration};

use rdkafka::{
    Offset, TopicPartitionList,
    consumer::{Consumer as _, ConsumerGroupMetadata},
    error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code},
    producer::{FutureProducer, Producer as _},
};

use super::{
    client::Client,
    commits::COMMIT_PREFIX,
    diagnosis::Diagnosis,
    error::{Error, Result, blocking},
    producer::{self, Producer, Purpose},
    provider::Provider,
};
use crate::model::Record;

const CALL_LIMIT: Duration = Duration::from_secs(15);
/// librdkafka ignores a call's limit while it waits for a group's coordinator, which after a broker's restart can be for ever.
const ABANDON_AFTER: Duration = Duration::from_secs(20);

/// After any error it must be dropped: only a new one can tell what became of the transaction.
pub struct Transactions {
    producer: Producer,
    client: producer::Client,
    group: Arc<ConsumerGroupMetadata>,
    diagnosis: Diagnosis,
    topic: String,
    id: String,
}

impl Transactions {
    /// Fences every earlier producer with this id and settles its transaction. Gives the last committed token too.
    pub async fn open(provider: &Provider, topic: &str, id: &str, largest: u64) -> Result<(Self, Option<String>)> {
        let connector = &provider.connector;
        let producer = Producer::create(connector, largest, Purpose::Transactions(id.into()))?;
        let (mut config, diagnosis) = (connector.consumer_config(&[]), connector.diagnosis.clone());
        config.set("group.id", id);
        let own = connector.clone();
        let unnamed = || Error::Other("the client cannot name its group".into());
        let group = blocking(move || Client::create(&config, &own)?.consumer().group_metadata().ok_or_else(unnamed));
        let (client, group) = (producer.client()?, group.await?.into());
        let this = Self { producer, client, group, diagnosis, topic: topic.into(), id: id.into() };
        this.call(|client| client.init_transactions(CALL_LIMIT)).await.map_err(|error| match error {
            Error::Unreachable(cause) => Error::Unreachable(format!(
                "{cause}. Transactions also need as many brokers as their transaction.state.log.replication.factor"
            )),
            other => other,
        })?;
        let committed = provider.commits.of(id, topic, &[0]).await.map_err(|error| match error {
            Error::Denied(what) if !what.starts_with("topic") => this.denied(Code::GroupAuthorizationFailed),
            other => other,
        })?;
        Ok((this, committed.into_iter().flatten().next().and_then(|commit| commit.store)))
    }

    /// Begins a transaction and writes the records. If Kafka will never take some of them, it aborts and lists those.
    pub async fn begin(&self, token: &str, records: &[Record]) -> Result<Vec<(usize, Error)>> {
        let (topic, metadata, group) = (self.topic.clone(), format!("{COMMIT_PREFIX}{token}"), self.group.clone());
        let begun = self.call(move |client| {
            let mut offsets = TopicPartitionList::new();
            let mut entry = offsets.add_partition(&topic, 0);
            entry.set_metadata(metadata);
            entry.set_offset(Offset::Offset(0))?;
            client.begin_transaction()?;
            client.send_offsets_to_transaction(&offsets, &group, CALL_LIMIT)
        });
        begun.await?;
        let results = self.producer.send_each(&self.topic, records).await.into_iter().enumerate();
        let (refused, failed): (Vec<_>, Vec<_>) = results
            .filter_map(|(index, result)| Some((index, result.err()?)))
            .partition(|(_, error)| matches!(error, Error::TooLarge(_) | Error::Refused(_)));
        if !refused.is_empty() {
            self.call(|client| client.abort_transaction(CALL_LIMIT)).await?;
        } else if let Some((_, error)) = failed.into_iter().next() {
            // A record may only have been dropped with its transaction, whose own fault the next call tells.
            let cause = self.call(|client| client.begin_transaction()).await.err();
            return Err(match (error, cause) {
                (Error::Denied(_), _) => self.denied(Code::TopicAuthorizationFailed),
                (Error::Other(_), Some(cause)) => cause,
                (error, _) => error,
            });
        }
        Ok(refused)
    }

    /// After an error the transaction may still have been committed.
    pub async fn commit(&self) -> Result<()> {
        self.call(|client| client.commit_transaction(CALL_LIMIT)).await
    }

    async fn call(
        &self,
        call: impl FnOnce(&FutureProducer<Diagnosis>) -> KafkaResult<()> + Send + 'static,
    ) -> Result<()> {
        let client = self.client.clone();
        let answer = tokio::time::timeout(ABANDON_AFTER, blocking(move || Ok(call(&client)))).await;
        let silent = |_| Error::Unreachable(format!("a transaction got no answer within {ABANDON_AFTER:?}"));
        answer.map_err(silent)??.map_err(|error| self.explain(&error))
    }

    fn explain(&self, error: &KafkaError) -> Error {
        match error.rdkafka_error_code() {
            Some(
                code @ (Code::TransactionalIdAuthorizationFailed
                | Code::GroupAuthorizationFailed
                | Code::TopicAuthorizationFailed),
            ) => self.denied(code),
            Some(Code::Fenced | Code::ProducerFenced | Code::InvalidProducerEpoch) => {
                Error::Other(format!("another producer has taken the transactional id {}", self.id))
            }
            _ => self.diagnosis.explain(error, &self.topic),
        }
    }

    fn denied(&self, code: Code) -> Error {
        Error::Denied(match code {
            Code::GroupAuthorizationFailed => format!("group {}, on which exactly_once needs Read", self.id),
            Code::TopicAuthorizationFailed => {
                format!("topic {}, on which exactly_once needs Read and Write", self.topic)
            }
            _ => format!("transactional id {}, on which exactly_once needs Write", self.id),
        })
    }
}
