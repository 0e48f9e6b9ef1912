//! A partition's durable position.

use std::ops::Range;

use super::Offset;

/// Everything below `next` is finished, and so is everything in `finished`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cursor {
    pub next: Offset,
    /// Sorted, apart from each other, and above `next`.
    pub finished: Vec<Range<Offset>>,
}

impl Cursor {
    pub fn at(next: Offset) -> Self {
        Self { next, finished: Vec::new() }
    }

    /// The cursor moved forward to `offset`, still knowing what is finished beyond it.
    pub fn advanced_to(&self, offset: Offset) -> Self {
        let next = self.finished.iter().find(|range| range.contains(&offset)).map_or(offset, |range| range.end);
        Self { next, finished: self.finished.iter().filter(|range| range.start > next).cloned().collect() }
    }

    /// How many offsets below `end` are not finished.
    pub fn unfinished_below(&self, end: Offset) -> i64 {
        let finished: i64 = self.finished.iter().map(|range| (range.end.min(end) - range.start).max(0)).sum();
        (end - self.next - finished).max(0)
    }
}
