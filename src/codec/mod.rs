//! How a payload sits in a record's value: as it is, in Maximo's envelope, or by a schema from a registry.
//!
//! Each format is a [`Codec`] in a file or folder of its own, and only [`for_queue`] and [`for_topic`] name them all.

mod interface;
mod keys;
pub mod lines;
mod maximo;
mod raw;
pub mod registry;

use std::sync::Arc;

pub use self::interface::{Codec, Decodable, Decoded, Outage, labels};
use self::{keys::WithKeys, maximo::Maximo, raw::Raw, registry::Registry};
use crate::{
    config::{Format, Queue, Secrets, Subject},
    http::Clients,
};

/// Of an encoded key, and of its JSON.
const KEY_LIMIT: u64 = 64 << 10;

/// Connects to nothing.
pub fn for_queue(queue: &Arc<Queue>, secrets: &Secrets, clients: &Clients) -> anyhow::Result<Arc<dyn Codec>> {
    let values = match queue.format {
        Format::Maximo(compression) => Arc::new(Maximo::new(queue, compression)),
        _ => for_topic(queue.subject.as_ref(), queue.max_message_size, secrets, clients)?,
    };
    Ok(match &queue.key_subject {
        Some(subject) => Arc::new(WithKeys { values, keys: for_topic(Some(subject), KEY_LIMIT, secrets, clients)? }),
        None => values,
    })
}

/// For payloads of up to `limit` bytes that are in no format.
pub fn raw(limit: u64) -> Arc<dyn Codec> {
    Arc::new(Raw { limit })
}

/// For a topic that a source writes to with no queue between, and for payloads of up to `limit` bytes.
pub fn for_topic(
    subject: Option<&Arc<Subject>>,
    limit: u64,
    secrets: &Secrets,
    clients: &Clients,
) -> anyhow::Result<Arc<dyn Codec>> {
    Ok(match subject {
        Some(subject) => Arc::new(Registry::new(subject, limit, secrets, clients)?),
        None => raw(limit),
    })
}
