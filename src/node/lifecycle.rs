//! Starts a node, works its queues and sources, and stops it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::watch,
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{maintenance, shared::Shared};
use crate::{
    config::Settings,
    health::notices::{self, Notifier},
    parts::Parts,
    queue::{self, Resources},
    store::{self, Fingerprint, Placement, Store},
    tasks,
    telemetry::{metrics::Meters, spans},
};

const OPEN_AGAIN: Duration = Duration::from_millis(500);
const PING_LIMIT: Duration = Duration::from_secs(2);
/// How long a stop waits for a notice that is under way, and for the last spans.
const FLUSH_LIMIT: Duration = Duration::from_secs(2);

pub struct Node {
    shared: Arc<Shared>,
    resources: Arc<Resources>,
    notifiers: Mutex<Vec<Arc<Notifier>>>,
    is_open: AtomicBool,
}

impl Node {
    /// Fails for what only a person can mend. Neither Kafka nor, unless `once`, the database need be there yet.
    pub async fn new(settings: Settings, once: bool) -> anyhow::Result<Arc<Self>> {
        maintenance::raise_open_files_limit();
        let (settings, meters) = (Arc::new(settings), Meters::default());
        let service = &settings.service;
        let store = Store::new(&service.database, &service.node, service.lease).await?;
        let resources = Arc::new(Resources::new(service, store.clone(), once).await?);
        let notifiers = Mutex::new(notices::notifiers(&settings)?);
        let parts = watch::Sender::new(Arc::new(Parts::new(settings, store.clone(), &meters, once)?));
        let shared = Arc::new(Shared { store, meters, parts, troubles: Mutex::default() });
        let node = Self { shared, resources, notifiers, is_open: false.into() };
        match node.open().await {
            Err(error) if once || !node.may_pass(&error) => Err(error.into()),
            _ => Ok(Arc::new(node)),
        }
    }

    fn may_pass(&self, error: &store::Error) -> bool {
        self.store().is_shared() && error.is_away()
    }

    /// Migrates the database, and has it agree to the configuration.
    async fn open(&self) -> store::Result<()> {
        let (store, parts) = (self.store(), self.parts());
        store.open().await?;
        let conflicts = store.register(&Parts::registration(&parts.settings)).await?;
        if !conflicts.is_empty() {
            return Err(store::Error::Refused(Vec::from_iter(conflicts.into_iter().map(|it| it.message)).join("\n")));
        }
        for source in parts.sources.keys() {
            store
                .place(source, &Placement { fingerprint: &Fingerprint::Source, id: None, partitions: 1 }, &[(0, 0)])
                .await?;
        }
        // Before any instance starts, or a paused end point would get a few tries.
        maintenance::apply_pauses(&parts).await?;
        self.is_open.store(true, Relaxed);
        Ok(())
    }

    pub fn store(&self) -> &Store {
        &self.shared.store
    }

    pub fn meters(&self) -> &Meters {
        &self.shared.meters
    }

    pub fn parts(&self) -> Arc<Parts> {
        self.shared.parts()
    }

    pub fn notifiers(&self) -> Vec<Arc<Notifier>> {
        self.notifiers.lock().clone()
    }

    /// Whether the database takes writes, and if not, why not.
    pub async fn readiness(&self) -> store::Result<()> {
        self.store().outage().map_or(Ok(()), |outage| Err(outage.error))?;
        timeout(PING_LIMIT, self.store().ping()).await.map_err(|_| store::Error::Timeout(PING_LIMIT))??;
        if self.is_open.load(Relaxed) { Ok(()) } else { Err(store::Error::NotOpen) }
    }

    /// Works the queues until `stop`, then lets the tries under way finish and saves. With `once` it ends by itself,
    /// and fails if a queue could not run.
    pub async fn run(self: &Arc<Self>, stop: CancellationToken) -> anyhow::Result<()> {
        let (parts, once, flush) = (self.parts(), self.resources.once, CancellationToken::new());
        let reporters = self.spawn_reporters(&parts, &flush);
        while !self.is_open.load(Relaxed) {
            match stop.run_until_cancelled(async { (sleep(OPEN_AGAIN).await, self.open().await).1 }).await {
                None => return Ok(()),
                Some(Err(error)) if !self.may_pass(&error) => return Err(error.into()),
                Some(_) => {}
            }
        }
        let _chores = maintenance::spawn(&self.shared);
        let (mut supervisors, mut failures) = (JoinSet::new(), Vec::new());
        for source in parts.sources.values() {
            let (store, source, stop) = (self.store().clone(), source.clone(), stop.clone());
            supervisors.spawn(async move { tasks::complete("source", || source.run(&store, &stop)).await });
        }
        // A single run of the queues takes in what the sources have brought.
        while once && let Some(ended) = supervisors.join_next().await {
            failures.extend(ended?.err());
        }
        let watched = parts.queues.values().filter(|queue| !once || queue.settings.any_active());
        let watched: Arc<[_]> = watched.cloned().collect();
        let _monitor = tasks::keep("topic monitor", move || {
            let watched = watched.clone();
            async move { queue::watch_topics(&watched).await }
        });
        for queue in parts.queues.values() {
            supervisors.spawn(queue::supervise(self.resources.clone(), queue.clone(), stop.clone()));
        }
        while let Some(ended) = supervisors.join_next().await {
            failures.extend(ended?.err());
        }
        if once {
            maintenance::update_alerts_now(&self.shared).await;
        } else {
            stop.cancelled().await;
        }
        flush.cancel();
        let _ = timeout(if once { notices::SEND_LIMIT } else { FLUSH_LIMIT }, reporters.join_all()).await;
        anyhow::ensure!(failures.is_empty(), "{}", failures.join("\n"));
        Ok(())
    }

    /// The tasks that report to other systems. They need no database to start, and get a moment to finish at the end.
    fn spawn_reporters(&self, parts: &Arc<Parts>, flush: &CancellationToken) -> JoinSet<()> {
        let mut reporters = JoinSet::new();
        for notifier in self.notifiers() {
            let (parts, flush, once) = (parts.clone(), flush.clone(), self.resources.once);
            reporters.spawn(async move {
                let sender = notices::Sender { store: &parts.store, settings: &parts.settings };
                tasks::complete("notices", || notifier.work(sender, &flush, once)).await;
            });
        }
        let (resources, settings, flush) = (self.resources.clone(), parts.settings.clone(), flush.clone());
        reporters.spawn(async move {
            if let Some(spans) = &resources.spans {
                tasks::complete("spans", || spans::export(spans, &settings.service, &flush)).await;
            }
        });
        reporters
    }
}
