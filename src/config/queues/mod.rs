//! `[queues.NAME]`

mod format;
mod instances;
mod limits;
mod start;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

pub use self::{
    format::{Compression, Format},
    instances::{InstanceSettings, SCHEDULE},
    limits::Keys as LimitKeys,
    start::Start,
};
use super::{
    processors::{Processor, Route},
    providers::{Providers, topic},
    reader::{Field, Named, Shape, Table, Value, keys, kinds::*, units::*},
    selectors::{self, OrderBy, Selector, Tracking},
    service::Service,
    shadow::Shadow,
    subject::{self, Subject},
    weekly::by_time,
};
use crate::{
    engine::Schedule,
    model::{Direction, Mode, Partition, ProviderName, QueueName, Retries, Weekly},
};

#[derive(Debug)]
pub struct Queue {
    pub name: QueueName,
    pub topic: String,
    pub mode: Mode,
    pub processor: Arc<Processor>,
    pub format: Format,
    /// Set if, and only if, the format has schemas.
    pub subject: Option<Arc<Subject>>,
    /// Set if, and only if, the keys have schemas.
    pub key_subject: Option<Arc<Subject>>,
    pub provider: ProviderName,
    pub direction: Direction,
    pub start: Start,
    /// Whether `start` is written, and not the default.
    pub has_start: bool,
    /// For the partitions that `instances` does not name.
    pub instance: InstanceSettings,
    pub instances: BTreeMap<Partition, InstanceSettings>,
    pub retry_schedule: Schedule,
    /// `None` is unlimited.
    pub max_try_count: Option<u32>,
    /// Never empty.
    pub retry_backoff: Vec<Duration>,
    pub order_by: OrderBy,
    /// 1 for a sequential queue, as is `max_unsaved`.
    pub concurrency: usize,
    pub checkpoint_interval: Duration,
    pub max_unsaved: usize,
    pub save_each: bool,
    pub silent_after: Option<Weekly<Option<Duration>>>,
    pub max_message_size: u64,
    pub max_parked: u64,
    pub max_parked_bytes: u64,
    pub retention: Option<Duration>,
    pub group_id: String,
    pub tracking: Option<Tracking>,
    pub mask: Vec<Selector>,
}

impl Queue {
    pub fn instance(&self, partition: Partition) -> &InstanceSettings {
        self.instances.get(&partition).unwrap_or(&self.instance)
    }

    /// For the messages that this route takes, or else for those that none does.
    pub fn retries(&self, route: Option<usize>) -> Retries {
        let route = route.and_then(|index| self.processor.routes.get(index));
        Retries {
            max_try_count: route.and_then(|route| route.max_try_count).unwrap_or(self.max_try_count),
            backoff: route.and_then(|route| route.retry_backoff.as_ref()).unwrap_or(&self.retry_backoff).clone(),
        }
    }

    /// That of the first route for this interface which has one, or else the queue's.
    pub fn silent_after(&self, system: &str, interface: &str) -> Option<&Weekly<Option<Duration>>> {
        let mut routes = self.processor.routes.iter().filter(|it| it.address.matches(Some(system), Some(interface)));
        routes.find_map(|route| route.silent_after.as_ref()).or(self.silent_after.as_ref())
    }

    /// Its own mask, and then each route's.
    pub fn masks(&self) -> impl Iterator<Item = &[Selector]> {
        [&self.mask].into_iter().chain(self.processor.routes.iter().map(|route| &route.mask)).map(Vec::as_slice)
    }

    pub fn has_mask(&self) -> bool {
        self.masks().any(|mask| !mask.is_empty())
    }

    /// Differs once a mask may apply to other fields or messages. Empty if there is none.
    pub fn masks_as_text(&self) -> String {
        let of_route = |route: &Route| format!("{:?} {}", route.address, selectors::written(&route.mask));
        let all = [selectors::written(&self.mask)].into_iter().chain(self.processor.routes.iter().map(of_route));
        if self.has_mask() { all.collect() } else { String::new() }
    }

    /// Whether a selector of `search` is one of a mask's too.
    pub fn searches_by_masked_field(&self) -> bool {
        let of_routes = self.processor.routes.iter().filter_map(|route| route.search.as_ref());
        let mut searched = self.tracking.iter().map(|tracking| &tracking.search).chain(of_routes).flatten();
        searched.any(|selector| self.masks().flatten().any(|masked| masked == selector))
    }

