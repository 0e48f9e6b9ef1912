//! Writes records, each acknowledged by every in-sync replica, once, and to the partition that Java's client would pick.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use rdkafka::{
    error::{KafkaError, RDKafkaErrorCode as Code},
    message::{Header, OwnedHeaders},
    producer::{DeliveryFuture, FutureProducer, FutureRecord},
};
use tokio::time::Instant;

use super::{
    client::ClosedAside,
    connector::Connector,
    diagnosis::Diagnosis,
    error::{Error, Result},
    ffi::tokens::LoggedIn,
};
use crate::model::{Offset, Partition, Record};

/// What a record may need beyond its value: its key, its headers and Kafka's own framing.
pub const RECORD_OVERHEAD: u64 = 128 << 10;
/// How long a record may wait for room in the queue.
const ROOM_LIMIT: Duration = Duration::from_secs(5);
const QUEUE_BYTES: u64 = 16 << 20;

pub(super) type Client = Arc<ClosedAside<LoggedIn<FutureProducer<Diagnosis>>>>;
/// A record on its way. The client is kept, because closing a client drops its records.
type Delivery = (DeliveryFuture, Client);

pub(super) enum Purpose {
    Shared,
    /// It never gives up on a record.
    Patient,
    /// With this transactional id.
    Transactions(String),
}

pub struct Producer {
    connector: Arc<Connector>,
    max_message_size: u64,
    purpose: Purpose,
    /// `None` once the client has failed in a way that a new one might not.
    client: Mutex<Option<Client>>,
}

impl Producer {
    pub(super) fn create(connector: &Arc<Connector>, max_message_size: u64, purpose: Purpose) -> Result<Self> {
        let producer = Self { connector: connector.clone(), max_message_size, purpose, client: Mutex::default() };
        producer.client().map(|_| producer)
    }

    pub(super) fn client(&self) -> Result<Client> {
        let mut client = self.client.lock();
        if let Some(client) = &*client {
            return Ok(client.clone());
        }
        let largest = (self.max_message_size + RECORD_OVERHEAD).min(1_000_000_000);
        let queue_kbytes = (QUEUE_BYTES.max(2 * largest) >> 10).to_string();
        let mut config = self.connector.config(&[
            ("linger.ms", "2"),
            ("message.timeout.ms", "15000"),
            ("request.timeout.ms", "10000"),
            ("topic.metadata.propagation.max.ms", "2000"),
            ("queue.buffering.max.kbytes", &queue_kbytes),
            // A topic's size limit applies to a whole batch, and a batch that is refused is not split.
            ("batch.size", "65536"),
        ]);
        config.set("acks", "all").set("enable.idempotence", "true").set("partitioner", "murmur2_random");
        config.set("message.max.bytes", largest.to_string());
        match &self.purpose {
            Purpose::Shared => &mut config,
            Purpose::Patient => config.remove("delivery.timeout.ms").set("message.timeout.ms", "0"),
            // A transaction is turned away until the one before it is complete, which takes far less than the usual wait.
            Purpose::Transactions(id) => config.set("transactional.id", id).set("retry.backoff.ms", "2"),
        };
        let created = self.connector.create(&config, self.connector.diagnosis.clone());
        Ok(client.insert(Arc::new(ClosedAside::new(created.map_err(|error| self.explain(&error, ""))?))).clone())
    }

    /// The next record gets a new client, unless `failed` has been replaced already.
    fn replace(&self, failed: &Client) {
        self.client.lock().take_if(|present| Arc::ptr_eq(present, failed));
    }

    /// The next record gets a new client. The present one drops its records once no one waits for them.
    pub fn start_afresh(&self) {
        self.client.lock().take();
    }

    /// The record's `offset` is ignored. After an error the record may still have been written.
    pub async fn send(&self, topic: &str, record: &Record) -> Result<(Partition, Offset)> {
        self.acknowledged(topic, self.enqueue(topic, record).await?).await
    }

