//! A map whose keys are offsets, which come in rising order and leave in about that order. Neighbours lie next to each
//! other in memory, and most are found with no search.

use std::collections::VecDeque;

use super::Offset;

/// So few places are never worth tidying.
const SLACK: usize = 16;

#[derive(Debug)]
pub struct OffsetMap<T> {
    /// Sorted. A value that is removed leaves its place empty for a while; the first place is never empty.
    places: VecDeque<(Offset, Option<T>)>,
    len: usize,
}

impl<T> Default for OffsetMap<T> {
    fn default() -> Self {
        Self { places: VecDeque::new(), len: 0 }
    }
}

impl<T> OffsetMap<T> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn first(&self) -> Option<&T> {
        self.places.front()?.1.as_ref()
    }

    /// Where the offset is, or else where it belongs.
    fn find(&self, offset: Offset) -> Result<usize, usize> {
        let Some((last, _)) = self.places.back().filter(|(last, _)| offset <= *last) else {
            return Err(self.places.len());
        };
        let without_gaps = usize::try_from(last.abs_diff(offset)).ok();
        match without_gaps.and_then(|later| (self.places.len() - 1).checked_sub(later)) {
            Some(at) if self.places[at].0 == offset => Ok(at),
            _ => self.places.binary_search_by_key(&offset, |(own, _)| *own),
        }
    }

    pub fn get(&self, offset: Offset) -> Option<&T> {
        self.places[self.find(offset).ok()?].1.as_ref()
    }

    pub fn get_mut(&mut self, offset: Offset) -> Option<&mut T> {
        let at = self.find(offset).ok()?;
        self.places[at].1.as_mut()
    }

    pub fn insert(&mut self, offset: Offset, value: T) {
        match self.find(offset) {
            Ok(at) => self.len -= usize::from(self.places[at].1.replace(value).is_some()),
            Err(at) => self.places.insert(at, (offset, Some(value))),
        }
        self.len += 1;
    }

    pub fn remove(&mut self, offset: Offset) -> Option<T> {
        let at = self.find(offset).ok()?;
        let value = self.places[at].1.take()?;
        self.len -= 1;
        while self.places.front().is_some_and(|(_, value)| value.is_none()) {
            self.places.pop_front();
        }
        // An old value that stays must not keep the places of all that came and went after it.
        if self.places.len() > 2 * self.len + SLACK {
            self.places.retain(|(_, value)| value.is_some());
        }
        if self.places.capacity() > 4 * self.places.len() + SLACK {
            self.places.shrink_to(2 * self.places.len());
        }
        Some(value)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn it_answers_as_a_tree_does_in_memory_that_follows_its_length() {
        for seed in 0..20 {
            let (mut rng, mut next) = (fastrand::Rng::with_seed(seed), 0);
            let (mut map, mut tree) = (OffsetMap::default(), BTreeMap::new());
            for step in 0..5000 {
                let near = next - rng.i64(-2..60);
                match rng.u8(..10) {
                    0..3 if step < 4000 => {
                        next += if rng.u8(..20) == 0 { rng.i64(2..9) } else { 1 };
                        map.insert(next, step);
                        tree.insert(next, step);
                    }
                    3 => {
                        map.insert(near, step);
                        tree.insert(near, step);
                    }
                    4 => {
                        let any = tree.keys().nth(rng.usize(..=tree.len())).copied().unwrap_or(Offset::MIN);
                        assert_eq!(map.remove(any), tree.remove(&any), "seed {seed}");
                    }
                    _ => assert_eq!(map.remove(near), tree.remove(&near), "seed {seed}"),
                }
                let asked = rng.i64(-5..next + 5);
                assert_eq!(map.get(asked), tree.get(&asked), "seed {seed}");
                assert_eq!((map.len(), map.first()), (tree.len(), tree.values().next()), "seed {seed}");
                assert!(map.places.capacity() <= 8 * map.len() + 5 * SLACK, "seed {seed}");
            }
        }
    }
}
