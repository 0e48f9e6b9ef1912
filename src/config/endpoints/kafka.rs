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
}

keys! {
    pub struct Keys {
        /// It must exist.
        topic: Option<String> = parsed(topic).required("\"orders-copy\""),
        /// Needed if there are several.
        provider = later(Shape::Text),
    }
}

pub fn read(table: &Table, providers: &Providers) -> Option<KafkaTopic> {
    let Keys { topic, provider } = Keys::of(table);
    let name = providers.chosen_kafka(table, &provider)?;
    Some(KafkaTopic { provider_name: name.into(), provider: providers.kafka.get(name)?.clone(), topic: topic.value? })
}
