//! Counts the messages of each system's interfaces, until the node adds the counts to the store's.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;

use crate::model::{EndpointName, InterfaceId, OutcomeKind, QueueName, Timestamp, Traffic, storable_text};

/// Producers choose the names. Between two saves a queue counts this many interfaces, with names of this length.
const MOST_INTERFACES: usize = 1000;
const NAME_LIMIT: usize = 200;

#[derive(Default)]
pub struct NodeTraffic(Mutex<BTreeMap<QueueName, QueueTraffic>>);

#[derive(Clone, Default)]
pub struct QueueTraffic(Arc<Mutex<Counts>>);

#[derive(Default)]
struct Counts {
    by_system: BTreeMap<String, BTreeMap<String, Traffic>>,
    interfaces: usize,
}

impl NodeTraffic {
    pub fn of(&self, queue: &QueueName) -> QueueTraffic {
        self.0.lock().entry(queue.clone()).or_default().clone()
    }

    /// What has been counted since the last call.
    pub fn take(&self) -> BTreeMap<InterfaceId, Traffic> {
        let (mut all, stored) = (BTreeMap::new(), |name: &str| storable_text(name.as_bytes(), NAME_LIMIT));
        for (queue, traffic) in &*self.0.lock() {
            for (system, interfaces) in std::mem::take(&mut *traffic.0.lock()).by_system {
                let id =
                    |name: &str| InterfaceId { system: stored(&system), interface: stored(name), queue: queue.clone() };
                all.extend(interfaces.into_iter().map(|(name, traffic)| (id(&name), traffic)));
            }
        }
        all
    }
}

impl QueueTraffic {
    pub fn count_read(&self, address: (&str, &str), now: Timestamp) {
        self.update(address, |traffic| (traffic.read, traffic.last_read_at) = (traffic.read + 1, Some(now)));
    }

    pub fn count_try(&self, address: (&str, &str), to: Option<&EndpointName>, outcome: OutcomeKind, now: Timestamp) {
        self.update(address, |traffic| {
            match outcome {
                OutcomeKind::Delivered => {
                    (traffic.tries.delivered, traffic.last_delivered_at) = (traffic.tries.delivered + 1, Some(now));
                }
                OutcomeKind::Skipped => {}
                OutcomeKind::Failed | OutcomeKind::Invalid | OutcomeKind::Unavailable => traffic.tries.failed += 1,
            }
            if to.is_some() && traffic.endpoint.as_ref() != to {
                traffic.endpoint = to.cloned();
            }
        });
    }

    fn update(&self, (system, interface): (&str, &str), change: impl FnOnce(&mut Traffic)) {
        let [system, interface] = [system, interface].map(|name| &name[..name.floor_char_boundary(NAME_LIMIT)]);
        let Counts { by_system, interfaces } = &mut *self.0.lock();
        if let Some(traffic) = by_system.get_mut(system).and_then(|known| known.get_mut(interface)) {
            change(traffic);
        } else if *interfaces < MOST_INTERFACES {
            *interfaces += 1;
            change(by_system.entry(system.into()).or_default().entry(interface.into()).or_default());
        }
    }
}