    /// Writes `records` in order without waiting for each, and says where the last went. An error comes with the number
    /// acknowledged before it.
    pub async fn send_all(
        &self,
        topic: &str,
        records: &[Record],
    ) -> std::result::Result<Option<(Partition, Offset)>, (usize, Error)> {
        let (mut deliveries, mut refused, mut last) = (Vec::new(), Ok(()), None);
        for (index, record) in records.iter().enumerate() {
            match self.enqueue(topic, record).await {
                Ok(delivery) => deliveries.push(delivery),
                Err(error) => {
                    refused = Err((index, error));
                    break;
                }
            }
        }
        for (index, delivery) in deliveries.into_iter().enumerate() {
            last = Some(self.acknowledged(topic, delivery).await.map_err(|error| (index, error))?);
        }
        refused.map(|()| last)
    }

    /// As [`Self::send_all`], but it goes on past a record that Kafka will never take, and answers for each.
    pub async fn send_each(&self, topic: &str, records: &[Record]) -> Vec<Result<()>> {
        let mut deliveries: Vec<Result<Delivery>> = Vec::with_capacity(records.len());
        for record in records {
            deliveries.push(match deliveries.last() {
                Some(Err(error)) if !matches!(error, Error::TooLarge(_)) => Err(error.clone()),
                _ => self.enqueue(topic, record).await,
            });
        }
        let mut results = Vec::with_capacity(records.len());
        for delivery in deliveries {
            results.push(async { self.acknowledged(topic, delivery?).await.map(drop) }.await);
        }
        results
    }

    /// The likely reason why a record is still not acknowledged.
    pub fn delay(&self) -> Error {
        self.connector.diagnosis.explain_code(Code::MessageTimedOut, "")
    }

    async fn enqueue(&self, topic: &str, record: &Record) -> Result<Delivery> {
        let mut outgoing = FutureRecord::<[u8], [u8]>::to(topic).headers(headers(record)?);
        (outgoing.key, outgoing.payload) = (record.key.as_deref(), record.value.as_deref());
        outgoing.timestamp = record.timestamp.map(|time| time.0);
        let deadline = Instant::now() + ROOM_LIMIT;
        loop {
            let client = self.client()?;
            let (error, returned) = match client.send_result(outgoing) {
                Ok(delivery) => return Ok((delivery, client)),
                Err(refused) => refused,
            };
            outgoing = returned;
            match error.rdkafka_error_code() {
                Some(Code::QueueFull) if Instant::now() < deadline => {
                    tokio::time::sleep(Duration::from_millis(10)).await
                }
                Some(Code::QueueFull) => {
                    return Err(self.connector.diagnosis.explain_code(Code::MessageTimedOut, topic));
                }
                // An idempotent producer that has lost track of its sequence refuses everything from then on.
                Some(Code::Fatal) => {
                    self.replace(&client);
                    return Err(Error::Other("the producer had to start afresh; send the message again".into()));
                }
                _ => return Err(self.explain(&error, topic)),
            }
        }
    }

    async fn acknowledged(&self, topic: &str, (delivery, client): Delivery) -> Result<(Partition, Offset)> {
        match delivery.await {
            Ok(Ok(delivery)) => Ok((delivery.partition, delivery.offset)),
            Ok(Err((error, _))) => {
                let error = self.explain(&error, topic);
                if matches!(error, Error::Unreachable(_)) {
                    self.replace(&client);
                }
                Err(error)
            }
            Err(_) => Err(Error::Other("the producer stopped before the message was acknowledged".into())),
        }
    }

    fn explain(&self, error: &KafkaError, topic: &str) -> Error {
        match error.rdkafka_error_code() {
            Some(Code::MessageSizeTooLarge | Code::MessageBatchTooLarge) => Error::TooLarge(topic.into()),
            Some(Code::InvalidRecord) => Error::Refused(topic.into()),
            _ => self.connector.diagnosis.explain(error, topic),
        }
    }
}

fn headers(record: &Record) -> Result<OwnedHeaders> {
    record.headers.iter().try_fold(OwnedHeaders::new_with_capacity(record.headers.len()), |headers, header| {
        let key = str::from_utf8(&header.name).map_err(|_| Error::Other("a header's name must be UTF-8".into()))?;
        Ok(headers.insert(Header { key, value: header.value.as_deref() }))
    })
}
