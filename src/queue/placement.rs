//! Where each partition starts when it has no cursor: at the group's commit, else at `start`.

use std::collections::BTreeSet;

use super::{state::Queue, topic_state::TopicState};
use crate::{
    config::{self, Start},
    kafka,
    model::Partition,
    store::{self, Placement, Store},
};

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub enum Error {
    Kafka(#[from] kafka::Error),
    Store(#[from] store::Error),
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
    let by_time = match queue.settings.start {
        Start::Time(time) => queue.topic.offsets_at(&partitions, time).await?,
        _ => Vec::new(),
    };
    let start = |(index, partition): (usize, &Partition)| {
        let start = match (&commits[index], &resolved) {
            (Some(commit), _) => commit.offset,
            // Everything in an added partition came after the queue's start, so what is gone from it counts as lost.
            (None, _) if !is_first(partition) => 0,
            (None, Start::Earliest | Start::Group(_)) => watermarks[index].start,
            (None, Start::Latest) => watermarks[index].end,
            (None, Start::Time(_)) => by_time[index],
            (None, Start::Offsets(offsets)) => offsets.get(partition).copied().unwrap_or(watermarks[index].start),
        };
        (*partition, start)
    };
    let starts: Vec<_> = partitions.iter().enumerate().map(start).collect();
    let topic =
        Placement { fingerprint: &queue.fingerprint, id: state.topic_id.as_deref(), partitions: state.partitions() };
    if store.place(queue.name(), &topic, &starts).await? {
        placed.extend(partitions);
    }
    Ok(placed)
}
