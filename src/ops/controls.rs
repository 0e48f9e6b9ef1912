//! Pausing, resuming and running queues, and setting a stuck message aside.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Error, Result, Session, partitions_among};
use crate::{
    auth::Permission::Operate,
    config::Queue,
    model::{Offset, ParkedId, Partition, QueueStatus},
    store::PartitionRow,
};

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ControlRequest {
    /// Only this partition.
    #[schema(value_type = Option<i32>, minimum = 0)]
    pub partition: Option<Partition>,
    pub note: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct HeldNext {
    #[schema(value_type = i32)]
    pub partition: Partition,
    #[schema(value_type = i64)]
    pub offset: Offset,
    /// Set if it is on hold already. Otherwise it will be as soon as any try under way has ended.
    pub id: Option<ParkedId>,
}

fn subject(queue: &Queue, partition: Option<Partition>) -> String {
    partition.map_or_else(|| format!("queue {}", queue.name), |number| queue.name.instance(number).to_string())
}

/// Those of `rows` whose instances are active; there is at least one.
fn active(queue: &Queue, partition: Option<Partition>, mut rows: Vec<PartitionRow>) -> Result<Vec<PartitionRow>> {
    let subject = subject(queue, partition);
    if !partition.map_or(queue.any_active(), |partition| queue.instance(partition).active) {
        return Err(Error::Conflict(format!(
            "{subject} is inactive; set active = true in the configuration and reload"
        )));
    }
    rows.retain(|row| queue.instance(row.instance.partition).active);
    if rows.is_empty() {
        return Err(Error::advising(
            format!("{subject} has not started reading its topic; its status says why"),
            Some("siding status".into()),
        ));
    }
    Ok(rows)
}

impl Session {
    /// The stored partitions that a request is about. Kafka is asked only about one that the store does not know.
    async fn partition_rows(&self, queue: &Queue, partition: Option<Partition>) -> Result<Vec<PartitionRow>> {
        let mut rows = self.parts.store.partitions(Some(&queue.name)).await?;
        rows.retain(|row| partition.is_none_or(|one| one == row.instance.partition));
        if rows.is_empty() && partition.is_some() {
            partitions_among(queue, self.parts.topic(queue).describe().await?.partitions, partition)?;
        }
        Ok(rows)
    }

    pub async fn set_paused(&self, name: &str, paused: bool, request: ControlRequest) -> Result<QueueStatus> {
        let queue = self.queue(Operate, name)?;
        self.partition_rows(queue, request.partition).await?;
        self.parts.store.set_paused(&queue.name, request.partition, paused, &self.actor(request.note)?).await?;
        self.queue_status(name).await
    }

    pub async fn run(&self, name: &str, ControlRequest { partition, note }: ControlRequest) -> Result<QueueStatus> {
        let queue = self.queue(Operate, name)?;
        let rows = active(queue, partition, self.partition_rows(queue, partition).await?)?;
        if rows.iter().all(|row| row.paused_at.is_some()) {
            let subject = subject(queue, partition);
            return Err(Error::advising(
                format!("{subject} is paused; resume it first"),
                Some(format!("siding queue resume {name}")),
            ));
        }
        self.parts.store.request_run(&queue.name, partition, &self.actor(note)?).await?;
        self.queue_status(name).await
    }

    pub async fn hold_next(&self, name: &str, ControlRequest { partition, note }: ControlRequest) -> Result<HeldNext> {
        let queue = self.queue(Operate, name)?;
        let rows = active(queue, partition, self.partition_rows(queue, partition).await?)?;
        let stuck: Vec<_> = rows.iter().filter(|row| row.memo.stuck.is_some()).collect();
        let row = match (&rows[..], &stuck[..]) {
            ([only], _) | (_, &[only]) => only,
            (_, []) => {
                return Err(Error::Conflict(format!(
                    "queue {name} has {} partitions and no message is stuck in any; name the partition (--partition)",
                    rows.len()
                )));
            }
            (_, several) => {
                let numbers: Vec<_> = several.iter().map(|row| row.instance.partition.to_string()).collect();
                return Err(Error::Conflict(format!(
                    "queue {name} has a stuck message in each of partitions {}; name the partition (--partition)",
                    numbers.join(", ")
                )));
            }
        };
        let (instance, partition) = (&row.instance, row.instance.partition);
        let end = match row.memo.stuck {
            Some(_) => None,
            None => self.parts.topic(queue).ends(&[partition]).await?.pop(),
        };
        let nothing = || Error::Conflict(format!("{instance} has nothing to hold: no message is stuck or unread"));
        let held = self.parts.store.hold_next(instance, end, &self.actor(note)?).await?.ok_or_else(nothing)?;
        Ok(HeldNext { partition, offset: held.offset, id: held.held })
    }
}
