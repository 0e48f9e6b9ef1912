//! `siding check`: what a valid configuration would do, and whether its brokers and database answer.

use std::{process::ExitCode, sync::Arc};

use anyhow::Result;

use super::{
    exit_status,
    output::{number, say},
    topics::{Inspection, inspect_all},
};
use crate::{
    codec,
    config::{self, OrderBy, Queue, Settings},
    http::Clients,
    model::{Mode, Timestamp},
    node::{self, NotApplied},
    parts,
    store::Store,
};

pub async fn run(settings: &Arc<Settings>, connect: bool) -> Result<ExitCode> {
    node::rehearse(settings)?;
    say(format!("The configuration is valid. {}", config::describe(settings, Timestamp::now()).trim_end()))?;
    settings.warnings().iter().try_for_each(|warning| say(format!("\nwarning  {warning}")))?;
    if !connect {
        return Ok(ExitCode::SUCCESS);
    }
    let (service, registration) = (&settings.service, parts::registration(settings));
    let (database, topics) =
        tokio::join!(Store::probe(&service.database, service.lease, &registration), inspect_all(settings));
    match &database {
        Ok(probed) => say(format!("\nok       {}", probed.found)),
        Err(error) => say(format!("\nfailed   {}", settings.secrets.redact(error.to_string()))),
    }?;
    let mut sound = true;
    for conflict in database.iter().flat_map(|probed| &probed.conflicts) {
        sound = false;
        let refusal = NotApplied::unless_empty(vec![conflict.clone()], settings).err();
        refusal.iter().try_for_each(|refusal| say(format!("failed   {}", refusal.briefly())))?;
    }
    for (queue, found) in settings.queues.iter().zip(&topics) {
        match (&found.error, found.partitions.unwrap_or_default()) {
            (Some(error), _) => say(format!("failed   {}: {error}", queue.name)),
            (None, 1) => say(format!("ok       {}: topic {} has 1 partition", queue.name, queue.topic)),
            (None, count) => say(format!("ok       {}: topic {} has {count} partitions", queue.name, queue.topic)),
        }?;
        let started = database.as_ref().ok().and_then(|probed| probed.started.get(&queue.name));
        warnings(queue, found, started)
            .iter()
            .try_for_each(|warning| say(format!("warning  {}: {warning}", queue.name)))?;
    }
    for (name, found) in others(settings).await {
        sound &= found.is_ok();
        say(match found {
            Ok(found) => format!("ok       {name}: {found}"),
            Err(error) => format!("failed   {name}: {}", super::output::printable(&settings.secrets.redact(error))),
        })?;
    }
    Ok(exit_status(sound && database.is_ok() && topics.iter().all(|found| found.error.is_none())))
}

/// Registries, brokers and sources. It opens no broker's queue, which might create it or take a message.
async fn others(settings: &Settings) -> Vec<(&str, Result<String, String>)> {
    let (mut found, clients) = (Vec::new(), Clients::default());
    for queue in &settings.queues {
        let probe = async { anyhow::Ok(codec::for_queue(queue, &settings.secrets, &clients)?.probe(false).await?) };
        let answer = probe.await.map_err(|error| error.to_string()).transpose();
        found.extend(answer.map(|answer| (&*queue.name, answer.map(|server| format!("{server} answers")))));
    }
    for provider in &settings.amqp_providers {
        let answer = crate::amqp::probe(provider).await.map_err(|error| error.to_string());
        found.push((&*provider.name, answer.map(|()| "the broker lets Siding in".into())));
    }
    for source in settings.sources.iter().filter(|source| source.active) {
        found.push((&*source.name, crate::source::probe(settings, source).await));
    }
    found
}

/// `started` is there if the queue has positions, and holds the `start` that gave them.
fn warnings(queue: &Queue, found: &Inspection, started: Option<&Option<String>>) -> Vec<String> {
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
        warnings.extend(queue.start.doubts(partitions, &positioned));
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
