//! The client that asks about a provider's topics. Each partition's answer stands alone, and no answer waits for a
//! broker that is not needed for it.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::{join, select_ok};
use parking_lot::Mutex;
use rdkafka::{consumer::Consumer as _, error::RDKafkaErrorCode as Code};
use tokio::{
    sync::OnceCell,
    time::{sleep, timeout},
};

use super::{
    client::Client,
    connector::Connector,
    error::{Error, Result, blocking},
    ffi::{
        admin::{self, EARLIEST, LATEST},
        setup::{self, Operation},
    },
};
use crate::model::{Offset, Partition, Watchdog};

const CALL_LIMIT: Duration = Duration::from_secs(3);
/// A question that any broker can answer goes to the next one too after this long, up to `BROKERS_TRIED`.
const NEXT_BROKER_AFTER: Duration = Duration::from_millis(300);
const BROKERS_TRIED: usize = 5;
/// The client is replaced when one kind of question has failed for this long: at first, and at most.
const PATIENCE: (Duration, Duration) = (Duration::from_secs(4), Duration::from_secs(10));

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Leader {
    pub id: i32,
    address: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    /// `None` from brokers too old to have topic ids.
    pub id: Option<String>,
    pub partitions: Partition,
    /// One for each partition.
    pub leaders: Vec<Option<Leader>>,
}

/// The first offset that Kafka still has, and the one after the last that can be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Watermarks {
    pub start: Offset,
    pub end: Offset,
}

/// Who is asked. An answer from one says nothing of the way to another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Addressee {
    AnyBroker,
    Leader(i32),
}

struct Asker {
    client: Arc<Client>,
    /// The brokers' ids, with the one that last answered in front.
    brokers: OnceCell<Mutex<Vec<i32>>>,
}

pub(super) struct Questions {
    connector: Arc<Connector>,
    asker: Mutex<Option<Arc<Asker>>>,
    failing: Mutex<HashMap<Addressee, Watchdog>>,
}

impl Questions {
    pub fn new(connector: &Arc<Connector>) -> Self {
        Self { connector: connector.clone(), asker: Mutex::default(), failing: Mutex::default() }
    }

    /// The next question gets a new client.
    pub fn forget_client(&self) {
        self.asker.lock().take();
    }

    fn asker(&self) -> Result<Arc<Asker>> {
        let mut asker = self.asker.lock();
        if let Some(asker) = &*asker {
            return Ok(asker.clone());
        }
        let client = Client::create(&self.connector.consumer_config(&[]), &self.connector)?;
        Ok(asker.insert(Arc::new(Asker { client: Arc::new(client), brokers: OnceCell::new() })).clone())
    }

    /// Asks within the time limit, explains a failure, and replaces a client that keeps failing.
    async fn ask<T, Answer: Future<Output = std::result::Result<T, Code>>>(
        &self,
        (addressee, subject): (Addressee, &str),
        question: impl FnOnce(Arc<Asker>) -> Answer,
    ) -> Result<T> {
        let (asker, asked) = (self.asker()?, Instant::now());
        let answer = timeout(CALL_LIMIT, question(asker.clone())).await.unwrap_or(Err(Code::OperationTimedOut));
        asker.client.hear_complaints();
        if let Err(code) = &answer {
            tracing::debug!(?addressee, ?code, took = ?asked.elapsed(), "Kafka gave no answer");
        }
        let answer = answer.map_err(|code| self.explain(code, subject));
        let mut failing = self.failing.lock();
        if !answer.as_ref().is_err_and(Error::may_be_the_clients) {
            failing.remove(&addressee);
        } else if failing.entry(addressee).or_insert_with(|| Watchdog::new(PATIENCE)).stalled(asked, Instant::now()) {
            self.asker.lock().take_if(|present| Arc::ptr_eq(present, &asker));
        }
        answer
    }

    fn explain(&self, code: Code, subject: &str) -> Error {
        self.connector.diagnosis.explain_code(code, subject)
    }

    /// librdkafka would ask the broker that it takes for the controller, and keep to that one after it has died.
    async fn ask_any_broker<T, Answer: Future<Output = std::result::Result<T, Code>>>(
        &self,
        topic: &str,
        question: impl Fn(Arc<Client>, i32) -> Answer,
    ) -> Result<T> {
        let question = &question;
        self.ask((Addressee::AnyBroker, topic), |asker| async move {
            let brokers = asker.brokers.get_or_try_init(|| self.find_brokers(&asker.client, topic)).await?;
            let tried: Vec<_> = brokers.lock().iter().copied().take(BROKERS_TRIED).collect();
            let in_turn = tried.into_iter().zip(0..).map(|(broker, turn)| {
                let client = asker.client.clone();
                Box::pin(async move {
                    if turn > 0 {
                        sleep(NEXT_BROKER_AFTER * turn).await;
                    }
                    question(client, broker).await.map(|answer| (broker, answer))
                })
            });
            let ((broker, answer), _) = select_ok(in_turn).await?;
            brokers.lock().sort_by_key(|id| *id != broker);
            self.connector.diagnosis.answered();
            Ok(answer)
        })
        .await
    }

