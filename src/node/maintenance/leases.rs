//! Renews the node's lease, on a connection that nothing else uses, and tells each partition that is still its own.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use super::failures::Failures;
use crate::{node::shared::Shared, queue::clock};

/// While writes fail, a renewal is also how the node learns that they work again.
const IN_DOUBT_EVERY: Duration = Duration::from_millis(250);

pub async fn renew(shared: Arc<Shared>) {
    let (store, mut failures, mut was_late) = (&shared.store, Failures::of("renew the lease"), false);
    let mut disowning: Option<AbortOnDropHandle<_>> = None;
    loop {
        let (left_at, asked) = (clock::now(), Instant::now());
        let digest = shared.parts().digest().to_owned();
        let renewed = store.renew(&digest, &mut was_late).await;
        let (parts, now, mut abandoned) = (shared.parts(), clock::now(), Vec::new());
        for (instance, (epoch, version)) in failures.note(store, renewed).iter().flat_map(|owned| owned.partitions()) {
            let queue = parts.queues.get(&instance.queue);
            match queue.and_then(|queue| queue.handles.lock().get(&instance.partition).cloned()) {
                Some(handle) => {
                    handle.set_version(version);
                    handle.set_renewal(epoch, left_at, (store.lease(), now));
                }
                None if parts.sources.get(&instance.queue).is_some_and(|source| source.settings.active) => {}
                None => abandoned.push((instance, epoch)),
            }
        }
        // One that was fenced as it stopped, or taken with the answer lost, is under the lease and has no instance.
        if !abandoned.is_empty() && disowning.as_ref().is_none_or(AbortOnDropHandle::is_finished) {
            let store = store.clone();
            disowning = Some(AbortOnDropHandle::new(tokio::spawn(async move { store.disown(&abandoned).await })));
        }
        let due = asked + store.lease() / 3;
        sleep_until(due.min(Instant::now() + IN_DOUBT_EVERY)).await;
        while Instant::now() < due && !store.is_in_doubt() && shared.parts().digest() == digest {
            sleep_until(due.min(Instant::now() + 4 * IN_DOUBT_EVERY)).await;
        }
    }
}
