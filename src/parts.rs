//! What one configuration is made of on this node: its end points, queues and sources.

use std::{collections::BTreeMap, sync::Arc};

use indexmap::IndexMap;
use tokio_native_tls::TlsAcceptor;

use crate::{
    config::{self, Part, Problems, Refusal, Settings},
    http::{self, Clients},
    kafka::{Provider, Topic},
    model::{EndpointName, ProviderName, QueueName, Timestamp},
    processor::{Masks, Processor},
    queue::{Queue, Target},
    source::Runner,
    store::{Fingerprint, Registration, Store},
    telemetry::metrics::Meters,
};

/// `check` makes them without a store.
pub struct Parts<Db = Store> {
    pub settings: Arc<Settings>,
    pub store: Db,
    pub targets: BTreeMap<EndpointName, Arc<Target>>,
    /// In the order of the configuration, as the sources are.
    pub queues: IndexMap<QueueName, Arc<Queue>>,
    pub sources: IndexMap<QueueName, Arc<Runner>>,
    pub listener_tls: Option<TlsAcceptor>,
    /// When the node started.
    pub started_at: Timestamp,
    providers: BTreeMap<ProviderName, Provider>,
}

/// All that a configuration asks the store to agree to.
pub fn registration(settings: &Settings) -> Registration {
    let queues = settings.queues.iter().map(|queue| (queue.name.clone(), Queue::fingerprint_of(queue)));
    let sources = settings.sources.iter().map(|source| (source.name.clone(), Fingerprint::Source));
    Registration { new: queues.chain(sources).collect(), kept: Some(Vec::new()) }
}

impl<Db> Parts<Db> {
    /// Shares each part that is the same in `former`, with its connections and its state. Connects to nothing.
    pub fn new(
        settings: Arc<Settings>,
        store: Db,
        former: Option<&Self>,
        meters: &Meters,
        once: bool,
    ) -> Result<Self, Problems> {
        let (secrets, clients) = (&settings.secrets, Clients::default());
        let same = |part| former.filter(|former| former.settings.fingerprint(part) == settings.fingerprint(part));
        let refuse = |keys: &[&str], error: anyhow::Error| settings.refuse([Refusal::unusable(keys, &error)]);

        let mut providers = BTreeMap::new();
        for (name, provider) in &settings.providers {
            let kept = same(Part::Provider(name)).map(|former| former.providers[name].clone());
            providers.insert(name.clone(), kept.unwrap_or_else(|| Provider::new(provider, secrets)));
        }
        let mut targets = BTreeMap::new();
        for (name, endpoint) in &settings.endpoints {
            let target = match same(Part::Endpoint(name)) {
                Some(former) => Ok(former.targets[name].clone()),
                None => Target::new(name, endpoint, secrets, &clients).map(Arc::new),
            };
            targets.insert(name.clone(), target.map_err(|error| refuse(&["endpoints", name], error))?);
        }
        let mut queues = IndexMap::new();
        for queue in &settings.queues {
            let name = &queue.name;
            let made = match same(Part::Queue(name)) {
                Some(former) => Ok(former.queues[name].clone()),
                None => Queue::new((&settings, queue), &providers[&queue.provider], &targets, (meters, &clients)).map(
                    |made| {
                        let replaced = same(Part::Provider(&queue.provider)).and_then(|former| former.queues.get(name));
                        Arc::new(made.after(replaced.map(Arc::as_ref)))
                    },
                ),
            };
            queues.insert(name.clone(), made.map_err(|error| refuse(&["queues", name], error))?);
        }
        let mut sources = IndexMap::new();
        for source in &settings.sources {
            let (name, provider) = (&source.name, &providers[source.destination.topic().0]);
            let processor = match &source.destination {
                config::Destination::Queue(fed) => queues.get(&fed.name).map(|queue| queue.processor.clone()),
                config::Destination::Topic { .. } => None,
            };
            let runner = match same(Part::Source(name)).and_then(|former| former.sources.get(name)) {
                Some(runner) => Ok(runner.clone()),
                None => {
                    Runner::new((&settings, source), provider, processor, meters.of_source(name), once).map(Arc::new)
                }
            };
            sources.insert(name.clone(), runner.map_err(|error| refuse(&["sources", name], error))?);
        }
        let listener_tls = match same(Part::ListenerTls) {
            Some(former) => former.listener_tls.clone(),
            None => settings
                .service
                .tls
                .as_ref()
                .map(http::acceptor)
                .transpose()
                .map_err(|error| refuse(&["service", "tls"], error))?,
        };
        let started_at = former.map_or_else(Timestamp::now, |former| former.started_at);
        Ok(Self { settings, store, targets, queues, sources, listener_tls, started_at, providers })
    }
}

impl Parts {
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

    /// Those of a queue, or of the queue that a source writes to.
    pub fn masks(&self, name: &str) -> Option<&Arc<Masks>> {
        let name = match self.settings.source(name).map(|source| &source.destination) {
            Some(config::Destination::Queue(fed)) => &fed.name,
            _ => name,
        };
        self.queues.get(name)?.processor.masks()
    }

    pub fn provider(&self, queue: &config::Queue) -> &Provider {
        &self.queue(queue).provider
    }
}
