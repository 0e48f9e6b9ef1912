//! `[endpoints.NAME]`: the keys that every type of end point has, and those of `file` and `kafka`.

use std::time::Duration;

use super::{Named, amqp, http, maximo, names, queues, sql};
use crate::config::{
    Batch, BatchFormat, Directory, Endpoint, KafkaProvider, KafkaTopic, Syntax, Target,
    read::{HOUR, MIB, MILLISECOND, MINUTE, SECOND, Table, Value, parse_rate},
    template_start,
};

#[derive(Clone, Copy, PartialEq)]
enum Type {
    Http,
    Maximo,
    Sql,
    File,
    Kafka,
    Amqp,
}

const TYPES: &[(&str, Type)] = &[
    ("http", Type::Http),
    ("maximo", Type::Maximo),
    ("sql", Type::Sql),
    ("file", Type::File),
    ("kafka", Type::Kafka),
    ("amqp", Type::Amqp),
];

pub fn read(table: &Table, providers: &Named<KafkaProvider>, brokers: &amqp::Providers) -> Option<Endpoint> {
    let kind = table.require("type", "\"http\"").choice(TYPES);
    if kind.is_none() {
        table.abandon();
    }
    let (batch, format) = kind.and_then(|kind| batch(&table.get("batch"), kind)).unzip();
    Some(Endpoint {
        timeout: table.get("timeout").duration(MILLISECOND..=HOUR).unwrap_or(20 * SECOND),
        hold_on_timeout: table.get("on_timeout").choice(&[("retry", false), ("hold", true)]).unwrap_or(false),
        max_in_flight: table.get("max_in_flight").number(1..=100_000),
        spacing: table.get("rate_limit").parse(parse_rate),
        down_after: Some(table.get("down_after").number(0..=1_000_000).unwrap_or(20)).filter(|count| *count > 0),
        batch,
        target: match kind? {
            Type::Http => Target::Http(http::read(table, format.unwrap_or_default())?),
            Type::Maximo => Target::Maximo(maximo::read(table)?),
            Type::Sql => Target::Sql(sql::read(table)?),
            Type::File => Target::File(directory(table)?),
            Type::Amqp => Target::Amqp(amqp::target(table, brokers)?),
            Type::Kafka => Target::Kafka(topic(table, providers)?),
        },
    })
}

fn batch(value: &Value, kind: Type) -> Option<(Batch, BatchFormat)> {
    if value.is_set() && matches!(kind, Type::File | Type::Kafka | Type::Amqp) {
        value.reject_key("is for http, maximo and sql end points only", "remove it");
        return None;
    }
    let read = value.table(|table| {
        let (atomic, format) = (table.get("atomic"), table.get("format"));
        let chosen = atomic.boolean();
        match (kind, chosen) {
            (Type::Sql, Some(false)) => {
                atomic.reject("is always true for sql", "a batch is one transaction; remove it")
            }
            (Type::Maximo, Some(true)) => atomic.reject("is never true for maximo", "it commits each item; remove it"),
            _ => {}
        }
        if format.is_set() && kind != Type::Http {
            format.reject_key("is for http end points only", "remove it");
        }
        let batch = Batch {
            max_messages: table.get("max_messages").number(1..=10_000).unwrap_or(100),
            max_bytes: table.get("max_bytes").size(1..=64 * MIB).unwrap_or(MIB),
            linger: table.get("linger").duration(Duration::ZERO..=MINUTE).unwrap_or(10 * MILLISECOND),
            atomic: chosen.unwrap_or(kind == Type::Sql),
        };
        (batch, format.choice(&[("array", BatchFormat::Array), ("lines", BatchFormat::Lines)]).unwrap_or_default())
    });
    value.is_set().then_some(read)
}

fn directory(table: &Table) -> Option<Directory> {
    let (written, overwrite) = (table.get("name"), table.get("overwrite").boolean().unwrap_or(false));
    let name = written.source(Syntax::Template);
    if let Some(name) = &name {
        let start = template_start(name);
        if name.starts_with('.') || name[..start.unwrap_or(name.len())].contains(['/', '\\']) {
            written.reject("is not a plain file name", "it cannot start with a dot, and folders belong in `directory`");
        } else if start.is_none() && !overwrite {
            written.reject("is the same for every message", "add {{ id }} to it, or set overwrite = true");
        }
    }
    Some(Directory { path: table.require("directory", "\"outbox\"").path()?, name, overwrite })
}

fn topic(table: &Table, providers: &Named<KafkaProvider>) -> Option<KafkaTopic> {
    let topic = table.require("topic", "\"orders-copy\"").parse(queues::topic);
    let chosen = queues::provider(table, &names(providers))?;
    let (_, provider) = providers.iter().find(|(name, _)| *name == chosen)?;
    Some(KafkaTopic { provider: provider.clone()?, topic: topic? })
}
