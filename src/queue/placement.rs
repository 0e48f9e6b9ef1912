//! Where each partition starts when it has no cursor: at the group's commit, else at `start`.

use std::collections::BTreeSet;

use super::{state::Queue, topic_state::TopicState};
use crate::{
    config::{self, Start},
    kafka::{self, Commit, Topic, Watermarks},
    model::{Offset, Partition},
    store::{self, Placement, Store},
};

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub enum Error {
    Kafka(#[from] kafka::Error),
    Store(#[from] store::Error),
}

/// Why a partition starts where it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StartReason {
    Commit,
    /// It was added after the queue's first start.
    Added,
    Start,
    /// `start` has offsets, and none for this partition.
    Omitted,
}

/// One for each of `partitions`, which have no position. `start` has a group's offsets in place of its name.
pub async fn first_offsets(
    topic: &Topic,
    start: &Start,
    first_partitions: Option<Partition>,
    (partitions, watermarks, commits): (&[Partition], &[Watermarks], &[Option<Commit>]),
) -> kafka::Result<Vec<(Offset, StartReason)>> {
    let by_time = if let Start::Time(time) = start { topic.offsets_at(partitions, *time).await? } else { Vec::new() };
    let first = |(index, partition): (usize, &Partition)| match (&commits[index], start) {
        (Some(commit), _) => (commit.offset, StartReason::Commit),
        // Everything in an added partition came after the queue's start, so what is gone from it counts as lost.
        (None, _) if first_partitions.is_some_and(|count| *partition >= count) => (0, StartReason::Added),
        (None, Start::Earliest | Start::Group(_)) => (watermarks[index].start, StartReason::Start),
        (None, Start::Latest) => (watermarks[index].end, StartReason::Start),
        (None, Start::Time(_)) => (by_time[index], StartReason::Start),
        (None, Start::Offsets(offsets)) => match offsets.get(partition) {
            Some(offset) => (*offset, StartReason::Start),
            None => (watermarks[index].start, StartReason::Omitted),
        },
    };
    Ok(partitions.iter().enumerate().map(first).collect())
}

/// Gives the partitions that now have a position. One whose leader is away gets its own later, and delays no other.
pub async fn place(store: &Store, queue: &Queue, state: &TopicState) -> Result<BTreeSet<Partition>, Error> {
    let (first_partitions, stored) = store.placed(queue.name()).await?;
    let complete = stored.into_iter().filter(|(_, has_id)| *has_id || state.topic_id.is_none());
    let mut placed: BTreeSet<_> = complete.map(|(partition, _)| partition).collect();
    let unplaced = (0..state.partitions()).filter(|partition| !placed.contains(partition));
    let (partitions, watermarks): (Vec<_>, Vec<_>) =
        unplaced.filter_map(|partition| Some((partition, state.watermarks(partition)?))).unzip();
    let (name, config::Queue { start, has_start, .. }) = (queue.name(), &*queue.settings);
    let warn = |start: &Start, positioned| {
        start.doubts(state.partitions(), &positioned).iter().for_each(|doubt| tracing::warn!(queue = %name, "{doubt}"))
    };
    if partitions.is_empty() {
        if *has_start && store.first_start(name).await?.is_some_and(|first| first != start.to_string()) {
            warn(start, placed.clone());
        }
        return Ok(placed);
    }
    let commits = queue.topic.committed(&partitions).await?;
    // A partition that is added later starts at its beginning, so the other group need not last.
    let is_first = |partition: &Partition| first_partitions.is_none_or(|count| *partition < count);
    let needs_start =
        partitions.iter().zip(&commits).any(|(partition, commit)| commit.is_none() && is_first(partition));
    let resolved = match start {
        Start::Group(group) if needs_start => {
            Start::Offsets(queue.topic.offsets_of_group(group, state.partitions()).await?)
        }
        other => other.clone(),
    };
    if first_partitions.is_none() {
        let committed = partitions.iter().zip(&commits).filter(|(_, commit)| commit.is_some());
        let committed: BTreeSet<_> = committed.map(|(partition, _)| *partition).collect();
        store.set_first_start(name, committed.is_empty().then(|| start.to_string())).await?;
        if *has_start {
            warn(&resolved, committed);
        }
    }
    let offsets =
        first_offsets(&queue.topic, &resolved, first_partitions, (&partitions, &watermarks, &commits)).await?;
    let starts = Vec::from_iter(partitions.iter().copied().zip(offsets.into_iter().map(|(offset, _)| offset)));
    let topic =
        Placement { fingerprint: &queue.fingerprint, id: state.topic_id.as_deref(), partitions: state.partitions() };
    if store.place(queue.name(), &topic, &starts).await? {
        placed.extend(partitions);
    }
    Ok(placed)
}
