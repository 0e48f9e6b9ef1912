//! Writes records, each acknowledged by every in-sync replica, once, and to the partition that Java's client would pick.

use std::{sync::Arc, time::Duration};

use rdkafka::{
    ClientContext,
    config::RDKafkaLogLevel,
    error::{KafkaError, RDKafkaErrorCode as Code},
    message::{Header, OwnedHeaders},
    producer::{DeliveryFuture, FutureProducer, FutureRecord},
};
use tokio::time::Instant;

use super::{Error, Provider, Result, client::Diagnosis};
use crate::model::{Offset, Partition, Record};

/// What a record may need beyond its value: its key, its headers and Kafka's own framing.
pub const RECORD_OVERHEAD: u64 = 128 << 10;
/// How long a record may wait for room in the queue.
const ROOM_LIMIT: Duration = Duration::from_secs(5);
const QUEUE_BYTES: u64 = 16 << 20;

pub struct Producer {
    config: rdkafka::ClientConfig,
    client: parking_lot::Mutex<FutureProducer<Context>>,
    diagnosis: Arc<Diagnosis>,
}

impl Producer {
    /// Connects at the first record. Kafka has 15 s to acknowledge each.
    pub fn new(provider: &Provider, max_message_size: u64) -> Result<Self> {
        Self::create(provider, max_message_size, false)
    }

    /// Keeps trying each record until it is dropped, so no record times out and lets later ones pass it.
    pub fn patient(provider: &Provider, max_message_size: u64) -> Result<Self> {
        Self::create(provider, max_message_size, true)
    }

    fn create(provider: &Provider, max_message_size: u64, is_patient: bool) -> Result<Self> {
        let largest = (max_message_size + RECORD_OVERHEAD).min(1_000_000_000);
        let queue_kbytes = (QUEUE_BYTES.max(2 * largest) >> 10).to_string();
        let mut config = provider.config(&[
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
        if is_patient {
            config.remove("delivery.timeout.ms").set("message.timeout.ms", "0");
        }
        let diagnosis = Arc::new(provider.diagnosis());
        let client = config.create_with_context(Context(diagnosis.clone()));
        let client: FutureProducer<_> = client.map_err(|error| diagnosis.explain(&error, ""))?;
        Ok(Self { config, client: client.into(), diagnosis })
    }

    /// The record's `offset` is ignored. After an error the record may still have been written.
    pub async fn send(&self, topic: &str, record: &Record) -> Result<(Partition, Offset)> {
        self.acknowledged(topic, self.enqueue(topic, record).await?).await
    }

    /// Writes `records` in order without waiting for each. An error comes with the number acknowledged before it.
    pub async fn send_all(&self, topic: &str, records: &[Record]) -> std::result::Result<(), (usize, Error)> {
        let (mut deliveries, mut refused) = (Vec::new(), Ok(()));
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
            self.acknowledged(topic, delivery).await.map_err(|error| (index, error))?;
        }
        refused
    }

    /// As [`Self::send_all`], but it goes on past a record that Kafka will never take, and answers for each.
    pub async fn send_each(&self, topic: &str, records: &[Record]) -> Vec<Result<()>> {
        let mut deliveries: Vec<Result<DeliveryFuture>> = Vec::with_capacity(records.len());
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
        self.diagnosis.explain_code(Code::MessageTimedOut, "")
    }

    async fn enqueue(&self, topic: &str, record: &Record) -> Result<DeliveryFuture> {
        let mut outgoing = FutureRecord::<[u8], [u8]>::to(topic).headers(headers(record)?);
        (outgoing.key, outgoing.payload) = (record.key.as_deref(), record.value.as_deref());
        outgoing.timestamp = record.timestamp.map(|time| time.0);
        let deadline = Instant::now() + ROOM_LIMIT;
        loop {
            let client = self.client.lock().clone();
            let (error, returned) = match client.send_result(outgoing) {
                Ok(delivery) => return Ok(delivery),
                Err(refused) => refused,
            };
            outgoing = returned;
            match error.rdkafka_error_code() {
                Some(Code::QueueFull) if Instant::now() < deadline => {
                    tokio::time::sleep(Duration::from_millis(10)).await
                }
                Some(Code::QueueFull) => return Err(self.diagnosis.explain_code(Code::MessageTimedOut, topic)),
                // An idempotent producer that has lost track of its sequence refuses everything from then on.
                Some(Code::Fatal) => {
                    let fresh = self.config.create_with_context(Context(self.diagnosis.clone()));
                    *self.client.lock() = fresh.map_err(|error| self.explain(&error, topic))?;
                    return Err(Error::Other("the producer had to start afresh; send the message again".into()));
                }
                _ => return Err(self.explain(&error, topic)),
            }
        }
    }

    async fn acknowledged(&self, topic: &str, delivery: DeliveryFuture) -> Result<(Partition, Offset)> {
        match delivery.await {
            Ok(Ok(delivery)) => Ok((delivery.partition, delivery.offset)),
            Ok(Err((error, _))) => Err(self.explain(&error, topic)),
            Err(_) => Err(Error::Other("the producer stopped before the message was acknowledged".into())),
        }
    }

    fn explain(&self, error: &KafkaError, topic: &str) -> Error {
        match error.rdkafka_error_code() {
            Some(Code::MessageSizeTooLarge | Code::MessageBatchTooLarge) => Error::TooLarge(topic.into()),
            Some(Code::InvalidRecord) => Error::Refused(topic.into()),
            _ => self.diagnosis.explain(error, topic),
        }
    }
}

fn headers(record: &Record) -> Result<OwnedHeaders> {
    record.headers.iter().try_fold(OwnedHeaders::new_with_capacity(record.headers.len()), |headers, header| {
        let key = str::from_utf8(&header.name).map_err(|_| Error::Other("a header's name must be UTF-8".into()))?;
        Ok(headers.insert(Header { key, value: header.value.as_deref() }))
    })
}

/// A producer does not give its context back, so the diagnosis is shared with it.
struct Context(Arc<Diagnosis>);

impl ClientContext for Context {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.0.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.0.error(error, reason);
    }
}
