//! The tasks that drive the engine against Kafka, the store and the end points.

mod alarm;
mod alerts;
mod cargo;
mod clock;
mod error_alerts;
mod feed;
mod instance;
mod metrics;
mod notices;
mod owner;
mod placement;
mod post;
mod queue;
mod reasons;
mod schemas;
mod sources;
mod spans;
mod status;
mod supervisor;
mod survey;
mod upkeep;

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Context as _;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::{
    config::{self, Settings},
    endpoint::Endpoint,
    engine::{Batching, Gate, Limits, Route},
    kafka::{Provider, Topic},
    model::{EndpointName, QueueName, Timestamp},
    processor::Processor,
    source::Runner,
    store::{Shape, Store},
};
use queue::Queue;

/// One running Siding: what its tasks and its API share.
pub struct Node {
    pub settings: Arc<Settings>,
    pub store: Store,
    /// In the order of the configuration.
    queues: Vec<Arc<Queue>>,
    sources: Vec<Arc<Runner>>,
    targets: BTreeMap<EndpointName, Arc<Target>>,
    meters: metrics::Meters,
    alarms: alarm::Alarms,
    couriers: Vec<notices::Courier>,
    spans: Option<spans::Spans>,
    started_at: Timestamp,
    /// Each instance runs once, and then the node is done.
    once: bool,
}

/// An end point with its gate.
struct Target {
    endpoint: Endpoint,
    route: Route,
}

impl Node {
    /// Opens the store. Kafka need not be there yet.
    pub async fn new(settings: Settings, once: bool) -> anyhow::Result<Arc<Self>> {
        let mut targets = BTreeMap::new();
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
            let route = Route { endpoint: name.clone(), gate, timeout, hold_on_timeout, batch };
            let endpoint = Endpoint::new(endpoint, &settings.secrets).with_context(|| format!("end point {name}"))?;
            targets.insert(name.clone(), Arc::new(Target { endpoint, route }));
        }
        let meters = metrics::Meters::default();
        let queues = settings.queues.iter().map(|queue| Queue::new(&settings, queue, &targets, &meters).map(Arc::new));
        let queues = queues.collect::<anyhow::Result<Vec<_>>>()?;
        let (couriers, spans) = (notices::couriers(&settings)?, spans::Spans::new(&settings.service)?);

        let mut sources = Vec::new();
        for source in &settings.bridges {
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
        let shape = |queue: &Arc<Queue>| Shape {
            queue: queue.name().clone(),
            topic: queue.settings.topic.clone(),
            ordering: queue.processor.ordering(),
        };
        let of_sources = settings.bridges.iter().map(|source| Shape::of_source(&source.name));
        store.register(&queues.iter().map(shape).chain(of_sources).collect::<Vec<_>>()).await?;
        for source in &settings.bridges {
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
            couriers,
            spans,
            started_at: Timestamp::now(),
            once,
        };
        // Before any instance starts, or a paused end point would get a few tries.
        upkeep::apply_controls(&node).await?;
        Ok(Arc::new(node))
    }

    /// Works the queues until `stop`, then lets the tries under way finish and saves. With `once` it ends by itself,
    /// and fails if a queue could not run.
    pub async fn run(self: &Arc<Self>, stop: CancellationToken) -> anyhow::Result<()> {
        let _upkeep = upkeep::spawn(self);
        let reporters = upkeep::Reporters::spawn(self);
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

    fn queue(&self, name: &QueueName) -> Option<&Arc<Queue>> {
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
    fn memory_share(&self) -> (u64, u64) {
        /// More than this buys no speed.
        const ENOUGH: u64 = 64 << 20;
        let active = self.queues.iter().filter(|queue| queue.settings.any_active());
        let partitions: u64 = active.map(|queue| queue.survey().partitions().max(1) as u64).sum();
        let share = (self.settings.service.max_buffered / partitions.max(1)).min(ENOUGH);
        (share / 4, share - share / 4)
    }
}
