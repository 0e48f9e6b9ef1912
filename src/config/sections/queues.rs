//! `[queues.NAME]` and its `[queues.NAME.instances.N]`

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use chrono_tz::Tz;

use super::{Named, avro, selectors};
use crate::{
    config::{
        Compression, Format, InstanceSettings, KafkaProvider, OrderBy, Processor, Queue, Route, Service, Start,
        read::{DAY, GIB, MIB, MILLISECOND, MINUTE, SECOND, TIB, Table, Value, is_name_character},
    },
    engine::Schedule,
    model::{Direction, Mode, Offset, Partition},
};

struct Context<'a> {
    service: &'a Service,
    providers: &'a Named<'a, KafkaProvider>,
    endpoints: &'a [&'a str],
    processors: &'a Named<'a, Arc<Processor>>,
    /// Each group id so far, and its queue.
    groups: BTreeMap<String, String>,
}

pub fn read_all<'a>(
    root: &Table<'a>,
    service: &Service,
    providers: &Named<KafkaProvider>,
    endpoints: &[&str],
    processors: &Named<Arc<Processor>>,
) -> Named<'a, Queue> {
    let section = root.get("queues");
    let mut context = Context { service, providers, endpoints, processors, groups: BTreeMap::new() };
    section.named(|name, table| read(name, table, &mut context))
}

fn read(name: &str, table: &Table, context: &mut Context) -> Option<Queue> {
    let zone = context.service.time_zone;
    let topic = table.require("topic", "\"orders\"").parse(topic);
    let modes = [("continuous", Mode::Continuous), ("sequential", Mode::Sequential)];
    let mode = table.require("mode", "\"continuous\" (or \"sequential\")").choice(&modes);
    let processor = processor(table, context);
    let provider = provider(table, &super::names(context.providers));
    let format = format(table);
    let wants_avro = format.map(|format| format == Format::Avro);
    let avro = avro::read(table, wants_avro, topic.as_deref(), provider, context.providers);
    let format = format.unwrap_or(Format::Raw);

    let sequential = mode == Some(Mode::Sequential);
    let continuous_only = |key| {
        let value = table.get(key);
        if sequential && value.is_set() {
            let hint = "a sequential queue sends one message at a time and saves after each; remove this key";
            value.reject_key("is for continuous queues only", hint);
        }
        value
    };
    let order_by = continuous_only("order_by");
    // Maximo is not known to key its records, and takes a partition's one at a time.
    let one_at_a_time = sequential || matches!(format, Format::Maximo(_)) && !order_by.is_set();
    let (concurrency, max_unsaved) = (if one_at_a_time { 1 } else { 16 }, if sequential { 1 } else { 2000 });
    let defaults = InstanceSettings { active: true, schedule: Schedule::Always, max_run: None, keep_runs: 20 };
    let instance = instance(table, &defaults, zone);
    let directions = [("inbound", Direction::Inbound), ("outbound", Direction::Outbound)];
    let backoff = table.get("retry_backoff").non_empty_list(|item| item.duration(Duration::ZERO..=30 * DAY));

    Some(Queue {
        name: name.into(),
        format,
        avro,
        direction: table.get("direction").choice(&directions).unwrap_or(Direction::Outbound),
        start: start(&table.get("start")).unwrap_or(Start::Earliest),
        instances: by_partition(&table.get("instances"), |value| {
            Some(value.table(|table| self::instance(table, &instance, zone)))
        }),
        retry_schedule: schedule(&table.get("retry_schedule"), &instance.schedule, zone),
        instance,
        max_try_count: Some(table.get("max_try_count").number(0..=1_000_000).unwrap_or(5)).filter(|count| *count > 0),
        retry_backoff: backoff.unwrap_or_else(|| vec![SECOND, 10 * SECOND, MINUTE, 5 * MINUTE]),
        order_by: selectors::order_by(&order_by).unwrap_or(OrderBy::Key),
        concurrency: continuous_only("concurrency").number(1..=10_000).unwrap_or(concurrency),
        checkpoint_interval: continuous_only("checkpoint_interval")
            .duration(MILLISECOND..=10 * MINUTE)
            .unwrap_or(100 * MILLISECOND),
        max_unsaved: continuous_only("max_unsaved").number(1..=1_000_000).unwrap_or(max_unsaved),
        max_message_size: max_message_size(&table.get("max_message_size")),
        max_parked: max_parked(table),
        max_parked_bytes: max_parked_bytes(table),
        retention: table.get("retention").duration(SECOND..=3650 * DAY),
        group_id: group_id(name, table, context),
        tracking: selectors::tracking(&table.get("tracking")),
        // These come last because they may give up.
        topic: topic?,
        mode: mode?,
        processor: processor?,
        provider: provider?.into(),
    })
}

pub fn max_message_size(value: &Value) -> u64 {
    value.size(1..=512 * MIB).unwrap_or(10 * MIB)
}

pub fn max_parked(table: &Table) -> u64 {
    table.get("max_parked").number(1..=1_000_000_000).unwrap_or(1_000_000)
}

pub fn max_parked_bytes(table: &Table) -> u64 {
    table.get("max_parked_bytes").size(1..=100 * TIB).unwrap_or(10 * GIB)
}

