//! What a queue's supervisor, its instances and status share on this node.

pub mod partition;
pub mod placement;
pub mod supervisor;
pub mod topic_monitor;

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Context as _;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::{
    config::{self, Secrets, Settings},
    http::Clients,
    kafka::{Assignment, PendingCommits, Provider, Topic},
    model::{EndpointName, Partition, QueueName},
    node::Target,
    processor::Processor,
    queue::partition::handle::PartitionHandle,
    queue::topic_monitor::{TopicMonitor, TopicState},
    telemetry::metrics::{Meter, Meters},
};

pub struct Queue {
    pub settings: Arc<config::Queue>,
    pub provider: Provider,
    pub topic: Topic,
    pub processor: Arc<Processor>,
    pub secrets: Secrets,
    /// In the order of the processor's end points, and then a meter for messages that have none.
    pub targets: Vec<Arc<Target>>,
    pub meters: Vec<Meter>,
    pub exports_spans: bool,
    pub monitor: TopicMonitor,
    pub assignment: watch::Sender<Assignment>,
    pub mirror: PendingCommits,
    /// The instances that run here.
    pub handles: Mutex<BTreeMap<Partition, Arc<PartitionHandle>>>,
}

impl Queue {
    pub fn new(
        all: &Settings,
        settings: &Arc<config::Queue>,
        targets: &BTreeMap<EndpointName, Arc<Target>>,
        meters: &Meters,
        clients: &Clients,
    ) -> anyhow::Result<Self> {
        let provider = Provider::new(all.providers.get(&settings.provider).context("no such provider")?, &all.secrets);
        let topic = Topic::new(&provider, &settings.topic, &settings.group_id);
        let processor = Arc::new(Processor::new(settings, &all.secrets, clients)?);
        let endpoints = processor.endpoints();
        Ok(Self {
            targets: endpoints
                .iter()
                .map(|name| targets.get(name).cloned().context("no such end point"))
                .collect::<Result<_, _>>()?,
            meters: endpoints
                .iter()
                .map(|name| &**name)
                .chain([""])
                .map(|name| meters.meter(&settings.name, name))
                .collect(),
            exports_spans: all.service.otlp_url.is_some(),
            monitor: TopicMonitor::new(settings, &topic),
            settings: settings.clone(),
            provider,
            topic,
            processor,
            secrets: all.secrets.clone(),
            assignment: watch::Sender::default(),
            mirror: PendingCommits::default(),
            handles: Mutex::default(),
        })
    }

    pub fn name(&self) -> &QueueName {
        &self.settings.name
    }

    pub fn topic_state(&self) -> Arc<TopicState> {
        self.monitor.latest()
    }
}
