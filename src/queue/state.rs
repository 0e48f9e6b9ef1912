//! What a queue's supervisor, its partitions and status share on this node.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Instant,
};

use anyhow::Context as _;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};

use super::{
    fault::Fault,
    partition::handle::PartitionHandle,
    shadow::ShadowTally,
    shared_answer::SharedAnswer,
    target::Target,
    topic_state::{TopicState, WatchedTopic},
};
use crate::{
    config::{self, Secrets, Settings},
    endpoint::Variant,
    http::Clients,
    kafka::{self, Commit, Leader, Member, PendingCommits, Provider, Topic, Watermarks},
    model::{EndpointName, Offset, Partition, QueueName, Timestamp},
    processor::{Examiner, Processor},
    store::Fingerprint,
    telemetry::{
        metrics::{Meter, Meters, RuleMeter},
        traffic::QueueTraffic,
    },
};

/// One for each partition.
type GroupCommits = kafka::Result<Vec<Option<Commit>>>;
type LeadersWatermarks = HashMap<Partition, kafka::Result<Watermarks>>;

pub struct Queue {
    pub settings: Arc<config::Queue>,
    pub fingerprint: Arc<Fingerprint>,
    pub provider: Provider,
    pub topic: Topic,
    pub processor: Arc<Processor>,
    /// In the order of the processor's end points.
    pub targets: Vec<Arc<Target>>,
    pub in_store: watch::Sender<InStore>,
    pub in_group: Mutex<InGroup>,
    /// The instances that run here.
    pub handles: Mutex<BTreeMap<Partition, Arc<PartitionHandle>>>,
    /// For partitions that are stopped: the timestamp of the first record from an offset on.
    pub oldest_unread: Mutex<HashMap<Partition, (Offset, Option<Timestamp>)>>,
    /// Set if the node is a shadow.
    pub shadow: Option<Mutex<ShadowTally>>,
    /// One for each of the processor's routes, if that varies its end point's request.
    pub(super) variants: Vec<Option<Variant>>,
    pub(super) traffic: QueueTraffic,
    pub(super) examiner: Examiner,
    /// For each of the rules that apply to the queue.
    pub(super) rule_meters: HashMap<String, RuleMeter>,
    pub(super) secrets: Secrets,
    /// One for each target, and then one for messages that have none.
    pub(super) meters: Vec<Meter>,
    pub(super) exports_spans: bool,
    pub(super) watched: WatchedTopic,
    pub(super) mirror: PendingCommits,
    /// The place in the consumer group, between the queue that a reload stops and the one that it starts.
    pub(super) handed_over: Arc<Mutex<Option<Member>>>,
    pub(super) is_handing_over: AtomicBool,
    /// How many threads may parse and render the queue's messages at once.
    pub(super) threads: Semaphore,
    description: SharedAnswer<()>,
    commits: SharedAnswer<GroupCommits>,
    /// By leader, so that one that is silent delays no other's partitions.
    watermarks: Mutex<HashMap<Leader, Arc<SharedAnswer<LeadersWatermarks>>>>,
}

/// What the store said of the queue in the last second or so.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct InStore {
    pub with_open_rows: BTreeSet<Partition>,
    /// The partitions that could be taken and have no owner.
    pub unowned: BTreeSet<Partition>,
    pub has_owners: bool,
    /// The queue's topic and ordering, if another node has changed them.
    pub superseded_by: Option<Fingerprint>,
}

/// How this node stands in the queue's consumer group.
#[derive(Clone, Debug, Default)]
pub struct InGroup {
    pub joined: bool,
    pub assigned: BTreeSet<Partition>,
    /// Why it cannot join.
    pub fault: Option<Fault>,
}

