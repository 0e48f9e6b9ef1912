//! Puts together how every queue and end point stands, from the store and this node's survey of Kafka.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;

use crate::{
    health::causes,
    model::{
        EndpointState, EndpointStatus, Instance, Mode, OwnerState, ParkedCounts, PartitionState, PartitionStatus,
        QueueStatus, Timestamp,
    },
    node::Node,
    queue::Queue,
    queue::topic_monitor::TopicState,
    store::{self, BlockingMessage, PartitionRow},
};

/// How long status waits for Kafka before it shows what was last known.
const FRESH_LIMIT: Duration = Duration::from_secs(1);

/// Everything that is known of one partition.
pub struct Facts {
    pub queue: Arc<Queue>,
    pub topic_state: Arc<TopicState>,
    pub row: PartitionRow,
    pub blocker: Option<BlockingMessage>,
    /// Why this node cannot read the topic or join its group.
    pub error: Option<(String, Timestamp)>,
    pub now: Timestamp,
}

impl Node {
    pub async fn status(&self) -> store::Result<Vec<QueueStatus>> {
        let sound = self.queues.iter().filter(|queue| queue.topic_state().error.is_none()).cloned();
        // Spawned, so that giving up on a round does not cut it short for the others who wait on it.
        let rounds = sound.map(|queue| tokio::spawn(async move { drop(queue.monitor.fresh().await) }));
        let _ = tokio::time::timeout(FRESH_LIMIT, join_all(rounds)).await;
        Ok(self.facts().await?.iter().filter_map(|partitions| queue_status(partitions)).collect())
    }

    /// For each queue, its partitions. One whose topic was never seen has a partition 0 to show the error on.
    pub async fn facts(&self) -> store::Result<Vec<Vec<Facts>>> {
        let (rows, now) = (self.store.partitions().await?, Timestamp::now());
        let mut all = Vec::new();
        for queue in &self.queues {
            let topic_state = queue.topic_state();
            let mut rows: Vec<_> = rows.iter().filter(|row| row.instance.queue == *queue.name()).cloned().collect();
            let known: Vec<_> = rows.iter().map(|row| row.instance.partition).collect();
            let unknown =
                (0..topic_state.partitions().max(1)).filter(|partition| known.binary_search(partition).is_err());
            rows.extend(unknown.map(|partition| unplaced(queue.name().instance(partition))));
            rows.sort_by_key(|row| row.instance.partition);
            // A recreated topic may have fewer partitions than the store remembers.
            rows.retain(|row| {
                !topic_state.is_sound() || row.instance.partition < topic_state.partitions() || row.parked.total() > 0
            });

            let cannot_join =
                queue.assignment.borrow().error.as_ref().map(|error| (error.to_string(), self.started_at));
            let mut partitions = Vec::new();
            for row in rows {
                let stopped = row.parked.hold > 0 || (queue.settings.mode == Mode::Sequential && row.parked.retry > 0);
                let blocker =
                    if stopped { self.store.blocker(&row.instance, queue.settings.mode).await? } else { None };
                let error = topic_state.error.clone().or(cannot_join.clone().filter(|_| row.owner.is_none()));
                partitions.push(Facts {
                    queue: queue.clone(),
                    topic_state: topic_state.clone(),
                    row,
                    blocker,
                    error,
                    now,
                });
            }
            all.push(partitions);
        }
        Ok(all)
    }

    pub async fn endpoints(&self) -> store::Result<Vec<EndpointStatus>> {
        let (paused, rows) = (self.store.paused_endpoints().await?, self.store.partitions().await?);
        let reports = rows.iter().filter(|row| row.owner.is_some()).filter_map(|row| row.report.as_ref());
        let outages: Vec<_> = reports.flat_map(|report| &report.outages).collect();
        let status = |(name, target): (&crate::model::EndpointName, &Arc<crate::node::Target>)| {
            let outage = outages.iter().filter(|outage| outage.endpoint == *name).min_by_key(|outage| outage.since);
            let (state, reason, since) = match (paused.get(name), outage) {
                (Some(since), _) => (EndpointState::Paused, Some(causes::endpoint_paused(name)), Some(*since)),
                (None, Some(outage)) => (EndpointState::Down, Some(outage.reason.clone()), Some(outage.since)),
                (None, None) => (EndpointState::Up, None, None),
            };
            let users = self.queues.iter().filter(|queue| queue.processor.endpoints().contains(name));
            let queues = users.map(|queue| queue.name().clone()).collect();
            EndpointStatus { name: name.clone(), kind: target.endpoint.kind().into(), state, reason, since, queues }
        };
        Ok(self.targets.iter().map(status).collect())
    }