fn processor(table: &Table, context: &Context) -> Option<Arc<Processor>> {
    let named = table.get("processor");
    if !named.is_set() {
        return direct(&table.require("endpoint", "\"NAME\""), context);
    }
    // A later file cannot remove a key, so it may replace either of the two with the other.
    let endpoint = table.get("endpoint");
    if endpoint.overrides(&named) {
        return direct(&endpoint, context);
    } else if endpoint.is_set() && !named.overrides(&endpoint) {
        endpoint.reject_key("is set as well as `processor`", "keep one; a processor's routes name their end points");
    }
    let name = named.reference("processors", &super::names(context.processors))?;
    context.processors.iter().find(|(known, _)| *known == name)?.1.clone()
}

fn direct(endpoint: &Value, context: &Context) -> Option<Arc<Processor>> {
    let endpoint = Some(endpoint.reference("endpoints", context.endpoints)?.into());
    Some(Arc::new(Processor { name: None, routes: vec![Route { endpoint, ..Route::default() }] }))
}

/// `None` if it is misspelt.
fn format(table: &Table) -> Option<Format> {
    let (format, value) = (table.get("format"), table.get("compression"));
    let compression =
        value.choice(&[("zlib", Compression::Zlib), ("gzip", Compression::Gzip), ("none", Compression::None)]);
    let maximo = Format::Maximo(compression.unwrap_or(Compression::Zlib));
    let chosen = format
        .choice(&[("raw", Format::Raw), ("maximo", maximo), ("avro", Format::Avro)])
        .or((!format.is_set()).then_some(Format::Raw));
    if chosen == Some(maximo) {
        table.require(
            "direction",
            "\"inbound\" (or \"outbound\"), which says whether the sender or the destination routes",
        );
        table.require(
            "start",
            "\"latest\" (or each partition's next offset); \"earliest\" repeats all that Maximo has processed",
        );
    } else if chosen.is_some() && value.is_set() {
        value.reject_key(
            "is for format = \"maximo\" only",
            "remove it; Kafka's own is the provider's `compression.type`",
        );
    }
    chosen
}

pub fn topic(text: &str) -> Result<String, String> {
    if (1..=249).contains(&text.len()) && text.chars().all(is_name_character) && !matches!(text, "." | "..") {
        Ok(text.into())
    } else {
        Err("a Kafka topic is up to 249 ASCII letters, digits, `.`, `_` and `-`".into())
    }
}

pub fn provider<'a>(table: &Table, providers: &[&'a str]) -> Option<&'a str> {
    let value = table.get("provider");
    match providers {
        _ if value.is_set() => return value.reference("providers", providers),
        [only] => return Some(only),
        [] => table.reject("has no provider", "add a table [providers.kafka] with `bootstrap_servers`"),
        _ => table.reject("has no `provider`", format!("there are several, so name one of {}", providers.join(", "))),
    }
    None
}

fn group_id(queue: &str, table: &Table, context: &mut Context) -> String {
    let value = table.get("group_id");
    let written = value.parse(|text| match text.len() {
        1..=249 if text.chars().all(|c| c.is_ascii_graphic()) => Ok(text.to_owned()),
        _ => Err("a group id is up to 249 ASCII characters, without spaces".into()),
    });
    let group = written.unwrap_or_else(|| format!("{}.{queue}", context.service.name));
    if let Some(other) = context.groups.insert(group.clone(), queue.into()) {
        let fault = format!("shares its consumer group with the queue `{other}`");
        let hint = "they would take partitions and positions from each other; give each its own `group_id`";
        if value.is_set() { value.reject(fault, hint) } else { table.reject(fault, hint) }
    }
    group
}

fn instance(table: &Table, defaults: &InstanceSettings, zone: Tz) -> InstanceSettings {
    InstanceSettings {
        active: table.get("active").boolean().unwrap_or(defaults.active),
        schedule: schedule(&table.get("schedule"), &defaults.schedule, zone),
        max_run: table.get("max_run").duration(10 * MILLISECOND..=366 * DAY).or(defaults.max_run),
        keep_runs: table.get("keep_runs").number(0..=100_000).unwrap_or(defaults.keep_runs),
    }
}

fn schedule(value: &Value, default: &Schedule, zone: Tz) -> Schedule {
    value.parse(|text| Schedule::parse(text, zone)).unwrap_or_else(|| default.clone())
}

fn start(value: &Value) -> Option<Start> {
    if value.is_table() {
        return Some(Start::Offsets(by_partition(value, |offset| offset.number(0..=Offset::MAX / 2))));
    }
    value.parse(|text| match text.to_ascii_lowercase().as_str() {
        "earliest" => Ok(Start::Earliest),
        "latest" => Ok(Start::Latest),
        // Kafka reads a negative time as "earliest" or "latest".
        _ => text.parse().ok().filter(|time| *time >= Default::default()).map(Start::Time).ok_or_else(|| {
            "write \"earliest\", \"latest\", a time since 1970 with its offset such as \"2030-01-31T08:00:00Z\", \
             or each partition's next offset as in { 0 = 81234 }"
                .into()
        }),
    })
}

fn by_partition<T>(value: &Value, read: impl Fn(&Value) -> Option<T>) -> BTreeMap<Partition, T> {
    let entries = value.entries().into_iter().filter_map(|(key, entry)| {
        // One spelling for each number, or `1` and `01` would be two tables for one partition.
        let partition = key.parse().ok().filter(|number: &Partition| *number >= 0 && number.to_string() == key);
        if partition.is_none() {
            entry.reject_key("is not a partition", "write the partition's number: 0, 1, 2 and so on");
        }
        partition.zip(read(&entry))
    });
    entries.collect()
}
