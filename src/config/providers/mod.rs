//! `[providers.NAME]`

mod amqp;
mod kafka;
mod kafka_oauth;
mod properties;
mod schema_registry;

use std::sync::Arc;

pub use self::{
    amqp::{AddressKeys, AmqpAddress, AmqpProvider, AmqpServer, Broker},
    kafka::{KafkaProvider, Sasl, topic},
    kafka_oauth::TokenSource,
    schema_registry::SchemaRegistry,
};
use super::reader::{Declarations, Named, Table, Value, keys, kinds::*};

pub struct Providers<'a> {
    pub kafka: Named<'a, KafkaProvider>,
    pub amqp: Named<'a, Arc<AmqpProvider>>,
}

#[derive(Clone, Copy)]
pub enum Type {
    Kafka,
    Amqp,
}

const TYPES: &[(&str, Type, Declarations)] =
    &[("kafka", Type::Kafka, kafka::Keys::declarations), ("amqp", Type::Amqp, amqp::Keys::declarations)];

keys! {
    pub struct Keys {
        /// A Kafka cluster or an AMQP broker.
        r#type: Option<Type> = types(TYPES).if_absent("kafka"),
    }
}

/// One whose type is misspelt counts as Kafka's.
pub fn read_all<'a>(section: &Value<'a>) -> Providers<'a> {
    let mut amqp = Named(Vec::new());
    let mut kafka = section.named(|name, table| match table.of_type(Keys::of(table).r#type.value)? {
        Type::Kafka => kafka::read(table),
        Type::Amqp => {
            amqp.0.push((name, amqp::read(name, table)));
            None
        }
    });
    kafka.0.retain(|(name, _)| !amqp.contains(name));
    Providers { kafka, amqp }
}

impl<'a> Providers<'a> {
    /// The Kafka provider that the key `provider` of `table` names, or else the only one.
    pub fn chosen_kafka(&self, table: &Table, provider: &Value) -> Option<&'a str> {
        match &self.kafka.names()[..] {
            all if provider.is_set() => return provider.reference("providers", all),
            [only] => return Some(only),
            [] => table.reject("has no provider", "add a table [providers.kafka] with `bootstrap_servers`"),
            all => table.reject("has no `provider`", format!("there are several, so name one of {}", all.join(", "))),
        }
        None
    }
}
