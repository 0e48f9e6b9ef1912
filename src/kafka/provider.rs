//! One Kafka cluster, and the clients that all its queues share.

use std::{collections::HashMap, sync::Arc, time::Instant};

use futures_util::future::join_all;
use parking_lot::Mutex;

use super::{
    commits::Commits,
    connector::Connector,
    error::Result,
    fetch_size::FetchSize,
    fetchers::Fetchers,
    producer::{Producer, Purpose},
    questions::{Description, Leader, Questions, Watermarks},
    reader::Reader,
};
use crate::{
    config::{KafkaProvider, Secrets},
    model::{Offset, Partition, ReadMark},
};

/// librdkafka's work on an answer grows with the square of its partitions.
const PARTITIONS_PER_REQUEST: usize = 200;

/// A topic's id, and how many partitions it has.
type TopicIdentity = (Option<String>, Partition);

/// Connects at the first call.
#[derive(Clone)]
pub struct Provider {
    pub(super) connector: Arc<Connector>,
    /// A broker answers a connection's requests in turn, so a question would wait behind a fetch on a shared client.
    pub(super) questions: Arc<Questions>,
    pub(super) commits: Arc<Commits>,
    fetchers: Arc<Fetchers>,
    /// By the largest message that each takes.
    producers: Arc<Mutex<HashMap<u64, Arc<Producer>>>>,
    /// As each was last described.
    topics: Arc<Mutex<HashMap<String, TopicIdentity>>>,
}

impl Provider {
    pub fn new(settings: &KafkaProvider, secrets: &Secrets) -> Self {
        let connector = Arc::new(Connector::new(settings, secrets));
        let (questions, fetchers) = (Arc::new(Questions::new(&connector)), Arc::new(Fetchers::new(&connector)));
        let commits = Arc::new(Commits::new(&connector));
        Self { connector, questions, commits, fetchers, producers: Arc::default(), topics: Arc::default() }
    }

    /// One answer for each of `topics`, which has no name twice.
    pub async fn describe(&self, topics: &[&str]) -> Result<Vec<Result<Description>>> {
        self.fetchers.tidy();
        let described = self.questions.describe(topics).await?;
        let mut known = self.topics.lock();
        for (topic, Description { id, partitions, .. }) in
            topics.iter().zip(&described).filter_map(|(topic, found)| Some((topic, found.as_ref().ok()?)))
        {
            let now = (id.clone(), *partitions);
            if known.insert((*topic).to_owned(), now.clone()).is_some_and(|before| before != now) {
                // The old clients remember the former topic's partitions, leaders and epochs.
                self.fetchers.retire_made_before(Instant::now());
                self.questions.forget_client();
            }
        }
        Ok(described)
    }

    /// The settings of each of `topics`, which has no name twice.
    pub async fn configs(&self, topics: &[&str]) -> Result<Vec<Result<HashMap<String, String>>>> {
        self.questions.configs(topics).await
    }

    /// For each of a leader's partitions, by topic and number.
    pub async fn watermarks(&self, leader: &Leader, places: &[(&str, Partition)]) -> Vec<Result<Watermarks>> {
        let requests = places.chunks(PARTITIONS_PER_REQUEST).map(|places| self.questions.watermarks(leader, places));
        join_all(requests).await.concat()
    }

    /// One that others share. Kafka has 15 s to acknowledge each record.
    pub fn producer(&self, max_message_size: u64) -> Result<Arc<Producer>> {
        let mut producers = self.producers.lock();
        if let Some(producer) = producers.get(&max_message_size) {
            return Ok(producer.clone());
        }
        let producer = Arc::new(Producer::create(&self.connector, max_message_size, Purpose::Shared)?);
        Ok(producers.entry(max_message_size).or_insert(producer).clone())
    }

    /// One of the caller's own, which keeps trying each record until it is dropped. So no record times out and lets
    /// later ones pass it.
    pub fn patient_producer(&self, max_message_size: u64) -> Result<Producer> {
        Producer::create(&self.connector, max_message_size, Purpose::Patient)
    }

    /// No new reader gets a client that was made before `time`.
    pub fn retire_fetchers(&self, time: Instant) {
        self.fetchers.retire_made_before(time);
    }

    /// Starts fetching one partition. With `read_before`, the reader notices a log that has been cut back since.
    pub fn read(
        &self,
        place: (&str, Partition),
        from: Offset,
        read_before: Option<ReadMark>,
        size: FetchSize,
    ) -> Result<Reader> {
        let seat = self.fetchers.seat(place.0, place.1, size)?;
        Reader::open(seat, &self.connector.diagnosis, place, from, read_before)
    }
}
