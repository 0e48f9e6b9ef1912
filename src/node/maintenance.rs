//! A node's background chores. Each tries again by itself; the store logs its own faults.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::{
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{
    config::Tracking,
    health::alerts,
    health::notices,
    model::{LogDebouncer, QueueName, Tally, Timestamp, roughly},
    node::Node,
    store,
    telemetry::spans,
};

/// How soon an action made through another node is noticed.
const CONTROLS_EVERY: Duration = Duration::from_millis(250);
const WATCH_EVERY: Duration = Duration::from_secs(1);
const RATES_EVERY: Duration = Duration::from_secs(2);
const PURGE_EVERY: Duration = Duration::from_secs(600);
const PURGE_TRACKED_EVERY: Duration = Duration::from_secs(60);
/// How long a stop waits for a notice that is under way, and for the last spans.
const FLUSH_LIMIT: Duration = Duration::from_secs(2);

/// The chores stop when the set is dropped.
pub fn spawn(node: &Arc<Node>) -> JoinSet<()> {
    let mut chores = JoinSet::new();
    chores.spawn(follow_controls(node.clone()));
    chores.spawn(log_outages(node.clone()));
    chores.spawn(raise_alerts(node.clone()));
    chores.spawn(purge(node.clone()));
    chores.spawn(save_rates(node.clone()));
    chores.spawn(purge_tracked(node.clone()));
    chores
}

/// The tasks that report to other systems, and get a moment to finish at the end.
pub struct Reporters(JoinSet<()>, CancellationToken);

impl Reporters {
    pub fn spawn(node: &Arc<Node>) -> Self {
        let (mut tasks, stop) = (JoinSet::new(), CancellationToken::new());
        tasks.spawn(notices::send_all(node.clone(), stop.clone()));
        tasks.spawn(spans::export(node.clone(), stop.clone()));
        Self(tasks, stop)
    }

    pub async fn finish(self, node: &Node) {
        // A single run may be over before the first look at its alerts, and no later one is near.
        if node.once {
            update_alerts(node).await;
        }
        self.1.cancel();
        let _ = timeout(if node.once { notices::SEND_LIMIT } else { FLUSH_LIMIT }, self.0.join_all()).await;
    }
}

/// Tells gates and instances what operators have changed.
pub async fn apply_controls(node: &Node) -> store::Result<()> {
    let paused = node.store.paused_endpoints().await?;
    for (name, target) in &node.targets {
        target.route.gate.lock().set_paused(paused.contains_key(name));
    }
    for (instance, version) in node.store.versions().await? {
        let handle =
            node.queue(&instance.queue).and_then(|queue| queue.handles.lock().get(&instance.partition).cloned());
        handle.inspect(|handle| handle.set_version(version));
        node.sources
            .iter()
            .filter(|source| source.settings.name == instance.queue)
            .for_each(|it| it.set_version(version));
    }
    Ok(())
}

async fn follow_controls(node: Arc<Node>) {
    loop {
        let failed = apply_controls(&node).await.is_err();
        tokio::select! {
            () = node.store.changed() => {}
            () = sleep(CONTROLS_EVERY), if failed || node.store.is_shared() => {}
        }
    }
}

/// Samples the gates, so that a target that flaps makes two lines and not two for every try.
async fn log_outages(node: Arc<Node>) {
    let mut faults: HashMap<_, LogDebouncer> = HashMap::new();
    loop {
        sleep(WATCH_EVERY).await;
        for (endpoint, target) in &node.targets {
            let reason = target.route.gate.lock().down().map(|down| down.reason.clone());
            let fault = faults.entry(endpoint).or_default();
            if let Some(reason) = reason {
                if fault.failed(Instant::now()) {
                    tracing::warn!(%endpoint, reason, "the end point is down; its messages wait and use no tries");
                }
            } else if let Some(lasted) = fault.succeeded(Instant::now()) {
                tracing::info!(%endpoint, "the end point is no longer down, after {}", roughly(lasted));
            }
        }
    }
}

async fn raise_alerts(node: Arc<Node>) {
    loop {
        sleep(WATCH_EVERY).await;
        update_alerts(&node).await;
    }
}

async fn update_alerts(node: &Node) {
    if let Err(error) = alerts::update(node).await {
        tracing::debug!("could not update the alerts: {error}");
    }
}

/// Samples the counters that metrics keep anyway, so a try costs nothing more. An idle node writes nothing.
async fn save_rates(node: Arc<Node>) {
    let mut saved = BTreeMap::<QueueName, Tally>::new();
    loop {
        sleep(RATES_EVERY).await;
        let totals = node.meters.totals();
        let since_saved = |(queue, total): (&QueueName, &Tally)| {
            let before = saved.get(queue).copied().unwrap_or_default();
            let new = Tally { delivered: total.delivered - before.delivered, failed: total.failed - before.failed };
            (*total != before).then(|| (queue.clone(), new))
        };
        let new: BTreeMap<_, _> = totals.iter().filter_map(since_saved).collect();
        if !new.is_empty() && node.store.add_tries(&new).await.is_ok() {
            saved = totals;
        }
    }
}

async fn purge(node: Arc<Node>) {
    let keep = node.settings.service.keep_resolved;
    loop {
        match node.store.purge(Timestamp::now() - keep).await {
            Ok(rows) => tracing::debug!(rows, "purged resolved rows"),
            Err(error) => tracing::debug!("could not purge: {error}"),
        }
        sleep((keep / 2).clamp(WATCH_EVERY, PURGE_EVERY)).await;
    }
}

async fn purge_tracked(node: Arc<Node>) {
    let keep = |queue: &str| Some(node.settings.queue(queue)?.tracking.as_ref()?.keep);
    let shortest = node.settings.queues.iter().filter_map(|queue| keep(&queue.name)).min();
    loop {
        for queue in node.store.known_queues().await.unwrap_or_default() {
            let before = Timestamp::now() - keep(&queue).unwrap_or(Tracking::KEEP);
            if let Err(error) = node.store.purge_tracked(&queue, before).await {
                tracing::debug!(%queue, "could not purge tracked messages: {error}");
            }
        }
        sleep(shortest.map_or(PURGE_EVERY, |keep| (keep / 2).clamp(WATCH_EVERY, PURGE_TRACKED_EVERY))).await;
    }
}
