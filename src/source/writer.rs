//! The one way from a source into Kafka: it encodes for the destination, and tells a bad message from an outage.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use tokio::time::sleep;

use super::message::SourceMessage;
use crate::{
    codec::{self, Codec, Decodable, Outage},
    config::{Destination, Settings, Source},
    exactly_once::{self, Writer},
    http::Clients,
    kafka::{self, Producer, Provider, RECORD_OVERHEAD, Topic},
    model::{Header, Mark, Record, Watchdog},
    processor::Processor,
    store::Store,
};

/// How long Kafka may take before status says so, and how long to wait after it refuses.
pub const PATIENCE: Duration = Duration::from_secs(3);
/// How long a producer may write nothing while the topic has leaders: at first, and at most.
const STALL_PATIENCE: (Duration, Duration) = (Duration::from_secs(30), Duration::from_secs(300));

/// Why a message is not in Kafka.
#[derive(Clone, Debug)]
pub enum Unwritten {
    /// Its own fault.
    Invalid(String),
    Outage(String),
}

impl From<kafka::Error> for Unwritten {
    fn from(error: kafka::Error) -> Self {
        match error {
            kafka::Error::TooLarge(_) | kafka::Error::Refused(_) => Self::Invalid(error.to_string()),
            other => Self::Outage(explain(other)),
        }
    }
}

impl From<exactly_once::Error> for Unwritten {
    fn from(error: exactly_once::Error) -> Self {
        match error {
            exactly_once::Error::Kafka(error) => error.into(),
            exactly_once::Error::Store(cause) => Self::Outage(cause),
        }
    }
}

pub struct TopicWriter {
    /// `SERVICE.SOURCE`
    name: String,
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
        let name = format!("{}.{}", all.service.name, settings.name);
        let topic = Topic::new(&provider, topic, &name);
        let codec = match &processor {
            Some(processor) => processor.codec().clone(),
            None => match &settings.destination {
                Destination::Queue(queue) => codec::for_queue(queue, &all.secrets, &Clients::default())?,
                Destination::Topic { subject, .. } => {
                    codec::for_topic(subject.as_ref(), settings.max_message_size, &all.secrets, &Clients::default())?
                }
            },
        };
        Ok(Self { name, settings: settings.clone(), provider, topic, processor, codec })
    }

    /// A producer that never gives up on a record, once Kafka shows the topic. One that did could let a later record
    /// pass an earlier one.
    pub async fn open(&self) -> Result<Producer, String> {
        self.await_ready().await?;
        self.provider.patient_producer(self.codec.largest_value()).map_err(explain)
    }

    pub async fn await_ready(&self) -> Result<(), String> {
        self.topic.describe().await.map_err(explain)?;
        self.prepare().await
    }

    /// For `exactly_once`. Each `role` has a transactional id of its own.
    pub fn once(&self, role: &str, store: &Store) -> Writer {
        let (id, owner) = (format!("{}:{role}", self.name), (store, self.settings.name.instance(0)));
        Writer::new((&self.provider, self.topic.name()), id, owner, self.codec.largest_value())
    }

    /// Whether it could be opened. It registers no schema.
    pub async fn probe(&self) -> Result<(), String> {
        self.topic.describe().await.map_err(explain)?;
        self.codec.probe(true).await.map(drop).map_err(|Outage(cause)| cause)
    }

    async fn prepare(&self) -> Result<(), String> {
        self.codec.prepare_to_write().await.map_err(|Outage(cause)| cause)
    }

    /// One try of what each parked message makes, with a producer that gives up before their claims run out.
    pub async fn write_groups(&self, groups: &[&[(Mark, Record)]]) -> Vec<Result<(), Unwritten>> {
        let producer = match self.provider.producer(self.codec.largest_value()) {
            Ok(producer) => producer,
            Err(error) => return vec![Err(error.into()); groups.len()],
        };
        let records = Vec::from_iter(groups.iter().copied().flatten().map(|(_, record)| record.clone()));
        let mut written = producer.send_each(self.topic.name(), &records).await.into_iter();
        let result = |count: usize| Ok(written.by_ref().take(count).fold(Ok(()), kafka::Result::and)?);
        groups.iter().map(|group| group.len()).map(result).collect()
    }

    /// The records as the topic will hold them.
    pub async fn encode(&self, batch: &[&SourceMessage]) -> Vec<Result<Record, Unwritten>> {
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
        let encoded: Vec<_> = encoded.zip(batch.iter().map(|message| message.part > 0)).collect();
        let keyed = move |(record, is_part): (Result<Decodable, Unwritten>, bool)| {
            Ok(if is_part { processor.keyed_afresh(record?) } else { processor.keyed(record?) }.into_record())
        };
        let encode = move || encoded.into_iter().map(keyed).collect();
        let stopped =
            |_| vec![Err(Unwritten::Outage("the encoding of its messages was cut short".into())); batch.len()];
        tokio::task::spawn_blocking(encode).await.unwrap_or_else(stopped)
    }

    /// Hides in `fault` what the destination's masks hide of the raw `record`.
    pub fn hide_values_of(&self, record: &Record, fault: String) -> String {
        let Some(masks) = self.processor.as_ref().and_then(|processor| processor.masks()) else { return fault };
        let ([system, interface, content_type], payload) = (codec::labels(record), record.value.as_deref());
        let mask = masks.of(system.as_deref(), interface.as_deref());
        mask.values(payload.unwrap_or_default(), content_type.as_deref(), &record.headers).hide(fault)
    }

    /// A message's own `system` and `interface` stand over the source's.
    fn labelled(&self, SourceMessage { record, fault, .. }: &SourceMessage) -> Result<Record, String> {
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
    async fn attempt(&self, producer: &Producer, batch: &[&SourceMessage]) -> Vec<Result<(), Unwritten>> {
        let (mut results, mut records, mut outage) = (Vec::new(), Vec::new(), None);
        for encoded in self.encode(batch).await {
            if let Err(Unwritten::Outage(cause)) = &encoded {
                outage.get_or_insert_with(|| Unwritten::Outage(cause.clone()));
            }
            results.push(outage.clone().map_or(encoded, Err).map(|record| records.push(record)));
        }
        let written = producer.send_each(self.topic.name(), &records).await;
        for (result, written) in results.iter_mut().filter(|result| result.is_ok()).zip(written) {
            *result = written.map_err(Unwritten::from);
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
