//! The `kafka` end point: another topic, on this cluster or another.

use std::time::Duration;

use bytes::Bytes;
use tokio::time::{Instant, timeout_at};

use super::{TryResult, shown};
use crate::{
    config::{KafkaTopic, Secrets},
    expr::Message,
    kafka::{Error, Provider},
    model::{Header, Record},
};

/// The highest `max_message_size` of any queue. The topic's own limit decides.
const LARGEST: u64 = 512 << 20;

pub struct Client {
    provider: Provider,
    topic: String,
    timeout: Duration,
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
        Self { provider, topic: settings.topic.clone(), timeout }
    }

    pub fn describe(&self, record: &Record) -> String {
        let show = |bytes: &Option<Bytes>| bytes.as_deref().map_or_else(|| "(null)".into(), shown);
        let mut text = format!("produce to {}\nkey: {}\n", self.topic, show(&record.key));
        text.extend(record.headers.iter().map(|header| format!("{}: {}\n", shown(&header.name), show(&header.value))));
        format!("{text}\n{}", show(&record.value))
    }

    pub async fn deliver(&self, record: &Record, deadline: Instant) -> TryResult {
        let send = async { self.provider.producer(LARGEST)?.send(&self.topic, record).await };
        match timeout_at(deadline, send).await {
            Ok(Ok(_)) => TryResult::DELIVERED,
            Ok(Err(error @ (Error::TooLarge(_) | Error::Refused(_)))) => TryResult::failed(error.to_string()),
            Ok(Err(Error::NoTopic(topic))) => TryResult::unavailable(
                false,
                format!("topic {topic} does not exist; create it or correct the end point"),
            ),
            Ok(Err(error)) => TryResult::unavailable(!matches!(error, Error::Denied(_)), error.to_string()),
            Err(_) => TryResult::timed_out(self.timeout),
        }
    }
}
