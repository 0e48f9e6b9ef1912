//! The format of Maximo's own queues, in which each payload sits in an envelope.

mod compression;
mod envelope;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use bytes::Bytes;

use super::interface::{Codec, Decodable, Decoded, Decoder, Encoded, LABELS, Pending, compute, labels};
use crate::{
    config::{Compression, Queue},
    model::Record,
};

#[derive(Clone)]
pub struct Maximo {
    reader: Arc<EnvelopeReader>,
    /// Of the envelopes that Siding writes.
    compression: Compression,
}

/// Inflates a payload no further than the queue's `max_message_size`.
struct EnvelopeReader {
    queue: Arc<Queue>,
}

impl Decoder for EnvelopeReader {
    fn decode(&self, _record: &Record, value: &Bytes) -> Decoded {
        envelope::decode(&self.queue, value)
    }
}

impl Maximo {
    pub fn new(queue: &Arc<Queue>, compression: Compression) -> Self {
        Self { reader: Arc::new(EnvelopeReader { queue: queue.clone() }), compression }
    }

    fn decodable(&self, record: Record) -> Decodable {
        Decodable::new(record, self.reader.clone())
    }

    /// Moves the record's labels from its headers into the envelope.
    fn wrap(&self, mut record: Record) -> Decodable {
        if let Some(payload) = &record.value {
            record.value = Some(envelope::encode(&self.reader.queue, self.compression, payload, labels(&record)));
            record
                .headers
                .retain(|header| !LABELS.iter().any(|name| header.name.eq_ignore_ascii_case(name.as_bytes())));
        }
        self.decodable(record)
    }
}

impl Codec for Maximo {
    fn try_load(&self, record: Record) -> Result<Decodable, Record> {
        Ok(self.decodable(record))
    }

    fn load(&self, record: Record) -> Pending<'_, Decodable> {
        Box::pin(async { Ok(self.decodable(record)) })
    }

    fn encode(&self, records: Vec<Record>) -> Pending<'_, Vec<Encoded>> {
        let codec = self.clone();
        Box::pin(compute(move || records.into_iter().map(|record| Ok(codec.wrap(record))).collect()))
    }

    /// An operator who was shown a broken envelope may mend that, or give just a payload.
    fn revise(&self, current: Record, edit: Bytes) -> Pending<'_, Encoded> {
        let codec = self.clone();
        Box::pin(compute(move || {
            let value =
                envelope::revise(&codec.reader.queue, codec.compression, &current.value.unwrap_or_default(), edit);
            Ok(codec.decodable(Record::of(Some(value))))
        }))
    }

    fn sample(&self, record: Record) -> Pending<'_, Encoded> {
        let (codec, is_whole) = (self.clone(), record.value.as_deref().is_some_and(envelope::is_envelope));
        Box::pin(compute(move || Ok(if is_whole { codec.decodable(record) } else { codec.wrap(record) })))
    }

    /// Base64 adds a third, and compression a little to what will not shrink.
    fn largest_value(&self) -> u64 {
        let limit = self.reader.queue.max_message_size;
        limit + limit / 2
    }
}
