//! `[sources.NAME]` of the types `amqp` and `directory`.

use std::{sync::Arc, time::Duration};

use super::{Named, amqp, avro, names, queues};
use crate::{
    config::{
        Destination, DirectorySource, KafkaProvider, Origin, Queue, Service, Source,
        read::{HOUR, SECOND, Table},
    },
    engine::Schedule,
    model::Glob,
};

/// What a source may refer to.
pub struct Context<'a> {
    pub service: &'a Service,
    pub kafka_providers: &'a Named<'a, KafkaProvider>,
    pub amqp_providers: &'a amqp::Providers<'a>,
    pub queues: &'a Named<'a, Arc<Queue>>,
}

pub fn amqp(name: &str, table: &Table, context: &Context) -> Option<Source> {
    let source = amqp::source(table, context.amqp_providers, format!("{}.{name}", context.service.name));
    bridge(name, table, context, source.map(Origin::Amqp))
}

pub fn directory(name: &str, table: &Table, context: &Context) -> Option<Source> {
    let (directory, done) = (table.require("directory", "\"inbox\"").path(), table.get("done_directory"));
    let done_directory = done.path();
    if done_directory.is_some() && done_directory == directory {
        done.reject("is the same as `directory`", "files moved there would be sent again; choose another folder");
    }
    let pattern = table.get("pattern").parse(|text| match text {
        _ if text.is_empty() || text.contains(['/', '[', '{']) => {
            Err("write a file name, with * and ? as wildcards".into())
        }
        _ => Ok(Glob::new(text)),
    });
    let schedule = table.get("schedule").parse(|text| Schedule::parse(text, context.service.time_zone));
    let (lines, min_age) = (table.get("lines").boolean(), table.get("min_age").duration(Duration::ZERO..=24 * HOUR));
    let source = directory.map(|directory| DirectorySource {
        done_directory: done_directory.unwrap_or_else(|| directory.join("done")),
        directory,
        pattern: pattern.unwrap_or_else(|| Glob::new("*")),
        lines: lines.unwrap_or(false),
        schedule: schedule.unwrap_or(Schedule::Always),
        min_age: min_age.unwrap_or(5 * SECOND),
    });
    bridge(name, table, context, source.map(Origin::Directory))
}

fn bridge(name: &str, table: &Table, context: &Context, origin: Option<Origin>) -> Option<Source> {
    if context.queues.iter().any(|(queue, _)| queue.eq_ignore_ascii_case(name)) {
        table.reject("has the name of a queue", "messages are parked under that name, so choose another");
    }
    let (destination, size) = (destination(table, context), table.get("max_message_size"));
    let own_size = queues::max_message_size(&size);
    let max_message_size = match &destination {
        Some(Destination::Queue(queue)) => {
            if size.is_set() {
                size.reject_key("is for a source with a `topic`", "the queue's own limit applies; set that one");
            }
            queue.max_message_size
        }
        _ => own_size,
    };
    Some(Source {
        name: name.into(),
        active: table.get("active").boolean().unwrap_or(true),
        system: table.get("system").line(),
        interface: table.get("interface").line(),
        max_message_size,
        max_parked: queues::max_parked(table),
        max_parked_bytes: queues::max_parked_bytes(table),
        origin: origin?,
        destination: destination?,
    })
}

fn destination(table: &Table, context: &Context) -> Option<Destination> {
    let (queue, topic, provider) = (table.get("queue"), table.get("topic"), table.get("kafka_provider"));
    let (format, avro) = (table.get("format"), table.get("avro"));
    if queue.is_set() == topic.is_set() {
        table.reject("needs either a `queue` or a `topic`", "name one of Siding's queues, or a plain Kafka topic");
        return None;
    } else if queue.is_set() {
        for (value, what) in [(provider, "provider"), (format, "format"), (avro, "`avro`")] {
            if value.is_set() {
                value.reject_key("is for a source with a `topic`", format!("the queue has its own {what}; remove it"));
            }
        }
        let name = queue.reference("queues", &names(context.queues))?;
        return context.queues.iter().find(|(queue, _)| *queue == name)?.1.clone().map(Destination::Queue);
    }
    let provider = match &names(context.kafka_providers)[..] {
        [only] if !provider.is_set() => Some(*only),
        [] => {
            table.reject("has no Kafka provider", "add a table [providers.kafka] with `bootstrap_servers`");
            None
        }
        all => table.require("kafka_provider", "\"kafka\"").reference("Kafka providers", all),
    };
    let topic = topic.parse(queues::topic);
    let wants_avro = format.choice(&[("raw", false), ("avro", true)]).or((!format.is_set()).then_some(false));
    let avro = avro::read(table, wants_avro, topic.as_deref(), provider, context.kafka_providers);
    Some(Destination::Topic { topic: topic?, provider: provider?.into(), avro })
}
