//! Writes messages into a queue's topic.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Error, Result, Session};
use crate::{
    auth::Permission::{Operate, Send},
    codec::{self, Decodable},
    config::{EsqueueRoute, Queue, Split},
    correction::{Splitter, WHOLE_LIMIT},
    kafka::{Producer, RECORD_OVERHEAD},
    model::{Header, Offset, Partition, Record},
    source::esqueue,
};

/// The most lines in one request.
pub const LINES_LIMIT: usize = 10_000;
/// The most bytes of lines in one request, unless a single message may be larger.
pub const LINES_BYTES: u64 = 1 << 20;

/// A message that Kafka has is answered for, however slow the database is.
const AUDIT_LIMIT: Duration = Duration::from_secs(2);

/// What a record carries beside its value.
#[derive(Clone, Debug, Default)]
pub struct Envelope {
    pub key: Option<Bytes>,
    pub headers: Vec<Header>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Sent {
    pub partition: i32,
    pub offset: i64,
    /// How many messages it was split into. `partition` and `offset` are then those of the last.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parts: Option<usize>,
}

/// What each of several records was made from.
#[derive(Clone, Copy, PartialEq)]
enum Piece {
    Line,
    Part,
}

impl Piece {
    fn plural(self) -> &'static str {
        if self == Self::Line { "lines" } else { "parts" }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SentLines {
    pub count: usize,
}

fn check_size(queue: &Queue, what: &str, size: usize) -> Result<()> {
    check_limit(&queue.name, queue.max_message_size, what, size)
}

pub(super) fn check_limit(name: &str, max_message_size: u64, what: &str, size: usize) -> Result<()> {
    if size as u64 <= max_message_size {
        return Ok(());
    }
    Err(Error::TooLarge(format!("{what} has {size} bytes; the max_message_size of queue {name} is {max_message_size}")))
}

impl Envelope {
    /// A record with no value yet.
    fn record(self) -> Result<Record> {
        let record = Record { key: self.key, headers: self.headers, ..Record::default() };
        if record.size() > RECORD_OVERHEAD / 2 {
            return Err(Error::TooLarge(format!("a key and headers may have {} bytes together", RECORD_OVERHEAD / 2)));
        } else if record.headers.iter().any(|header| str::from_utf8(&header.name).is_err() || header.name.contains(&0))
        {
            return Err(Error::Invalid("a header's name must be UTF-8 text without NUL".into()));
        }
        Ok(record)
    }
}

impl Session {
    fn producer(&self, queue: &Queue) -> Result<Arc<Producer>> {
        Ok(self.parts.provider(queue).producer(self.parts.processor(queue).codec().largest_value())?)
    }

    /// The most bytes that a message to this queue may have, so that a face can refuse more before reading them.
    pub fn send_limit(&self, queue: &str) -> Result<u64> {
        Ok(self.queue(Send, queue)?.max_message_size)
    }

    /// As [`Self::send_limit`], with the limit's name. One that is split may be larger than its parts may.
    pub fn whole_limit(&self, queue: &str, split: Option<&Split>) -> Result<(u64, &'static str)> {
        Ok(match self.send_limit(queue)? {
            limit if split.is_some() && limit < WHOLE_LIMIT => (WHOLE_LIMIT, "the most that can be split"),
            limit => (limit, "the queue's max_message_size"),
        })
    }

    /// The route that the `esqueue` source picks.
    pub fn esqueue(&self, system: &str, service: &str) -> Result<&EsqueueRoute> {
        self.caller.may(Send)?;
        self.caller.may_as(Some(system))?;
        self.refuse_in_a_shadow()?;
        esqueue::route_for(&self.parts.settings, system, service).map_err(Error::NotFound)
    }

    async fn outgoing(&self, queue: &Arc<Queue>, records: Vec<Record>, piece: Option<Piece>) -> Result<Vec<Record>> {
        let (processor, count) = (self.parts.processor(queue).clone(), records.len());
        let refused = |number, misfit| match piece.filter(|_| count > 1).map(Piece::plural) {
            None => Error::Invalid(format!("the message was not sent, since {misfit}")),
            Some(all) => {
                Error::Invalid(format!("none of these {count} {all} was sent, since for number {number} {misfit}"))
            }
        };
        let encoded = processor.codec().encode(records).await?.into_iter().zip(1..);
        let encoded = encoded.map(|(record, number)| record.map_err(|misfit| refused(number, misfit)));
        let records = encoded.collect::<Result<Vec<_>>>()?;
        let caller = self.caller.clone();
        let finish = move |record: Decodable| {
            // The queue goes by what it decodes, which a header or a whole envelope can make other than what was named.
            if caller.systems().is_some() {
                caller.may_as(record.decode().system.as_deref())?;
            }
            Ok(if piece == Some(Piece::Part) { processor.keyed_afresh(record) } else { processor.keyed(record) }
                .into_record())
        };
        super::compute(move || records.into_iter().map(finish).collect()).await?
    }

