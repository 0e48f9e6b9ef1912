//! Before a reader opens, Kafka is asked whether the cursor still means what it did: the same topic, the offset still
//! there, and no other store at work in the group.

use std::sync::Arc;

use crate::{
    kafka::{self, Commit},
    model::{Halt, Offset, Partition},
    queue::state::Queue,
};

/// What is to be checked.
pub struct Opening {
    pub queue: Arc<Queue>,
    pub partition: Partition,
    pub position: Offset,
    pub topic_id: Option<String>,
    /// Until the group's commit has been looked at: the store's id, and the commit that a seek accepted.
    pub unchecked: Option<(String, Option<String>)>,
    /// The last reader was told that Kafka does not have its offset.
    pub out_of_range: bool,
}

pub enum Verdict {
    Sound {
        /// Kafka has nothing below this offset.
        start: Offset,
        end: Offset,
        /// What a consumer that is not a Siding has committed.
        foreign_commit: Option<Offset>,
    },
    Halt(Halt),
}

impl Opening {
    pub async fn check(self) -> kafka::Result<Verdict> {
        let Self { queue, partition, position, topic_id, unchecked, out_of_range } = self;
        let topic = queue.described_afresh().await?;
        if topic.log(partition).is_none() || topic.is_other_topic_than(topic_id.as_ref()) {
            return Ok(Verdict::Halt(Halt::TopicRecreated));
        }
        let mut foreign_commit = None;
        if let Some((own_store, accepted)) = unchecked {
            match queue.commit_of(partition).await?.filter(|commit| Some(commit.mark()) != accepted) {
                Some(Commit { offset, store: Some(store) }) if store != own_store => {
                    return Ok(Verdict::Halt(Halt::OtherStore { committed: offset }));
                }
                Some(Commit { offset, store: None }) => foreign_commit = Some(offset),
                _ => {}
            }
        }
        let marks = match queue.topic_state().watermarks(partition).filter(|_| !out_of_range) {
            Some(marks) => marks,
            None => queue.watermarks_of(partition).await?,
        };
        Ok(if out_of_range && marks.end < position {
            Verdict::Halt(Halt::Truncated { end: marks.end })
        } else {
            Verdict::Sound { start: marks.start, end: marks.end, foreign_commit }
        })
    }
}
