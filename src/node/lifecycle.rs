//! Starts a node, works its queues and sources, and stops it.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    maintenance,
    refusal::{NotApplied, Refused},
    reporters::{self, Reporters},
    shared::Shared,
    workers::Workers,
};
use crate::{
    config::{FileSet, Settings},
    health::notices::Notifier,
    parts::Parts,
    queue::Resources,
    store::{self, Store},
    telemetry::metrics::Meters,
};

pub(super) const OPEN_AGAIN: Duration = Duration::from_millis(500);
const PING_LIMIT: Duration = Duration::from_secs(2);

pub struct Node {
    pub(super) shared: Arc<Shared>,
    pub(super) reporters: Reporters,
    /// Held for the whole of a reload.
    pub(super) workers: tokio::sync::Mutex<Workers>,
    /// What the latest reload of each set of files failed for.
    pub(super) refused: Mutex<BTreeMap<FileSet, Refused>>,
    pub(super) stopping: CancellationToken,
    pub(super) is_open: AtomicBool,
    once: bool,
}

impl Node {
    /// Fails for what only a person can mend. Neither Kafka nor, unless `once`, the database need be there yet.
    pub async fn new(settings: Settings, once: bool) -> anyhow::Result<Arc<Self>> {
        maintenance::raise_open_files_limit();
        let (settings, meters, stopping) = (Arc::new(settings), Meters::default(), CancellationToken::new());
        let service = &settings.service;
        let store = Store::new(&service.database, &service.node, service.lease).await?;
        let resources = Arc::new(Resources::new(service, store.clone(), once).await?);
        let notifiers = reporters::notifiers(&settings)?;
        let parts = watch::Sender::new(Arc::new(Parts::new(settings.clone(), store.clone(), None, &meters, once)?));
        let node = Self {
            shared: Arc::new(Shared {
                store,
                meters,
                parts,
                surveyed: watch::Sender::default(),
                troubles: Mutex::default(),
            }),
            reporters: Reporters::new(resources.clone()),
            workers: Workers::new(resources, stopping.clone()).into(),
            refused: Mutex::default(),
            stopping,
            is_open: false.into(),
            once,
        };
        match node.open().await {
            Err(error) if once || !node.may_pass(&error) => return Err(error.into_fatal()),
            _ => {}
        }
        node.reporters.apply(&settings, notifiers);
        node.reporters.export_spans(settings);
        Ok(Arc::new(node))
    }

    pub(super) fn may_pass(&self, error: &NotApplied) -> bool {
        matches!(error, NotApplied::Store(error) if self.store().is_shared() && error.is_away())
    }

    /// Migrates the database, and has it agree to the first configuration.
    async fn open(&self) -> Result<(), NotApplied> {
        self.store().open().await?;
        self.admit(None, &self.parts()).await?;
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

    /// They change with each reload.
    pub fn watch_parts(&self) -> watch::Receiver<Arc<Parts>> {
        self.shared.parts.subscribe()
    }

    pub fn notifiers(&self) -> Vec<Arc<Notifier>> {
        self.reporters.notifiers()
    }

    /// Whether the database takes writes, and if not, why not.
    pub async fn readiness(&self) -> store::Result<()> {
        self.store().outage().map_or(Ok(()), |outage| Err(outage.error))?;
        timeout(PING_LIMIT, self.store().ping()).await.map_err(|_| store::Error::Timeout(PING_LIMIT))??;
        if self.is_open.load(Relaxed) { Ok(()) } else { Err(store::Error::NotOpen) }
    }

    /// Works the queues until `stop`, then lets the tries under way finish and saves. With `once` it ends by itself,
    /// and fails if a queue could not run.
    pub async fn run(&self, stop: CancellationToken) -> anyhow::Result<()> {
        let pass_on = async {
            stop.cancelled().await;
            self.stopping.cancel();
            std::future::pending().await
        };
        tokio::select! {
            worked = self.work() => worked,
            never = pass_on => never,
        }
    }

    async fn work(&self) -> anyhow::Result<()> {
        while !self.is_open.load(Relaxed) {
            match self.stopping.run_until_cancelled(async { (sleep(OPEN_AGAIN).await, self.open().await).1 }).await {
                None => return Ok(()),
                Some(Err(error)) if !self.may_pass(&error) => return Err(error.into_fatal()),
                Some(_) => {}
            }
        }
        let (_chores, mut workers) = (maintenance::spawn(&self.shared), self.workers.lock().await);
        workers.start_sources(&self.parts());
        // A single run of the queues takes in what the sources have brought.
        let mut failures = if self.once { workers.join().await } else { Vec::new() };
        workers.start_queues(&self.parts());
        drop(workers);
        if !self.once {
            self.stopping.cancelled().await;
        }
        failures.extend(self.workers.lock().await.join().await);
        tokio::join!(maintenance::save_evidence_now(&self.shared), maintenance::save_traffic_now(&self.shared));
        if self.once {
            maintenance::update_alerts_now(&self.shared).await;
        }
        self.reporters.finish().await;
        anyhow::ensure!(failures.is_empty(), "{}", failures.join("\n"));
        Ok(())
    }
}
