//! Counts the messages among offsets. Transactions and compaction leave offsets that hold none, and only reading shows
//! which.

use std::{
    iter::Sum,
    ops::{ControlFlow, Range},
    time::Duration,
};

use futures_util::{StreamExt as _, stream};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::topic::Topic;
use crate::model::{Offset, Partition};

/// With more offsets than this in all, none is read.
const MOST_OFFSETS: i64 = 1_000_000;
const TIME_LIMIT: Duration = Duration::from_secs(10);
const READERS: usize = 4;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Count {
    pub messages: i64,
    /// Offsets that were not read are counted as messages.
    pub is_upper_bound: bool,
}

impl Sum for Count {
    fn sum<All: Iterator<Item = Self>>(all: All) -> Self {
        all.fold(Self::default(), |sum, next| Self {
            messages: sum.messages + next.messages,
            is_upper_bound: sum.is_upper_bound || next.is_upper_bound,
        })
    }
}

/// How many of `ranges`' offsets are in `within`.
fn overlap(ranges: &[Range<Offset>], within: &Range<Offset>) -> i64 {
    ranges.iter().map(|range| (range.end.min(within.end) - range.start.max(within.start)).max(0)).sum()
}

/// Some of a partition's offsets: those of `ranges`, which are sorted and apart, that are in `log`.
pub struct Offsets {
    pub partition: Partition,
    pub ranges: Vec<Range<Offset>>,
    /// What Kafka has of the partition.
    pub log: Range<Offset>,
}

impl Offsets {
    fn hull(&self) -> Range<Offset> {
        let ends = self.ranges.first().zip(self.ranges.last());
        ends.map_or(0..0, |(first, last)| first.start.max(self.log.start)..last.end.min(self.log.end))
    }
}

impl Topic {
    /// One for each of `asked`. What cannot be read, or not in time, makes an upper bound.
    pub async fn count(&self, asked: Vec<Offsets>) -> Vec<Count> {
        let span: i64 = asked.iter().map(|offsets| overlap(&offsets.ranges, &offsets.log)).sum();
        let deadline = Instant::now() + if span <= MOST_OFFSETS { TIME_LIMIT } else { Duration::ZERO };
        stream::iter(asked).map(|offsets| self.count_one(offsets, deadline)).buffered(READERS).collect().await
    }

    async fn count_one(&self, offsets: Offsets, deadline: Instant) -> Count {
        let (mut unread, mut found, Offsets { partition, ranges, .. }) = (offsets.hull(), 0, offsets);
        let read = self.scan((partition, &mut unread), deadline, |record| {
            let range = ranges.get(ranges.partition_point(|range| range.end <= record.offset));
            found += i64::from(range.is_some_and(|range| range.contains(&record.offset)));
            ControlFlow::Continue(())
        });
        if let Err(error) = read.await {
            tracing::debug!(topic = self.name(), partition, "cannot count the messages: {error}");
        }
        let uncounted = overlap(&ranges, &unread);
        Count { messages: found + uncounted, is_upper_bound: uncounted > 0 }
    }
}
