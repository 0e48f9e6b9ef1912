//! A provider with `type = "amqp"`, and an address at one.

use std::{fmt, sync::Arc};

use secrecy::SecretString;
use url::{Host, Url};

use crate::{
    config::{
        credentials,
        reader::{Named, Shape, Table, Value, keys, kinds::*},
        tls::{Tls, tls},
    },
    model::ProviderName,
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

const BROKERS: [(&str, Broker); 4] = [
    ("activemq", Broker::ActiveMq),
    ("artemis", Broker::Artemis),
    ("rabbitmq", Broker::RabbitMq),
    ("ibm-mq", Broker::IbmMq),
];

keys! {
    pub struct Keys {
        /// Decides how addresses are written.
        broker: Option<Broker> = choice(&BROKERS).required("\"artemis\""),
        /// amqp://HOST:PORT or amqps://HOST:PORT, tried in turn.
        urls: Option<Vec<AmqpServer>> = non_empty_list(parsed(server)).hidden().required("\"amqp://localhost:5672\""),
        /// Left out to connect anonymously.
        username: Option<String> = line(),
        /// Left out to connect anonymously.
        password: Option<String> = secret(),
        /// The certificates to trust, and one to show.
        tls: Tls = tls(),
        /// For RabbitMQ.
        virtual_host: Option<String> = line(),
    }
}

pub fn read(name: &str, table: &Table) -> Option<Arc<AmqpProvider>> {
    let Keys { broker, urls, username, password, tls, virtual_host } = Keys::of(table);
    if username.is_set() != password.is_set() {
        table.reject("has only one of `username` and `password`", "give both, or neither to connect anonymously");
    }
    let is_unencrypted = urls.value.iter().flatten().any(|server| !server.tls);
    tls.refuse_if_unencrypted(is_unencrypted, "start each of `urls` with amqps://");
    if virtual_host.is_set() && broker.value.is_some_and(|broker| broker != Broker::RabbitMq) {
        virtual_host.reject_key("is for RabbitMQ only", "remove it");
    }
    credentials::warn_if_sent_elsewhere(&urls, &[&password]);
    Some(Arc::new(AmqpProvider {
        name: name.into(),
        login: username.value.zip(password.value.map(Into::into)),
        virtual_host: virtual_host.value,
        tls: tls.value,
        broker: broker.value?,
        servers: urls.value?,
    }))
}

fn server(text: &str) -> Result<AmqpServer, String> {
    const FORM: &str = "write amqp://HOST:PORT, or amqps://HOST:PORT for TLS";
    if text.starts_with("failover:") {
        return Err(format!("list the addresses, which are tried in turn: {FORM}"));
    }
    let url = Url::parse(text).map_err(|_| FORM)?;
    let tls = match url.scheme() {
        "amqp" => false,
        "amqps" => true,
        "tcp" | "ssl" | "nio" => {
            return Err(format!(
                "that is an OpenWire address, as on port 61616; Siding needs the broker's AMQP connector, usually on \
                 port 5672: {FORM}"
            ));
        }
        _ => return Err(FORM.into()),
    };
    if !url.username().is_empty() || url.password().is_some() {
        return Err("put the user and the password in `username` and `password`".into());
    } else if !matches!(url.path(), "" | "/") || url.query().is_some() || url.fragment().is_some() {
        return Err("nothing may follow the port; RabbitMQ's virtual host goes in `virtual_host`".into());
    }
    let host = match url.host().ok_or(FORM)? {
        Host::Ipv6(address) => address.to_string(),
        host => host.to_string(),
    };
    Ok(AmqpServer { host, port: url.port().unwrap_or(if tls { 5671 } else { 5672 }), tls })
}

keys! {
    pub struct AddressKeys {
        /// The broker's queue or topic.
        address: Option<String> = line().required("\"reports\""),
        /// Needed if there are several.
        provider = later(Shape::Text),
    }
}

impl AddressKeys<'_> {
    pub fn among(self, table: &Table, providers: &Named<Arc<AmqpProvider>>, is_topic: bool) -> Option<AmqpAddress> {
        let provider = match &providers.names()[..] {
            [] => {
                table.reject("has no AMQP provider", "add a table [providers.NAME] with type = \"amqp\"");
                return None;
            }
            [only] if !self.provider.is_set() => only,
            all => {
                self.provider.require(table, "\"artemis\"");
                self.provider.reference("AMQP providers", all)?
            }
        };
        Some(AmqpAddress { provider: providers.get(provider)?.clone(), name: self.address.value?, is_topic })
    }
}

impl AmqpAddress {
    pub(in crate::config) fn refuse_on_rabbitmq(&self, value: &Value, hint: &str) {
        if value.is_set() && self.provider.broker == Broker::RabbitMq {
            value.reject_key("does not work with RabbitMQ", hint);
        }
    }
}
