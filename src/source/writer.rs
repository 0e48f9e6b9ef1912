//! The one way from a source into Kafka: it encodes for the destination, and tells a bad message from an outage.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use tokio::time::sleep;

use crate::{
    amqp,
    codec::{self, Codec, Decodable, Outage},
    config::{Destination, Settings, Source},
    http::Clients,
    kafka::{self, Producer, Provider, RECORD_OVERHEAD, Topic},
    model::{Header, Record, Watchdog},
    processor::Processor,
};

/// A batch ends with the message that crosses either. That much always fits in the producer's queue.
pub const BATCH_MESSAGES: usize = 1000;
pub const BATCH_BYTES: u64 = 4 << 20;
/// How long Kafka may take before status says so, and how long to wait after it refuses.
const PATIENCE: Duration = Duration::from_secs(3);
/// How long a producer may write nothing while the topic has leaders: at first, and at most.
const STALL_PATIENCE: (Duration, Duration) = (Duration::from_secs(30), Duration::from_secs(300));
/// Marks a parked record whose value is still the AMQP encoding of its body.
const ENCODED: &str = "siding-amqp-encoded";

/// A message as its source has it: raw, and as it would be parked.
pub struct SourceMessage {
    pub record: Record,
    /// Why it cannot be sent.
    pub fault: Option<String>,
}

impl SourceMessage {
    /// `record`'s value is an encoded AMQP value.
    pub fn from_amqp(mut record: Record) -> Self {
        let (payload, is_json) = match record.value.as_ref().map_or(Ok((None, false)), amqp::decode_body) {
            Ok(decoded) => decoded,
            Err(fault) => return Self::undecoded(record, fault),
        };
        record.headers.extend(is_json.then(|| Header::new("content-type", "application/json")));
        Self { record: Record { value: payload, ..record }, fault: None }
    }

    /// For a record whose value is AMQP that cannot be converted.
    pub fn undecoded(mut record: Record, fault: String) -> Self {
        record.headers.push(Header::new(ENCODED, "true"));
        Self { record, fault: Some(fault) }
    }

    /// Converts a parked record afresh. What an operator wrote is a payload already.
    pub fn from_parked(mut record: Record, revision: u32) -> Self {
        let was_encoded = record.headers.pop_if(|header| header.name == ENCODED).is_some();
        if was_encoded && revision == 0 { Self::from_amqp(record) } else { Self { record, fault: None } }
    }
}

/// Why a message is not in Kafka.
#[derive(Clone, Debug)]
pub enum Unwritten {
    /// Its own fault.
    Invalid(String),
    Outage(String),
}

pub struct TopicWriter {
    settings: Arc<Source>,
    provider: Provider,
    topic: Topic,
    /// That of the destination, if it is a queue.
    processor: Option<Arc<Processor>>,
    codec: Arc<dyn Codec>,
}

impl TopicWriter {
    pub fn new(
        all: &Settings,
        settings: &Arc<Source>,
        provider: &Provider,
        processor: Option<Arc<Processor>>,
    ) -> anyhow::Result<Self> {
        let (provider, topic) = (provider.clone(), settings.destination.topic().1);
        let topic = Topic::new(&provider, topic, &format!("{}.{}", all.service.name, settings.name));
        let codec = match &processor {
            Some(processor) => processor.codec().clone(),
            None => match &settings.destination {
                Destination::Queue(queue) => codec::for_queue(queue, &all.secrets, &Clients::default())?,
                Destination::Topic { avro, .. } => {
                    codec::for_topic(avro.as_ref(), settings.max_message_size, &all.secrets, &Clients::default())?
                }
            },
        };
        Ok(Self { settings: settings.clone(), provider, topic, processor, codec })
    }

    /// A producer that never gives up on a record, once Kafka shows the topic. One that did could let a later record
    /// pass an earlier one.
    pub async fn open(&self) -> Result<Producer, String> {
        self.topic.describe().await.map_err(explain)?;
        self.prepare().await?;
        self.provider.patient_producer(self.codec.largest_value()).map_err(explain)
    }

    /// Whether it could be opened. It registers no schema.
    pub async fn probe(&self) -> Result<(), String> {
        self.topic.describe().await.map_err(explain)?;
        self.codec.probe(true).await.map(drop).map_err(|Outage(cause)| cause)
    }

    async fn prepare(&self) -> Result<(), String> {
        self.codec.prepare_to_write().await.map_err(|Outage(cause)| cause)
    }

    /// A producer for parked messages, whose claims run out.
    pub fn open_for_retries(&self) -> Result<Arc<Producer>, String> {
        self.provider.producer(self.codec.largest_value()).map_err(explain)
    }

