//! Everything that is known of a partition, from the store and from what Kafka last told this node.

use std::{collections::BTreeMap, ops::Range, sync::Arc, time::Duration};

use crate::{
    model::{Condition, EndpointName, Evidence, Halt, Mode, Offset, Timestamp},
    parts::Parts,
    queue::{Fault, InGroup, Queue, TopicState},
    store::{self, BlockingMessage, Outage, PartitionRow},
};

pub struct Facts {
    pub queue: Arc<Queue>,
    pub topic: Arc<TopicState>,
    pub in_group: Arc<InGroup>,
    pub row: PartitionRow,
    pub blocker: Option<BlockingMessage>,
    pub outage: Option<Outage>,
    /// Read only if some partition waits for an end point.
    pub evidence: Arc<BTreeMap<EndpointName, Evidence>>,
    /// A partition that has just appeared could not have had an owner before this.
    pub expected_since: Timestamp,
    pub now: Timestamp,
}

/// For each of `queues`, its partitions. One whose topic was never seen has a partition 0 to show the error on.
/// `rows` are in order.
pub async fn gather(parts: &Parts, queues: &[Arc<Queue>], rows: &[PartitionRow]) -> store::Result<Vec<Vec<Facts>>> {
    let (outage, now, mut all) = (parts.store.outage(), Timestamp::now(), Vec::new());
    let mut conditions = rows.iter().filter_map(|row| Some(&row.report.as_ref()?.condition));
    let is_any_down = conditions.any(|condition| matches!(condition, Condition::EndpointDown(_)));
    let evidence = Arc::new(if is_any_down { parts.store.evidence().await? } else { BTreeMap::new() });
    for queue in queues {
        // What this node knows of its own topic says nothing of the one that the store's positions are in.
        let topic = if queue.has_moved() { Arc::default() } else { queue.topic_state() };
        let mut rows = rows_of(rows, queue.name()).to_vec();
        let known: Vec<_> = rows.iter().map(|row| row.instance.partition).collect();
        let unknown = (0..topic.partitions().max(1)).filter(|partition| known.binary_search(partition).is_err());
        rows.extend(unknown.map(|partition| PartitionRow::unplaced(queue.name().instance(partition))));
        rows.sort_by_key(|row| row.instance.partition);
        // A recreated topic may have fewer partitions than the store remembers.
        rows.retain(|row| !topic.is_sound() || row.instance.partition < topic.partitions() || row.parked.total() > 0);
        let (in_group, expected_since) =
            (Arc::new(queue.in_group.lock().clone()), parts.started_at.max(topic.steady_since));
        let facts = |row| {
            let (queue, topic, in_group, outage) = (queue.clone(), topic.clone(), in_group.clone(), outage.clone());
            Facts {
                queue,
                topic,
                in_group,
                row,
                blocker: None,
                outage,
                evidence: evidence.clone(),
                expected_since,
                now,
            }
        };
        all.push(Vec::from_iter(rows.into_iter().map(facts)));
    }
    for mode in [Mode::Continuous, Mode::Sequential] {
        let is_stopped = |facts: &&mut Facts| {
            let parked = facts.row.parked;
            facts.queue.settings.mode == mode && (parked.hold > 0 || (mode == Mode::Sequential && parked.retry > 0))
        };
        let stopped: Vec<_> = all.iter_mut().flatten().filter(is_stopped).collect();
        let instances: Vec<_> = stopped.iter().map(|facts| &facts.row.instance).collect();
        let blockers = parts.store.blockers(&instances, mode).await?;
        stopped.into_iter().zip(blockers).for_each(|(facts, blocker)| facts.blocker = blocker);
    }
    Ok(all)
}

/// Those of one queue or source, among `rows` that are in order.
pub fn rows_of<'a>(rows: &'a [PartitionRow], name: &str) -> &'a [PartitionRow] {
    let rest = &rows[rows.partition_point(|row| *row.instance.queue < *name)..];
    &rest[..rest.partition_point(|row| *row.instance.queue == *name)]
}

/// From the first offset that is unfinished and still in Kafka, to the partition's end. `None` while Kafka does not say.
pub fn unread(topic: &TopicState, row: &PartitionRow) -> Option<Range<Offset>> {
    let marks = topic.watermarks(row.instance.partition)?;
    let cursor = row.cursor.as_ref().filter(|_| !topic.is_other_topic_than(row.topic_id.as_ref()));
    let next = cursor.map_or(marks.start, |cursor| cursor.next);
    let next = if let Some(Halt::Diverged { at: Some(at) }) = row.memo.halt { next.min(at) } else { next };
    Some(next.max(marks.start)..marks.end)
}

impl Facts {
    pub fn is_active(&self) -> bool {
        self.queue.settings.instance(self.row.instance.partition).active
    }

    pub fn is_working(&self) -> bool {
        self.is_active() && self.row.owner.is_some() && self.row.paused_at.is_none()
    }

    /// This node's own faults do not stop such a partition.
    pub fn is_elsewhere(&self) -> bool {
        self.row.owner.is_some() && !self.row.is_ours
    }

    /// Why this node cannot read the partition, or join its group.
    pub fn kafka_fault(&self) -> Option<&Fault> {
        self.topic.fault_of(self.row.instance.partition).or(self
            .in_group
            .fault
            .as_ref()
            .filter(|_| self.row.owner.is_none()))
    }

    pub fn end(&self) -> Option<Offset> {
        self.topic.watermarks(self.row.instance.partition).map(|marks| marks.end)
    }

    /// With no position in this topic, everything in it is unread.
    pub fn lag(&self) -> Option<i64> {
        let marks = self.topic.watermarks(self.row.instance.partition)?;
        let same_topic = self.row.topic_id.is_none() || self.row.topic_id == self.topic.topic_id;
        let cursor = self.row.cursor.as_ref().filter(|_| same_topic);
        if let Some(Halt::Diverged { at }) = self.row.memo.halt {
            return Some((marks.end - at?.max(marks.start)).max(0));
        }
        Some(cursor.map_or(marks.end - marks.start, |cursor| cursor.unfinished_below(marks.end)))
    }

    pub fn oldest_unread_at(&self) -> Option<Timestamp> {
        self.row.report.as_ref()?.oldest_unread_at.or_else(|| {
            let (start, time) = *self.queue.oldest_unread.lock().get(&self.row.instance.partition)?;
            time.filter(|_| unread(&self.topic, &self.row).is_some_and(|unread| unread.start == start))
        })
    }

    pub fn retention_left(&self) -> Option<Duration> {
        Some((self.oldest_unread_at()? + self.topic.retention?).since(self.now))
    }
}
