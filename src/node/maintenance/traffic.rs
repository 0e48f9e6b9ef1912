//! Saves the interfaces' traffic and the end points' paces, for the console. An idle node writes nothing.

use std::{sync::Arc, time::Duration};

use tokio::time::timeout;

use super::failures::Failures;
use crate::{node::shared::Shared, store, tasks};

const SAVE_EVERY: Duration = Duration::from_secs(1);
const LAST_SAVE_LIMIT: Duration = Duration::from_secs(2);
const CHORE: &str = "save the traffic";

/// These are only shown, so counts that cannot be saved are dropped.
async fn save_once(shared: &Shared) -> store::Result<()> {
    let (parts, traffic) = (shared.parts(), shared.meters.traffic.take());
    let paces = parts.targets.iter().map(|(name, target)| (name.clone(), target.route.gate.lock().take_pace()));
    let paces = Vec::from_iter(paces.filter(|(_, pace)| pace.in_flight > 0));
    if !traffic.is_empty() {
        shared.store.add_traffic(&traffic).await?;
    }
    if !paces.is_empty() {
        shared.store.add_paces(&parts.settings.service.node, &paces).await?;
    }
    Ok(())
}

pub async fn save(shared: Arc<Shared>) {
    let mut failures = Failures::of(CHORE);
    loop {
        tasks::tick(SAVE_EVERY).await;
        if shared.store.outage().is_none() {
            failures.note(&shared.store, save_once(&shared).await);
        }
    }
}

/// For a node that is about to end.
pub async fn save_traffic_now(shared: &Shared) {
    if shared.store.outage().is_none()
        && let Ok(saved) = timeout(LAST_SAVE_LIMIT, save_once(shared)).await
    {
        Failures::of(CHORE).note(&shared.store, saved);
    }
}