    /// The records as the topic will hold them.
    async fn encode(&self, batch: &[&SourceMessage]) -> Vec<Result<Record, Unwritten>> {
        let raw: Vec<_> = batch.iter().map(|message| self.labelled(message).map_err(Unwritten::Invalid)).collect();
        let mut encoded = self.codec.encode(raw.iter().flatten().cloned().collect()).await.map(Vec::into_iter);
        let encoded = raw.into_iter().filter_map(|raw| match (raw, &mut encoded) {
            (Err(invalid), _) => Some(Err(invalid)),
            (Ok(_), Ok(encoded)) => Some(encoded.next()?.map_err(Unwritten::Invalid)),
            (Ok(_), Err(Outage(cause))) => Some(Err(Unwritten::Outage(cause.clone()))),
        });
        let Some(processor) = self.processor.clone() else {
            return encoded.map(|record| record.map(Decodable::into_record)).collect();
        };
        let encoded: Vec<_> = encoded.collect();
        let encode = move || encoded.into_iter().map(|record| Ok(processor.keyed(record?).into_record())).collect();
        let stopped =
            |_| vec![Err(Unwritten::Outage("the encoding of its messages was cut short".into())); batch.len()];
        tokio::task::spawn_blocking(encode).await.unwrap_or_else(stopped)
    }

    /// A message's own `system` and `interface` stand over the source's.
    fn labelled(&self, SourceMessage { record, fault }: &SourceMessage) -> Result<Record, String> {
        let Source { system, interface, max_message_size: limit, .. } = &*self.settings;
        let size = record.value.as_ref().map_or(0, Bytes::len) as u64;
        if let Some(fault) = fault {
            return Err(fault.clone());
        } else if size > *limit {
            return Err(format!(
                "it has {size} bytes, over the max_message_size of {limit}; shorten it or raise the limit"
            ));
        } else if record.size() - size > RECORD_OVERHEAD / 2 {
            return Err(format!("its key and headers have over {} bytes together; delete it", RECORD_OVERHEAD / 2));
        }
        // It gets the time of sending: with an old one, the topic's retention might discard it unread.
        let mut record = Record { timestamp: None, ..record.clone() };
        for (name, value) in [("system", system), ("interface", interface)] {
            let value = value.clone().filter(|_| record.header(name).is_none());
            record.headers.extend(value.map(|value| Header::new(name, value)));
        }
        Ok(record)
    }

    /// One try of each message, in order. Nothing is sent past an outage that is known beforehand.
    pub async fn attempt(&self, producer: &Producer, batch: &[&SourceMessage]) -> Vec<Result<(), Unwritten>> {
        let (mut results, mut records, mut outage) = (Vec::new(), Vec::new(), None);
        for encoded in self.encode(batch).await {
            if let Err(Unwritten::Outage(cause)) = &encoded {
                outage.get_or_insert_with(|| Unwritten::Outage(cause.clone()));
            }
            results.push(outage.clone().map_or(encoded, Err).map(|record| records.push(record)));
        }
        let written = producer.send_each(self.topic.name(), &records).await;
        for (result, written) in results.iter_mut().filter(|result| result.is_ok()).zip(written) {
            *result = written.map_err(|error| match error {
                kafka::Error::TooLarge(_) | kafka::Error::Refused(_) => Unwritten::Invalid(error.to_string()),
                other => Unwritten::Outage(explain(other)),
            });
        }
        results
    }

    /// Waits out any outage, telling `trouble` of it. Afterwards each message is in Kafka or has a fault.
    pub async fn write(&self, producer: &Producer, batch: &mut [SourceMessage], trouble: impl Fn(String)) {
        // A slow registry is not blamed on Kafka. One that is away fails the attempt too, which tells of it.
        let _ = self.prepare().await;
        let (mut start, mut watchdog) = (0, Watchdog::new(STALL_PATIENCE));
        while start < batch.len() {
            let results = {
                let rest: Vec<_> = batch[start..].iter().collect();
                let mut attempt = std::pin::pin!(self.attempt(producer, &rest));
                loop {
                    tokio::select! {
                        results = &mut attempt => break results,
                        () = sleep(PATIENCE) => trouble(explain(producer.delay())),
                    }
                    if !self.topic.describe().await.is_ok_and(|topic| topic.leaders.iter().all(Option::is_some)) {
                        watchdog.excused();
                    } else if watchdog.stalled(Instant::now(), Instant::now()) {
                        tracing::warn!(source = %self.settings.name, "Kafka answers and takes no record, so the batch is written again with a new client");
                        producer.start_afresh();
                        break Vec::new();
                    }
                }
            };
            // All that follows an outage goes again, so that a repeat is in order.
            for result in results {
                match result {
                    Ok(()) => {}
                    Err(Unwritten::Invalid(fault)) => batch[start].fault = Some(fault),
                    Err(Unwritten::Outage(cause)) => {
                        trouble(cause);
                        sleep(PATIENCE).await;
                        break;
                    }
                }
                start += 1;
            }
        }
    }
}

fn explain(error: kafka::Error) -> String {
    match error {
        kafka::Error::NoTopic(topic) => format!("topic {topic} does not exist; create it, or correct its name"),
        other => other.to_string(),
    }
}
