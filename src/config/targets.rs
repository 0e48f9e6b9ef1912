//! The checked settings of an end point. Templates and expressions are kept as text that is known to compile.

use std::{path::PathBuf, time::Duration};

use secrecy::{SecretSlice, SecretString};

use super::{Database, KafkaProvider, Statement, Tls};

#[derive(Debug)]
pub struct Endpoint {
    pub timeout: Duration,
    pub hold_on_timeout: bool,
    pub max_in_flight: Option<usize>,
    /// The least time between two tries, from `rate_limit`.
    pub spacing: Option<Duration>,
    /// `None` turns it off.
    pub down_after: Option<u32>,
    pub batch: Option<Batch>,
    pub target: Target,
}

#[derive(Clone, Copy, Debug)]
pub struct Batch {
    pub max_messages: usize,
    pub max_bytes: u64,
    pub linger: Duration,
    /// The target applies all of a batch, in order, or none of it.
    pub atomic: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum BatchFormat {
    #[default]
    Array,
    Lines,
}

#[derive(Debug)]
pub enum Target {
    Amqp(super::AmqpTarget),
    Http(Http),
    Maximo(Maximo),
    Sql(Sql),
    File(Directory),
    Kafka(KafkaTopic),
}

#[derive(Debug, Default)]
pub struct Http {
    /// May hold a password or a token: never show it. Any placeholder comes after the host.
    pub url: SecretString,
    /// In upper case.
    pub method: String,
    pub headers: Vec<(String, SecretString)>,
    pub forward_headers: Vec<String>,
    pub tls: Tls,
    pub proxy: Option<SecretString>,
    pub auth: Option<HttpAuth>,
    pub signing_keys: Vec<SecretSlice<u8>>,
    /// No status is in two of these lists.
    pub delivered_on: Vec<u16>,
    pub failed_on: Vec<u16>,
    pub unavailable_on: Vec<u16>,
    pub failed_when: Option<String>,
    pub error_text: Option<String>,
    pub batch_format: BatchFormat,
}

/// Where the first placeholder of a URL or a header starts. A `{#` alone is left as text, since passwords hold those.
pub fn template_start(text: &str) -> Option<usize> {
    ["{{", "{%"].iter().filter_map(|opening| text.find(opening)).min()
}

#[derive(Debug)]
pub enum HttpAuth {
    Basic { username: String, password: SecretString },
    Bearer(SecretString),
    OAuth2(OAuth2),
}

#[derive(Debug)]
pub struct OAuth2 {
    pub token_url: SecretString,
    pub client_id: String,
    pub client_secret: SecretString,
    pub scopes: Vec<String>,
    pub audience: Option<String>,
    pub credentials_in_form: bool,
}

#[derive(Debug)]
pub struct Maximo {
    /// With the whole path, and the login among the headers.
    pub http: Http,
    /// The REST API, not an enterprise service.
    pub rest: bool,
}

#[derive(Debug)]
pub struct Sql {
    pub database: Database,
    pub statement: Statement,
    pub tombstone_statement: Option<Statement>,
    /// At least as many as the statements use.
    pub parameters: Vec<String>,
    pub marker_table: String,
    pub keep_markers: Duration,
}

#[derive(Debug)]
pub struct Directory {
    pub path: PathBuf,
    pub name: Option<String>,
    pub overwrite: bool,
}

#[derive(Debug)]
pub struct KafkaTopic {
    pub provider: KafkaProvider,
    pub topic: String,
}
