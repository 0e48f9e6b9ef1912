//! The life of one partition's instance on this node: take the partition, work it, and take it again if fenced.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicI64, Ordering::Relaxed},
    },
    task::Wake,
    time::Duration,
};

use tokio::{sync::Notify, time::sleep};

use crate::{
    model::Partition,
    node::Node,
    queue::{
        Queue,
        partition::driver::{Ending, PartitionDriver},
    },
};

const ACQUIRE_EVERY: Duration = Duration::from_millis(200);
/// Long enough for a node that Kafka has given the partition to take it instead.
const ORPHAN_PAUSE: Duration = Duration::from_secs(1);
/// How long past its lease an owner keeps a partition from a node that Kafka has not given it to. The owner may only be
/// slow, and a takeover repeats what it has not saved.
const ORPHAN_PATIENCE: Duration = Duration::from_secs(10);

/// How the rest of the node reaches an instance.
pub struct PartitionHandle {
    pub woken: Notify,
    assigned: AtomicBool,
    stopping: AtomicBool,
    version: AtomicI64,
}

impl PartitionHandle {
    pub fn new(assigned: bool) -> Arc<Self> {
        Arc::new(Self { woken: Notify::new(), assigned: assigned.into(), stopping: false.into(), version: 0.into() })
    }

    /// False for an instance that only sends parked rows.
    pub fn is_assigned(&self) -> bool {
        self.assigned.load(Relaxed)
    }

    /// Always wakes it, so that it also looks at the latest survey.
    pub fn set_assigned(&self, assigned: bool) {
        self.assigned.store(assigned, Relaxed);
        self.woken.notify_one();
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.load(Relaxed)
    }

    pub fn stop(&self) {
        self.stopping.store(true, Relaxed);
        self.woken.notify_one();
    }

    pub fn version(&self) -> i64 {
        self.version.load(Relaxed)
    }

    pub fn set_version(&self, version: i64) {
        if self.version.swap(version, Relaxed) != version {
            self.woken.notify_one();
        }
    }
}

impl Wake for PartitionHandle {
    fn wake(self: Arc<Self>) {
        self.woken.notify_one();
    }
}

pub async fn run(node: Arc<Node>, queue: Arc<Queue>, partition: Partition, handle: Arc<PartitionHandle>) {
    let instance = queue.name().instance(partition);
    while !handle.is_stopping() {
        let patience = if handle.is_assigned() || !node.store.is_shared() { Duration::ZERO } else { ORPHAN_PATIENCE };
        // The store reports its own faults.
        let Ok(Some(acquired)) = node.store.acquire(&instance, queue.processor.endpoints(), patience).await else {
            sleep(ACQUIRE_EVERY).await;
            continue;
        };
        let (epoch, next_offset) = (acquired.ownership.epoch.0, acquired.ownership.cursor.next);
        if handle.is_assigned() {
            tracing::info!(%instance, epoch, next_offset, "took the partition");
        }
        match PartitionDriver::new(&node, &queue, &instance, &handle, acquired).run().await {
            Ending::Fenced => tracing::info!(%instance, epoch, "a seek or another node has moved the partition on"),
            Ending::Released if node.once || handle.is_stopping() => return,
            Ending::Released => sleep(ORPHAN_PAUSE).await,
        }
    }
}
