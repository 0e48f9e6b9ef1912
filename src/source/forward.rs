//! Takes a reader's messages to Kafka, at least once or exactly once, and parks those that cannot go.

use std::{collections::HashSet, time::Duration};

use tokio::time::{Instant, sleep};

use super::{
    batches::{BatchSize, Batches},
    message::SourceMessage,
    session::{Halted, SourceSession},
    writer::{PATIENCE, Unwritten},
};
use crate::{
    exactly_once::{self, Writer},
    kafka::Producer,
    model::{Condition, Mark},
};

/// A stop lets a batch finish, which takes moments unless Kafka is away.
const STOP_LIMIT: Duration = Duration::from_secs(3);
/// Those that never come again are dropped beyond this.
const MOST_PARKED_AHEAD: usize = 100_000;

pub enum Output {
    Plain(Producer),
    Once(Box<Writer>),
}

impl From<exactly_once::Error> for Halted {
    fn from(error: exactly_once::Error) -> Self {
        Self::Fault(error.to_string())
    }
}

impl Output {
    pub fn batch_size(&self) -> BatchSize {
        if let Self::Once(_) = self { BatchSize::TRANSACTION } else { BatchSize::PLAIN }
    }

    /// For messages that the source will never offer again.
    pub async fn forget(&mut self, is_over: impl Fn(&Mark) -> bool) -> Result<(), Halted> {
        let Self::Once(writer) = self else { return Ok(()) };
        Ok(writer.forget(is_over).await?)
    }
}

impl SourceSession<'_> {
    /// Once Kafka answers. A reader takes nothing before that.
    pub async fn output(&self) -> Result<Output, Halted> {
        let topic = &self.runner.writer;
        if !self.runner.settings.exactly_once {
            return self.unless_told(topic.open()).await?.map(Output::Plain).map_err(Halted::Fault);
        }
        self.unless_told(topic.await_ready()).await?.map_err(Halted::Fault)?;
        let mut writer = Box::new(topic.once("source", self.store));
        self.await_lease().await?;
        self.unless_told(writer.open()).await??;
        Ok(Output::Once(writer))
    }

    async fn await_lease(&self) -> Result<(), Halted> {
        let mut lease = self.lease.subscribe();
        self.unless_told(async { drop(lease.wait_for(|lease| lease.lease_until > Instant::now()).await) }).await
    }

    /// `Ok` once Kafka has confirmed each message, or its parked row is committed.
    pub async fn forward(&self, output: &mut Output, messages: Vec<SourceMessage>) -> Result<(), Halted> {
        self.await_lease().await?;
        let mut batches = Batches::new(messages, self.runner.splitting.clone(), output.batch_size());
        while let Some(mut batch) = batches.next_batch().await.map_err(Halted::Fault)? {
            // Only a lapsed lease comes between them, since a pause or a stop would repeat the earlier ones.
            if self.lease.borrow().lease_until <= Instant::now() {
                self.await_lease().await?;
            }
            let write = async {
                match &mut *output {
                    Output::Once(writer) => self.write_once(writer, &mut batch).await,
                    Output::Plain(producer) => {
                        self.runner.writer.write(producer, &mut batch, |reason| drop(self.trouble(reason))).await;
                        Ok(())
                    }
                }
            };
            let overdue = async {
                self.stop.cancelled().await;
                sleep(STOP_LIMIT).await;
            };
            tokio::select! {
                written = write => written?,
                () = overdue => return Err(Halted::Told),
            }
            self.report(Condition::Running);
            self.account_for(batch).await?;
        }
        Ok(())
    }

    /// Counts the messages, and parks those that have a fault.
    async fn account_for(&self, messages: Vec<SourceMessage>) -> Result<(), Halted> {
        let (count, parked) = (messages.len() as u64, messages.iter().filter(|it| it.fault.is_some()).count() as u64);
        {
            let mut pending = self.pending.lock();
            for mut message in messages {
                message.record.offset = pending.taken;
                pending.taken += 1;
                if message.fault.is_some() {
                    let mark = message.mark.filter(|_| self.runner.settings.exactly_once);
                    pending.memo.parked_ahead.extend(mark.map(|mark| (mark, message.part)));
                    pending.parks.push(message);
                }
            }
        }
        self.runner.sent.inc_by(count - parked);
        if parked > 0 {
            self.save().await?;
            self.runner.parked.inc_by(parked);
        }
        Ok(())
    }

    /// Waits out any outage. Afterwards `batch` has only what was written now.
    async fn write_once(&self, writer: &mut Writer, batch: &mut Vec<SourceMessage>) -> Result<(), Halted> {
        batch.retain(|message| !message.mark.is_some_and(|mark| writer.has(mark)));
        let mut marks = Vec::from_iter(batch.iter().filter_map(|message| message.mark));
        marks.dedup();
        let parked: HashSet<_> = self.pending.lock().memo.parked_ahead.iter().copied().collect();
        batch.retain(|message| !message.mark.is_some_and(|mark| parked.contains(&(mark, message.part))));
        loop {
            match self.transact(writer, batch, &marks).await {
                Ok(true) => break,
                Ok(false) => {}
                Err(Halted::Fault(reason)) if !self.runner.once => {
                    self.trouble(reason);
                    self.unless_told(sleep(PATIENCE)).await?;
                    self.await_lease().await?;
                }
                Err(halted) => return Err(halted),
            }
        }
        let ahead = &mut self.pending.lock().memo.parked_ahead;
        ahead.retain(|(mark, _)| !writer.has(*mark));
        ahead.drain(..ahead.len().saturating_sub(MOST_PARKED_AHEAD));
        Ok(())
    }

    /// False if Kafka refused some, which then have a fault. Those with one are parked before their marks are committed,
    /// so that a crash between the two loses none.
    async fn transact(
        &self,
        writer: &mut Writer,
        batch: &mut Vec<SourceMessage>,
        marks: &[Mark],
    ) -> Result<bool, Halted> {
        writer.open().await?;
        // The transaction that was in doubt may have been committed, by this node or by one that took over meanwhile.
        let marks = Vec::from_iter(marks.iter().copied().filter(|mark| !writer.has(*mark)));
        let written = Vec::from_iter(batch.extract_if(.., |message| message.mark.is_some_and(|mark| writer.has(mark))));
        self.account_for(written.into_iter().filter(|message| message.fault.is_none()).collect()).await?;
        let (encoded, mut records) = (self.runner.writer.encode(&Vec::from_iter(&*batch)).await, Vec::new());
        for (message, encoded) in batch.iter_mut().zip(encoded) {
            match encoded {
                Ok(record) => records.push(record),
                Err(Unwritten::Invalid(fault)) => message.fault = Some(fault),
                Err(Unwritten::Outage(cause)) => return Err(Halted::Fault(cause)),
            }
        }
        let faulty = Vec::from_iter(batch.extract_if(.., |message| message.fault.is_some()));
        self.account_for(faulty).await?;
        let refused = writer.write(&records, marks).await?;
        refused.iter().for_each(|(index, error)| batch[*index].fault = Some(error.to_string()));
        Ok(refused.is_empty())
    }
}