    pub async fn send(&self, queue: &str, envelope: Envelope, value: Bytes, split: Option<&Split>) -> Result<Sent> {
        let (queue, size) = (self.queue(Send, queue)?, value.len());
        let record = Record { value: Some(value), ..envelope.record()? };
        if let Some(split) = split {
            return self.send_parts(queue, record, split).await;
        }
        check_size(queue, "the message", size)?;
        let records = self.outgoing(queue, vec![record], None).await?;
        let (partition, offset) = self.producer(queue)?.send(&queue.topic, &records[0]).await?;
        self.audit_sent(queue, format!("offset {offset} of {}", queue.name.instance(partition)), 1).await;
        Ok(Sent { partition, offset, parts: None })
    }

    /// If one part is too large or does not fit the schema, none is sent.
    async fn send_parts(&self, queue: &Arc<Queue>, whole: Record, split: &Split) -> Result<Sent> {
        let splitter =
            Splitter::compile(split).map_err(|cause| Error::Invalid(format!("`split` is not valid: {cause}")))?;
        let _turn = self.ops.splits.take().await?;
        let parts = super::compute(move || splitter.parts(&whole)).await?;
        let parts = parts.map_err(|cause| Error::Invalid(format!("the message was not sent, since {cause}")))?;
        for (part, number) in parts.iter().zip(1..) {
            check_size(queue, &format!("part {number}"), part.value.as_ref().map_or(0, Bytes::len))?;
        }
        let count = parts.len();
        let (partition, offset) = self.send_all(queue, parts, Piece::Part).await?.unwrap_or_default();
        Ok(Sent { partition, offset, parts: Some(count) })
    }

    /// What an operator sends is an action. What a `sender` sends is traffic.
    async fn audit_sent(&self, queue: &Queue, what: String, count: usize) {
        let (store, Ok(actor)) = (&self.parts.store, self.actor(None)) else { return };
        if count == 0 || self.caller.may(Operate).is_err() {
            return;
        }
        let recording = tokio::time::timeout(AUDIT_LIMIT, store.record_sent(&queue.name, what.clone(), count, &actor));
        if store.outage().is_some() || !matches!(recording.await, Ok(Ok(()))) {
            tracing::warn!(actor = actor.name, count, "the audit trail could not be told of sending {what}");
        }
    }

    /// Each line that is not blank is a message. If one is too large or does not fit the schema, none is sent.
    pub async fn send_lines(&self, queue: &str, envelope: Envelope, text: Bytes) -> Result<SentLines> {
        let (queue, template) = (self.queue(Send, queue)?, envelope.record()?);
        let lines = codec::lines::split(&text)
            .map_err(|cause| Error::Invalid(format!("the text cannot be split into lines: {cause}")))?;
        let mut records = Vec::new();
        for line in lines {
            check_size(queue, "a line", line.len())?;
            records.push(Record { value: Some(text.slice_ref(line)), ..template.clone() });
            // Every record gets its own copy of the headers, so they are bounded too.
            if records.len() > LINES_LIMIT || records.len() * template.headers.len() > 20 * LINES_LIMIT {
                let headers = 20 * LINES_LIMIT;
                return Err(Error::TooLarge(format!(
                    "a request may make {LINES_LIMIT} messages and {headers} headers"
                )));
            }
        }
        let count = records.len();
        self.send_all(queue, records, Piece::Line).await.map(|_| SentLines { count })
    }

    /// In order. Says where the last went.
    async fn send_all(
        &self,
        queue: &Arc<Queue>,
        records: Vec<Record>,
        piece: Piece,
    ) -> Result<Option<(Partition, Offset)>> {
        let (records, all) = (self.outgoing(queue, records, Some(piece)).await?, piece.plural());
        let sent = self.producer(queue)?.send_all(&queue.topic, &records).await;
        let written = sent.as_ref().map_or_else(|(written, _)| *written, |_| records.len());
        self.audit_sent(queue, format!("{all} to queue {}", queue.name), written).await;
        sent.map_err(|(written, error)| match written {
            0 if piece == Piece::Line || records.len() == 1 => error.into(),
            _ => Error::Unavailable(format!(
                "{error}. Of {} {all} the first {written} were written, and later ones may have been",
                records.len()
            )),
        })
    }
}
