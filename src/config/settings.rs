//! A checked configuration: defaults are filled in, paths are absolute and every name refers to something.

use std::{collections::BTreeMap, net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use chrono_tz::Tz;
use secrecy::SecretString;

use super::{Database, Endpoint, Format, OrderBy, PostedSource, Processor};
use crate::{
    engine::Schedule,
    model::{Direction, EndpointName, Mode, Offset, Partition, ProviderName, QueueName, Timestamp},
};

#[derive(Debug)]
pub struct Settings {
    pub service: Service,
    pub providers: BTreeMap<ProviderName, KafkaProvider>,
    /// In the order of the file.
    pub queues: Vec<Arc<Queue>>,
    pub endpoints: BTreeMap<EndpointName, Endpoint>,
    pub posted_sources: BTreeMap<String, PostedSource>,
    /// The sources that Siding runs, in the order of the file.
    pub sources: Vec<Arc<super::Source>>,
    pub amqp_providers: Vec<Arc<super::AmqpProvider>>,
    /// `None` without an `[auth]` table.
    pub auth: Option<Auth>,
    pub recipients: Vec<Arc<super::Recipient>>,
    pub secrets: super::Secrets,
}

impl Settings {
    pub fn source(&self, name: &str) -> Option<&Arc<super::Source>> {
        self.sources.iter().find(|source| &*source.name == name)
    }

    pub fn queue(&self, name: &str) -> Option<&Arc<Queue>> {
        self.queues.iter().find(|queue| &*queue.name == name)
    }
}

#[derive(Debug)]
pub struct Service {
    pub name: String,
    pub listen: SocketAddr,
    pub tls: Option<TlsIdentity>,
    /// Where people reach the console. Its path is `/`.
    pub public_url: Option<url::Url>,
    pub database: Database,
    /// How long a node keeps a partition without renewing it in PostgreSQL.
    #[allow(dead_code)]
    pub lease: Duration,
    pub node: String,
    pub time_zone: Tz,
    pub shutdown_timeout: Duration,
    pub max_buffered: u64,
    pub keep_resolved: Duration,
    pub log_format: LogFormat,
    /// Where spans are posted, path included.
    pub otlp_url: Option<SecretString>,
}

impl Service {
    /// Where people reach a page of the console.
    pub fn link(&self, path: &str) -> String {
        match &self.public_url {
            Some(url) => format!("{}{path}", url.origin().ascii_serialization()),
            None => format!("{}://{}{path}", if self.tls.is_some() { "https" } else { "http" }, self.listen),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogFormat {
    Text,
    Json,
}

/// PEM files. Without `ca`, the system's roots are trusted.
#[derive(Clone, Debug, Default)]
pub struct Tls {
    pub ca: Option<PathBuf>,
    pub identity: Option<TlsIdentity>,
}

#[derive(Clone, Debug)]
pub struct TlsIdentity {
    pub cert: PathBuf,
    pub key: PathBuf,
}

#[derive(Clone, Debug)]
pub struct KafkaProvider {
    /// Comma-separated, with no quotes or spaces.
    pub bootstrap_servers: String,
    /// Set for `SSL` and `SASL_SSL`.
    pub tls: Option<Tls>,
    /// Set for `SASL_PLAINTEXT` and `SASL_SSL`.
    pub sasl: Option<Sasl>,
    pub properties: BTreeMap<String, SecretString>,
    pub schema_registry: Option<Arc<SchemaRegistry>>,
}

#[derive(Debug)]
pub struct SchemaRegistry {
    /// It holds no login.
    pub url: url::Url,
    pub login: Option<(String, SecretString)>,
    pub tls: Tls,
}

#[derive(Clone, Debug)]
pub struct Sasl {
    /// As Kafka spells it.
    pub mechanism: &'static str,
    pub username: String,
    pub password: SecretString,
}

#[derive(Debug)]
pub struct Queue {
    pub name: QueueName,
    pub topic: String,
    pub mode: Mode,
    pub processor: Arc<Processor>,
    pub format: Format,
    /// Set if, and only if, that is the format.
    pub avro: Option<Arc<super::Avro>>,
    pub provider: ProviderName,
    pub direction: Direction,
    pub start: Start,
    /// For the partitions that `instances` does not name.
    pub instance: InstanceSettings,
    pub instances: BTreeMap<Partition, InstanceSettings>,
    pub retry_schedule: Schedule,
    /// `None` is unlimited.
    pub max_try_count: Option<u32>,
    /// Never empty.
    pub retry_backoff: Vec<Duration>,
    pub order_by: OrderBy,
    /// 1 for a sequential queue, as is `max_unsaved`.
    pub concurrency: usize,
    pub checkpoint_interval: Duration,
    pub max_unsaved: usize,
    pub max_message_size: u64,
    pub max_parked: u64,
    pub max_parked_bytes: u64,
    pub retention: Option<Duration>,
    pub group_id: String,
    pub tracking: Option<super::Tracking>,
}

impl Queue {
    pub fn instance(&self, partition: Partition) -> &InstanceSettings {
        self.instances.get(&partition).unwrap_or(&self.instance)
    }

    pub fn any_active(&self) -> bool {
        self.instance.active || self.instances.values().any(|instance| instance.active)
    }
}

#[derive(Clone, Debug)]
pub struct InstanceSettings {
    pub active: bool,
    pub schedule: Schedule,
    pub max_run: Option<Duration>,
    pub keep_runs: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Start {
    Earliest,
    Latest,
    Time(Timestamp),
    /// A partition that is not named starts at its earliest offset.
    Offsets(BTreeMap<Partition, Offset>),
}

#[derive(Debug)]
pub struct Auth {
    pub tokens: Vec<Token>,
    pub users: Vec<User>,
    pub oidc: Option<Oidc>,
}

#[derive(Debug)]
pub struct User {
    pub name: String,
    /// Argon2, in the PHC format.
    pub password_hash: SecretString,
    pub role: Role,
    /// `None` is every queue.
    pub queues: Option<Vec<QueueName>>,
}

#[derive(Debug)]
pub struct Oidc {
    pub issuer: String,
    pub client_id: String,
    pub client_secret: Option<SecretString>,
    pub role_claim: String,
    /// The role that each value of that claim gives.
    pub roles: BTreeMap<String, Role>,
    /// `openid` is the first.
    pub scopes: Vec<String>,
    pub tls: Tls,
}

#[derive(Debug)]
pub struct Token {
    pub name: String,
    pub token: SecretString,
    pub role: Role,
    /// `None` is every queue.
    pub queues: Option<Vec<QueueName>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Viewer,
    Operator,
    Sender,
}
