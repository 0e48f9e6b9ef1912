//! Tells gates and instances what operators have changed.

use std::{sync::Arc, time::Duration};

use super::failures::Failures;
use crate::{
    model::Timestamp,
    node::shared::Shared,
    parts::Parts,
    store::{self, Owned, Pauses},
    tasks,
};

/// How soon an action made through another node is noticed.
const CONTROLS_EVERY: Duration = Duration::from_millis(250);

pub async fn apply_pauses(parts: &Parts) -> store::Result<()> {
    parts.store.paused_endpoints().await.map(|paused| tell_gates(parts, &paused))
}

fn tell_gates(parts: &Parts, paused: &Pauses) {
    for (name, target) in &parts.targets {
        target.route.gate.lock().set_pause(paused.get(name).map(|(_, until)| *until), Timestamp::now());
    }
}

pub async fn follow(shared: Arc<Shared>) {
    let (store, mut failures, mut known) =
        (&shared.store, Failures::of("look for operators' actions"), Owned::default());
    let mut reloads = shared.parts.subscribe();
    loop {
        let parts = reloads.borrow_and_update().clone();
        let looked = failures.note(store, store.owned_and_paused().await);
        looked.iter().for_each(|(_, paused)| tell_gates(&parts, paused));
        let failed = looked.is_none();
        if let Some((owned, _)) = looked.filter(|(owned, _)| *owned != known) {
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
            () = tasks::tick(CONTROLS_EVERY), if failed || store.is_shared() => {}
        }
    }
}
