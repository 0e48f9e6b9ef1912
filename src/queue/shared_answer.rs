//! Lets a queue's partitions share one question to Kafka, so that five hundred that start together ask once or twice.

use std::time::Instant;

use tokio::sync::Mutex;

/// The latest answer, and when it was asked for.
pub struct SharedAnswer<T>(Mutex<Option<(Instant, T)>>);

impl<T> Default for SharedAnswer<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> SharedAnswer<T> {
    /// What `pick` takes from an answer that was asked for at `since` or later, by this caller or another.
    pub async fn get<U>(&self, since: Instant, ask: impl Future<Output = T>, pick: impl FnOnce(&T) -> U) -> U {
        let mut latest = self.0.lock().await;
        let fresh = match latest.take().filter(|(asked, _)| *asked >= since) {
            Some(known) => known,
            None => (Instant::now(), ask.await),
        };
        pick(&latest.insert(fresh).1)
    }
}
