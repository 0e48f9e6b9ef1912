//! `[providers.NAME]`

use super::{Named, amqp, avro, properties, tls};
use crate::config::{
    KafkaProvider, Sasl,
    read::{Table, Value, is_name_character},
};

#[derive(Clone, Copy, Default)]
struct Protocol {
    sasl: bool,
    tls: bool,
}

const PROTOCOLS: [(&str, Protocol); 4] = [
    ("PLAINTEXT", Protocol { sasl: false, tls: false }),
    ("SSL", Protocol { sasl: false, tls: true }),
    ("SASL_PLAINTEXT", Protocol { sasl: true, tls: false }),
    ("SASL_SSL", Protocol { sasl: true, tls: true }),
];

/// One whose type is misspelt counts as Kafka's.
pub fn read_all<'a>(section: &Value<'a>) -> (Named<'a, KafkaProvider>, amqp::Providers<'a>) {
    let mut brokers = Vec::new();
    let mut clusters = section.named(|name, table| {
        let kind = table.get("type");
        match kind.word(&["kafka", "amqp"]) {
            Some("amqp") => brokers.push((name, amqp::provider(name, table))),
            None if kind.is_set() => table.abandon(),
            _ => return kafka(table),
        }
        None
    });
    clusters.retain(|(name, _)| brokers.iter().all(|(broker, _)| broker != name));
    (clusters, brokers)
}

fn kafka(table: &Table) -> Option<KafkaProvider> {
    let servers = table.require("bootstrap_servers", "\"localhost:9092\"").non_empty_list(servers);
    let written = table.get("security_protocol");
    let protocol = written.choice(&PROTOCOLS).or((!written.is_set()).then(Protocol::default));
    let sasl = sasl(table, protocol.map(|protocol| protocol.sasl));
    let tls_table = table.get("tls");
    let tls = tls::read(&tls_table);
    if tls_table.is_set() && protocol.is_some_and(|protocol| !protocol.tls) {
        tls_table.reject_key("is set, but the connection is not encrypted", "set security_protocol to SSL or SASL_SSL");
    }
    let properties = properties::read(&table.get("properties").hidden());
    let schema_registry = avro::registry(&table.get("schema_registry")).ok()?;
    let tls = protocol?.tls.then_some(tls);
    Some(KafkaProvider { bootstrap_servers: servers?.join(","), tls, sasl, properties, schema_registry })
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

/// `wanted` is unknown when the protocol is misspelt.
fn sasl(table: &Table, wanted: Option<bool>) -> Option<Sasl> {
    let get = |key, example| {
        let value = if wanted == Some(true) { table.require(key, example) } else { table.get(key) };
        if wanted == Some(false) && value.is_set() {
            value.reject_key("is set, but SASL is off", "set security_protocol to SASL_PLAINTEXT or SASL_SSL");
        }
        value
    };
    let mechanism = get("sasl_mechanism", "\"SCRAM-SHA-512\"").word(&["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]);
    let username = get("username", "\"${KAFKA_USERNAME}\"").line();
    let password = get("password", "\"${KAFKA_PASSWORD}\"").secret();
    Some(Sasl { mechanism: mechanism?, username: username?, password: password?.into() })
}
