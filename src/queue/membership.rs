//! Which partitions the consumer group gives this node, and the watchdog that makes it join afresh.

use std::{
    collections::BTreeSet,
    sync::atomic::Ordering::Relaxed,
    time::{Duration, Instant},
};

use tokio::time::timeout;

use super::{
    fault::Fault,
    state::{InGroup, InStore, Queue},
    topic_state::TopicState,
};
use crate::{
    kafka::{self, Assignment, Member},
    model::{Cause, Partition, Timestamp, Watchdog},
    store::{Outage, Store},
};

/// How long a member may be out of its group while Kafka answers: at first, and at most.
const OUTSIDE_PATIENCE: (Duration, Duration) = (Duration::from_secs(15), Duration::from_secs(30));
/// The same for a partition that no node has. Each try disturbs whichever other consumer may have that partition.
const UNOWNED_PATIENCE: (Duration, Duration) = (Duration::from_secs(15), Duration::from_secs(300));
/// How long partitions are kept after the session has lapsed, as it does when the group's coordinator dies. The lease
/// keeps that safe.
const KEPT_OUTSIDE: Duration = Duration::from_secs(30);
/// How long a node that cannot save stays in the group. Another node may still reach the database.
const KEPT_WITHOUT_DATABASE: Duration = Duration::from_secs(20);

pub struct Membership {
    member: Option<Member>,
    partitions: BTreeSet<Partition>,
    outside_since: Option<Instant>,
    outside: Watchdog,
    unowned: Watchdog,
}

impl Default for Membership {
    fn default() -> Self {
        let (outside, unowned) = (Watchdog::new(OUTSIDE_PATIENCE), Watchdog::new(UNOWNED_PATIENCE));
        Self { member: None, partitions: BTreeSet::new(), outside_since: None, outside, unowned }
    }
}

impl Membership {
    /// With the member that was handed over to the queue, if there is one.
    pub fn resume(queue: &Queue) -> Self {
        queue.is_handing_over.store(false, Relaxed);
        Self { member: queue.handed_over.lock().take(), ..Self::default() }
    }

    /// Joins, or joins afresh, if that is due, and gives the partitions to work. Call it every second or so unless
    /// [`Self::is_settled`].
    pub fn update(
        &mut self,
        queue: &Queue,
        store: &Store,
        topic: &TopicState,
        stored: &InStore,
    ) -> &BTreeSet<Partition> {
        if is_cut_off(store) {
            if std::mem::take(self).member.is_some() {
                tracing::info!(queue = %queue.name(), "leaving the consumer group until the database works again");
            }
            *queue.in_group.lock() = InGroup::default();
            return &self.partitions;
        }
        let now = Instant::now();
        let assignment = self.member.as_mut().map(|member| member.assignment.borrow_and_update().clone());
        let Assignment { partitions, joined, mut error } = assignment.unwrap_or_default();
        if joined {
            (self.partitions, self.outside_since) = (partitions, None);
            self.outside.progressed();
        } else {
            // Another node may be able to read what this one cannot.
            let is_over = now >= *self.outside_since.get_or_insert(now) + KEPT_OUTSIDE || !topic.is_sound();
            self.partitions.retain(|_| !is_over || !store.is_shared());
        }
        if let Some(reason) = self.is_stalled(joined, topic, stored, store).filter(|_| self.member.is_some()) {
            if !matches!(error, Some(kafka::Error::Denied(_))) {
                tracing::info!(queue = %queue.name(), "joining the consumer group afresh, because {reason}");
            }
            self.member = None;
        }
        if self.member.is_none() {
            let group = (&*queue.settings.topic, &*queue.settings.group_id);
            match Member::join(&queue.provider, group, (store.id(), !store.is_shared()), queue.mirror.clone()) {
                Ok(member) => self.member = Some(member),
                Err(cause) => error = Some(kafka::Error::Other(format!("cannot start a thread: {cause}"))),
            }
        }
        let mut shown = queue.in_group.lock();
        // The topic's own fault says it better if no broker answers, and if one does, the member will get through.
        let error =
            error.filter(|error| !joined && !matches!(error, kafka::Error::Unreachable(_) | kafka::Error::NoTopic(_)));
        let fault = error.map(|error| Fault::after(shown.fault.as_ref(), error));
        *shown = InGroup { joined, assigned: self.partitions.clone(), fault };
        &self.partitions
    }

    fn is_stalled(
        &mut self,
        joined: bool,
        topic: &TopicState,
        stored: &InStore,
        store: &Store,
    ) -> Option<&'static str> {
        let now = Instant::now();
        // A broker that has died may be the group's coordinator too, and a member that is replaced before the cluster has
        // chosen another stays in the group and delays the next rebalance.
        if !topic.is_sound() || topic.has_silent_leader() {
            self.outside.excused();
            self.unowned.excused();
            return None;
        } else if !joined {
            self.unowned.excused();
            return self.outside.stalled(now, now).then_some("Kafka answers and the group does not");
        } else if stored.unowned.is_subset(&self.partitions) {
            self.unowned.progressed();
            return None;
        } else if store.is_in_doubt() {
            self.unowned.excused();
            return None;
        }
        self.unowned.stalled(now, now).then_some("no node has one of its partitions")
    }

    pub fn is_settled(&self, stored: &InStore) -> bool {
        self.member.is_some() && self.outside_since.is_none() && stored.unowned.is_empty()
    }

    /// Completes when [`Self::update`] has news to take in.
    pub async fn changed(&mut self, store: &Store) {
        let Some(member) = &mut self.member else { return std::future::pending().await };
        let changed = loop {
            match timeout(KEPT_WITHOUT_DATABASE / 5, member.assignment.changed()).await {
                Ok(changed) => break changed,
                Err(_) if is_cut_off(store) => return,
                Err(_) => {}
            }
        };
        if changed.is_err() {
            // The member's thread has panicked.
            tokio::time::sleep(Duration::from_secs(1)).await;
            self.member = None;
        }
    }

    /// Mirrors the last positions first.
    pub async fn leave(&mut self, queue: &Queue) {
        match std::mem::take(self).member {
            Some(member) if queue.is_handing_over.load(Relaxed) => *queue.handed_over.lock() = Some(member),
            Some(member) => member.leave().await,
            None => {}
        }
        *queue.in_group.lock() = InGroup::default();
    }
}

fn is_cut_off(store: &Store) -> bool {
    let is_long = |outage: &Outage| Timestamp::now().since(outage.since) >= KEPT_WITHOUT_DATABASE;
    store.is_shared()
        && store.outage().filter(is_long).is_some_and(|outage| outage.trouble().cause == Cause::DatabaseDown)
}
