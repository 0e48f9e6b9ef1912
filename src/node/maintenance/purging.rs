//! Removes what has been kept long enough.

use std::{sync::Arc, time::Duration};

use tokio::time::timeout;

use super::failures::Failures;
use crate::{config::Tracking, model::Timestamp, node::shared::Shared};

const SOONEST: Duration = Duration::from_secs(1);
const PURGE_EVERY: Duration = Duration::from_secs(600);
const PURGE_TRACKED_EVERY: Duration = Duration::from_secs(60);

pub async fn resolved(shared: Arc<Shared>) {
    let (mut failures, mut reloads) = (Failures::of("purge resolved messages"), shared.parts.subscribe());
    loop {
        let keep = reloads.borrow_and_update().settings.service.keep_resolved;
        failures.note(&shared.store, shared.store.purge(Timestamp::now() - keep).await);
        let _ = timeout((keep / 2).clamp(SOONEST, PURGE_EVERY), reloads.changed()).await;
    }
}

pub async fn tracked(shared: Arc<Shared>) {
    let (store, mut failures, mut reloads) =
        (&shared.store, Failures::of("purge tracked messages"), shared.parts.subscribe());
    loop {
        let settings = reloads.borrow_and_update().settings.clone();
        let keep = |queue: &str| Some(settings.queue(queue)?.tracking.as_ref()?.keep);
        for queue in failures.note(store, store.known_queues().await).unwrap_or_default() {
            let before = Timestamp::now() - keep(&queue).unwrap_or(Tracking::KEEP);
            failures.note(store, store.purge_tracked(&queue, before).await);
        }
        let shortest = settings.queues.iter().filter_map(|queue| keep(&queue.name)).min();
        let wait = shortest.map_or(PURGE_EVERY, |keep| (keep / 2).clamp(SOONEST, PURGE_TRACKED_EVERY));
        let _ = timeout(wait, reloads.changed()).await;
    }
}
