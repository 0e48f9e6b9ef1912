//! The keys of everything with `type = "amqp"`: a provider, an end point and a source.

use std::sync::Arc;

use url::{Host, Url};

use super::{Named, names, tls};
use crate::config::{
    AmqpAddress, AmqpBody, AmqpProvider, AmqpServer, AmqpSource, AmqpTarget, Broker,
    read::{Table, Value},
};

const BROKERS: [(&str, Broker); 4] = [
    ("activemq", Broker::ActiveMq),
    ("artemis", Broker::Artemis),
    ("rabbitmq", Broker::RabbitMq),
    ("ibm-mq", Broker::IbmMq),
];
const KEYS: [(&str, &str); 4] = [
    ("message_id", "JMSMessageID"),
    ("correlation_id", "JMSCorrelationID"),
    ("group_id", "JMSXGroupID"),
    ("destination", "JMSDestination"),
];
const BODIES: [(&str, AmqpBody); 3] = [("auto", AmqpBody::Auto), ("text", AmqpBody::Text), ("bytes", AmqpBody::Bytes)];

pub type Providers<'a> = Named<'a, Arc<AmqpProvider>>;

pub fn provider(name: &str, table: &Table) -> Option<Arc<AmqpProvider>> {
    let broker = table.require("broker", "\"artemis\"").choice(&BROKERS);
    // Hidden, since a user may try to put a password in one.
    let urls = table.require("urls", "\"amqp://localhost:5672\"").hidden();
    let servers = urls.non_empty_list(|url| url.parse(server));
    let (username, password) = (table.get("username"), table.get("password"));
    if username.is_set() != password.is_set() {
        table.reject("has only one of `username` and `password`", "give both, or neither to connect anonymously");
    }
    let (tls_table, virtual_host) = (table.get("tls"), table.get("virtual_host"));
    if tls_table.is_set() && servers.iter().flatten().any(|server| !server.tls) {
        tls_table.reject_key("is set, but the connection is not encrypted", "start each of `urls` with amqps://");
    }
    if virtual_host.is_set() && broker.is_some_and(|broker| broker != Broker::RabbitMq) {
        virtual_host.reject_key("is for RabbitMQ only", "remove it");
    }
    Some(Arc::new(AmqpProvider {
        name: name.into(),
        login: username.line().zip(password.secret().map(Into::into)),
        virtual_host: virtual_host.line(),
        tls: tls::read(&tls_table),
        broker: broker?,
        servers: servers?,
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

fn address(table: &Table, providers: &Providers, is_topic: bool) -> Option<AmqpAddress> {
    let (name, chosen) = (table.require("address", "\"reports\"").line(), table.get("provider"));
    let provider = match &providers[..] {
        [] => {
            table.reject("has no AMQP provider", "add a table [providers.NAME] with type = \"amqp\"");
            None
        }
        [(only, _)] if !chosen.is_set() => Some(*only),
        _ => table.require("provider", "\"artemis\"").reference("AMQP providers", &names(providers)),
    };
    let (_, provider) = providers.iter().find(|(name, _)| Some(*name) == provider)?;
    Some(AmqpAddress { provider: provider.clone()?, name: name?, is_topic })
}

fn refuse_on_rabbitmq(value: &Value, address: &AmqpAddress, hint: &str) {
    if value.is_set() && address.provider.broker == Broker::RabbitMq {
        value.reject_key("does not work with RabbitMQ", hint);
    }
}

pub fn target(table: &Table, providers: &Providers) -> Option<AmqpTarget> {
    let (kind, body) = (table.get("address_type"), table.get("body").choice(&BODIES).unwrap_or(AmqpBody::Auto));
    let address = address(table, providers, kind.choice(&[("queue", false), ("topic", true)]).unwrap_or(false))?;
    refuse_on_rabbitmq(&kind, &address, "for an exchange, write the address as /exchanges/NAME/ROUTING_KEY");
    Some(AmqpTarget { address, body })
}

pub fn source(table: &Table, providers: &Providers, default_client_id: String) -> Option<AmqpSource> {
    let (selector, subscription, key) = (table.get("selector"), table.get("subscription"), table.get("key"));
    let key = if key.is_table() {
        key.table(|table| table.require("header", "\"siteid\"").line())
    } else {
        key.choice(&KEYS).map(String::from)
    };
    let client_id = table.get("client_id").line().unwrap_or(default_client_id);
    let prefetch = table.get("prefetch").number(1..=10_000).unwrap_or(1000);
    let address = address(table, providers, subscription.is_set())?;
    for value in [&selector, &subscription] {
        refuse_on_rabbitmq(value, &address, "bind a queue to an exchange there, and give that queue as the `address`");
    }
    let selector = selector.text().filter(|selector| !selector.is_empty());
    Some(AmqpSource { address, selector, subscription: subscription.line(), client_id, key, prefetch })
}
