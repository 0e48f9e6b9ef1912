//! A provider with `type = "kafka"`.

use std::{collections::BTreeMap, sync::Arc};

use secrecy::SecretString;

use super::{
    kafka_oauth::{KafkaOAuth, kafka_oauth},
    properties,
    schema_registry::{self, SchemaRegistry},
};
use crate::config::{
    credentials,
    reader::{Field, Kind, Shape, Table, Value, is_name_character, keys, kinds::*},
    tls::{Tls, tls},
};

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

#[derive(Clone, Debug)]
pub enum Sasl {
    /// The mechanism is as Kafka spells it.
    Password {
        mechanism: &'static str,
        username: String,
        password: SecretString,
    },
    Token(KafkaOAuth),
}

#[derive(Clone, Copy)]
pub struct Protocol {
    sasl: bool,
    tls: bool,
}

const PROTOCOLS: [(&str, Protocol); 4] = [
    ("PLAINTEXT", Protocol { sasl: false, tls: false }),
    ("SSL", Protocol { sasl: false, tls: true }),
    ("SASL_PLAINTEXT", Protocol { sasl: true, tls: false }),
    ("SASL_SSL", Protocol { sasl: true, tls: true }),
];

keys! {
    pub struct Keys {
        /// HOST:PORT of some brokers.
        bootstrap_servers: Option<Vec<String>> = non_empty_list(text(servers)).required("\"localhost:9092\""),
        /// Only the two with SSL encrypt.
        security_protocol: Option<Protocol> = choice(&PROTOCOLS).if_absent("PLAINTEXT"),
        /// Required with SASL.
        sasl_mechanism: Option<&'static str> = word(&["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"]),
        /// For PLAIN and SCRAM.
        username: Option<String> = line(),
        /// For PLAIN and SCRAM.
        password: Option<String> = secret(),
        /// For OAUTHBEARER: a token server, a token_file or an aws_region.
        oauth: Option<KafkaOAuth> = kafka_oauth(),
        /// The certificates to trust, and one to show.
        tls: Tls = tls(),
        /// Passed to librdkafka.
        properties: BTreeMap<String, SecretString> = Kind::new(Shape::Any.named(), properties::read).hidden(),
        /// Needed for the formats avro and registry.
        schema_registry: Option<Arc<SchemaRegistry>> =
            table(schema_registry::Keys::declarations, schema_registry::read),
    }
}

pub fn read(table: &Table) -> Option<KafkaProvider> {
    let keys = Keys::of(table);
    let protocol = keys.security_protocol.value?;
    only_with_sasl(&keys.sasl_mechanism, table, protocol, "\"SCRAM-SHA-512\"");
    if keys.sasl_mechanism.value == Some("OAUTHBEARER") {
        only_with_sasl(&keys.oauth, table, protocol, "{ token_url = …, client_id = …, client_secret = … }");
        for key in [&keys.username, &keys.password].into_iter().filter(|key| key.is_set()) {
            key.reject_key("is not for OAUTHBEARER", "the login belongs in `oauth`, as client_id and client_secret");
        }
    } else if keys.oauth.is_set() {
        keys.oauth.reject_key("is for sasl_mechanism = \"OAUTHBEARER\" only", "set that, or remove it");
    } else {
        only_with_sasl(&keys.username, table, protocol, "\"${KAFKA_USERNAME}\"");
        only_with_sasl(&keys.password, table, protocol, "\"${KAFKA_PASSWORD}\"");
    }
    keys.tls.refuse_if_unencrypted(!protocol.tls, "set security_protocol to SSL or SASL_SSL");
    credentials::warn_if_sent_elsewhere(&keys.bootstrap_servers, &[&keys.password]);
    let login = keys.sasl_mechanism.value.zip(keys.username.value).zip(keys.password.value);
    let login = login.map(|((mechanism, username), password)| Sasl::Password {
        mechanism,
        username,
        password: password.into(),
    });
    Some(KafkaProvider {
        bootstrap_servers: keys.bootstrap_servers.value?.join(","),
        tls: protocol.tls.then_some(keys.tls.value),
        sasl: login.or(keys.oauth.value.map(Sasl::Token)),
        properties: keys.properties.value,
        schema_registry: keys.schema_registry.unless_wrong()?,
    })
}

fn only_with_sasl<T>(field: &Field<T>, table: &Table, protocol: Protocol, example: &str) {
    if protocol.sasl {
        field.require(table, example);
    } else if field.is_set() {
        field.reject_key("is set, but SASL is off", "set security_protocol to SASL_PLAINTEXT or SASL_SSL");
    }
}

/// An item may hold several servers itself, when it comes from a variable.
fn servers(item: &Value) -> Option<String> {
    Some(item.non_empty_list(|server| server.parse(server_address))?.join(","))
}

fn server_address(text: &str) -> Result<String, String> {
    if text.contains("://") {
        return Err("leave out the part up to ://, and set `security_protocol` instead".into());
    }
    let (host, port) = text.rsplit_once(':').unwrap_or_default();
    let is_host = !host.is_empty() && host.chars().all(is_name_character)
        || host.starts_with('[') && url::Host::parse(host).is_ok();
    match port.parse::<u16>() {
        Ok(port @ 1..) if is_host => Ok(format!("{host}:{port}")),
        _ => Err("write each server as HOST:PORT, with commas between them".into()),
    }
}

pub fn topic(text: &str) -> Result<String, String> {
    if (1..=249).contains(&text.len()) && text.chars().all(is_name_character) && !matches!(text, "." | "..") {
        Ok(text.into())
    } else {
        Err("a Kafka topic is up to 249 ASCII letters, digits, `.`, `_` and `-`".into())
    }
}
