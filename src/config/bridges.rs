//! The settings of AMQP brokers, and of the sources that Siding runs itself.

use std::{fmt, path::PathBuf, sync::Arc, time::Duration};

use secrecy::SecretString;

use super::{Avro, Queue, Tls};
use crate::{
    engine::Schedule,
    model::{Glob, ProviderName, QueueName},
};

#[derive(Debug)]
pub struct AmqpProvider {
    pub name: ProviderName,
    pub broker: Broker,
    /// Never empty. They are tried in this order.
    pub servers: Vec<AmqpServer>,
    pub login: Option<(String, SecretString)>,
    pub virtual_host: Option<String>,
    pub tls: Tls,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Broker {
    ActiveMq,
    Artemis,
    RabbitMq,
    IbmMq,
}

#[derive(Debug)]
pub struct AmqpServer {
    pub host: String,
    pub port: u16,
    pub tls: bool,
}

impl fmt::Display for AmqpServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port, .. } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

/// A queue or a topic of a broker.
#[derive(Clone, Debug)]
pub struct AmqpAddress {
    pub provider: Arc<AmqpProvider>,
    pub name: String,
    pub is_topic: bool,
}

impl fmt::Display for AmqpAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} of {}", if self.is_topic { "topic" } else { "queue" }, self.name, self.provider.name)
    }
}

#[derive(Debug)]
pub struct AmqpTarget {
    pub address: AmqpAddress,
    pub body: AmqpBody,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AmqpBody {
    /// Text if the payload is UTF-8, unless its content type says that it is binary.
    Auto,
    Text,
    Bytes,
}

/// A source that fetches its messages. It shares its names with the queues, since it parks in the same table.
#[derive(Debug)]
pub struct Source {
    pub name: QueueName,
    pub origin: Origin,
    pub destination: Destination,
    pub active: bool,
    pub system: Option<String>,
    pub interface: Option<String>,
    pub max_message_size: u64,
    pub max_parked: u64,
    pub max_parked_bytes: u64,
}

#[derive(Debug)]
pub enum Origin {
    Amqp(AmqpSource),
    Directory(DirectorySource),
}

impl Origin {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Amqp(_) => "amqp",
            Self::Directory(_) => "directory",
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Amqp(source) => source.address.fmt(f),
            Self::Directory(source) => source.directory.display().fmt(f),
        }
    }
}

#[derive(Debug)]
pub struct AmqpSource {
    pub address: AmqpAddress,
    pub selector: Option<String>,
    /// Set if, and only if, the address is a topic.
    pub subscription: Option<String>,
    pub client_id: String,
    /// The header that becomes the key.
    pub key: Option<String>,
    pub prefetch: u32,
}

#[derive(Clone, Debug)]
pub struct DirectorySource {
    pub directory: PathBuf,
    pub done_directory: PathBuf,
    pub pattern: Glob,
    pub lines: bool,
    pub schedule: Schedule,
    /// A file that changed more recently may still be being written.
    pub min_age: Duration,
}

#[derive(Debug)]
pub enum Destination {
    Queue(Arc<Queue>),
    Topic { provider: ProviderName, topic: String, avro: Option<Arc<Avro>> },
}

impl Destination {
    /// With its provider.
    pub fn topic(&self) -> (&ProviderName, &str) {
        match self {
            Self::Queue(queue) => (&queue.provider, &queue.topic),
            Self::Topic { provider, topic, .. } => (provider, topic),
        }
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Queue(queue) => write!(f, "queue {}", queue.name),
            Self::Topic { topic, .. } => write!(f, "topic {topic}"),
        }
    }
}
