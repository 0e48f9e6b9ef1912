//! `[service]`

use std::{net::SocketAddr, time::Duration};

use chrono_tz::{TZ_VARIANTS, Tz};
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use super::{
    credentials,
    database::{self, Database},
    reader::{Kind, Shape, Table, Value, did_you_mean, is_name_character, keys, kinds::*, units::*},
    shadow::Shadow,
    tls::{self, Tls, TlsIdentity},
};

#[derive(Debug)]
pub struct Service {
    pub name: String,
    pub listen: SocketAddr,
    pub tls: Option<TlsIdentity>,
    /// Where people reach the console.
    pub public_url: Option<Url>,
    pub database: Database,
    /// How long a node keeps a partition without renewing it in PostgreSQL.
    pub lease: Duration,
    pub node: String,
    pub time_zone: Tz,
    pub shutdown_timeout: Duration,
    pub max_buffered: u64,
    pub keep_resolved: Duration,
    pub log_format: LogFormat,
    /// Where spans are posted, path included.
    pub otlp_url: Option<SecretString>,
    pub otlp_headers: Vec<(String, SecretString)>,
    pub otlp_tls: Tls,
    /// Set for `serve --shadow`.
    pub shadow: Option<Shadow>,
    /// The keys that are written with other values than these, which the node was started with.
    pub(super) needs_restart: Vec<&'static str>,
}

impl Service {
    /// The path under which the console lives, such as `/siding`, or nothing.
    pub fn base(&self) -> &str {
        self.public_url.as_ref().map_or("", |url| url.path().trim_end_matches('/'))
    }