impl Queue {
    pub fn new(
        (all, settings): (&Settings, &Arc<config::Queue>),
        provider: &Provider,
        targets: &BTreeMap<EndpointName, Arc<Target>>,
        (meters, clients): (&Meters, &Clients),
    ) -> anyhow::Result<Self> {
        let processor = Arc::new(Processor::new(settings, &all.secrets, clients)?);
        let endpoints = processor.endpoints();
        let target = |name| targets.get(name).cloned().context("no such end point");
        let metered = endpoints.iter().map(|name| &**name).chain([""]);
        let rules = all.rules.iter().filter(|rule| rule.applies_to(&settings.name));
        let variant = |route: &config::Route| {
            let varied = route.request.as_ref().zip(route.endpoint.as_ref().and_then(|name| targets.get(name)));
            varied.map(|(request, target)| target.endpoint.vary(request)).transpose()
        };
        Ok(Self {
            variants: settings.processor.routes.iter().map(variant).collect::<Result<_, _>>()?,
            shadow: all.service.shadow.as_ref().map(|_| Mutex::new(ShadowTally::new())),
            traffic: meters.traffic.of(&settings.name),
            examiner: Examiner::new(all, settings)?,
            rule_meters: rules.map(|rule| (rule.name.clone(), meters.of_rule(&rule.name, &settings.name))).collect(),
            targets: endpoints.iter().map(target).collect::<Result<_, _>>()?,
            meters: metered.map(|name| meters.meter(&settings.name, name)).collect(),
            fingerprint: Arc::new(Self::fingerprint_of(settings)),
            exports_spans: all.service.otlp_url.is_some(),
            watched: WatchedTopic::new(settings),
            topic: Topic::new(provider, &settings.topic, &settings.group_id),
            settings: settings.clone(),
            provider: provider.clone(),
            processor,
            secrets: all.secrets.clone(),
            in_store: watch::Sender::default(),
            in_group: Mutex::default(),
            oldest_unread: Mutex::default(),
            mirror: PendingCommits::default(),
            handed_over: Arc::default(),
            is_handing_over: false.into(),
            handles: Mutex::default(),
            threads: Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from)),
            description: SharedAnswer::default(),
            commits: SharedAnswer::default(),
            watermarks: Mutex::default(),
        })
    }

    /// `replaced` has the same provider. In the same topic and group, its member goes on, so that no rebalance is needed.
    pub fn after(mut self, replaced: Option<&Self>) -> Self {
        let place = |queue: &Self| {
            (queue.settings.provider.clone(), queue.settings.topic.clone(), queue.settings.group_id.clone())
        };
        if let Some(replaced) = replaced.filter(|replaced| place(replaced) == place(&self)) {
            (self.mirror, self.handed_over) = (replaced.mirror.clone(), replaced.handed_over.clone());
        }
        self
    }

    /// Call it before this queue is stopped.
    pub fn hand_over_to(&self, next: &Self) {
        let goes_on = Arc::ptr_eq(&self.handed_over, &next.handed_over) && next.settings.any_active();
        self.is_handing_over.store(goes_on && !std::ptr::eq(self, next), Relaxed);
    }

    pub fn fingerprint_of(settings: &config::Queue) -> Fingerprint {
        Fingerprint::Queue { topic: settings.topic.clone(), ordering: settings.ordering() }
    }

    pub fn name(&self) -> &QueueName {
        &self.settings.name
    }

    pub fn topic_state(&self) -> Arc<TopicState> {
        self.watched.latest()
    }

    /// Whether another node has given the queue another topic, of which this node knows nothing.
    pub fn has_moved(&self) -> bool {
        let moved =
            |other: &Fingerprint| !matches!(other, Fingerprint::Queue { topic, .. } if *topic == self.settings.topic);
        self.in_store.borrow().superseded_by.as_ref().is_some_and(moved)
    }

    /// Has each partition look again at what the rest of the node may have changed.
    pub fn wake_partitions(&self) {
        self.handles.lock().values().for_each(|handle| handle.woken.notify_one());
    }

    /// With the topic's id and leaders as they were after this call began.
    pub(super) async fn described_afresh(&self) -> kafka::Result<Arc<TopicState>> {
        let ask = async { self.watched.described(Instant::now(), &self.topic.describe().await) };
        self.description.get(Instant::now(), ask, |()| ()).await;
        let topic = self.topic_state();
        topic.fault.as_ref().map_or(Ok(()), |fault| Err(fault.error.clone())).map(|()| topic)
    }

    /// As they were after this call began.
    pub(super) async fn watermarks_of(&self, partition: Partition) -> kafka::Result<Watermarks> {
        let (began, topic, name) = (Instant::now(), self.described_afresh().await?, self.topic.name());
        let leaderless = || kafka::Error::NoLeader(name.into(), partition);
        let leader = topic.log(partition).and_then(|log| log.leader.as_ref()).ok_or_else(leaderless)?;
        let ask = async {
            let led = topic.logs.iter().zip(0..).filter(|(log, _)| log.leader.as_ref() == Some(leader));
            let places: Vec<_> = led.map(|(_, partition)| (name, partition)).collect();
            let answers = self.provider.watermarks(leader, &places).await;
            places.into_iter().map(|(_, partition)| partition).zip(answers).collect()
        };
        let shared = self.watermarks.lock().entry(leader.clone()).or_default().clone();
        shared.get(began, ask, |all| all.get(&partition).cloned()).await.unwrap_or_else(|| Err(leaderless()))
    }

    /// The group's commit as it was after this call began.
    pub(super) async fn commit_of(&self, partition: Partition) -> kafka::Result<Option<Commit>> {
        let partitions = 0..self.topic_state().partitions().max(partition + 1);
        let ask = async { self.topic.committed(&Vec::from_iter(partitions)).await };
        let own =
            |all: &GroupCommits| Ok(all.as_ref().map_err(Clone::clone)?.get(partition as usize).cloned().flatten());
        self.commits.get(Instant::now(), ask, own).await
    }
}
