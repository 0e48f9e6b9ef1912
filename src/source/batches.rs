//! Splits a source's messages, and hands them on a batch at a time. Those that share a mark, as a message's
//! parts do, stay in one batch.

use std::{collections::VecDeque, sync::Arc};

use super::message::SourceMessage;
use crate::{
    correction::Splitter,
    exactly_once::{TRANSACTION_BYTES, TRANSACTION_MESSAGES},
    model::Record,
};

/// A batch ends with the message that crosses either.
#[derive(Clone, Copy)]
pub struct BatchSize {
    pub messages: usize,
    pub bytes: u64,
}

impl BatchSize {
    /// That much always fits in the producer's queue.
    pub const PLAIN: Self = Self { messages: 1000, bytes: 4 << 20 };
    pub const TRANSACTION: Self = Self { messages: TRANSACTION_MESSAGES, bytes: TRANSACTION_BYTES };

    pub fn has_room(self, messages: usize, bytes: u64) -> bool {
        messages < self.messages && bytes < self.bytes
    }
}

/// With the most bytes that are split.
pub type Splitting = Arc<(Splitter, u64)>;

pub struct Batches {
    rest: VecDeque<SourceMessage>,
    splitting: Option<Splitting>,
    size: BatchSize,
}

impl Batches {
    pub fn new(messages: Vec<SourceMessage>, splitting: Option<Splitting>, size: BatchSize) -> Self {
        Self { rest: messages.into(), splitting, size }
    }

    pub async fn next_batch(&mut self) -> Result<Option<Vec<SourceMessage>>, String> {
        if self.rest.is_empty() {
            return Ok(None);
        } else if self.splitting.is_none() {
            return Ok(Some(self.take()));
        }
        let mut own = Self { rest: std::mem::take(&mut self.rest), splitting: self.splitting.clone(), size: self.size };
        let batch;
        (batch, *self) = tokio::task::spawn_blocking(move || (own.take(), own))
            .await
            .map_err(|_| "the splitting of its messages was cut short")?;
        Ok(Some(batch))
    }

    fn take(&mut self) -> Vec<SourceMessage> {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        let is_taken = |next: &SourceMessage, batch: &[SourceMessage], bytes| {
            self.size.has_room(batch.len(), bytes)
                || next.mark.is_some() && batch.last().is_some_and(|last| last.mark == next.mark)
        };
        while let Some(message) = self.rest.pop_front_if(|next| is_taken(next, &batch, bytes)) {
            let start = batch.len();
            match self.splitting.as_deref().filter(|_| message.fault.is_none() && message.part == 0) {
                Some(splitting) => batch.extend(split(splitting, message)),
                None => batch.push(message),
            }
            bytes += batch[start..].iter().map(|message| message.record.size()).sum::<u64>();
        }
        batch
    }
}

/// One that cannot be split is parked whole.
fn split((splitter, largest): &(Splitter, u64), message: SourceMessage) -> Vec<SourceMessage> {
    let parts = match message.record.value.as_ref().map_or(0, |value| value.len() as u64) {
        size if size > *largest => Err(format!("it has {size} bytes, and at most {largest} can be split")),
        _ => splitter.parts(&message.record),
    };
    let part = |(record, part): (Record, u32)| SourceMessage { record, fault: None, mark: message.mark, part };
    match parts {
        Ok(parts) => parts.into_iter().zip(1..).map(part).collect(),
        Err(fault) => vec![SourceMessage { fault: Some(fault), ..message }],
    }
}
