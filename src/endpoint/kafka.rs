//! The `kafka` end point: another topic, on this cluster or another.

use std::time::Duration;

use bytes::Bytes;
use tokio::time::{Instant, timeout_at};

use super::{Delivery, Request, TryResult, kafka_once::Writers, shown};
use crate::{
    config::{KafkaTopic, Secrets},
    exactly_once::Error::{Kafka, Store},
    expr::Message,
    kafka::{Error, Provider},
    model::{Header, Mark, Record},
};

/// The highest `max_message_size` of any queue. The topic's own limit decides.
const LARGEST: u64 = 512 << 20;

pub struct Client {
    provider: Provider,
    topic: String,
    timeout: Duration,
    /// With `exactly_once`.
    pub(super) writers: Option<Writers>,
}

/// The record gets the time of sending: with an old one, the topic's retention might discard it unread.
pub fn prepare(message: &Message) -> Result<Record, String> {
    let Record { key, headers, .. } = message.record;
    if headers.iter().any(|header| str::from_utf8(&header.name).is_err()) {
        return Err("the name of one of its headers is not UTF-8, so it cannot be written to Kafka".into());
    }
    let mut headers = headers.clone();
    // What an envelope or a template knew would otherwise be lost. Readers take the last header of a name.
    let id = message.id.idempotency_key(message.revision);
    for (name, value) in [
        ("system", message.system.as_deref()),
        ("interface", message.interface.as_deref()),
        ("content-type", message.content_type()),
    ] {
        let is_new = |value: &&str| message.record.header(name).is_none_or(|own| own != value.as_bytes());
        headers.extend(value.filter(is_new).map(|value| Header::new(name, value.to_owned())));
    }
    headers.push(Header::new("Idempotency-Key", id));
    Ok(Record { key: key.clone(), value: message.body().cloned(), headers, ..Record::default() })
}

impl Client {
    pub fn new(settings: &KafkaTopic, timeout: Duration, secrets: &Secrets) -> Self {
        let provider = Provider::new(&settings.provider, secrets);
        Self { provider, topic: settings.topic.clone(), timeout, writers: settings.exactly_once.then(Writers::default) }
    }

    pub fn describe(&self, record: &Record) -> String {
        let show = |bytes: &Option<Bytes>| bytes.as_deref().map_or_else(|| "(null)".into(), shown);
        let mut text = format!("produce to {}\nkey: {}\n", self.topic, show(&record.key));
        text.extend(record.headers.iter().map(|header| format!("{}: {}\n", shown(&header.name), show(&header.value))));
        format!("{text}\n{}", show(&record.value))
    }

    /// Only with `exactly_once` are there several, all of one partition, and then it writes all of them or none.
    pub async fn deliver(&self, batch: &[Delivery], deadline: Instant) -> TryResult {
        let mut records = Vec::with_capacity(batch.len());
        for prepared_message in batch.iter().map(|delivery| &*delivery.prepared.0) {
            let Request::Kafka(record) = &prepared_message.request else { return TryResult::misrouted() };
            records.push((prepared_message, record));
        }
        let Some(&(first, record)) = records.first() else { return TryResult::DELIVERED };
        let send = async {
            let Some(writers) = &self.writers else {
                return Ok(self.provider.producer(LARGEST)?.send(&self.topic, record).await.map(drop)?);
            };
            let marked = records.iter().map(|(own, record)| (Mark::of([own.idempotency_key()]), Record::clone(record)));
            let marked = Vec::from_iter(marked);
            writers.write((&self.provider, &self.topic, LARGEST), &first.id.instance, marked).await
        };
        match timeout_at(deadline, send).await {
            Ok(Ok(())) => TryResult::DELIVERED,
            Ok(Err(Kafka(error @ (Error::TooLarge(_) | Error::Refused(_))))) => TryResult::failed(error.to_string()),
            Ok(Err(Kafka(Error::NoTopic(topic)))) => TryResult::unavailable(
                false,
                format!("topic {topic} does not exist; create it or correct the end point"),
            ),
            Ok(Err(Kafka(error))) => TryResult::unavailable(!matches!(error, Error::Denied(_)), error.to_string()),
            Ok(Err(Store(cause))) => TryResult::unavailable(false, cause),
            Err(_) => TryResult::timed_out(self.timeout),
        }
    }
}
