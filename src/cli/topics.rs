//! `siding topics`: the queues' topics, straight from Kafka.

use std::{process::ExitCode, sync::Arc, time::Duration};

use anyhow::Result;
use futures_util::{StreamExt as _, stream};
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
    kafka::{self, Provider, Topic, TopicPlan},
    model::{Mode, Partition, QueueName, format_duration},
};

/// Each has a Kafka client of its own.
const INSPECTED_AT_ONCE: usize = 8;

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
}

fn provider(settings: &Settings, queue: &Queue) -> Provider {
    Provider::new(&settings.providers[&queue.provider], &settings.secrets)
}

/// In the order of the queues.
pub async fn inspect_all(settings: &Settings) -> Vec<Inspection> {
    stream::iter(&settings.queues).map(|queue| inspect(settings, queue)).buffered(INSPECTED_AT_ONCE).collect().await
}

async fn inspect(settings: &Settings, queue: &Queue) -> Inspection {
    let topic = Topic::new(&provider(settings, queue), &queue.topic, &queue.group_id);
    let mut described = topic.describe().await;
    // One call's time limit suits a service that will ask again. A first connection may need longer.
    for _ in 0..2 {
        if matches!(described, Err(kafka::Error::Unreachable(_))) {
            described = topic.describe().await;
        }
    }
    let mut found = Inspection {
        queue: queue.name.clone(),
        topic: queue.topic.clone(),
        exists: matches!(described, Ok(_) | Err(kafka::Error::NoTopic(_))).then_some(described.is_ok()),
        partitions: described.as_ref().ok().map(|description| description.partitions),
        offsets: None,
        retention_ms: None,
        max_message_bytes: None,
        error: described.err().map(|error| error.to_string()),
    };
    let Some(partitions) = found.partitions else { return found };
    match topic.watermarks(&(0..partitions).collect::<Vec<_>>()).await {
        Ok(marks) => found.offsets = Some(marks.iter().map(|marks| marks.end - marks.start).sum()),
        Err(error) => found.error = Some(error.to_string()),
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

/// One plan for a topic, however many queues read it.
fn plan(readers: &[&Arc<Queue>], arguments: &CreateTopics) -> TopicPlan {
    let ordered = readers.iter().any(|queue| queue.mode == Mode::Sequential);
    let overridden = readers.iter().filter_map(|queue| queue.instances.keys().max()).max().map_or(0, |last| last + 1);
    TopicPlan {
        name: readers[0].topic.clone(),
        partitions: arguments.partitions.unwrap_or(overridden.max(if ordered { 1 } else { 3 })),
        replication: arguments.replication,
        retention: arguments.retention.or(readers.iter().filter_map(|queue| queue.retention).max()),
        max_message_size: readers.iter().map(|queue| queue.max_message_size).max().unwrap_or_default(),
    }
}

async fn create(settings: &Settings, arguments: &CreateTopics, as_json: bool) -> Result<ExitCode> {
    if let Some(unknown) = arguments.queues.iter().find(|name| settings.queue(name).is_none()) {
        let known: Vec<_> = settings.queues.iter().map(|queue| &*queue.name).collect();
        return Err(Usage(format!("there is no queue {unknown:?}; the queues are {}", known.join(", "))).into());
    }
    let is_wanted =
        |queue: &&Arc<Queue>| arguments.queues.is_empty() || arguments.queues.iter().any(|name| **name == *queue.name);
    let (mut items, mut lines, mut succeeded) = (Vec::new(), Vec::new(), true);
    for (queue, found) in settings.queues.iter().zip(inspect_all(settings).await) {
        let same_topic = |other: &&Arc<Queue>| (&other.provider, &other.topic) == (&queue.provider, &queue.topic);
        let readers: Vec<_> = settings.queues.iter().filter(same_topic).collect();
        if readers.iter().copied().find(is_wanted).is_none_or(|first| first.name != queue.name) {
            continue;
        }
        let plan = plan(&readers, arguments);
        let created = match found.exists {
            Some(true) => Ok(false),
            Some(false) => provider(settings, queue).create_topic(&plan).await.map_err(|error| error.to_string()),
            None => Err(found.error.unwrap_or_default()),
        };
        let TopicPlan { name, partitions, .. } = plan;
        lines.push(match &created {
            Ok(true) => {
                format!("Created {name} with {partitions} partition{}.", if partitions == 1 { "" } else { "s" })
            }
            Ok(false) => format!("{name} exists already."),
            Err(error) => format!("Could not create {name}: {error}"),
        });
        succeeded &= created.is_ok();
        items.push(json!({ "topic": name, "created": created == Ok(true), "error": created.err() }));
    }
    if as_json { output::json(&json!({ "items": items })) } else { output::say(lines.join("\n")) }?;
    Ok(exit_status(succeeded))
}
