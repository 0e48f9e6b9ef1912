//! A provider's `properties` for librdkafka, less those that would break a promise or that Siding sets.

use std::collections::BTreeMap;

use secrecy::SecretString;

use crate::config::reader::Value;

/// Each with librdkafka's aliases. A name that ends in a dot stands for all that start so.
const REFUSED: &[(&[&str], &str)] = &[
    (&["bootstrap.servers", "metadata.broker.list"], "use the provider's `bootstrap_servers`"),
    (&["security.protocol"], "use the provider's `security_protocol`"),
    (
        &["sasl.mechanism", "sasl.mechanisms", "sasl.username", "sasl.password", "sasl.jaas.config"],
        "use the provider's `sasl_mechanism`, `username` and `password`",
    ),
    (
        &["ssl.ca.location", "ssl.ca.pem", "ssl.certificate.", "ssl.key.", "ssl.truststore."],
        "use the provider's `tls = { ca, cert, key }`, with PEM files",
    ),
    (
        &["group.", "partition.assignment.strategy"],
        "Siding runs the consumer group so that a partition has one owner; a queue's `group_id` names the group",
    ),
    (
        &["enable.auto.commit", "auto.commit.", "enable.auto.offset.store", "offset.store."],
        "a position that moves by itself can pass a message that was never delivered",
    ),
    (&["auto.offset.reset"], "a silent reset skips or repeats messages; a queue's `start` says where it begins"),
    (&["isolation.level"], "records of aborted transactions must never be delivered"),
    (&["enable.partition.eof"], "Siding needs it to see where a run ends"),
    (
        &["acks", "request.required.acks", "delivery.report.only.error"],
        "a message counts as sent only when all in-sync replicas have confirmed it",
    ),
    (
        &["enable.idempotence", "transactional.id", "queuing.strategy"],
        "Siding's idempotent producer keeps sent messages single and in order",
    ),
    (&["partitioner"], "a key must go to the same partition as it does from a Java producer"),
    (
        &["queued.", "fetch.max.bytes", "max.partition.fetch.bytes", "fetch.message.max.bytes"],
        "the prefetch is sized from the service's `max_buffered`",
    ),
    (&["message.max.bytes"], "use the queue's `max_message_size`"),
];

pub fn read(value: &Value) -> BTreeMap<String, SecretString> {
    let mut flat = BTreeMap::new();
    flatten("", value, &mut flat);
    flat.into_iter().filter_map(|(name, value)| property(&name, &value).map(|text| (name, text.into()))).collect()
}

/// TOML reads an unquoted `linger.ms` as a table within a table.
fn flatten<'a>(prefix: &str, table: &Value<'a>, flat: &mut BTreeMap<String, Value<'a>>) {
    for (key, value) in table.entries() {
        let name = format!("{prefix}{}", key.trim().to_ascii_lowercase());
        match flat.get(&name) {
            _ if value.is_table() => flatten(&format!("{name}."), &value, flat),
            Some(other) if other.overrides(&value) => {}
            Some(other) if !value.overrides(other) => value.reject_key("is set twice", "remove one of the two"),
            _ => drop(flat.insert(name, value)),
        }
    }
}

fn property(name: &str, value: &Value) -> Option<String> {
    // librdkafka also takes a topic's properties with this prefix.
    let bare = name.strip_prefix("topic.").unwrap_or(name);
    let matches = |refused: &&str| bare == *refused || refused.ends_with('.') && bare.starts_with(refused);
    if let Some((_, reason)) = REFUSED.iter().find(|(names, _)| names.iter().any(matches)) {
        value.reject_key("cannot be set", *reason);
        return None;
    }
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '.' | '_')) {
        value.reject_key("is not the name of a property", "librdkafka's names look like socket.timeout.ms");
    }
    let text =
        value.parse(|text| if text.contains('\0') { Err("remove the NUL".into()) } else { Ok(text.to_owned()) })?;
    if ["password", "passphrase", "secret", "key.pem", "oauthbearer.config"].iter().any(|end| name.ends_with(end)) {
        value.note_secret(&text);
    }
    Some(text)
}
