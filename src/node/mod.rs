//! The tasks that drive the engine against Kafka, the store and the end points.

mod maintenance;

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Context as _;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::{
    config::{self, Settings},
    endpoint::Endpoint,
    engine::{Batching, EndpointSlot, Gate, Limits},
    health::notices,
    kafka::{Provider, Topic},
    model::{EndpointName, QueueName, Timestamp},
    processor::Processor,
    queue::{Queue, partition::alarm, supervisor},
    source::Runner,
    store::{QueueFingerprint, Store},
    telemetry::{metrics, spans},
};

/// One running Siding: what its tasks and its API share.
pub struct Node {
    pub settings: Arc<Settings>,
    pub store: Store,
    /// In the order of the configuration.
    pub queues: Vec<Arc<Queue>>,
    pub sources: Vec<Arc<Runner>>,
    pub targets: BTreeMap<EndpointName, Arc<Target>>,
    pub meters: metrics::Meters,
    pub alarms: alarm::Alarms,
    pub notifiers: Vec<notices::Notifier>,
    pub spans: Option<spans::Spans>,
    pub started_at: Timestamp,
    /// Each instance runs once, and then the node is done.
    pub once: bool,
}

/// An end point with its gate.
pub struct Target {
    pub endpoint: Endpoint,
    pub route: EndpointSlot,
}

impl Node {
    /// Opens the store. Kafka need not be there yet.
    pub async fn new(settings: Settings, once: bool) -> anyhow::Result<Arc<Self>> {
        let (mut targets, clients) = (BTreeMap::new(), crate::http::Clients::default());
        for (name, endpoint) in &settings.endpoints {
            let config::Endpoint { timeout, hold_on_timeout, max_in_flight, spacing, down_after, batch, .. } =
                *endpoint;
            let batch = batch.map(|config::Batch { max_messages, max_bytes, linger, atomic }| Batching {
                max_messages,
                max_bytes,
                linger,
                atomic,
            });
            let gate = Gate::shared(Limits { max_in_flight, spacing, down_after }, fastrand::u64(..));
            let route = EndpointSlot { endpoint: name.clone(), gate, timeout, hold_on_timeout, batch };
            let endpoint =
                Endpoint::new(endpoint, &settings.secrets, &clients).with_context(|| format!("end point {name}"))?;
            targets.insert(name.clone(), Arc::new(Target { endpoint, route }));
        }
        let meters = metrics::Meters::default();
        let queues =
            settings.queues.iter().map(|queue| Queue::new(&settings, queue, &targets, &meters, &clients).map(Arc::new));
        let queues = queues.collect::<anyhow::Result<Vec<_>>>()?;
        let (notifiers, spans) = (notices::notifiers(&settings)?, spans::Spans::new(&settings.service)?);

        let mut sources = Vec::new();
        for source in &settings.sources {
            let processor = match &source.destination {
                config::Destination::Queue(fed) => queues.iter().find(|queue| *queue.name() == fed.name),
                config::Destination::Topic { .. } => None,
            };
            let runner = Runner::new(
                &settings,
                source,
                processor.map(|queue| queue.processor.clone()),
                meters.of_source(&source.name),
                once,
            )?;
            sources.push(Arc::new(runner));
        }

        let store = Store::open(&settings.service.database, &settings.service.node).await?;
        let shape = |queue: &Arc<Queue>| QueueFingerprint {
            queue: queue.name().clone(),
            topic: queue.settings.topic.clone(),
            ordering: queue.processor.ordering(),
        };
        let of_sources = settings.sources.iter().map(|source| QueueFingerprint::of_source(&source.name));
        store.register(&queues.iter().map(shape).chain(of_sources).collect::<Vec<_>>()).await?;
        for source in &settings.sources {
            store.place(&source.name, None, &[0]).await?;
        }
        let alarms = alarm::Alarms::start().await?;
        let node = Self {
            settings: Arc::new(settings),
            store,
            queues,
            sources,
            targets,
            meters,
            alarms,
            notifiers,
            spans,
            started_at: Timestamp::now(),
            once,
        };
        // Before any instance starts, or a paused end point would get a few tries.
        maintenance::apply_controls(&node).await?;
        Ok(Arc::new(node))
    }

    /// Works the queues until `stop`, then lets the tries under way finish and saves. With `once` it ends by itself,
    /// and fails if a queue could not run.
    pub async fn run(self: &Arc<Self>, stop: CancellationToken) -> anyhow::Result<()> {
        let _upkeep = maintenance::spawn(self);
        let reporters = maintenance::Reporters::spawn(self);
        let mut supervisors = JoinSet::new();
        let mut failures = Vec::new();
        for source in &self.sources {
            let (node, source, stop) = (self.clone(), source.clone(), stop.clone());
            supervisors.spawn(async move { source.run(&node.store, &stop).await });
        }
        // A single run of the queues takes in what the sources have brought.
        while self.once
            && let Some(ended) = supervisors.join_next().await
        {
            failures.extend(ended?.err());
        }
        for queue in &self.queues {
            supervisors.spawn(supervisor::supervise(self.clone(), queue.clone(), stop.clone()));
        }
        while let Some(ended) = supervisors.join_next().await {
            failures.extend(ended?.err());
        }
        reporters.finish(self).await;
        anyhow::ensure!(failures.is_empty(), "{}", failures.join("\n"));
        Ok(())
    }

    pub fn queue(&self, name: &QueueName) -> Option<&Arc<Queue>> {
        self.queues.iter().find(|queue| queue.name() == name)
    }

    fn configured(&self, queue: &config::Queue) -> &Queue {
        self.queue(&queue.name).expect("the queue comes from this node's settings")
    }

    pub fn topic(&self, queue: &config::Queue) -> &Topic {
        &self.configured(queue).topic
    }

    pub fn processor(&self, queue: &config::Queue) -> &Arc<Processor> {
        &self.configured(queue).processor
    }

    pub fn provider(&self, queue: &config::Queue) -> &Provider {
        &self.configured(queue).provider
    }

    /// One partition's share of `max_buffered`, as if this node had them all: what librdkafka may fetch ahead, and
    /// what the engine may hold.
    pub fn memory_share(&self) -> (u64, u64) {
        /// More than this buys no speed.
        const ENOUGH: u64 = 64 << 20;
        let active = self.queues.iter().filter(|queue| queue.settings.any_active());
        let partitions: u64 = active.map(|queue| queue.topic_state().partitions().max(1) as u64).sum();
        let share = (self.settings.service.max_buffered / partitions.max(1)).min(ENOUGH);
        (share / 4, share - share / 4)
    }
}