    /// It reads all the time, whether or not the real one is active, and in a consumer group of its own.
    fn into_shadow(self, shadow: &Shadow) -> Self {
        let instance = InstanceSettings { active: true, schedule: Schedule::Always, max_run: None, ..self.instance };
        Self { instance, instances: BTreeMap::new(), group_id: shadow.group_beside(&self.group_id), ..self }
    }

    pub fn any_active(&self) -> bool {
        self.instance.active || self.instances.values().any(|instance| instance.active)
    }
}

keys! {
    pub struct Keys {
        /// Two queues on one topic each get every message.
        topic: Option<String> = parsed(topic).required("\"orders\""),
        /// Keys in parallel, or one message at a time.
        mode: Option<Mode> = choice(&[("continuous", Mode::Continuous), ("sequential", Mode::Sequential)])
            .required("\"continuous\" (or \"sequential\")"),
        /// The end point that gets every message.
        endpoint = later(Shape::Text),
        /// The processor whose routes choose the end point.
        processor = later(Shape::Text),
        /// Needed if there are several.
        provider = later(Shape::Text),
        /// Whether a message's system is its sender or its destination.
        direction: Direction =
            choice(&[("inbound", Direction::Inbound), ("outbound", Direction::Outbound)]).or("outbound"),
        /// For the first run only: earliest, latest, a time, or each partition's next offset.
        start: Start = start::start().or("earliest"),
        /// When failed messages that are due are tried again. By default as `schedule`.
        retry_schedule = later(SCHEDULE),
        /// Tries in all before a message is held. 0 is no limit.
        max_try_count: u32 = number(0..=1_000_000).or("5"),
        /// The least wait after each failure. The last repeats.
        retry_backoff: Vec<Duration> = non_empty_list(duration(Duration::ZERO..=30 * DAY)).or("1s, 10s, 1m, 5m"),
        /// Which messages keep their order.
        order_by: OrderBy = selectors::order_by().or("key"),
        /// Tries in flight for each partition.
        concurrency: usize = number(1..=10_000).or("16"),
        /// How often the position is saved.
        checkpoint_interval: Duration = duration(MILLISECOND..=10 * MINUTE).or("100ms"),
        /// The most messages that a crash repeats in a partition.
        max_unsaved: usize = number(1..=1_000_000).or("2000"),
        /// Saves each message before the next of its lane is sent, as a sequential queue does.
        save_each: bool = boolean().or("false"),
        /// An alert opens when one of its busy interfaces has sent nothing for this long.
        silent_after: Option<Weekly<Option<Duration>>> = by_time(|| duration(SECOND..=30 * DAY)),
        /// The topic's retention, if Siding may not read it.
        retention: Option<Duration> = duration(SECOND..=3650 * DAY),
        /// Kafka's consumer group. By default SERVICE.QUEUE.
        group_id: Option<String> = parsed(group_id),
        /// Records what happens to each message.
        tracking: Option<Tracking> = table(selectors::TrackingKeys::declarations, selectors::tracking),
        /// The fields that are hidden from everyone without `unmasked`.
        mask: Option<Vec<Selector>> = selectors::mask(),
        /// Settings for one partition, by its number.
        instances = later(Shape::Table(instances::Keys::declarations).named()),
    } with { format: format::Keys, subject: subject::Keys, instance: instances::Keys, limits: limits::Keys }
}

struct Context<'a> {
    service: &'a Service,
    providers: &'a Providers<'a>,
    endpoints: &'a [&'a str],
    processors: &'a Named<'a, Arc<Processor>>,
    /// Each group id so far, and its queue.
    groups: BTreeMap<String, String>,
}

pub fn read_all<'a>(
    section: &Value<'a>,
    service: &Service,
    providers: &Providers,
    endpoints: &[&str],
    processors: &Named<Arc<Processor>>,
) -> Named<'a, Arc<Queue>> {
    let mut context = Context { service, providers, endpoints, processors, groups: BTreeMap::new() };
    section.named(|name, table| {
        let queue = read(name, table, &mut context)?;
        Some(Arc::new(service.shadow.iter().fold(queue, Queue::into_shadow)))
    })
}