    /// At least one.
    async fn find_brokers(&self, client: &Arc<Client>, topic: &str) -> std::result::Result<Mutex<Vec<i32>>, Code> {
        let (client, topic) = (client.clone(), topic.to_owned());
        let listed = blocking(move || {
            let metadata = client.consumer().fetch_metadata(Some(&topic), CALL_LIMIT);
            let entry = |broker: &rdkafka::metadata::MetadataBroker| {
                (broker.id(), admin::address(broker.host(), broker.port()))
            };
            Ok(metadata.map(|metadata| metadata.brokers().iter().map(entry).collect::<Vec<_>>()))
        });
        let listed = listed.await.map_err(|_| Code::Fail)?;
        let listed = listed.map_err(|error| error.rdkafka_error_code().unwrap_or(Code::Fail))?;
        if listed.is_empty() {
            return Err(Code::AllBrokersDown);
        }
        let ids = listed.iter().map(|(id, _)| *id).collect();
        *self.connector.learned.lock() = listed.into_iter().collect();
        Ok(Mutex::new(ids))
    }

    /// One answer for each of `topics`, which has no name twice.
    pub async fn describe(&self, topics: &[&str]) -> Result<Vec<Result<Description>>> {
        let Some(first) = topics.first() else { return Ok(Vec::new()) };
        let question =
            |client, broker| async move { admin::describe_topics(&client, broker, topics, CALL_LIMIT).await };
        let mut answers = self.ask_any_broker(first, question).await?;
        let mut learned = self.connector.learned.lock();
        let describe = |topic: &&str| {
            let answer = answers.remove(*topic).unwrap_or(Err(Code::UnknownTopic));
            let (id, leaders) = answer.map_err(|code| self.explain(code, topic))?;
            let leader = |(id, address): (i32, String)| {
                if learned.get(&id) != Some(&address) {
                    learned.insert(id, address.clone());
                }
                Leader { id, address }
            };
            let mut leader = leader;
            let leaders: Vec<_> = leaders.into_iter().map(|known| known.map(&mut leader)).collect();
            Ok(Description { id, partitions: leaders.len().try_into().unwrap_or(Partition::MAX), leaders })
        };
        Ok(topics.iter().map(describe).collect())
    }

    /// The settings of each of `topics`, which has no name twice.
    pub async fn configs(&self, topics: &[&str]) -> Result<Vec<Result<HashMap<String, String>>>> {
        let Some(first) = topics.first() else { return Ok(Vec::new()) };
        let question = |client, broker| async move { admin::topic_configs(&client, broker, topics, CALL_LIMIT).await };
        let mut answers = self.ask_any_broker(first, question).await?;
        let config = |topic: &&str| {
            answers.remove(*topic).unwrap_or(Err(Code::UnknownTopic)).map_err(|code| self.explain(code, topic))
        };
        Ok(topics.iter().map(config).collect())
    }

    /// `None` from a broker that does not tell.
    pub async fn topic_rights(&self, topic: &str) -> Result<Option<Vec<Operation>>> {
        let question = |client, broker| async move { setup::topic_rights(&client, broker, topic, CALL_LIMIT).await };
        self.ask_any_broker(topic, question).await
    }

    /// For each of a leader's partitions, the first offset at or after `time`, if there is one.
    pub async fn offsets(
        &self,
        leader: &Leader,
        places: &[(&str, Partition)],
        time: i64,
    ) -> Vec<Result<Option<Offset>>> {
        let subject = places.first().map_or("", |(topic, _)| topic);
        let answers = self.ask((Addressee::Leader(leader.id), subject), |asker| async move {
            let answers = admin::list_offsets(&asker.client, places, time, CALL_LIMIT).await.map_err(as_silence)?;
            // Only a leader that answers for nothing counts against the client.
            let failures: Vec<_> = answers.values().filter_map(|answer| answer.err()).collect();
            failures
                .first()
                .filter(|_| failures.len() == answers.len())
                .map_or(Ok(()), |code| Err(as_silence(*code)))?;
            Ok(answers)
        });
        let answers = answers.await;
        let offset = |(topic, partition): &(&str, Partition)| {
            let answer = answers.as_ref().map_err(Clone::clone).and_then(|answers| {
                let answer = answers.get(&((*topic).to_owned(), *partition)).copied();
                answer.unwrap_or(Err(Code::UnknownPartition)).map_err(|code| self.explain(code, topic))
            });
            answer.map_err(|error| match error {
                Error::Unreachable(_) => Error::LeaderSilent(format!("broker {} at {}", leader.id, leader.address)),
                // The topic was there a moment ago, so the leader has not caught up with the cluster.
                Error::NoTopic(_) => self.explain(Code::UnknownPartition, topic),
                other => other,
            })
        };
        places.iter().map(offset).collect()
    }

    /// For each of a leader's partitions.
    pub async fn watermarks(&self, leader: &Leader, places: &[(&str, Partition)]) -> Vec<Result<Watermarks>> {
        let (starts, ends) = join(self.offsets(leader, places, EARLIEST), self.offsets(leader, places, LATEST)).await;
        let mut marks = Vec::with_capacity(places.len());
        for ((start, end), (topic, _)) in starts.into_iter().zip(ends).zip(places) {
            marks.push(start.and_then(|start| {
                let (start, end) = start.zip(end?).ok_or_else(|| self.explain(Code::UnknownPartition, topic))?;
                Ok(Watermarks { start: start.min(end), end })
            }));
        }
        marks
    }
}

/// librdkafka calls a partition unknown when it has no connection to the leader that the cluster names.
fn as_silence(code: Code) -> Code {
    if code == Code::UnknownPartition { Code::BrokerTransportFailure } else { code }
}
