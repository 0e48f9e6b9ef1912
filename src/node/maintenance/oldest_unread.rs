//! Finds the age of the backlog of a partition whose owner cannot take in its next record, as while the schema registry
//! is away. Kafka's retention runs on meanwhile.

use std::{sync::Arc, time::Duration};

use crate::{
    health,
    model::{Condition, Offset},
    node::shared::Shared,
    queue::Queue,
    store::PartitionRow,
    tasks,
};

const LOOK_EVERY: Duration = Duration::from_secs(2);

pub async fn find(shared: Arc<Shared>) {
    loop {
        tasks::tick(LOOK_EVERY).await;
        let (rows, parts) = (shared.surveyed.borrow().clone(), shared.parts());
        for (name, queue) in &parts.queues {
            for row in health::rows_of(&rows, name) {
                look_at(queue, row).await;
            }
        }
    }
}

/// The offsets that are unread, if the owner does not know how old they are.
fn undated(queue: &Queue, row: &PartitionRow) -> Option<std::ops::Range<Offset>> {
    let report = row.report.as_ref().filter(|report| report.oldest_unread_at.is_none() && !queue.has_moved())?;
    let is_stopped = matches!(report.condition, Condition::Unreadable(_) | Condition::Halted);
    health::unread(&queue.topic_state(), row).filter(|unread| is_stopped && !unread.is_empty())
}

async fn look_at(queue: &Queue, row: &PartitionRow) {
    let (partition, Some(unread)) = (row.instance.partition, undated(queue, row)) else { return };
    let start = unread.start;
    if queue.oldest_unread.lock().get(&partition).is_some_and(|(known, _)| *known == start) {
        return;
    }
    match queue.topic.browse(&mut [(partition, unread)].into(), 1).await {
        Ok(records) => {
            let time = records.first().and_then(|(_, record)| record.timestamp);
            queue.oldest_unread.lock().insert(partition, (start, time));
        }
        Err(error) => tracing::debug!(instance = %row.instance, "cannot read the oldest unread record: {error}"),
    }
}
