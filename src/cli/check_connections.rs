//! `siding check --connect`: tries all that can be tried without sending a message, and lists what cannot.

use std::process::ExitCode;

use anyhow::Result;
use futures_util::{StreamExt as _, stream};

use super::{
    check_start, exit_status,
    output::{number, printable, say},
    topics::{INSPECTED_AT_ONCE, Inspection, inspect, provider},
};
use crate::{
    codec,
    config::{OrderBy, Queue, Settings, Start},
    endpoint::{self, Probed},
    http::Clients,
    kafka::{self, Provider, Rights, Topic},
    model::Mode,
    node::NotApplied,
    parts,
    store::{self, Store},
};

enum Finding {
    Works(String),
    Warning(String),
    Failed(String),
    Untried(String),
}

impl From<Result<String, String>> for Finding {
    fn from(result: Result<String, String>) -> Self {
        result.map_or_else(Self::Failed, Self::Works)
    }
}

/// Each about one named part.
type Findings = Vec<(String, Finding)>;

fn about(name: &str, findings: impl IntoIterator<Item = Finding>) -> Findings {
    findings.into_iter().map(|finding| (format!("{name}: "), finding)).collect()
}

pub async fn run(settings: &Settings) -> Result<ExitCode> {
    let (service, registration) = (&settings.service, parts::registration(settings));
    let database = Store::probe(&service.database, service.lease, &registration).await;
    let found = database.as_ref().map(|probed| probed.found.clone()).map_err(ToString::to_string);
    let mut findings = vec![(String::new(), found.into())];
    for conflict in database.iter().flat_map(|probed| &probed.conflicts) {
        let refusal = NotApplied::unless_empty(vec![conflict.clone()], settings).err();
        findings.extend(refusal.map(|refusal| (String::new(), Finding::Failed(refusal.briefly()))));
    }
    let queues = stream::iter(&settings.queues)
        .map(async |queue| about(&queue.name, of_queue(settings, queue, database.as_ref().ok()).await));
    let endpoints = stream::iter(&settings.endpoints).map(async |(name, endpoint)| {
        let Probed { tried, untried } = match settings.queues.iter().any(|it| it.processor.endpoints().contains(name)) {
            true => endpoint::probe(endpoint, &settings.secrets).await,
            false => Probed { tried: None, untried: Some("no queue sends to it") },
        };
        let findings = tried.map(Finding::from).into_iter().chain(untried.map(|what| Finding::Untried(what.into())));
        about(&format!("end point {name}"), findings)
    });
    let (queues, endpoints) =
        (queues.buffered(INSPECTED_AT_ONCE).concat(), endpoints.buffered(INSPECTED_AT_ONCE).concat());
    let (queues, others, endpoints) = tokio::join!(queues, others(settings), endpoints);
    findings.extend([queues, others, endpoints].into_iter().flatten());

    findings.sort_by_key(|(_, finding)| matches!(finding, Finding::Untried(_)));
    say("")?;
    for (name, finding) in &findings {
        let (label, text) = match finding {
            Finding::Works(text) => ("ok", text),
            Finding::Warning(text) => ("warning", text),
            Finding::Failed(text) => ("failed", text),
            Finding::Untried(text) => ("untried", text),
        };
        say(format!("{label:8} {name}{}", printable(&settings.secrets.redact(text.clone()))))?;
    }
    Ok(exit_status(!findings.iter().any(|(_, finding)| matches!(finding, Finding::Failed(_)))))
}

async fn of_queue(settings: &Settings, queue: &Queue, database: Option<&store::Probed>) -> Vec<Finding> {
    let started = database.and_then(|probed| probed.started.get(&queue.name));
    let provider = provider(settings, &queue.provider);
    let found = inspect(&provider, queue).await;
    let (None, Some(count)) = (&found.error, found.partitions) else {
        return Vec::from_iter(found.error.map(Finding::Failed));
    };
    let mut findings = vec![Finding::Works(format!(
        "topic {} has {count} partition{}",
        queue.topic,
        if count == 1 { "" } else { "s" }
    ))];
    let failed = |error: kafka::Error| vec![Finding::Failed(error.to_string())];
    findings.extend(rights(settings, queue, &provider).await.unwrap_or_else(failed));
    let (mut start, topic) = (queue.start.clone(), Topic::new(&provider, &queue.topic, &queue.group_id));
    if let Start::Group(group) = &queue.start
        && started.is_none()
        && found.committed.len() < count as usize
    {
        match topic.offsets_of_group(group, count).await {
            Ok(offsets) => start = Start::Offsets(offsets),
            Err(error) => findings.extend(failed(error)),
        }
    }
    if database.is_none() {
        findings.push(Finding::Untried("where it will start, which the database may know".into()));
    } else if !findings.iter().any(|finding| matches!(finding, Finding::Failed(_))) {
        match check_start::describe((queue, &topic), &start, database.filter(|_| started.is_some()), count).await {
            Ok(lines) => {
                findings.extend(lines.into_iter().map(|line| line.map_or_else(Finding::Warning, Finding::Works)))
            }
            Err(error) => findings.push(Finding::Untried(format!("where it will start, since {error}"))),
        }
    }
    findings.extend(warnings(queue, &start, &found, started).into_iter().map(Finding::Warning));
    findings
}