    /// Where people reach a page of the console.
    pub fn link(&self, path: &str) -> String {
        match &self.public_url {
            Some(url) => format!("{}{}{path}", url.origin().ascii_serialization(), self.base()),
            None => format!("{}://{}{path}", if self.tls.is_some() { "https" } else { "http" }, self.listen),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogFormat {
    Text,
    Json,
}

keys! {
    pub struct Keys {
        /// Tells installations apart, and starts each default group_id.
        name: String = name().or("siding"),
        /// Where people reach the console.
        public_url: Option<Url> = text(public_url),
        /// How long a node keeps a partition without renewing it in PostgreSQL.
        lease: Duration = duration(SECOND..=MINUTE).or("3s"),
        /// This node's name, which must differ from the others'. By default the host's.
        node: Option<String> = name(),
        /// The IANA zone of schedules.
        time_zone: Tz = parsed(time_zone).or("UTC"),
        /// How long a stop waits for tries in flight. By default 5s more than the longest timeout.
        shutdown_timeout: Option<Duration> = duration(Duration::ZERO..=2 * HOUR),
        /// Memory for messages, over all queues.
        max_buffered: u64 = size(MIB..=TIB).or("256MiB"),
        /// How long delivered and deleted parked messages are kept.
        keep_resolved: Duration = duration(Duration::ZERO..=3650 * DAY).or("30d"),
        /// RUST_LOG sets the level.
        log_format: LogFormat = choice(&[("text", LogFormat::Text), ("json", LogFormat::Json)]).or("text"),
        /// The collector to which spans are exported.
        otlp_url: Option<SecretString> = text(otlp_url).hidden(),
        /// Sent to the collector, such as its API key.
        otlp_headers: Vec<(String, SecretString)> = Kind::new(Shape::Text.named(), otlp_headers).hidden(),
        /// The certificates to trust for the collector, and one to show.
        otlp_tls: Tls = tls::tls(),
    } with { listener: ListenerKeys, store: StoreKeys }
}

keys! {
    pub struct ListenerKeys {
        /// IP address and port of the console and the API. Any but loopback needs [auth].
        listen: SocketAddr = parsed(address).or("127.0.0.1:8480"),
        /// The listener's cert and key.
        tls = later(Shape::Table(tls::Keys::declarations)),
    }
}

keys! {
    pub struct StoreKeys {
        /// sqlite://FILE for one node, or postgres://… for several.
        database: Database = text(database::read).hidden().or("sqlite://siding.db"),
    }
}

/// Puts back the running value of one key, and says whether that differed.
type Keep = fn(&mut Service, &Service) -> bool;

/// The keys that only a restart can change.
pub const FIXED: &[(&str, Keep)] = &[
    ("name", |new, running| keep(&mut new.name, &running.name, PartialEq::eq)),
    ("listen", |new, running| keep(&mut new.listen, &running.listen, PartialEq::eq)),
    // A certificate can be exchanged, but the listener cannot start or stop speaking TLS.
    ("tls", |new, running| keep(&mut new.tls, &running.tls, |a, b| a.is_some() == b.is_some())),
    ("database", |new, running| keep(&mut new.database, &running.database, Database::is_same)),
    ("lease", |new, running| keep(&mut new.lease, &running.lease, PartialEq::eq)),
    ("node", |new, running| keep(&mut new.node, &running.node, PartialEq::eq)),
    ("max_buffered", |new, running| keep(&mut new.max_buffered, &running.max_buffered, PartialEq::eq)),
    ("log_format", |new, running| keep(&mut new.log_format, &running.log_format, PartialEq::eq)),
    ("otlp_url", |new, running| {
        keep(&mut new.otlp_url, &running.otlp_url, |a, b| {
            a.as_ref().map(ExposeSecret::expose_secret) == b.as_ref().map(ExposeSecret::expose_secret)
        })
    }),
    ("otlp_headers", |new, running| {
        keep(&mut new.otlp_headers, &running.otlp_headers, |a, b| {
            a.len() == b.len()
                && a.iter().zip(b).all(|(a, b)| (&a.0, a.1.expose_secret()) == (&b.0, b.1.expose_secret()))
        })
    }),
    ("otlp_tls", |new, running| keep(&mut new.otlp_tls, &running.otlp_tls, PartialEq::eq)),
];

fn keep<T: Clone>(new: &mut T, running: &T, is_same: fn(&T, &T) -> bool) -> bool {
    let differs = !is_same(new, running);
    if differs {
        new.clone_from(running);
    }
    differs
}

pub fn read(
    table: &Table,
    longest_timeout: Option<Duration>,
    has_auth: bool,
    (running, shadow): (Option<&Service>, Option<&Shadow>),
) -> Service {
    let keys = Keys::of(table);
    let ListenerKeys { listen, tls } = keys.listener;
    let is_open = |address: SocketAddr| !has_auth && !address.ip().to_canonical().is_loopback();
    if is_open(listen.value) {
        listen.reject(
            "lets other machines read and change messages without a token",
            "add [auth.tokens.NAME] with a `token` and a `role`, or listen on 127.0.0.1",
        );
    } else if running.is_some_and(|running| is_open(running.listen)) {
        listen.reject(
            "changes only with a restart, and until then other machines would need no token",
            "keep [auth] until the node has been restarted",
        );
    }
    for key in [&*keys.otlp_headers, &*keys.otlp_tls].into_iter().filter(|key| key.is_set() && !keys.otlp_url.is_set())
    {
        key.reject_key("is set without `otlp_url`", "name the collector, or remove it");
    }
    let is_plain = keys.otlp_url.value.as_ref().is_some_and(|url| url.expose_secret().starts_with("http:"));
    keys.otlp_tls.refuse_if_unencrypted(is_plain, "start `otlp_url` with https://");
    let mut service = Service {
        name: keys.name.value,
        listen: listen.value,
        tls: certificate(&tls),
        public_url: keys.public_url.value,
        database: shadow.map_or(keys.store.database.value, Shadow::database),
        lease: keys.lease.value,
        node: keys.node.value.unwrap_or_else(host_name),
        time_zone: keys.time_zone.value,
        shutdown_timeout: keys.shutdown_timeout.value.unwrap_or(longest_timeout.unwrap_or_default() + 5 * SECOND),
        max_buffered: keys.max_buffered.value,
        keep_resolved: keys.keep_resolved.value,
        log_format: keys.log_format.value,
        otlp_url: keys.otlp_url.value.filter(|_| shadow.is_none()),
        shadow: shadow.cloned(),
        otlp_headers: keys.otlp_headers.value,
        otlp_tls: keys.otlp_tls.value,
        needs_restart: Vec::new(),
    };
    if let Some(running) = running {
        let differing = FIXED.iter().filter(|(_, keep)| keep(&mut service, running));
        service.needs_restart = differing.map(|(key, _)| *key).collect();
    }
    service
}

/// The address, and whether it has TLS.
pub fn listener(table: &Table) -> (SocketAddr, bool) {
    let ListenerKeys { listen, tls } = ListenerKeys::of(table);
    (listen.value, tls.is_set())
}

pub fn store(table: &Table) -> Database {
    StoreKeys::of(table).database.value
}

fn otlp_url(value: &Value) -> Option<SecretString> {
    let mut url = credentials::http_url(value)?;
    if url.path() == "/" {
        url.set_path("/v1/traces");
    }
    Some(url.as_str().into())
}

fn otlp_headers(table: &Value) -> Vec<(String, SecretString)> {
    let header = |(name, value): (&str, Value)| {
        let text = value.line()?;
        if name.is_empty() || !name.chars().all(is_name_character) || !text.is_ascii() {
            value.reject_key(
                "cannot be sent as a header",
                "write its name with letters, digits and -, and its value in ASCII",
            );
        }
        credentials::header(&value, name, &text);
        Some((name.to_owned(), text.into()))
    };
    table.entries().into_iter().filter_map(header).collect()
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let numeric = text.to_ascii_lowercase().replace("localhost:", "127.0.0.1:");
    numeric.parse().map_err(|_| "write an IP address and a port, such as 127.0.0.1:8480 or [::1]:8480".into())
}

fn certificate(value: &Value) -> Option<TlsIdentity> {
    let given: Vec<_> = if value.is_table() { value.entries() } else { Vec::new() };
    if value.is_table() && (given.is_empty() || given.iter().any(|(key, _)| *key == "ca")) {
        value.reject_key(
            "takes just `cert` and `key`",
            "the listener asks for no client certificate; put any chain in `cert`",
        );
    }
    tls::read(value).identity
}

fn public_url(value: &Value) -> Option<url::Url> {
    value.parse(|text| {
        let url = credentials::url(value, text)?;
        let has_no_more = url.as_str() == format!("{}{}", url.origin().ascii_serialization(), url.path());
        let is_plain = !url.path().contains("//") && url.path().chars().all(|c| c == '/' || is_name_character(c));
        if has_no_more && is_plain && url.scheme().starts_with("http") {
            return Ok(url);
        }
        Err("write the scheme, the host, any port and any path, and no more: https://apps.example.com/siding".into())
    })
}

fn host_name() -> String {
    let host = gethostname::gethostname();
    let name: String = host.to_string_lossy().chars().filter(|c| is_name_character(*c)).take(64).collect();
    if name.is_empty() { "localhost".into() } else { name }
}

fn time_zone(text: &str) -> Result<Tz, String> {
    TZ_VARIANTS.into_iter().find(|zone| zone.name().eq_ignore_ascii_case(text)).ok_or_else(|| {
        let guess = did_you_mean(text, &TZ_VARIANTS.map(Tz::name));
        guess.unwrap_or_else(|| "write an IANA name, such as UTC, Europe/Berlin or America/Chicago".into())
    })
}
