//! A source with `type = "amqp"`.

use crate::config::{
    providers::{AddressKeys, AmqpAddress, Providers},
    reader::{Kind, Shape, Table, Value, keys, kinds::*},
};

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

const FIELDS: [(&str, &str); 4] = [
    ("message_id", "JMSMessageID"),
    ("correlation_id", "JMSCorrelationID"),
    ("group_id", "JMSXGroupID"),
    ("destination", "JMSDestination"),
];

keys! {
    pub struct Keys {
        /// What becomes the Kafka key.
        key: Option<String> =
            Kind::new(Shape::Either(vec![words_of(&FIELDS), Shape::Table(HeaderKey::declarations)]), key),
        /// A JMS selector.
        selector: Option<String> = text(|value| value.text().filter(|selector| !selector.is_empty())),
        /// The name of a durable subscription to the topic at `address`.
        subscription: Option<String> = line(),
        /// Changing it abandons a subscription. By default SERVICE.SOURCE.
        client_id: Option<String> = line(),
        /// The most messages asked for ahead.
        prefetch: u32 = number(1..=10_000).or("1000"),
    } with { address: AddressKeys }
}

keys! {
    struct HeaderKey {
        /// The name of one of the message's properties.
        header: Option<String> = line().required("\"siteid\""),
    }
}

pub fn read(table: &Table, providers: &Providers, default_client_id: String) -> Option<AmqpSource> {
    let Keys { key, selector, subscription, client_id, prefetch, address } = Keys::of(table);
    let address = address.among(table, &providers.amqp, subscription.is_set())?;
    for value in [&selector, &subscription] {
        address.refuse_on_rabbitmq(value, "bind a queue to an exchange there, and give that queue as the `address`");
    }
    Some(AmqpSource {
        address,
        selector: selector.value,
        subscription: subscription.value,
        client_id: client_id.value.unwrap_or(default_client_id),
        key: key.value,
        prefetch: prefetch.value,
    })
}

fn key(value: &Value) -> Option<String> {
    if value.is_table() { value.table(HeaderKey::of).header.value } else { value.choice(&FIELDS).map(String::from) }
}
