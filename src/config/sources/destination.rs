//! Where a source that fetches its messages writes them.

use std::{fmt, sync::Arc};

use crate::{
    config::{
        providers::{Providers, topic},
        queues::Queue,
        reader::{Named, Shape, Table, keys, kinds::*},
        subject::{self, Schemas, Subject},
    },
    model::ProviderName,
};

#[derive(Debug)]
pub enum Destination {
    Queue(Arc<Queue>),
    Topic { provider: ProviderName, topic: String, subject: Option<Arc<Subject>> },
}

impl Destination {
    /// With its provider.
    pub fn topic(&self) -> (&ProviderName, &str) {
        match self {
            Self::Queue(queue) => (&queue.provider, &queue.topic),
            Self::Topic { provider, topic, .. } => (provider, topic),
        }
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Queue(queue) => write!(f, "queue {}", queue.name),
            Self::Topic { topic, .. } => write!(f, "topic {topic}"),
        }
    }
}

keys! {
    pub struct Keys {
        /// The queue that it writes to.
        queue = later(Shape::Text),
        /// The Kafka topic that it writes to, in place of a queue.
        topic: Option<String> = parsed(topic),
        /// The topic's provider, if there are several.
        kafka_provider = later(Shape::Text),
        /// How it writes to its topic.
        format: Option<Schemas> = choice(&[("raw", Schemas::None), ("avro", Schemas::Avro), ("registry", Schemas::Any)]).if_absent("raw"),
    } with { subject: subject::Keys }
}

impl Keys<'_> {
    pub fn read(self, table: &Table, providers: &Providers, queues: &Named<Arc<Queue>>) -> Option<Destination> {
        let Self { queue, topic, kafka_provider, format, subject } = self;
        if queue.is_set() == topic.is_set() {
            table.reject("needs either a `queue` or a `topic`", "name one of Siding's queues, or a plain Kafka topic");
            return None;
        } else if queue.is_set() {
            let of_a_topic = [
                (&*kafka_provider, "provider"),
                (&*format, "format"),
                (&*subject.avro, "`avro`"),
                (&*subject.registry, "`registry`"),
            ];
            for (value, what) in of_a_topic.into_iter().filter(|(value, _)| value.is_set()) {
                value.reject_key("is for a source with a `topic`", format!("the queue has its own {what}; remove it"));
            }
            return queues.get(queue.reference("queues", &queues.names())?).cloned().map(Destination::Queue);
        }
        let provider = match &providers.kafka.names()[..] {
            [only] if !kafka_provider.is_set() => Some(*only),
            [] => {
                table.reject("has no Kafka provider", "add a table [providers.kafka] with `bootstrap_servers`");
                None
            }
            all => {
                kafka_provider.require(table, "\"kafka\"");
                kafka_provider.reference("Kafka providers", all)
            }
        };
        let subject = subject.of_values(&format, format.value, (topic.value.as_deref(), provider, providers));
        Some(Destination::Topic { topic: topic.value?, provider: provider?.into(), subject })
    }
}
