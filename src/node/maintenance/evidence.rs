//! Saves what this node's tries have shown of the end points.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::time::timeout;

use super::failures::Failures;
use crate::{
    model::{EndpointName, Evidence},
    node::shared::Shared,
    tasks,
};

const LOOK_EVERY: Duration = Duration::from_millis(500);
/// An end point that only goes on as it was is saved at every so many looks.
const ROUTINE_LOOKS: u64 = 6;
const LAST_SAVE_LIMIT: Duration = Duration::from_secs(2);
const CHORE: &str = "save the end points' states";

fn seen(shared: &Shared) -> BTreeMap<EndpointName, Evidence> {
    let parts = shared.parts();
    let all = parts.targets.iter().map(|(name, target)| (name.clone(), target.route.gate.lock().evidence().clone()));
    all.filter(|(_, evidence)| evidence.last_tried_at().is_some()).collect()
}

/// An idle node writes nothing.
pub async fn save(shared: Arc<Shared>) {
    let (mut saved, mut failures) = (BTreeMap::<EndpointName, Evidence>::new(), Failures::of(CHORE));
    for look in 0_u64.. {
        tasks::tick(LOOK_EVERY).await;
        let mut news = seen(&shared);
        news.retain(|name, now| {
            let has_turned = |before: &Evidence| {
                (before.failure.is_some(), before.throttled_at.is_some())
                    != (now.failure.is_some(), now.throttled_at.is_some())
            };
            saved.get(name).is_none_or(|before| has_turned(before) || (look % ROUTINE_LOOKS == 0 && before != now))
        });
        if !news.is_empty() && failures.note(&shared.store, shared.store.add_evidence(&news).await).is_some() {
            saved.extend(news);
        }
    }
}

/// For a node that is about to end.
pub async fn save_evidence_now(shared: &Shared) {
    let seen = seen(shared);
    if !seen.is_empty()
        && shared.store.outage().is_none()
        && let Ok(saved) = timeout(LAST_SAVE_LIMIT, shared.store.add_evidence(&seen)).await
    {
        Failures::of(CHORE).note(&shared.store, saved);
    }
}