    /// After a single run: whether anything that was there at its start is left parked or unread.
    pub async fn has_leftovers(&self) -> store::Result<bool> {
        let left = |facts: &Facts| {
            let (row, first) = (&facts.row, facts.queue.monitor.first());
            let end = first.and_then(|first| first.of(row.instance.partition)).map_or(0, |marks| marks.end);
            let unread = row.cursor.as_ref().is_none_or(|cursor| cursor.next < end);
            facts.is_active() && (row.parked.total() > 0 || row.memo.halt.is_some() || unread)
        };
        let parked = self.sources().await?.iter().any(|source| source.parked.total() > 0);
        Ok(parked || self.facts().await?.iter().flatten().any(left))
    }
}

fn unplaced(instance: Instance) -> PartitionRow {
    PartitionRow {
        instance,
        cursor: None,
        topic_id: None,
        owner: None,
        lease_until: None,
        paused_at: None,
        memo: OwnerState::default(),
        report: None,
        parked: ParkedCounts::default(),
    }
}

pub fn queue_status(facts: &[Facts]) -> Option<QueueStatus> {
    let Facts { queue, topic_state, now, .. } = facts.first()?;
    let settings = &queue.settings;
    let partitions: Vec<_> = facts.iter().map(Facts::status).collect();
    let sum = |count: fn(&ParkedCounts) -> i64| partitions.iter().map(|partition| count(&partition.parked)).sum();
    let streaming = settings.retry_schedule.is_always() && facts.iter().any(Facts::is_working);
    Some(QueueStatus {
        name: settings.name.clone(),
        topic: settings.topic.clone(),
        mode: settings.mode,
        direction: settings.direction,
        lag: partitions.iter().filter_map(|partition| partition.lag).reduce(|a, b| a + b),
        parked: ParkedCounts { retry: sum(|n| n.retry), hold: sum(|n| n.hold), waiting: sum(|n| n.waiting) },
        error: facts.iter().find_map(|facts| facts.error.clone()).map(|(error, _)| error),
        warning: topic_state.warning.clone(),
        last_retry_at: facts
            .iter()
            .filter_map(|facts| facts.row.memo.retry.last_started_at)
            .chain(streaming.then_some(*now))
            .max(),
        retry_schedule: settings.retry_schedule.to_string(),
        next_retry_at: settings.retry_schedule.next_after(*now).filter(|_| facts.iter().any(Facts::is_working)),
        partitions,
    })
}

impl Facts {
    pub fn is_active(&self) -> bool {
        self.queue.settings.instance(self.row.instance.partition).active
    }

    fn is_working(&self) -> bool {
        self.is_active() && self.row.owner.is_some() && self.row.paused_at.is_none()
    }

    fn end(&self) -> Option<i64> {
        self.topic_state.of(self.row.instance.partition).map(|marks| marks.end)
    }

    /// With no position in this topic, everything in it is unread.
    pub fn lag(&self) -> Option<i64> {
        let marks = self.topic_state.of(self.row.instance.partition)?;
        let same_topic = self.row.topic_id.is_none() || self.row.topic_id == self.topic_state.topic_id;
        let cursor = self.row.cursor.as_ref().filter(|_| same_topic);
        Some(cursor.map_or(marks.end - marks.start, |cursor| cursor.unfinished_below(marks.end)))
    }

    pub fn oldest_unread_at(&self) -> Option<Timestamp> {
        self.row.report.as_ref()?.oldest_unread_at
    }

    pub fn retention_left(&self) -> Option<Duration> {
        Some((self.oldest_unread_at()? + self.topic_state.retention?).since(self.now))
    }

    pub fn status(&self) -> PartitionStatus {
        let (row, causes::Explanation { state, reason, since }) = (&self.row, causes::explain(self));
        let streams = self.queue.settings.instance(row.instance.partition).schedule.is_always();
        let blocker = self.blocker.as_ref().filter(|_| self.queue.settings.mode == Mode::Sequential);
        let stuck = row.memo.stuck.filter(|_| state == PartitionState::EndpointDown);
        let last_streamed =
            if self.is_working() { Some(self.now) } else { row.paused_at.into_iter().chain(row.lease_until).min() };
        PartitionStatus {
            partition: row.instance.partition,
            instance: row.instance.to_string(),
            state,
            reason,
            since,
            blocked_by: blocker.map(|blocker| blocker.id).or(stuck.and_then(|stuck| stuck.parked)),
            node: row.owner.clone(),
            next_offset: row.cursor.as_ref().map(|cursor| cursor.next),
            end_offset: self.end(),
            lag: self.lag(),
            parked: row.parked,
            oldest_unread_at: self.oldest_unread_at(),
            retention_left_seconds: self.retention_left().map(|left| left.as_secs()),
            schedule: self.queue.settings.instance(row.instance.partition).schedule.to_string(),
            last_run_at: if streams {
                last_streamed.filter(|_| row.memo.has_run)
            } else {
                row.memo.instance.last_started_at
            },
            next_run_at: row.report.as_ref().and_then(|report| report.next_firing_at).filter(|_| self.is_working()),
        }
    }
}
