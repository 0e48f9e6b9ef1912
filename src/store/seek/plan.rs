//! Works out what a seek does to one partition's cursor, with no I/O.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::model::{Cursor, Halt, Offset};

/// Ranges of offsets: sorted, apart from each other, and none empty.
pub type Stretches = Vec<Range<Offset>>;

/// How a partition stood at one moment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// Every seek changes it. `None` if the partition had no position in this topic.
    pub generation: Option<String>,
    pub halt: Option<Halt>,
    pub finished: Stretches,
}

impl Place {
    /// `position` is the generation and the cursor.
    pub fn new(position: Option<(String, &Cursor)>, halt: Option<Halt>) -> Self {
        let finished = match (&position, halt) {
            (Some((_, cursor)), _) => Vec::from_iter(std::iter::once(0..cursor.next).chain(cursor.finished.clone())),
            // What Kafka has kept below the cut has been read.
            (None, Some(Halt::Diverged { at: Some(end) } | Halt::Truncated { end })) => Vec::from_iter(Some(0..end)),
            (None, _) => Vec::new(),
        };
        Self { generation: position.map(|(generation, _)| generation), halt, finished: joined(finished) }
    }

    /// Whether nothing has happened since `seen` but the queue's own progress, or a start that is no further than `to`.
    pub fn follows_from(&self, seen: &Self, to: Offset) -> bool {
        let has_started = seen.generation.is_none() && seen.halt.is_none() && self.next() <= to;
        self.halt == seen.halt && (self.generation == seen.generation || has_started)
    }

    /// The first offset that is not finished.
    fn next(&self) -> Offset {
        self.finished.first().filter(|first| first.start == 0).map_or(0, |first| first.end)
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Plan {
    /// `None` if the partition has gone past the place by itself, and stays as it is.
    pub cursor: Option<Cursor>,
    pub skipped: Stretches,
    pub replayed: Stretches,
    /// Finished since the operator looked, and so neither skipped nor replayed.
    pub finished_since: Stretches,
}

/// Skips nothing, and replays nothing, that a seek to `to` would not have when the partition stood as `seen`.
pub fn plan(seen: &Place, now: &Place, to: Offset) -> Plan {
    let below = Vec::from_iter(Some(0..to).filter(|range| !range.is_empty()));
    let (goes_back, skipped) = (to < seen.next(), without(&below, &now.finished));
    let replayed = if goes_back { without(&seen.finished, &below) } else { Vec::new() };
    let newly = without(&now.finished, &seen.finished);
    let finished = joined([without(&now.finished, &replayed), below.clone()].concat());
    let cursor = match finished.split_first() {
        _ if now.generation.is_none() => Cursor::at(to),
        Some((first, rest)) if first.start == 0 => Cursor { next: first.end, finished: rest.to_vec() },
        _ => Cursor { next: 0, finished },
    };
    let is_past = !goes_back && skipped.is_empty() && !newly.is_empty() && now.halt.is_none();
    let finished_since = if goes_back { newly } else { without(&newly, &[to..Offset::MAX; 1]) };
    Plan { cursor: (!is_past).then_some(cursor), skipped, replayed, finished_since }
}

fn joined(mut ranges: Vec<Range<Offset>>) -> Stretches {
    ranges.retain(|range| !range.is_empty());
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        kept.end = if touches { kept.end.max(next.end) } else { kept.end };
        touches
    });
    ranges
}

fn without(all: &[Range<Offset>], some: &[Range<Offset>]) -> Stretches {
    let mut left = Vec::new();
    for range in all {
        let (mut start, later) = (range.start, &some[some.partition_point(|cut| cut.end <= range.start)..]);
        for cut in later.iter().take_while(|cut| cut.start < range.end) {
            left.push(start..cut.start);
            start = cut.end;
        }
        left.push(start..range.end);
    }
    left.retain(|range| !range.is_empty());
    left
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn offsets(stretches: &[Range<Offset>]) -> BTreeSet<Offset> {
        stretches.iter().cloned().flatten().collect()
    }

    fn place(finished: &BTreeSet<Offset>) -> Place {
        Place {
            generation: Some("g".into()),
            halt: None,
            finished: joined(finished.iter().map(|at| *at..at + 1).collect()),
        }
    }

    #[test]
    fn a_seek_skips_no_more_and_replays_just_what_its_preview_showed_however_the_partition_went_on() {
        for seed in 0..5000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut progress = |reach| {
                let (next, density) = (rng.i64(0..reach), rng.u8(0..3));
                BTreeSet::from_iter((0..40).filter(|at| *at < next || rng.u8(0..4) < density))
            };
            let before = progress(20);
            let (after, to) = (&before | &progress(35), rng.i64(0..=40));
            let (shown, done) = (plan(&place(&before), &place(&before), to), plan(&place(&before), &place(&after), to));

            assert_eq!(done.replayed, shown.replayed, "seed {seed}");
            assert_eq!(offsets(&done.skipped), &offsets(&shown.skipped) - &after, "seed {seed}");
            let expected = &(&after | &offsets(&done.skipped)) - &offsets(&done.replayed);
            let finished = done.cursor.map_or(after.clone(), |cursor| {
                assert!(cursor.finished.first().is_none_or(|first| first.start > cursor.next), "seed {seed}");
                (0..cursor.next).chain(offsets(&cursor.finished)).collect()
            });
            assert_eq!(finished, expected, "seed {seed}");
            assert!((0..to).all(|at| finished.contains(&at)) && shown.finished_since.is_empty(), "seed {seed}");
        }
    }

    #[test]
    fn with_no_position_all_below_the_place_is_skipped_but_for_what_was_read_before_a_cut() {
        let skipped = |halt| offsets(&plan(&Place::new(None, halt), &Place::new(None, halt), 9).skipped).len();
        assert_eq!([None, Some(Halt::TopicRecreated), Some(Halt::Diverged { at: Some(6) })].map(skipped), [9, 9, 3]);
    }
}
