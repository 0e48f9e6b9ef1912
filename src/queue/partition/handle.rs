//! How the rest of the node reaches a partition's instance.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicI64, Ordering::Relaxed},
    },
    task::Wake,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::model::{Epoch, Now};

pub struct PartitionHandle {
    pub woken: Notify,
    assigned: AtomicBool,
    stopping: AtomicBool,
    version: AtomicI64,
    /// The epoch that the node's latest renewal found, and when that renewal left.
    renewal: Mutex<Option<(Epoch, Now)>>,
}

impl PartitionHandle {
    pub fn new(assigned: bool) -> Arc<Self> {
        Arc::new(Self {
            woken: Notify::new(),
            assigned: assigned.into(),
            stopping: false.into(),
            version: 0.into(),
            renewal: Mutex::default(),
        })
    }

    /// False for an instance that only sends parked rows.
    pub fn is_assigned(&self) -> bool {
        self.assigned.load(Relaxed)
    }

    /// Always wakes the instance, so that it also looks at what Kafka last said.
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

    pub fn renewal(&self, epoch: Epoch) -> Option<Now> {
        self.renewal.lock().filter(|(renewed, _)| *renewed == epoch).map(|(_, left_at)| left_at)
    }

    /// Wakes the instance only if its lease may have run out. Otherwise it looks when the former one would have.
    pub fn set_renewal(&self, epoch: Epoch, left_at: Now, (lease, now): (Duration, Now)) {
        if self.renewal.lock().replace((epoch, left_at)).is_none_or(|(_, before)| now.uptime >= before.uptime + lease) {
            self.woken.notify_one();
        }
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
