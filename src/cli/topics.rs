//! `siding topics`: the topics of the queues and sources, straight from Kafka.

use std::{collections::BTreeSet, process::ExitCode, time::Duration};

use anyhow::Result;
use futures_util::{StreamExt as _, stream};
use indexmap::{IndexMap, IndexSet};
use serde::Serialize;
use serde_json::json;

use super::{
    Usage,
    arguments::{CreateTopics, Topics},
    exit_status,
    output::{self, number, optional, table},
};
use crate::{
    config::{Queue, Settings},
    kafka::{self, Creation, Description, Provider, Topic, TopicPlan},
    model::{Mode, Partition, ProviderName, QueueName, format_duration},
};

/// Each has a Kafka client of its own.
pub const INSPECTED_AT_ONCE: usize = 8;

/// A queue's topic as Kafka has it.
#[derive(Serialize)]
pub struct Inspection {
    pub queue: QueueName,
    pub topic: String,
    /// Null if Kafka could not say.
    pub exists: Option<bool>,
    pub partitions: Option<Partition>,
    /// Between the first offset kept and the end, over all partitions.
    pub offsets: Option<i64>,
    /// -1 is for ever.
    pub retention_ms: Option<i64>,
    pub max_message_bytes: Option<u64>,
    pub error: Option<String>,
    /// The partitions in which the consumer group has an offset, if the queue has a `start`.
    #[serde(skip)]
    pub committed: BTreeSet<Partition>,
}

pub fn provider(settings: &Settings, name: &ProviderName) -> Provider {
    Provider::new(&settings.providers[name], &settings.secrets)
}

/// In the order of the queues.
async fn inspect_all(settings: &Settings) -> Vec<Inspection> {
    stream::iter(&settings.queues)
        .map(async |queue| inspect(&provider(settings, &queue.provider), queue).await)
        .buffered(INSPECTED_AT_ONCE)
        .collect()
        .await
}

async fn describe(topic: &Topic) -> kafka::Result<Description> {
    let mut described = topic.describe().await;
    // One call's time limit suits a service that will ask again. A first connection may need longer.
    for _ in 0..2 {
        if matches!(described, Err(kafka::Error::Unreachable(_))) {
            described = topic.describe().await;
        }
    }
    described
}

pub async fn inspect(provider: &Provider, queue: &Queue) -> Inspection {
    let topic = Topic::new(provider, &queue.topic, &queue.group_id);
    let described = describe(&topic).await;
    let mut found = Inspection {
        queue: queue.name.clone(),
        topic: queue.topic.clone(),
        exists: matches!(described, Ok(_) | Err(kafka::Error::NoTopic(_))).then_some(described.is_ok()),
        partitions: described.as_ref().ok().map(|description| description.partitions),
        offsets: None,
        retention_ms: None,
        max_message_bytes: None,
        error: described.err().map(|error| match error {
            kafka::Error::NoTopic(_) => format!("{error}. To create it: siding topics create"),
            _ => error.to_string(),
        }),
        committed: BTreeSet::new(),
    };
    let Some(partitions) = found.partitions else { return found };
    match topic.watermarks(&(0..partitions).collect::<Vec<_>>()).await {
        Ok(marks) => found.offsets = Some(marks.iter().map(|marks| marks.end - marks.start).sum()),
        Err(error) => found.error = Some(error.to_string()),
    }
    if queue.has_start && found.error.is_none() {
        match topic.committed(&Vec::from_iter(0..partitions)).await {
            Ok(commits) => {
                found.committed =
                    (0..).zip(commits).filter_map(|(partition, commit)| commit.map(|_| partition)).collect()
            }
            Err(error) => found.error = Some(error.to_string()),
        }
    }
    // A user who may read a topic often may not read its settings, and the queue works without them.
    let config = topic.config().await.unwrap_or_default();
    found.retention_ms = config.get("retention.ms").and_then(|text| text.parse().ok());
    found.max_message_bytes = config.get("max.message.bytes").and_then(|text| text.parse().ok());
    found
}

pub async fn run(settings: &Settings, command: Topics, as_json: bool) -> Result<ExitCode> {
    match command {
        Topics::List => list(settings, as_json).await,
        Topics::Create(arguments) => create(settings, &arguments, as_json).await,
    }
}

