//! How a payload sits in a record's value: as it is, in an envelope, or as Avro.
//!
//! Avro needs a registry's answers, so the functions here take it as it is, and a queue's processor converts it.

pub mod avro;
mod compression;
pub mod lines;
mod maximo;
pub mod reply;
#[cfg(test)]
mod tests;

use bytes::Bytes;

use crate::{
    config::{Format, Queue},
    model::{Record, storable_text},
};

/// How much of a system's or an interface's name, or of a content type, is kept.
const NAME_LIMIT: usize = 200;

#[derive(Debug)]
pub struct Decoded {
    /// `Ok(None)` is a tombstone. The names may be known even if the payload cannot be read.
    pub payload: Result<Option<Bytes>, String>,
    pub system: Option<String>,
    pub interface: Option<String>,
    pub content_type: Option<String>,
}

/// An envelope's payload is inflated no further than the queue's `max_message_size`.
pub fn decode(queue: &Queue, record: &Record) -> Decoded {
    match (&queue.format, &record.value) {
        (Format::Maximo(_), Some(value)) => maximo::decode(queue, value),
        (_, value) => {
            let [system, interface, content_type] =
                LABELS.map(|header| record.header(header).and_then(|value| label(value)));
            Decoded { payload: Ok(value.clone()), system, interface, content_type }
        }
    }
}

/// The headers that say in a raw record what an envelope says in its fields.
const LABELS: [&str; 3] = ["system", "interface", "content-type"];

fn label(value: &[u8]) -> Option<String> {
    Some(value.trim_ascii()).filter(|value| !value.is_empty()).map(|value| storable_text(value, NAME_LIMIT))
}

/// Turns a raw record into one of the queue's format.
pub fn encode(queue: &Queue, mut record: Record) -> Record {
    if let (Format::Maximo(compression), Some(payload)) = (&queue.format, &record.value) {
        let labels = LABELS.map(|header| record.header(header).and_then(|value| label(value)));
        record.value = Some(maximo::encode(queue, *compression, payload, labels));
        record.headers.retain(|header| !LABELS.iter().any(|label| header.name.eq_ignore_ascii_case(label.as_bytes())));
    }
    record
}

/// The payload inside `value`, if that is an envelope which can be opened. Otherwise operators see `value` itself.
pub fn unwrapped(queue: &Queue, value: Option<&Bytes>) -> Option<Bytes> {
    match queue.format {
        Format::Raw | Format::Avro => None,
        Format::Maximo(_) => maximo::decode(queue, value?).payload.ok().flatten(),
    }
}

/// The value that an operator's `edit` makes of `value`. One who was shown a broken envelope may mend that, or give
/// just a payload.
pub fn revise(queue: &Queue, value: Option<&Bytes>, edit: Bytes) -> Bytes {
    match queue.format {
        Format::Raw | Format::Avro => edit,
        Format::Maximo(compression) => maximo::revise(queue, compression, value.map_or(&[], |value| value), edit),
    }
}

/// Whether `bytes` are a record's whole value, rather than a payload that has yet to be wrapped.
pub fn is_wrapped(queue: &Queue, bytes: &[u8]) -> bool {
    match queue.format {
        Format::Raw => false,
        Format::Maximo(_) => maximo::is_envelope(bytes),
        Format::Avro => avro::unframe(bytes).is_some(),
    }
}

/// The most bytes that [`encode`] makes of a payload that the queue accepts, beyond a few for names.
pub fn largest_value(queue: &Queue) -> u64 {
    match queue.format {
        Format::Raw | Format::Avro => queue.max_message_size,
        // Base64 adds a third, and compression a little to what it cannot shrink.
        Format::Maximo(_) => queue.max_message_size + queue.max_message_size / 2,
    }
}
