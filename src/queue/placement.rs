//! Where each partition starts when it has no cursor: at the group's commit, else at `start`.

use crate::{config::Start, model::Partition, node::Node, queue::Queue, queue::topic_monitor::TopicState};

pub async fn place(node: &Node, queue: &Queue, topic_state: &TopicState) -> anyhow::Result<()> {
    let partitions: Vec<Partition> = (0..topic_state.partitions()).collect();
    let first_partitions = node.store.first_partitions(queue.name()).await?;
    let commits = queue.topic.committed(&partitions).await?;
    let by_time = match queue.settings.start {
        Start::Time(time) if first_partitions.is_none() => queue.topic.offsets_at(&partitions, time).await?,
        _ => Vec::new(),
    };
    let start = |(index, (marks, commit)): (usize, (&crate::kafka::Watermarks, Option<crate::kafka::Commit>))| {
        match (commit, &queue.settings.start) {
            (Some(commit), _) => commit.offset,
            // Everything in an added partition came after the queue's start, so what is gone from it counts as lost.
            (None, _) if first_partitions.is_some() => 0,
            (None, Start::Earliest) => marks.start,
            (None, Start::Latest) => marks.end,
            (None, Start::Time(_)) => by_time[index],
            (None, Start::Offsets(offsets)) => offsets.get(&partitions[index]).copied().unwrap_or(marks.start),
        }
    };
    let starts: Vec<_> = topic_state.watermarks.iter().zip(commits).enumerate().map(start).collect();
    Ok(node.store.place(queue.name(), topic_state.topic_id.as_deref(), &starts).await?)
}
