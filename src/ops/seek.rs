//! Moves a queue's position.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Error, Result, Session, partitions_among};
use crate::{
    auth::Permission::Operate,
    config::Queue,
    kafka::Watermarks,
    model::{Offset, Partition, Timestamp},
    store::{Seek, SeekRefusal, Sought},
};

/// A place in a topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Spelling", into = "String")]
pub enum Position {
    Offset(Offset),
    Time(Timestamp),
    Earliest,
    Latest,
    /// What the consumer group has committed.
    Committed,
}

impl FromStr for Position {
    type Err = String;
    fn from_str(text: &str) -> std::result::Result<Self, String> {
        match &*text.to_ascii_lowercase() {
            "earliest" => Ok(Self::Earliest),
            "latest" => Ok(Self::Latest),
            "committed" => Ok(Self::Committed),
            _ => text.parse().map(Self::Offset).or_else(|_| text.parse().map(Self::Time)).map_err(|_| {
                format!("{text:?} is not an offset, a time such as 2030-01-31T08:00:00Z, earliest, latest or committed")
            }),
        }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Offset(offset) => offset.fmt(f),
            Self::Time(time) => time.fmt(f),
            Self::Earliest => f.write_str("earliest"),
            Self::Latest => f.write_str("latest"),
            Self::Committed => f.write_str("committed"),
        }
    }
}

impl From<Position> for String {
    fn from(position: Position) -> Self {
        position.to_string()
    }
}

/// An offset, an RFC 3339 time, `earliest`, `latest` or `committed`.
#[derive(Deserialize, ToSchema)]
#[serde(untagged, expecting = "an offset, a time, \"earliest\", \"latest\" or \"committed\"")]
#[schema(as = Position, examples("earliest"))]
enum Spelling {
    Offset(i64),
    Text(String),
}

impl TryFrom<Spelling> for Position {
    type Error = String;
    fn try_from(spelling: Spelling) -> std::result::Result<Self, String> {
        match spelling {
            Spelling::Offset(offset) => Ok(Self::Offset(offset)),
            Spelling::Text(text) => text.parse(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SeekRequest {
    #[schema(value_type = Spelling)]
    pub to: Position,
    /// Only this partition. An offset needs one, unless the topic has no other.
    #[schema(value_type = Option<i32>, minimum = 0)]
    pub partition: Option<Partition>,
    /// Count, and change nothing.
    #[serde(default)]
    pub dry_run: bool,
    pub note: Option<String>,
}

/// Counts are of offsets, so the gaps left by compaction and transactions count too.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SeekResult {
    /// Never to be delivered.
    pub skipped: i64,
    /// To be delivered again.
    pub replayed: i64,
    pub partitions: Vec<PartitionSeek>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct PartitionSeek {
    pub partition: i32,
    /// Null if it had no position in this topic.
    pub from: Option<i64>,
    pub to: i64,
    pub skipped: i64,
    pub replayed: i64,
}

impl Session {
    /// The offset that `position` stands for in each partition. It may lie outside the watermarks.
    pub(super) async fn offsets_of(
        &self,
        queue: &Queue,
        position: Position,
        partitions: &[Partition],
        watermarks: &[Watermarks],
    ) -> Result<Vec<Offset>> {
        let topic = self.parts.topic(queue);
        match position {
            Position::Offset(offset) if partitions.len() == 1 => Ok(vec![offset]),
            Position::Offset(_) => Err(Error::Invalid(format!(
                "queue {} has {} partitions, each with its own offsets; name the partition (--partition)",
                queue.name,
                partitions.len()
            ))),
            Position::Time(time) => Ok(topic.offsets_at(partitions, time).await?),
            Position::Earliest => Ok(watermarks.iter().map(|marks| marks.start).collect()),
            Position::Latest => Ok(watermarks.iter().map(|marks| marks.end).collect()),
            Position::Committed => {
                let offset = |(commit, partition): (Option<crate::kafka::Commit>, &Partition)| {
                    commit.map(|commit| commit.offset).ok_or_else(|| {
                        Error::Conflict(format!(
                            "group {} has committed nothing for partition {partition}; choose another position",
                            queue.group_id
                        ))
                    })
                };
                topic.committed(partitions).await?.into_iter().zip(partitions).map(offset).collect()
            }
        }
    }

    pub async fn seek(&self, name: &str, request: SeekRequest) -> Result<SeekResult> {
        let (queue, actor) = (self.queue(Operate, name)?, self.actor(request.note)?);
        if self.parts.queue(queue).has_moved() {
            return Err(Error::Conflict(format!("another node has given queue {name} another topic; ask that node")));
        }
        let topic = self.parts.topic(queue);
        let description = topic.describe().await?;
        let partitions = partitions_among(queue, description.partitions, request.partition)?;
        let watermarks = topic.watermarks(&partitions).await?;
        let offsets = self.offsets_of(queue, request.to, &partitions, &watermarks).await?;
        // Asked again, because the offset for a time may belong to a record that has only just arrived.
        let ends = topic.ends(&partitions).await?;
        let mut seeks = Vec::new();
        for (index, commit) in topic.committed(&partitions).await?.into_iter().enumerate() {
            let (partition, to, start, end) = (partitions[index], offsets[index], watermarks[index].start, ends[index]);
            if !(start..=end).contains(&to) {
                let instance = queue.name.instance(partition);
                return Err(Error::Conflict(format!(
                    "offset {to} is outside {instance}; choose from {start} (earliest) to {end} (latest)"
                )));
            }
            seeks.push(Seek { partition, to, topic_id: description.id.clone(), commit: commit.map(|it| it.mark()) });
        }
        let refused = |SeekRefusal { partition, parked, offset }| {
            Error::Conflict(format!(
                "going back would read parked message {parked} (offset {offset} of {}) a second time; deliver or delete \
                 the open messages in that stretch first, or seek to {}",
                queue.name.instance(partition),
                offset + 1
            ))
        };
        let moves = self.parts.store.seek(&queue.name, &seeks, request.dry_run, &actor).await?.map_err(refused)?;
        let shown = |Sought { partition, from, to, skipped, replayed }| PartitionSeek {
            partition,
            from,
            to,
            skipped,
            replayed,
        };
        Ok(SeekResult {
            skipped: moves.iter().map(|sought| sought.skipped).sum(),
            replayed: moves.iter().map(|sought| sought.replayed).sum(),
            partitions: moves.into_iter().map(shown).collect(),
        })
    }
}
