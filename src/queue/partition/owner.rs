//! The life of one partition's instance on this node: take the partition, work it, and take it again if fenced.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};

use super::{
    driver::{Ending, PartitionDriver},
    handle::PartitionHandle,
    self_wakes::absorbing_self_wakes,
};
use crate::{
    model::Partition,
    queue::{resources::Resources, state::Queue},
    store::Bid,
    tasks,
};

const ACQUIRE_EVERY: Duration = Duration::from_millis(200);
/// Long enough for a node that Kafka has given the partition to take it instead.
const ORPHAN_PAUSE: Duration = Duration::from_secs(1);
/// How long past its lease an owner keeps a partition from a node that Kafka has not given it to. The owner may only be
/// slow, and a takeover repeats what it has not saved.
const ORPHAN_PATIENCE: Duration = Duration::from_secs(10);
/// While the database was away no owner could renew its lease. For one lease more, each may come back and save.
const OUTAGE_PATIENCE: Duration = Duration::from_hours(24);

pub async fn run(resources: Arc<Resources>, queue: Arc<Queue>, partition: Partition, handle: Arc<PartitionHandle>) {
    tasks::complete("partition", || own(&resources, &queue, partition, &handle)).await;
}

async fn own(resources: &Resources, queue: &Arc<Queue>, partition: Partition, handle: &Arc<PartitionHandle>) {
    let (instance, store) = (queue.name().instance(partition), &resources.store);
    let mut failed_at = None;
    while !handle.is_stopping() {
        failed_at = store.has_just_failed().then(Instant::now).or(failed_at);
        let patience = match failed_at {
            _ if !store.is_shared() => Duration::ZERO,
            Some(at) if at.elapsed() < store.lease() => OUTAGE_PATIENCE,
            _ if handle.is_assigned() => Duration::ZERO,
            _ => ORPHAN_PATIENCE,
        };
        let (fingerprint, endpoints) = (queue.fingerprint.clone(), queue.processor.endpoints().clone());
        let bid = Arc::new(Bid { instance: instance.clone(), fingerprint, endpoints, patience });
        let acquired = match store.acquire(bid).await {
            Ok(Some(acquired)) => acquired,
            // The store reports its own faults. Data that it refuses is costly to single out, and will not mend soon.
            other => {
                failed_at = store.has_just_failed().then(Instant::now).or(failed_at);
                sleep(if other.is_err_and(|error| error.is_about_data()) { 5 * ACQUIRE_EVERY } else { ACQUIRE_EVERY })
                    .await;
                continue;
            }
        };
        let (epoch, next_offset) = (acquired.ownership.epoch.0, acquired.ownership.cursor.next);
        if handle.is_assigned() {
            tracing::info!(%instance, epoch, next_offset, "took the partition");
        }
        match absorbing_self_wakes(Box::pin(PartitionDriver::new(resources, queue, &instance, handle, acquired).run()))
            .await
        {
            Ending::Fenced => tracing::info!(%instance, epoch, "a seek or another node has moved the partition on"),
            Ending::Released if resources.once || handle.is_stopping() => return,
            Ending::Released => sleep(ORPHAN_PAUSE).await,
        }
    }
}
