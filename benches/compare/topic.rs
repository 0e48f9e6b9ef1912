//! Topics filled with 1 KiB messages that say who they are, so that the target can check them.

use std::{
    io::Read as _,
    ops::Range,
    time::{Duration, SystemTime},
};

use base64::{Engine as _, prelude::BASE64_STANDARD};
use flate2::{Compression, bufread::ZlibEncoder};
use rdkafka::{
    ClientConfig,
    admin::{AdminClient, AdminOptions, NewTopic, TopicReplication},
    error::{KafkaError, RDKafkaErrorCode},
    producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer},
};

pub const SIZE: usize = 1024;
pub const KEYS: u64 = 10_000;
pub const MARKER: &str = r#"{"n":""#;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Body {
    Json,
    /// A work order in XML, compressed, in Maximo's envelope.
    Envelope,
}

/// What a payload carries after [`MARKER`].
#[derive(Clone, Copy)]
pub struct Stamp {
    pub number: u64,
    pub bad: bool,
    pub sent_micros: u64,
}

impl Stamp {
    fn text(self) -> String {
        format!("{MARKER}{:010}{}{:016}", self.number, u8::from(self.bad), self.sent_micros)
    }

    fn json(self) -> String {
        let start = format!(r#"{}","site":"SITE-0","text":""#, self.text());
        format!("{start}{}\"}}", "x".repeat(SIZE - start.len() - 2))
    }

    fn envelope(self) -> anyhow::Result<String> {
        let (stamp, key) = (self.text(), self.key());
        let field = |index: u64| format!("<FIELD{index}>value {}</FIELD{index}>", self.number * index % 99_991);
        let fields: String = (0..28).map(field).collect();
        let xml = format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?><PublishMXWO xmlns=\"http://www.ibm.com/maximo\"><MXWOSet>\
             <WORKORDER action=\"Replace\"><DESCRIPTION>{stamp}</DESCRIPTION>{fields}<SITEID>BEDFORD</SITEID>\
             <WONUM>{key}</WONUM></WORKORDER></MXWOSet></PublishMXWO>"
        );
        let mut packed = Vec::new();
        ZlibEncoder::new(xml.as_bytes(), Compression::default()).read_to_end(&mut packed)?;
        let envelope = serde_json::json!({
            "interfacetype": "MAXIMO", "INTERFACE": "MXWOInterface", "SENDER": "MX", "destination": "EXTSYS1",
            "mimetype": "application/xml", "compressed": "1", "payload": BASE64_STANDARD.encode(packed),
        });
        Ok(envelope.to_string())
    }

    pub fn read(text: &str) -> Option<Self> {
        Some(Self {
            number: text.get(..10)?.parse().ok()?,
            bad: text.get(10..11)? == "1",
            sent_micros: text.get(11..27)?.parse().ok()?,
        })
    }

    /// A bad message has a key of its own.
    pub fn key(self) -> u64 {
        if self.bad { KEYS + self.number } else { self.number % KEYS }
    }
}

pub fn micros_now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64
}

pub fn unique(prefix: &str) -> String {
    format!("{prefix}-{:08x}", fastrand::u32(..))
}

pub struct Topic {
    pub brokers: String,
    pub name: String,
    pub partitions: i32,
    /// Its messages are numbered from 0 to this.
    pub messages: u64,
    pub body: Body,
    /// Messages go to the first so many partitions.
    pub filled_partitions: i32,
    producer: ThreadedProducer<DefaultProducerContext>,
}

impl Topic {
    pub async fn create(brokers: &str, partitions: i32) -> anyhow::Result<Self> {
        let (name, mut config) = (unique("bench"), ClientConfig::new());
        config.set("bootstrap.servers", brokers);
        let topic = NewTopic::new(&name, partitions, TopicReplication::Fixed(1));
        for created in config.create::<AdminClient<_>>()?.create_topics([&topic], &AdminOptions::new()).await? {
            created.map_err(|(_, code)| code)?;
        }
        let producer = config.set("enable.idempotence", "true").set("linger.ms", "0").create()?;
        Ok(Self {
            brokers: brokers.into(),
            name,
            partitions,
            messages: 0,
            body: Body::Json,
            filled_partitions: partitions,
            producer,
        })
    }

    pub async fn filled(brokers: &str, partitions: i32, messages: u64) -> anyhow::Result<Self> {
        let mut topic = Self::create(brokers, partitions).await?;
        topic.fill(messages, |_| false)?;
        Ok(topic)
    }

    /// Adds messages, and returns their numbers.
    pub fn fill(&mut self, count: u64, bad: impl Fn(u64) -> bool) -> anyhow::Result<Range<u64>> {
        let first = self.messages;
        for number in first..first + count {
            self.send(bad(number))?;
        }
        self.flush().map(|()| first..self.messages)
    }

    pub fn flush(&self) -> anyhow::Result<()> {
        Ok(self.producer.flush(Duration::from_secs(120))?)
    }

    pub fn send(&mut self, bad: bool) -> anyhow::Result<()> {
        let stamp = Stamp { number: self.messages, bad, sent_micros: micros_now() };
        self.send_text(stamp.key(), &if self.body == Body::Json { stamp.json() } else { stamp.envelope()? })
    }

    pub fn send_text(&mut self, key: u64, payload: &str) -> anyhow::Result<()> {
        let (partition, key) = ((key % self.filled_partitions as u64) as i32, key.to_string());
        self.messages += 1;
        loop {
            match self.producer.send(BaseRecord::to(&self.name).partition(partition).key(&key).payload(payload)) {
                Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), _)) => {
                    std::thread::sleep(Duration::from_millis(5))
                }
                sent => return Ok(sent.map_err(|(error, _)| error)?),
            }
        }
    }
}
