//! How a payload sits in a record's value: as it is, in Maximo's envelope, or as Avro.
//!
//! Each format is a [`Codec`] in a file or folder of its own, and only [`for_queue`] and [`for_topic`] name them all.

pub mod avro;
mod interface;
pub mod lines;
mod maximo;
mod raw;

use std::sync::Arc;

pub use self::interface::{Codec, Decodable, Decoded, Outage, labels};
use self::{avro::Avro, maximo::Maximo, raw::Raw};
use crate::{
    config::{self, Format, Queue, Secrets},
    http::Clients,
};

/// Connects to nothing.
pub fn for_queue(queue: &Arc<Queue>, secrets: &Secrets, clients: &Clients) -> anyhow::Result<Arc<dyn Codec>> {
    match queue.format {
        Format::Maximo(compression) => Ok(Arc::new(Maximo::new(queue, compression))),
        Format::Raw | Format::Avro => for_topic(queue.avro.as_ref(), queue.max_message_size, secrets, clients),
    }
}

/// For payloads of up to `limit` bytes that are in no format.
pub fn raw(limit: u64) -> Arc<dyn Codec> {
    Arc::new(Raw { limit })
}

/// For a topic that a source writes to with no queue between, and for payloads of up to `limit` bytes.
pub fn for_topic(
    avro: Option<&Arc<config::Avro>>,
    limit: u64,
    secrets: &Secrets,
    clients: &Clients,
) -> anyhow::Result<Arc<dyn Codec>> {
    Ok(match avro {
        Some(settings) => Arc::new(Avro::new(settings, limit, secrets, clients)?),
        None => raw(limit),
    })
}
