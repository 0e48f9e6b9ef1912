//! What one configuration is made of on this node: its end points, queues and sources.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Context as _;
use indexmap::IndexMap;

use crate::{
    config::{self, Settings},
    http::Clients,
    kafka::{Provider, Topic},
    model::{EndpointName, ProviderName, QueueName, Timestamp},
    processor::Processor,
    queue::{Queue, Target},
    source::Runner,
    store::{Fingerprint, Registration, Store},
    telemetry::metrics::Meters,
};

pub struct Parts {
    pub settings: Arc<Settings>,
    pub store: Store,
    pub targets: BTreeMap<EndpointName, Arc<Target>>,
    /// In the order of the configuration, as the sources are.
    pub queues: IndexMap<QueueName, Arc<Queue>>,
    pub sources: IndexMap<QueueName, Arc<Runner>>,
    pub started_at: Timestamp,
}

impl Parts {
    /// Connects to nothing.
    pub fn new(settings: Arc<Settings>, store: Store, meters: &Meters, once: bool) -> anyhow::Result<Self> {
        let (secrets, clients) = (&settings.secrets, Clients::default());
        let provider = |(name, provider): (&ProviderName, _)| (name.clone(), Provider::new(provider, secrets));
        let providers: BTreeMap<_, _> = settings.providers.iter().map(provider).collect();
        let mut targets = BTreeMap::new();
        for (name, endpoint) in &settings.endpoints {
            targets.insert(name.clone(), Arc::new(Target::new(name, endpoint, secrets, &clients)?));
        }
        let mut queues = IndexMap::new();
        for queue in &settings.queues {
            let provider = providers.get(&queue.provider).context("no such provider")?;
            queues.insert(
                queue.name.clone(),
                Arc::new(Queue::new((&settings, queue), provider, &targets, (meters, &clients))?),
            );
        }
        let mut sources = IndexMap::new();
        for source in &settings.sources {
            let processor = match &source.destination {
                config::Destination::Queue(fed) => queues.get(&fed.name).map(|queue| queue.processor.clone()),
                config::Destination::Topic { .. } => None,
            };
            let provider = providers.get(source.destination.topic().0).context("no such provider")?;
            let runner = Runner::new((&settings, source), provider, processor, meters.of_source(&source.name), once)?;
            sources.insert(source.name.clone(), Arc::new(runner));
        }
        Ok(Self { settings, store, targets, queues, sources, started_at: Timestamp::now() })
    }

    /// All that a configuration asks the store to agree to.
    pub fn registration(settings: &Settings) -> Registration {
        let queues = settings.queues.iter().map(|queue| (queue.name.clone(), Queue::fingerprint_of(queue)));
        let sources = settings.sources.iter().map(|source| (source.name.clone(), Fingerprint::Source));
        Registration { new: queues.chain(sources).collect(), kept: Some(Vec::new()) }
    }

    pub fn digest(&self) -> &str {
        self.settings.digest()
    }

    /// Has the partitions that deliver to an end point look at its gate again.
    pub fn wake_users_of(&self, endpoint: &EndpointName) {
        let users = self.queues.values().filter(|queue| queue.processor.endpoints().contains(endpoint));
        users.for_each(|queue| queue.wake_partitions());
    }

    /// `queue` is one of these settings'.
    pub fn queue(&self, queue: &config::Queue) -> &Arc<Queue> {
        &self.queues[&queue.name]
    }

    pub fn topic(&self, queue: &config::Queue) -> &Topic {
        &self.queue(queue).topic
    }

    pub fn processor(&self, queue: &config::Queue) -> &Arc<Processor> {
        &self.queue(queue).processor
    }

    pub fn provider(&self, queue: &config::Queue) -> &Provider {
        &self.queue(queue).provider
    }
}
