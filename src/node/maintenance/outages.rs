//! Samples the gates, so that a target that flaps makes two lines in the log and not two for every try.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use crate::{
    model::{EndpointName, LogDebouncer, Timestamp, ValueTrouble, roughly},
    node::shared::Shared,
    tasks,
};

const WATCH_EVERY: Duration = Duration::from_secs(1);

pub async fn watch(shared: Arc<Shared>) {
    let mut seen = HashMap::<EndpointName, (LogDebouncer, (Option<String>, Vec<ValueTrouble>))>::new();
    loop {
        tasks::tick(WATCH_EVERY).await;
        let parts = shared.parts();
        seen.retain(|endpoint, _| parts.targets.contains_key(endpoint));
        for (endpoint, target) in &parts.targets {
            let (reason, failure, troubled) = {
                let mut gate = target.route.gate.lock();
                (
                    gate.down().map(|down| down.reason.clone()),
                    gate.evidence().failure.clone(),
                    gate.troubled_values(Timestamp::now()),
                )
            };
            let (fault, earlier) = seen.entry(endpoint.clone()).or_default();
            if let Some(reason) = failure.map(|failure| failure.reason).or_else(|| reason.clone()) {
                if fault.failed(Instant::now()) {
                    tracing::warn!(%endpoint, reason, "the end point is down; its messages wait and use no tries");
                }
            } else if let Some(lasted) = fault.succeeded(Instant::now()) {
                tracing::info!(%endpoint, "the end point is no longer down, after {}", roughly(lasted));
            }
            // Idle partitions report the end point's state too.
            if std::mem::replace(earlier, (reason, troubled)) != *earlier {
                parts.wake_users_of(endpoint);
            }
        }
    }
}
