//! What a format must do. Only a [`Codec`] makes a [`Decodable`], and only a `Decodable` can be decoded, so a record is
//! never decoded without its schema.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;

use crate::model::{Header, Record, storable_text};

/// How much of a system's or an interface's name, or of a content type, is kept.
const NAME_LIMIT: usize = 200;
/// The headers that say in a raw record what an envelope says in its fields.
pub(super) const LABELS: [&str; 3] = ["system", "interface", "content-type"];

/// Why a codec cannot work for now, as when a schema registry is away. No message is at fault.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Outage(pub String);

/// Work that may ask another server.
pub(super) type Pending<'a, T> = BoxFuture<'a, Result<T, Outage>>;
/// A record in the codec's format, or why the payload does not fit that format.
pub(super) type Encoded = Result<Decodable, String>;

pub trait Codec: Send + Sync {
    /// Does no I/O. Gives the record back if only [`Self::load`] can get what decoding needs.
    fn try_load(&self, record: Record) -> Result<Decodable, Record>;

    /// Gets what decoding the record needs. A record that is damaged loads too, and decodes to an error.
    fn load(&self, record: Record) -> Pending<'_, Decodable>;

    /// Turns raw records into records of this format, in their order. Tombstones stay as they are.
    fn encode(&self, records: Vec<Record>) -> Pending<'_, Vec<Encoded>>;

    /// The value that an operator's `edit` makes of the `current` record's. The headers stay as they are.
    fn revise(&self, current: Record, edit: Bytes) -> Pending<'_, Encoded>;

    /// A sample that only this process will see. Its value is a payload or a whole value. Nothing is registered.
    fn sample(&self, record: Record) -> Pending<'_, Encoded>;

    /// As [`Self::sample`], without asking any server. A payload is then checked only against a schema that is at hand.
    fn sample_offline(&self, record: Record) -> Pending<'_, Encoded> {
        self.sample(record)
    }

    /// The most bytes that [`Self::encode`] makes of a payload within the limit, beyond a few for names.
    fn largest_value(&self) -> u64;

    /// Gets or registers what [`Self::encode`] will need.
    fn prepare_to_write(&self) -> Pending<'_, ()> {
        Box::pin(async { Ok(()) })
    }

    /// Tries the server that the format depends on, and names that server if there is one. Nothing is registered.
    fn probe(&self, _writes: bool) -> Pending<'_, Option<&'static str>> {
        Box::pin(async { Ok(None) })
    }
}

/// Reads values without I/O.
pub(super) trait Decoder: Send + Sync {
    fn decode(&self, record: &Record, value: &Bytes) -> Decoded;
}

/// A record with all that decoding needs. It borrows nothing, so it can go to a blocking thread.
#[derive(Clone)]
pub struct Decodable {
    record: Record,
    /// `None` if the value is the payload.
    decoder: Option<Arc<dyn Decoder>>,
    /// A record whose value is this one's key, if keys have a format.
    key: Option<Box<Decodable>>,
}

#[derive(Debug)]
pub struct Decoded {
    /// `Ok(None)` is a tombstone. The names may be known even if the payload cannot be read.
    pub payload: Result<Option<Bytes>, String>,
    pub system: Option<String>,
    pub interface: Option<String>,
    pub content_type: Option<String>,
    /// Where each JSON string that is the base64 of bytes has its opening quote in the payload, in rising order.
    pub binary: Vec<usize>,
    /// What the value says and the payload cannot. They go with the message as if they were the record's.
    pub headers: Vec<Header>,
}

impl Decodable {
    pub(super) fn new(record: Record, decoder: Arc<dyn Decoder>) -> Self {
        Self { record, decoder: Some(decoder), key: None }
    }

    pub(super) fn raw(record: Record) -> Self {
        Self { record, decoder: None, key: None }
    }

    pub fn record(&self) -> &Record {
        &self.record
    }

    pub fn into_record(self) -> Record {
        self.record
    }

    pub fn with_key(mut self, key: Option<Bytes>) -> Self {
        (self.record.key, self.key) = (key, None);
        self
    }

    pub(super) fn with_encoded_key(mut self, key: Option<Self>) -> Self {
        self.record.key = key.as_ref().and_then(|key| key.record.value.clone());
        Self { key: key.map(Box::new), ..self }
    }

    /// The key as JSON, with its [`Decoded::binary`], if it has a format.
    pub fn decode_key(&self) -> Option<Result<(Bytes, Vec<usize>), String>> {
        let Decoded { payload, binary, .. } = self.key.as_ref()?.decode();
        Some(
            payload
                .transpose()?
                .map(|json| (json, binary))
                .map_err(|cause| format!("its key cannot be decoded, since {cause}")),
        )
    }

    /// As operators and targets see it: a decoded key's JSON, or the text of one that is a single string.
    pub fn shown_key(&self) -> Option<Bytes> {
        let Some(Ok((json, _))) = self.decode_key() else { return self.record.key.clone() };
        Some(serde_json::from_slice::<String>(&json).map_or(json, Bytes::from))
    }

    /// Does no I/O, but may inflate or convert up to the queue's `max_message_size`.
    pub fn decode(&self) -> Decoded {
        match (&self.decoder, &self.record.value) {
            (Some(decoder), Some(value)) => decoder.decode(&self.record, value),
            (_, value) => Decoded::labelled_by_headers(&self.record, Ok(value.clone())),
        }
    }

    /// Whether the payload differs from the record's value.
    pub fn is_wrapped(&self) -> bool {
        self.decoder.is_some()
    }

    /// The payload, if the value wraps one that can be read. Otherwise operators see the value itself.
    pub fn unwrapped(&self) -> Option<Bytes> {
        self.is_wrapped().then(|| self.decode().payload.ok())??
    }
}

impl Decoded {
    pub(super) fn labelled_by_headers(record: &Record, payload: Result<Option<Bytes>, String>) -> Self {
        let [system, interface, content_type] = labels(record);
        Self { payload, system, interface, content_type, binary: Vec::new(), headers: Vec::new() }
    }
}

/// The values of [`LABELS`].
pub fn labels(record: &Record) -> [Option<String>; 3] {
    LABELS.map(|header| record.header(header).and_then(|value| label(value)))
}

pub(super) fn label(value: &[u8]) -> Option<String> {
    Some(value.trim_ascii()).filter(|value| !value.is_empty()).map(|value| storable_text(value, NAME_LIMIT))
}

/// Parsing, compressing and encoding must not hold up the deliveries that share this thread.
pub(super) async fn compute<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Outage> {
    let cut_short = |_| Outage("the payload could not be converted; the service's log says why".into());
    tokio::task::spawn_blocking(work).await.map_err(cut_short)
}
