//! What the registry said of each schema id. An id never changes its schema, so only a fault goes stale.

use std::{sync::Arc, time::Duration};

use indexmap::IndexMap;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::schema::Schema;

const MOST: usize = 1000;
const MOST_TEXT: usize = 8 << 20;
/// Short, so that an operator's retry finds a schema that was restored.
const FAULT_LASTS: Duration = Duration::from_secs(5);

/// A schema, or why that id is of no use.
pub type Answer = Result<Arc<Schema>, String>;

/// Keeps an id's answer in the cache for as long as it lives.
#[derive(Clone, Default)]
pub struct Pin(Arc<()>);

struct Entry {
    answer: Answer,
    text: usize,
    at: Instant,
    pin: Pin,
}

/// The oldest come first, and go first.
#[derive(Default)]
pub struct Cache(Mutex<IndexMap<i32, Entry>>);

impl Cache {
    /// `None` if the registry must be asked.
    pub fn pin(&self, id: i32) -> Option<Pin> {
        let entries = self.0.lock();
        let entry = entries.get(&id).filter(|entry| entry.answer.is_ok() || entry.at.elapsed() < FAULT_LASTS)?;
        Some(entry.pin.clone())
    }

    pub fn get(&self, id: i32) -> Option<Answer> {
        self.0.lock().get(&id).map(|entry| entry.answer.clone())
    }

    /// `text` is the size of the schema's source.
    pub fn insert(&self, id: i32, answer: Answer, text: usize) -> Pin {
        let mut entries = self.0.lock();
        let pin = entries.shift_remove(&id).map(|entry| entry.pin).unwrap_or_default();
        entries.insert(id, Entry { answer, text, at: Instant::now(), pin: pin.clone() });
        let (mut count, mut total) = (entries.len(), entries.values().map(|entry| entry.text).sum::<usize>());
        // Faults go before any schema does, or a run of damaged records would leave none for an outage.
        for faults in [true, false] {
            entries.retain(|_, entry| {
                let over = count > MOST || total > MOST_TEXT;
                let goes = over && entry.answer.is_err() == faults && Arc::strong_count(&entry.pin.0) == 1;
                (count, total) = if goes { (count - 1, total - entry.text) } else { (count, total) };
                !goes
            });
        }
        pin
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cache_is_bounded_and_gives_up_faults_first_and_pinned_schemas_never() {
        let (cache, schema) = (Cache::default(), Arc::new(Schema::parse(&[r#""int""#]).unwrap()));
        let _pin = cache.insert(1, Ok(schema.clone()), 10);
        cache.insert(2, Ok(schema.clone()), 10);
        for id in 3..1500 {
            cache.insert(id, Err("unknown".into()), 0);
        }
        assert_eq!(cache.0.lock().len(), MOST);
        assert!(cache.get(2).is_some() && cache.get(3).is_none());
        for id in 2000..2020 {
            cache.insert(id, Ok(schema.clone()), 1 << 20);
        }
        assert_eq!(Vec::from_iter(cache.0.lock().keys().copied()), [1, 2013, 2014, 2015, 2016, 2017, 2018, 2019]);
    }
}
