//! Tracks which offsets are unfinished. The cursor it gives never passes one.
//!
//! Offsets have gaps, so only those seen are tracked: whatever lies between two records counts as finished.

use std::{collections::BTreeMap, ops::Range};

use crate::model::{Cursor, Offset};

#[derive(Debug)]
pub struct Offsets {
    /// Runs of unfinished offsets, as start and end.
    open: BTreeMap<Offset, Offset>,
    /// Where reading stands, and what an earlier owner finished beyond that.
    unread: Cursor,
}

impl Offsets {
    pub fn new(cursor: Cursor) -> Self {
        Self { open: BTreeMap::new(), unread: cursor }
    }

    /// The next offset to read.
    pub fn position(&self) -> Offset {
        self.unread.next
    }

    /// The lowest unfinished offset.
    pub fn lowest(&self) -> Offset {
        self.open.first_key_value().map_or(self.position(), |(start, _)| *start)
    }

    /// Notes a record. False if it was seen or finished before.
    pub fn admit(&mut self, offset: Offset) -> bool {
        self.pass_to(offset);
        if offset != self.position() {
            return false;
        }
        match self.open.last_entry() {
            Some(mut last) if *last.get() == offset => *last.get_mut() += 1,
            _ => drop(self.open.insert(offset, offset + 1)),
        }
        self.pass_to(offset + 1);
        true
    }

    /// Notes that there is nothing more to read below `offset`.
    pub fn pass_to(&mut self, offset: Offset) {
        if offset <= self.position() {
        } else if self.unread.finished.first().is_none_or(|range| offset < range.start) {
            self.unread.next = offset;
        } else {
            self.unread = self.unread.advanced_to(offset);
        }
    }

    pub fn finish(&mut self, offset: Offset) {
        let Some(run) = self.run_holding(offset) else { return };
        self.open.remove(&run.start);
        self.open.extend([(run.start, offset), (offset + 1, run.end)].into_iter().filter(|(start, end)| start < end));
    }

    pub fn is_finished(&self, offset: Offset) -> bool {
        if offset < self.position() {
            self.run_holding(offset).is_none()
        } else {
            self.unread.finished.iter().any(|range| range.contains(&offset))
        }
    }

    fn run_holding(&self, offset: Offset) -> Option<Range<Offset>> {
        self.open.range(..=offset).next_back().map(|(start, end)| *start..*end).filter(|run| run.contains(&offset))
    }

    /// The stretches below `end` that have been neither read nor finished.
    pub fn unread_below(&self, end: Offset) -> Vec<Range<Offset>> {
        let starts = std::iter::once(self.position()).chain(self.unread.finished.iter().map(|range| range.end));
        let ends = self.unread.finished.iter().map(|range| range.start.min(end)).chain([end]);
        starts.zip(ends).map(|(start, end)| start..end).filter(|range| !range.is_empty()).collect()
    }

    pub fn cursor(&self) -> Cursor {
        let ends = self.open.keys().skip(1).copied().chain([self.position()]);
        let between = self.open.values().zip(ends).map(|(start, end)| *start..end).filter(|range| !range.is_empty());
        Cursor { next: self.lowest(), finished: between.chain(self.unread.finished.iter().cloned()).collect() }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn after_any_restart_exactly_the_unfinished_records_are_admitted_again() {
        for seed in 0..500 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let log: Vec<Offset> = (0..80).filter(|_| rng.u8(..4) > 0).collect();
            let (mut finished, mut cursor) = (BTreeSet::new(), Cursor::at(0));
            for _ in 0..6 {
                let mut offsets = Offsets::new(cursor.clone());
                let mut open = Vec::new();
                for offset in log.iter().filter(|offset| **offset >= cursor.next).take(rng.usize(..60)) {
                    let admitted = offsets.admit(*offset);
                    assert_eq!(admitted, !finished.contains(offset), "seed {seed}, offset {offset}");
                    open.extend(admitted.then_some(*offset));
                    if !open.is_empty() && rng.bool() {
                        let offset = open.swap_remove(rng.usize(..open.len()));
                        offsets.finish(offset);
                        finished.insert(offset);
                    }
                }
                assert!(
                    log.iter().all(|offset| offsets.is_finished(*offset) == finished.contains(offset)),
                    "seed {seed}"
                );
                cursor = offsets.cursor();
                assert!(cursor.finished.windows(2).all(|pair| pair[0].end < pair[1].start), "seed {seed}");
            }
        }
    }

    #[test]
    fn what_vanishes_leaves_out_what_was_finished() {
        let offsets = Offsets::new(Cursor { next: 3, finished: vec![5..7, 9..20] });
        assert_eq!(offsets.unread_below(12), [3..5, 7..9]);
    }
}
