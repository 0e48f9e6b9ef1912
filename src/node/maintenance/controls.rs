//! Tells gates and instances what operators have changed.

use std::{sync::Arc, time::Duration};

use futures_util::future::try_join;
use tokio::time::sleep;

use super::failures::Failures;
use crate::{
    model::Timestamp,
    node::shared::Shared,
    parts::Parts,
    store::{self, Owned},
};

/// How soon an action made through another node is noticed.
const CONTROLS_EVERY: Duration = Duration::from_millis(250);

pub async fn apply_pauses(parts: &Parts) -> store::Result<()> {
    let paused = parts.store.paused_endpoints().await?;
    for (name, target) in &parts.targets {
        target.route.gate.lock().set_pause(paused.get(name).map(|(_, until)| *until), Timestamp::now());
    }
    Ok(())
}

pub async fn follow(shared: Arc<Shared>) {
    let (store, mut failures, mut known) =
        (&shared.store, Failures::of("look for operators' actions"), Owned::default());
    let mut reloads = shared.parts.subscribe();
    loop {
        let parts = reloads.borrow_and_update().clone();
        let looked = failures.note(store, try_join(store.owned(), apply_pauses(&parts)).await);
        let failed = looked.is_none();
        if let Some((owned, ())) = looked.filter(|(owned, ())| *owned != known) {
            for (instance, (_, version)) in owned.partitions() {
                let queue = parts.queues.get(&instance.queue);
                queue.and_then(|queue| queue.handles.lock().get(&instance.partition).map(|it| it.set_version(version)));
                parts.sources.get(&instance.queue).inspect(|source| source.set_version(version));
            }
            known = owned;
        }
        drop(parts);
        tokio::select! {
            () = store.changed() => {}
            _ = reloads.changed() => {}
            () = sleep(CONTROLS_EVERY), if failed || store.is_shared() => {}
        }
    }
}