async fn rights(settings: &Settings, queue: &Queue, provider: &Provider) -> kafka::Result<Vec<Finding>> {
    let (Queue { topic, group_id: group, .. }, mut findings) = (queue, Vec::new());
    let (rights, may_join) = (provider.topic_rights(topic).await?, provider.may_join(group, topic).await?);
    let denied = |what: String| Finding::Failed(kafka::Error::Denied(what).to_string());
    if let Some(Rights { read, write, describe_configs }) = rights {
        findings.extend((!read).then(|| denied(format!("topic {topic}, on which it needs Read"))));
        if !write && settings.takes_posts_for(&queue.name) {
            findings.push(denied(format!("topic {topic}, on which the esqueue source needs Write")));
        }
        if !describe_configs && queue.retention.is_none() {
            findings.push(Finding::Warning(format!(
                "without DescribeConfigs on topic {topic} its retention is unknown, so no backlog is rescued; grant that, \
                 or set `retention`"
            )));
        }
    }
    findings.extend((may_join == Some(false)).then(|| denied(format!("group {group}, on which it needs Read"))));
    findings.extend(match (rights, may_join) {
        (None, _) => Some(Finding::Untried("the rights on its topic, which the broker does not tell".into())),
        (_, None) => Some(Finding::Untried("the right to read in its group, which the broker does not tell".into())),
        (Some(Rights { read: true, write, .. }), Some(true)) => Some(Finding::Works(format!(
            "Siding may read it in group {group}, {}",
            if write { "and write to it" } else { "but not write to it, as `siding send` would" }
        ))),
        _ => None,
    });
    Ok(findings)
}

/// Registries, brokers, sources and recipients. It opens no broker's queue, which might create it or take a message.
async fn others(settings: &Settings) -> Findings {
    let (mut found, clients) = (Findings::new(), Clients::default());
    for queue in &settings.queues {
        let probe = async { anyhow::Ok(codec::for_queue(queue, &settings.secrets, &clients)?.probe(false).await?) };
        let answer = probe.await.map_err(|error| error.to_string()).transpose();
        found.extend(about(&queue.name, answer.map(|answer| answer.map(|server| format!("{server} answers")).into())));
    }
    for provider in &settings.amqp_providers {
        let answer = crate::amqp::probe(provider).await.map_err(|error| error.to_string());
        found.extend(about(&provider.name, [answer.map(|()| "the broker lets Siding in".into()).into()]));
    }
    for source in settings.sources.iter().filter(|source| source.active) {
        let untried = source.exactly_once.then(|| Finding::Untried("the rights on its transactional ids".into()));
        found.extend(about(
            &source.name,
            [crate::source::probe(settings, source).await.into()].into_iter().chain(untried),
        ));
    }
    for recipient in &settings.recipients {
        let untried = Finding::Untried("`siding alerts test` sends it a notice".into());
        found.extend(about(&format!("recipient {}", recipient.name), [untried]));
    }
    found
}

/// `started` is there if the queue has positions, and holds the `start` that gave them.
fn warnings(queue: &Queue, start: &Start, found: &Inspection, started: Option<&Option<String>>) -> Vec<String> {
    let (mut warnings, Some(partitions)) = (Vec::new(), found.partitions) else { return Vec::new() };
    if queue.mode == Mode::Sequential && partitions > 1 {
        warnings.push(format!(
            "it is sequential, but its topic has {partitions} partitions and order holds only within each; use a topic \
             with one, or give related messages the same key"
        ));
    }
    if queue.orders().any(|order| matches!(order, OrderBy::Value(_) | OrderBy::System)) && partitions > 1 {
        warnings.push(format!(
            "it has an order_by selector, but its topic has {partitions} partitions and order holds only within each; \
             use a topic with one, unless related records have the same key, as those that Siding writes do"
        ));
    }
    for partition in queue.instances.keys().filter(|partition| **partition >= partitions) {
        warnings.push(format!("instances.{partition} has no effect, since the topic has no partition {partition}"));
    }
    if queue.has_start && started != Some(&Some(queue.start.to_string())) {
        let positioned = if started.is_some() { (0..partitions).collect() } else { found.committed.clone() };
        warnings.extend(start.doubts(partitions, &positioned));
    }
    if let Some(accepted) = found.max_message_bytes.filter(|accepted| *accepted < queue.max_message_size) {
        warnings.push(format!(
            "its topic accepts {} bytes, less than max_message_size ({}); raise max.message.bytes if messages get that large",
            number(accepted),
            number(queue.max_message_size)
        ));
    }
    warnings
}
