//! The clients that fetch a provider's partitions: one for each size of fetch that is in use, shared by all queues.

use std::{
    collections::HashSet,
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{client::Client, connector::Connector, error::Result, fetch_size::FetchSize};
use crate::model::Partition;

/// How long a client with no reader is kept for the next one.
const LINGER: Duration = Duration::from_secs(30);
/// Less than this in a partition's queue never stops its fetching.
const LEAST_QUEUE: u64 = 64 << 10;

type Place = (String, Partition);

struct Fetcher {
    client: Arc<Client>,
    size: FetchSize,
    /// A client can fetch a partition for one reader at a time. With the set is when a reader last left.
    taken: Mutex<(HashSet<Place>, Instant)>,
    made_at: Instant,
    retired_at: OnceLock<Instant>,
}

/// One partition's place in a fetching client.
pub(super) struct Seat {
    fetcher: Arc<Fetcher>,
    place: Place,
}

impl Seat {
    pub fn client(&self) -> &Arc<Client> {
        &self.fetcher.client
    }

    pub fn size(&self) -> FetchSize {
        self.fetcher.size
    }

    /// No new reader gets this client.
    pub fn retire_client(&self) {
        self.fetcher.retired_at.get_or_init(Instant::now);
    }

    pub fn retired_at(&self) -> Option<Instant> {
        self.fetcher.retired_at.get().copied()
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut taken = self.fetcher.taken.lock();
        taken.0.remove(&self.place);
        taken.1 = Instant::now();
    }
}

pub(super) struct Fetchers {
    connector: Arc<Connector>,
    all: Mutex<Vec<Arc<Fetcher>>>,
}

impl Fetchers {
    pub fn new(connector: &Arc<Connector>) -> Self {
        Self { connector: connector.clone(), all: Mutex::default() }
    }

    pub fn seat(&self, topic: &str, partition: Partition, size: FetchSize) -> Result<Seat> {
        let (mut all, place) = (self.all.lock(), (topic.to_owned(), partition));
        let mut usable = all.iter().filter(|fetcher| fetcher.size == size && fetcher.retired_at.get().is_none());
        if let Some(fetcher) = usable.find(|fetcher| fetcher.taken.lock().0.insert(place.clone())) {
            return Ok(Seat { fetcher: fetcher.clone(), place });
        }
        let taken = Mutex::new(([place.clone()].into(), Instant::now()));
        let fetcher = Arc::new(Fetcher {
            client: Arc::new(self.create(size)?),
            size,
            taken,
            made_at: Instant::now(),
            retired_at: OnceLock::new(),
        });
        all.push(fetcher.clone());
        Ok(Seat { fetcher, place })
    }

    fn create(&self, size: FetchSize) -> Result<Client> {
        // A partition whose queue was full waits for the fetch that left without it.
        let wait = if size == FetchSize::Idle { "500" } else { "25" };
        let defaults = [
            ("fetch.wait.max.ms", wait),
            ("fetch.queue.backoff.ms", "10"),
            ("check.crcs", "true"),
            ("topic.metadata.propagation.max.ms", "2000"),
        ];
        let (mut config, queued) = (self.connector.consumer_config(&defaults), size.bytes().max(LEAST_QUEUE));
        config
            .set("max.partition.fetch.bytes", size.bytes().to_string())
            .set("fetch.max.bytes", (16 << 20).to_string());
        config.set("queued.max.messages.kbytes", (queued >> 10).to_string());
        // A decoded record costs a few hundred bytes however small it is.
        config.set("queued.min.messages", (queued / 256).to_string());
        Client::create(&config, &self.connector)
    }

    pub fn retire_made_before(&self, time: Instant) {
        for fetcher in self.all.lock().iter().filter(|fetcher| fetcher.made_at < time) {
            fetcher.retired_at.get_or_init(Instant::now);
        }
    }

    /// Reads the clients' complaints, and closes those that are of no more use. Call this every second or so.
    pub fn tidy(&self) {
        self.all.lock().retain(|fetcher| {
            fetcher.client.hear_complaints();
            let (readers, left_at) = &*fetcher.taken.lock();
            !readers.is_empty() || (fetcher.retired_at.get().is_none() && left_at.elapsed() < LINGER)
        });
    }
}
