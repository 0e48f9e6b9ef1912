//! What the registry said of each schema id. An id never changes its schema, so only a fault goes stale.

use std::{hash::Hash, time::Duration};

use indexmap::IndexMap;
use parking_lot::Mutex;
use tokio::time::Instant;

const MOST: usize = 1000;
const MOST_TEXT: usize = 8 << 20;
/// Short, so that an operator's retry finds a schema that was restored.
const FAULT_LASTS: Duration = Duration::from_secs(5);

struct Entry<S> {
    answer: Result<S, String>,
    text: usize,
    at: Instant,
}

/// The oldest come first, and go first.
pub struct Cache<Id, S>(Mutex<IndexMap<Id, Entry<S>>>);

impl<Id, S> Default for Cache<Id, S> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<Id: Copy + Eq + Hash, S: Clone> Cache<Id, S> {
    /// `None` if the registry must be asked.
    pub fn get(&self, id: Id) -> Option<Result<S, String>> {
        let entries = self.0.lock();
        let entry = entries.get(&id).filter(|entry| entry.answer.is_ok() || entry.at.elapsed() < FAULT_LASTS)?;
        Some(entry.answer.clone())
    }

    /// `text` is the size of the schema's source.
    pub fn insert(&self, id: Id, answer: Result<S, String>, text: usize) {
        let mut entries = self.0.lock();
        entries.shift_remove(&id);
        entries.insert(id, Entry { text: if answer.is_ok() { text } else { 0 }, answer, at: Instant::now() });
        let (mut count, mut total) = (entries.len(), entries.values().map(|entry| entry.text).sum::<usize>());
        // Faults go before any schema does, or a run of damaged records would leave none for an outage.
        for faults in [true, false] {
            entries.retain(|other, entry| {
                let goes = (count > MOST || total > MOST_TEXT) && entry.answer.is_err() == faults && *other != id;
                (count, total) = if goes { (count - 1, total - entry.text) } else { (count, total) };
                !goes
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cache_is_bounded_and_gives_up_faults_first_and_the_newest_answer_never() {
        let cache = Cache::default();
        cache.insert(2, Ok(()), 10);
        for id in 3..1500 {
            cache.insert(id, Err("unknown".into()), 0);
        }
        assert_eq!(cache.0.lock().len(), MOST);
        assert!(cache.get(2).is_some() && cache.get(3).is_none() && cache.get(1499).is_some());
        for id in 2000..2020 {
            cache.insert(id, Ok(()), 1 << 20);
        }
        assert_eq!(Vec::from_iter(cache.0.lock().keys().copied()), Vec::from_iter(2012..2020));
    }
}
