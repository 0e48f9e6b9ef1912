//! Asks a provider about the topics of all its queues, in a few requests: one for what they are, and two to each leader.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::{
    StreamExt as _,
    future::{join, join_all},
    stream::FuturesUnordered,
};
use indexmap::IndexMap;
use tokio::time::{MissedTickBehavior, interval_at};

use super::{state::Queue, topic_state::WatchedTopic};
use crate::{
    kafka::{Leader, Provider},
    model::{Partition, ProviderName},
    tasks,
};

const SURVEY_EVERY: Duration = Duration::from_secs(1);

/// Each topic, with the queues that read it.
type Topics<'a> = IndexMap<&'a str, Vec<&'a WatchedTopic>>;

/// A survey that waits for a silent broker does not keep the next from starting.
pub async fn watch_topics(queues: &[Arc<Queue>]) {
    let (mut ticks, mut surveys) =
        (interval_at(tasks::next_tick(SURVEY_EVERY), SURVEY_EVERY), FuturesUnordered::from_iter([survey(queues)]));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    loop {
        tokio::select! {
            _ = ticks.tick() => surveys.push(survey(queues)),
            Some(()) = surveys.next() => {}
        }
    }
}

/// Each answer reaches its queue as it comes.
pub async fn survey(queues: &[Arc<Queue>]) {
    let mut providers = HashMap::<&ProviderName, (&Provider, Topics)>::new();
    for queue in queues {
        let (_, topics) = providers.entry(&queue.settings.provider).or_insert((&queue.provider, Topics::new()));
        topics.entry(&queue.settings.topic).or_default().push(&queue.watched);
    }
    join_all(providers.values().map(|(provider, topics)| survey_provider(provider, topics))).await;
}

async fn survey_provider(provider: &Provider, topics: &Topics<'_>) {
    let (asked, names) = (Instant::now(), Vec::from_iter(topics.keys().copied()));
    let described = provider.describe(&names).await.unwrap_or_else(|error| vec![Err(error); names.len()]);
    let mut led = HashMap::<&Leader, Vec<(&str, Partition)>>::new();
    for ((name, watchers), answer) in topics.iter().zip(&described) {
        watchers.iter().for_each(|watched| watched.described(asked, answer));
        for (leader, partition) in answer.iter().flat_map(|description| &description.leaders).zip(0..) {
            leader.iter().for_each(|leader| led.entry(leader).or_default().push((name, partition)));
        }
    }
    let requests = led.iter().map(|(leader, places)| measure(provider, topics, asked, leader, places));
    join(join_all(requests), read_retention(provider, topics)).await;
    topics.values().flatten().for_each(|watched| watched.log_faults());
}

/// `places` are in the order of their topics.
async fn measure(
    provider: &Provider,
    topics: &Topics<'_>,
    asked: Instant,
    leader: &Leader,
    places: &[(&str, Partition)],
) {
    let answers = provider.watermarks(leader, places).await;
    let mut answers = answers.iter();
    for of_topic in places.chunk_by(|a, b| a.0 == b.0) {
        let answers: Vec<_> = of_topic.iter().map(|(_, partition)| *partition).zip(&mut answers).collect();
        topics[of_topic[0].0].iter().for_each(|watched| watched.measured(asked, &answers));
    }
}

async fn read_retention(provider: &Provider, topics: &Topics<'_>) {
    let due = topics.iter().filter(|(_, watchers)| watchers.iter().any(|watched| watched.is_retention_due()));
    let names: Vec<_> = due.map(|(name, _)| *name).collect();
    let configs = provider.configs(&names).await.unwrap_or_else(|error| vec![Err(error); names.len()]);
    for (name, config) in names.iter().zip(&configs) {
        let unset = topics[name].iter().filter(|watched| watched.settings.retention.is_none());
        unset.for_each(|watched| watched.configured(config));
    }
}
