//! Topics filled with 1 KiB messages that say who they are, so that the target can check them.

use std::{
    ops::Range,
    time::{Duration, SystemTime},
};

use rdkafka::{
    ClientConfig,
    admin::{AdminClient, AdminOptions, NewTopic, TopicReplication},
    error::{KafkaError, RDKafkaErrorCode},
    producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer},
};

pub const SIZE: usize = 1024;
pub const KEYS: u64 = 10_000;
pub const MARKER: &str = r#"{"n":""#;

/// What a payload carries after [`MARKER`].
#[derive(Clone, Copy)]
pub struct Stamp {
    pub number: u64,
    pub bad: bool,
    pub sent_micros: u64,
}

impl Stamp {
    fn payload(self) -> String {
        let Self { number, bad, sent_micros } = self;
        let start = format!(r#"{MARKER}{number:010}{}{sent_micros:016}","site":"SITE-0","text":""#, u8::from(bad));
        format!("{start}{}\"}}", "x".repeat(SIZE - start.len() - 2))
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
        Ok(Self { brokers: brokers.into(), name, partitions, messages: 0, producer })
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
        self.send_text(stamp.key(), &stamp.payload())
    }

    pub fn send_text(&mut self, key: u64, payload: &str) -> anyhow::Result<()> {
        let (partition, key) = ((key % self.partitions as u64) as i32, key.to_string());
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
