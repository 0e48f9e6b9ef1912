//! `[sources.NAME]`

mod amqp;
mod destination;
mod directory;
mod esqueue;
mod sql;

use std::{fmt, sync::Arc};

pub use self::{
    amqp::AmqpSource,
    destination::Destination,
    directory::{DirectorySource, FileFormat},
    esqueue::{EsqueueRoute, PostedSource},
    sql::SqlSource,
};
use super::{
    providers::Providers,
    queues::{LimitKeys, Queue},
    reader::{Declaration, Declarations, Named, Table, Value, keys, kinds::*},
    service::Service,
    split::{Split, split},
};
use crate::model::QueueName;

/// A source that fetches its messages. It shares its names with the queues, since it parks in the same table.
#[derive(Debug)]
pub struct Source {
    pub name: QueueName,
    pub origin: Origin,
    pub destination: Destination,
    pub active: bool,
    pub system: Option<String>,
    pub interface: Option<String>,
    pub split: Option<Split>,
    pub exactly_once: bool,
    pub max_message_size: u64,
    pub max_parked: u64,
    pub max_parked_bytes: u64,
}

#[derive(Debug)]
pub enum Origin {
    Amqp(AmqpSource),
    Directory(DirectorySource),
    Sql(Arc<SqlSource>),
}

impl Origin {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Amqp(_) => "amqp",
            Self::Directory(_) => "directory",
            Self::Sql(_) => "sql",
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Amqp(source) => source.address.fmt(f),
            Self::Directory(source) => source.directory.display().fmt(f),
            Self::Sql(source) => source.database.fmt(f),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Type {
    Esqueue,
    Amqp,
    Directory,
    Sql,
}

const TYPES: &[(&str, Type, Declarations)] = &[
    ("esqueue", Type::Esqueue, esqueue::Keys::declarations),
    ("amqp", Type::Amqp, || with_fetching(amqp::Keys::declarations())),
    ("directory", Type::Directory, || with_fetching(directory::Keys::declarations())),
    ("sql", Type::Sql, || with_fetching(sql::Keys::declarations())),
];

keys! {
    pub struct Keys {
        /// Where messages come from.
        r#type: Option<Type> = types(TYPES).required("\"amqp\""),
    }
}

keys! {
    /// The keys of every source that fetches its messages.
    struct FetchingKeys {
        /// While inactive it takes nothing.
        active: bool = boolean().or("true"),
        /// For messages without that header.
        system: Option<String> = line(),
        /// For messages without that header.
        interface: Option<String> = line(),
        /// Makes a message of each record that this path finds.
        split: Option<Split> = split(),
        /// Writes in transactions, so that a reader with read_committed sees no repeat.
        exactly_once: bool = boolean().or("false"),
    } with { destination: destination::Keys, limits: LimitKeys }
}

fn with_fetching(own: Vec<Declaration>) -> Vec<Declaration> {
    own.into_iter().chain(FetchingKeys::declarations()).collect()
}

/// What a source may refer to.
pub struct Context<'a> {
    pub service: &'a Service,
    pub providers: &'a Providers<'a>,
    pub queues: &'a Named<'a, Arc<Queue>>,
}

/// The sources that are posted to, and those that fetch.
pub fn read_all<'a>(section: &Value<'a>, context: &Context) -> (Named<'a, PostedSource>, Named<'a, Arc<Source>>) {
    let (mut first_esqueue, mut fetching) = (None, Named(Vec::new()));
    let mut posted = section.named(|name, table| {
        let origin = match table.of_type(Keys::of(table).r#type.value)? {
            Type::Amqp => {
                amqp::read(table, context.providers, format!("{}.{name}", context.service.name)).map(Origin::Amqp)
            }
            Type::Directory => directory::read(table, context.service.time_zone).map(Origin::Directory),
            Type::Sql => sql::read(table, context.service.time_zone).map(Arc::new).map(Origin::Sql),
            Type::Esqueue => {
                let source = esqueue::read(table, &context.queues.names())?;
                if let Some(first) = first_esqueue.replace(name) {
                    table.reject("is a second esqueue", format!("there is one such URL; move its routes to `{first}`"));
                }
                return Some(source);
            }
        };
        fetching.0.push((name, read(name, table, context, origin).map(Arc::new)));
        None
    });
    posted.0.retain(|(name, _)| !fetching.contains(name));
    (posted, fetching)
}

fn read(name: &str, table: &Table, context: &Context, origin: Option<Origin>) -> Option<Source> {
    if context.queues.contains(name) {
        table.reject("has the name of a queue", "messages are parked under that name, so choose another");
    }
    let FetchingKeys { active, system, interface, split, exactly_once, destination, limits } = FetchingKeys::of(table);
    let (destination, size) = (destination.read(table, context.providers, context.queues)?, limits.max_message_size);
    let max_message_size = match &destination {
        Destination::Queue(queue) => {
            if size.is_set() {
                size.reject_key("is for a source with a `topic`", "the queue's own limit applies; set that one");
            }
            queue.max_message_size
        }
        Destination::Topic { .. } => size.value,
    };
    Some(Source {
        name: name.into(),
        origin: origin?,
        destination,
        active: active.value,
        system: system.value,
        interface: interface.value,
        split: split.value,
        exactly_once: exactly_once.value,
        max_message_size,
        max_parked: limits.max_parked.value,
        max_parked_bytes: limits.max_parked_bytes.value,
    })
}
