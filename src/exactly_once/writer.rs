//! One writer's transactions. After any doubt it closes, and opening it again finds out what was committed.

use super::ledger::Ledger;
use crate::{
    kafka::{self, Provider, Transactions},
    model::{Instance, Mark, Record},
    store::{self, Store},
};

/// A transaction costs several round trips, so it takes more than a plain batch does.
pub const TRANSACTION_MESSAGES: usize = 10_000;
pub const TRANSACTION_BYTES: u64 = 8 << 20;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Kafka(#[from] kafka::Error),
    #[error("{0}")]
    Store(String),
}

impl From<store::Error> for Error {
    fn from(error: store::Error) -> Self {
        Self::Store(error.to_string())
    }
}

pub struct Writer {
    provider: Provider,
    topic: String,
    /// Its transactional id, its group, and its name in the store.
    id: String,
    store: Store,
    /// Only this partition's owner can commit, so a node that wakes from a freeze writes nothing.
    instance: Instance,
    largest: u64,
    open: Option<(Transactions, Ledger)>,
}

impl Writer {
    /// Connects to nothing. `largest` is the size of the largest value.
    pub fn new((provider, topic): (&Provider, &str), id: String, owner: (&Store, Instance), largest: u64) -> Self {
        let (provider, topic, store) = (provider.clone(), topic.into(), owner.0.clone());
        Self { provider, topic, id, store, instance: owner.1, largest, open: None }
    }

    /// Does nothing while it is open.
    pub async fn open(&mut self) -> Result<(), Error> {
        if self.open.is_none() {
            let (transactions, token) = Transactions::open(&self.provider, &self.topic, &self.id, self.largest).await?;
            self.open = Some((transactions, Ledger::restore(self.store.marked_transactions(&self.id).await?, token)));
        }
        Ok(())
    }

    pub fn close(&mut self) {
        self.open = None;
    }

    /// Whether Kafka has that message. It must be open.
    pub fn has(&self, mark: Mark) -> bool {
        self.open.as_ref().is_some_and(|(_, ledger)| ledger.has(mark))
    }

    /// It must have been open since the records were held against [`Self::has`]. Writes them all, or else none and
    /// lists some that Kafka will never take.
    pub async fn write(&mut self, records: &[Record], marks: Vec<Mark>) -> Result<Vec<(usize, kafka::Error)>, Error> {
        if records.is_empty() && marks.is_empty() {
            return Ok(Vec::new());
        }
        // Taken, so that an error closes it, and so does dropping this future.
        let (transactions, mut ledger) = self.open.take().ok_or(kafka::Error::Other("no producer is open".into()))?;
        let next = ledger.next(marks);
        let refused = transactions.begin(&next.token, records).await?;
        if refused.is_empty() {
            if !self.store.add_marked_transaction((&self.id, &self.instance), &next, ledger.oldest()).await? {
                return Err(Error::Store(format!("another node has taken {}", self.instance)));
            }
            transactions.commit().await?;
            ledger.add(next);
        }
        self.open = Some((transactions, ledger));
        Ok(refused)
    }

    /// Writes what Kafka lacks of each group, in one transaction. A group with a record that is refused is left out.
    pub async fn write_groups(&mut self, groups: &[&[(Mark, Record)]]) -> Vec<Result<(), Error>> {
        let mut results = vec![Ok(()); groups.len()];
        let ended = loop {
            if let Err(error) = self.open().await {
                break Err(error);
            }
            let (mut places, mut marks, mut records) = (Vec::new(), Vec::new(), Vec::new());
            for (place, group) in groups.iter().enumerate().filter(|(place, _)| results[*place].is_ok()) {
                for (mark, record) in group.iter().filter(|(mark, _)| !self.has(*mark)) {
                    places.push(place);
                    marks.push(*mark);
                    records.push(record.clone());
                }
            }
            marks.dedup();
            match self.write(&records, marks).await {
                Ok(refused) if !refused.is_empty() => {
                    refused.into_iter().for_each(|(index, error)| results[places[index]] = Err(error.into()));
                }
                ended => break ended.map(drop),
            }
        };
        results.into_iter().map(|result| result.and(ended.clone())).collect()
    }

    /// For messages that cannot come again, so that a new one that is just like them is not taken for a repeat.
    pub async fn forget(&mut self, is_over: impl Fn(&Mark) -> bool) -> Result<(), Error> {
        let changed = self.open.as_mut().map(|(_, ledger)| ledger.forget(is_over)).unwrap_or_default();
        if !changed.is_empty() {
            self.store.replace_marks(&self.id, &changed).await?;
        }
        Ok(())
    }
}