fn read(name: &str, table: &Table, context: &mut Context) -> Option<Queue> {
    let (keys, zone) = (Keys::of(table), context.service.time_zone);
    let processor = processor(table, &keys, context);
    let provider = context.providers.chosen_kafka(table, &keys.provider);
    let format = keys.format.read();
    let (place, key_format) = ((keys.topic.value.as_deref(), provider, context.providers), &keys.format.key_format);
    let subject = keys.subject.of_values(&keys.format.format, format.map(Format::schemas), place);
    let key_subject = key_format.value.then(|| subject::of_keys(key_format, place)).flatten();
    let is_maximo = matches!(format, Some(Format::Maximo(_)));
    if is_maximo {
        let direction = "\"inbound\" (or \"outbound\"), which says whether the sender or the destination routes";
        let start = "\"latest\" (or each partition's next offset); \"earliest\" repeats all that Maximo has processed";
        keys.direction.require(table, direction);
        keys.start.require(table, start);
    }

    let sequential = keys.mode.value == Some(Mode::Sequential);
    let continuous_only =
        [&*keys.order_by, &keys.concurrency, &keys.checkpoint_interval, &keys.max_unsaved, &keys.save_each];
    for value in continuous_only.into_iter().filter(|value| sequential && value.is_set()) {
        let hint = "a sequential queue sends one message at a time and saves after each; remove this key";
        value.reject_key("is for continuous queues only", hint);
    }
    // Maximo is not known to key its records, and takes a partition's one at a time.
    let one_at_a_time = sequential || is_maximo && !keys.order_by.is_set() && !keys.concurrency.is_set();
    let instance = keys.instance.read(None, zone);
    let of_partition = |value: &Value| Some(value.table(instances::Keys::of).read(Some(&instance), zone));
    let retry_schedule = keys.retry_schedule.parse(|text| Schedule::parse(text, zone));

    Some(Queue {
        name: name.into(),
        subject,
        key_subject,
        direction: keys.direction.value,
        has_start: keys.start.is_set(),
        start: keys.start.value,
        instances: instances::by_partition(&keys.instances, of_partition),
        retry_schedule: retry_schedule.unwrap_or_else(|| instance.schedule.clone()),
        instance,
        max_try_count: Some(keys.max_try_count.value).filter(|count| *count > 0),
        retry_backoff: keys.retry_backoff.value,
        order_by: keys.order_by.value,
        concurrency: if one_at_a_time { 1 } else { keys.concurrency.value },
        checkpoint_interval: keys.checkpoint_interval.value,
        max_unsaved: if sequential { 1 } else { keys.max_unsaved.value },
        save_each: keys.save_each.value,
        silent_after: keys.silent_after.value.map(|weekly| Weekly { zone, ..weekly }),
        max_message_size: keys.limits.max_message_size.value,
        max_parked: keys.limits.max_parked.value,
        max_parked_bytes: keys.limits.max_parked_bytes.value,
        retention: keys.retention.value,
        group_id: claim_group(name, table, keys.group_id, context),
        tracking: keys.tracking.value,
        mask: keys.mask.value.unwrap_or_default(),
        // These come last because they may give up.
        format: format?,
        topic: keys.topic.value?,
        mode: keys.mode.value?,
        processor: processor?,
        provider: provider?.into(),
    })
}

fn processor(table: &Table, Keys { endpoint, processor, .. }: &Keys, context: &Context) -> Option<Arc<Processor>> {
    // A later file cannot remove a key, so it may replace either of the two with the other.
    if !processor.is_set() || endpoint.overrides(processor) {
        endpoint.require(table, "\"NAME\"");
        let endpoint = Some(endpoint.reference("endpoints", context.endpoints)?.into());
        return Some(Arc::new(Processor { name: None, routes: vec![Route { endpoint, ..Route::default() }] }));
    } else if endpoint.is_set() && !processor.overrides(endpoint) {
        endpoint.reject_key("is set as well as `processor`", "keep one; a processor's routes name their end points");
    }
    context.processors.get(processor.reference("processors", &context.processors.names())?).cloned()
}

fn group_id(text: &str) -> Result<String, String> {
    match text.len() {
        1..=249 if text.chars().all(|c| c.is_ascii_graphic()) => Ok(text.to_owned()),
        _ => Err("a group id is up to 249 ASCII characters, without spaces".into()),
    }
}

fn claim_group(queue: &str, table: &Table, written: Field<Option<String>>, context: &mut Context) -> String {
    let group = written.value.unwrap_or_else(|| format!("{}.{queue}", context.service.name));
    if let Some(other) = context.groups.insert(group.clone(), queue.into()) {
        let fault = format!("shares its consumer group with the queue `{other}`");
        let hint = "they would take partitions and positions from each other; give each its own `group_id`";
        if written.at.is_set() { written.at.reject(fault, hint) } else { table.reject(fault, hint) }
    }
    group
}
