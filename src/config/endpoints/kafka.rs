//! An end point with `type = "kafka"`.

use crate::{
    config::{
        providers::{KafkaProvider, Providers, topic},
        reader::{Shape, Table, keys, kinds::*},
    },
    model::ProviderName,
};

#[derive(Debug)]
pub struct KafkaTopic {
    pub provider_name: ProviderName,
    pub provider: KafkaProvider,
    pub topic: String,
    pub exactly_once: bool,
}

keys! {
    pub struct Keys {
        /// It must exist.
        topic: Option<String> = parsed(topic).required("\"orders-copy\""),
        /// Needed if there are several.
        provider = later(Shape::Text),
        /// Writes in transactions, so that a reader with read_committed sees no repeat.
        exactly_once: bool = boolean().or("false"),
    }
}

pub fn read(table: &Table, providers: &Providers) -> Option<KafkaTopic> {
    let Keys { topic, provider, exactly_once } = Keys::of(table);
    let name = providers.chosen_kafka(table, &provider)?;
    Some(KafkaTopic {
        provider_name: name.into(),
        provider: providers.kafka.get(name)?.clone(),
        topic: topic.value?,
        exactly_once: exactly_once.value,
    })
}
