//! A place in a topic as an operator names it, and the offsets that it stands for.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Error, Result, Session};
use crate::{
    config::Queue,
    kafka::Watermarks,
    model::{Offset, Partition, Timestamp},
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
pub(super) enum Spelling {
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
}