async fn list(settings: &Settings, as_json: bool) -> Result<ExitCode> {
    let found = inspect_all(settings).await;
    let retention =
        |ms: i64| u64::try_from(ms).map_or("for ever".into(), |ms| format_duration(Duration::from_millis(ms)));
    let row = |found: &Inspection| {
        [
            found.queue.to_string(),
            found.topic.clone(),
            optional(found.partitions),
            optional(found.offsets.map(number)),
            optional(found.retention_ms.map(retention)),
            optional(found.max_message_bytes.map(number)),
            optional(found.error.as_ref()),
        ]
    };
    let headings = ["QUEUE", "TOPIC", ">PARTITIONS", ">OFFSETS", "RETENTION", ">MAX BYTES", "PROBLEM"];
    if as_json {
        output::json(&json!({ "items": found }))
    } else {
        output::say(table(headings, found.iter().map(row)))
    }?;
    Ok(exit_status(found.iter().all(|found| found.exists.is_some())))
}

/// One plan for a topic, however many queues read it and sources write to it. A source's order needs one partition.
fn plan(settings: &Settings, place: (&ProviderName, &str), arguments: &CreateTopics) -> TopicPlan {
    let readers: Vec<_> = settings.queues.iter().filter(|queue| (&queue.provider, &*queue.topic) == place).collect();
    let writers = settings.sources.iter().filter(|source| source.destination.topic() == place);
    let sizes = readers.iter().map(|queue| queue.max_message_size).chain(writers.map(|source| source.max_message_size));
    let ordered = readers.is_empty() || readers.iter().any(|queue| queue.mode == Mode::Sequential);
    let overridden = readers.iter().filter_map(|queue| queue.instances.keys().max()).max().map_or(0, |last| last + 1);
    TopicPlan {
        name: place.1.into(),
        partitions: arguments.partitions.unwrap_or(overridden.max(if ordered { 1 } else { 3 })),
        replication: arguments.replication,
        retention: arguments.retention.or(readers.iter().filter_map(|queue| queue.retention).max()),
        max_message_size: sizes.max().unwrap_or_default(),
    }
}

/// A topic that is there already needs no right to create topics.
async fn create_if_missing(provider: &Provider, plan: &TopicPlan, group: &str) -> kafka::Result<Creation> {
    match describe(&Topic::new(provider, &plan.name, group)).await {
        Err(kafka::Error::NoTopic(_)) => provider.create_topic(plan).await,
        described => described.map(|_| Creation::Existed),
    }
}

async fn create(settings: &Settings, arguments: &CreateTopics, as_json: bool) -> Result<ExitCode> {
    let of_queues = settings.queues.iter().map(|queue| (&*queue.name, (&queue.provider, &*queue.topic)));
    let of_sources = settings.sources.iter().map(|source| (&*source.name, source.destination.topic()));
    let users: IndexMap<_, _> = of_queues.chain(of_sources).collect();
    if let Some(unknown) = arguments.queues.iter().find(|name| !users.contains_key(name.as_str())) {
        let known = Vec::from_iter(users.keys().copied()).join(", ");
        return Err(Usage(format!("there is no queue {unknown:?}; the queues and sources are {known}")).into());
    }
    let is_wanted = |user: &str| arguments.queues.is_empty() || arguments.queues.iter().any(|name| name == user);
    let places: IndexSet<_> = users.iter().filter(|(user, _)| is_wanted(user)).map(|(_, place)| *place).collect();
    let mut results = stream::iter(places)
        .map(async |place| {
            let plan = plan(settings, place, arguments);
            let created = create_if_missing(&provider(settings, place.0), &plan, &settings.service.name).await;
            (plan, created.map_err(|error| error.to_string()))
        })
        .buffered(INSPECTED_AT_ONCE);
    let (mut items, mut lines, mut succeeded) = (Vec::new(), Vec::new(), true);
    while let Some((plan, created)) = results.next().await {
        let TopicPlan { name, partitions, .. } = plan;
        let made = format!("Created {name} with {partitions} partition{}.", if partitions == 1 { "" } else { "s" });
        let warning = match &created {
            Ok(Creation::CreatedWithout(settings, reason)) => {
                Some(format!("It has the broker's own {settings}, since the broker refused Siding's: {reason}."))
            }
            _ => None,
        };
        lines.push(output::printable(&match &created {
            Ok(Creation::Existed) => format!("{name} exists already."),
            Ok(_) => warning.iter().fold(made, |made, warning| format!("{made} {warning}")),
            Err(error) => format!("Could not create {name}: {error}"),
        }));
        succeeded &= created.is_ok();
        let is_new = created.as_ref().is_ok_and(|creation| *creation != Creation::Existed);
        let mut item = json!({ "topic": name, "created": is_new, "error": created.err() });
        if let Some(warning) = warning {
            item["warning"] = warning.into();
        }
        items.push(item);
    }
    if as_json { output::json(&json!({ "items": items })) } else { output::say(lines.join("\n")) }?;
    Ok(exit_status(succeeded))
}
