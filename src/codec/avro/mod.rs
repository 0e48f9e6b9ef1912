//! Avro in Confluent's framing: a zero, the schema's id in four bytes, and the datum. Siding works on it as JSON.
//!
//! Decoding never waits. Its caller first gets a [`Pin`] on the value's schema, and waits out any [`Outage`] there.

mod cache;
mod clock;
mod decode;
mod encode;
mod number;
mod registry;
mod schema;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::{task::spawn_blocking, time::Instant};

use self::{cache::Cache, registry::Registry, schema::Schema};
pub use self::{cache::Pin, registry::Outage};
use crate::{
    config::{self, Secrets},
    model::{Record, storable_text},
};

/// How long a subject's latest schema is taken to be that, and how long before a misfit may ask again.
const LATEST_LASTS: Duration = Duration::from_secs(60);
const LATEST_RECHECK: Duration = Duration::from_secs(1);
/// How much is kept of what is wrong with a schema, which may quote it.
const FAULT_LIMIT: usize = 500;

pub struct Avro {
    settings: Arc<config::Avro>,
    registry: Registry,
    cache: Cache,
    /// With the time at which the registry was last asked for it.
    writer: Mutex<Option<(Writer, Instant)>>,
    /// Of a value, and of its JSON.
    limit: usize,
}

/// A schema to encode with. What it writes can be decoded at once.
#[derive(Clone)]
struct Writer {
    id: i32,
    schema: Arc<Schema>,
    _pin: Pin,
}

impl Writer {
    fn encode(&self, json: &[u8], limit: usize) -> Result<Bytes, String> {
        let frame = [&[0][..], &self.id.to_be_bytes()].concat();
        let encoded = encode::from_json(&self.schema, json, frame, limit);
        encoded.map(Bytes::from).map_err(|cause| format!("it does not fit Avro schema {}: {cause}", self.id))
    }

    /// A tombstone stays one.
    fn record(&self, record: &Record, limit: usize) -> Result<Record, String> {
        let value = record.value.as_ref().map(|json| self.encode(json, limit)).transpose()?;
        let mut record = Record { value, ..record.clone() };
        record.headers.retain(|header| !header.name.eq_ignore_ascii_case(b"content-type"));
        Ok(record)
    }
}

/// What is wrong with the text of a schema.
pub fn check(text: &str) -> Result<(), String> {
    Schema::parse(&[text]).map(drop)
}

/// The schema's id and the datum.
pub fn unframe(value: &[u8]) -> Option<(i32, &[u8])> {
    let (id, datum) = value.strip_prefix(&[0])?.split_first_chunk()?;
    Some((i32::from_be_bytes(*id), datum)).filter(|(id, _)| *id >= 0)
}

/// Parsing and encoding must not hold up the deliveries that share this thread.
async fn compute<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Outage> {
    spawn_blocking(work).await.map_err(|_| Outage("the work on its Avro was cut short".into()))
}

impl Avro {
    pub fn new(settings: &Arc<config::Avro>, limit: u64, http: reqwest::Client, secrets: &Secrets) -> Self {
        let (registry, limit) = (Registry::new(&settings.registry, http, secrets), limit as usize);
        Self { settings: settings.clone(), registry, cache: Cache::default(), writer: Mutex::default(), limit }
    }

    /// Fails with the id to [`Self::fetch`]. A value that names no schema needs no pin.
    pub fn pin(&self, value: Option<&Bytes>) -> Result<Option<Pin>, i32> {
        value.and_then(|value| unframe(value)).map(|(id, _)| self.cache.pin(id).ok_or(id)).transpose()
    }

    pub async fn fetch(&self, id: i32) -> Result<Pin, Outage> {
        if let Some(pin) = self.cache.pin(id) {
            return Ok(pin);
        }
        let texts = self.registry.schema(id).await?;
        let parse = move || {
            let texts = texts?;
            let schema = Schema::parse(&texts.iter().map(String::as_str).collect::<Vec<_>>())?;
            Ok((Arc::new(schema), texts.iter().map(String::len).sum()))
        };
        Ok(match compute(parse).await? {
            Ok((schema, size)) => self.cache.insert(id, Ok(schema), size),
            Err::<_, String>(fault) => self.cache.insert(id, Err(storable_text(fault.as_bytes(), FAULT_LIMIT)), 0),
        })
    }

    /// A pin on the value's schema, which is fetched if need be.
    pub async fn load(&self, value: Option<&Bytes>) -> Result<Option<Pin>, Outage> {
        match self.pin(value) {
            Ok(pin) => Ok(pin),
            Err(id) => self.fetch(id).await.map(Some),
        }
    }

    fn schema(&self, id: i32) -> Result<Arc<Schema>, String> {
        let answer = self.cache.get(id).unwrap_or_else(|| Err("it has not been fetched".into()));
        answer.map_err(|fault| format!("Avro schema {id} cannot be used: {fault}"))
    }

    /// The caller holds the value's pin.
    pub fn decode(&self, value: &[u8]) -> Result<Bytes, String> {
        let (id, datum) = unframe(value).ok_or(
            "it does not start with a zero byte and a schema's id, as Avro from a registry's client does; check the \
             queue's `format`",
        )?;
        let json = decode::to_json(&*self.schema(id)?, datum, self.limit);
        json.map(Bytes::from).map_err(|cause| format!("it cannot be read with Avro schema {id}: {cause}"))
    }

    async fn find_writer(&self) -> Result<Writer, Outage> {
        let config::Avro { subject, schema, register, .. } = &*self.settings;
        let id = match schema {
            Some(schema) => self.registry.id_of(subject, schema, *register).await?,
            None => self.registry.latest(subject).await?,
        };
        let _pin = self.fetch(id).await?;
        Ok(Writer { id, schema: self.schema(id).map_err(Outage)?, _pin })
    }

    /// A subject's latest is looked up again once it is `stale`. While the registry is away, the known one serves.
    async fn writer(&self, stale: Duration) -> Result<Writer, Outage> {
        let known = match &mut *self.writer.lock() {
            Some((writer, at)) if self.settings.schema.is_some() || at.elapsed() < stale => return Ok(writer.clone()),
            Some((writer, at)) => {
                // One caller asks, and the others go on.
                *at = Instant::now();
                Some(writer.clone())
            }
            None => None,
        };
        let writer = self.find_writer().await.or_else(|outage| known.ok_or(outage))?;
        *self.writer.lock() = Some((writer.clone(), Instant::now()));
        Ok(writer)
    }

    /// Finds or registers the schema to write with, so that [`Self::encode`] has it.
    pub async fn prepare_to_write(&self) -> Result<(), Outage> {
        self.writer(LATEST_LASTS).await.map(drop)
    }

    /// Whether the registry answers, and has the schema to write with if one is needed. It registers nothing.
    pub async fn probe(&self, writes: bool) -> Result<(), Outage> {
        if (writes || self.settings.schema.is_some()) && !self.settings.register {
            return self.prepare_to_write().await;
        }
        self.fetch(1).await.map(drop)
    }

    /// Turns the JSON of each record into Avro, or says why it does not fit. Keys stay as they are.
    pub async fn encode(&self, records: Vec<Record>) -> Result<Vec<Result<Record, String>>, Outage> {
        let (records, limit) = (Arc::new(records), self.limit);
        let with = |writer: Writer| {
            let records = records.clone();
            compute(move || records.iter().map(|record| writer.record(record, limit)).collect::<Vec<_>>())
        };
        let writer = self.writer(LATEST_LASTS).await?;
        let encoded = with(writer.clone()).await?;
        if encoded.iter().all(Result::is_ok) {
            return Ok(encoded);
        }
        // The sender may be ahead of us, with a version that was registered a moment ago.
        let newer = self.writer(LATEST_RECHECK).await?;
        if newer.id == writer.id {
            return Ok(encoded);
        }
        Ok(encoded.into_iter().zip(with(newer).await?).map(|(first, second)| first.or(second)).collect())
    }

    /// As [`Self::encode`], for a record that only this process will see. `schema_file` needs no registry then.
    pub async fn rehearse(&self, record: &Record) -> Result<Result<Record, String>, Outage> {
        let writer = match &self.settings.schema {
            Some(text) => {
                let schema = Arc::new(Schema::parse(&[text]).map_err(Outage)?);
                Writer { id: 0, _pin: self.cache.insert(0, Ok(schema.clone()), text.len()), schema }
            }
            None => self.writer(LATEST_LASTS).await?,
        };
        Ok(writer.record(record, self.limit))
    }

    /// The value and the JSON that an operator's `edit` makes of `value`. It keeps its schema if it fits that, and
    /// otherwise takes the one for writing. An edit that is Avro already need only decode.
    pub async fn revise(
        self: &Arc<Self>,
        value: Option<&Bytes>,
        edit: Bytes,
    ) -> Result<Result<(Bytes, Bytes), String>, Outage> {
        let revised = if unframe(&edit).is_some() { Ok(edit) } else { self.encode_edit(value, edit).await? };
        let (_pin, avro) = (self.load(revised.as_ref().ok()).await?, self.clone());
        compute(move || revised.and_then(|value| avro.decode(&value).map(|json| (value, json)))).await
    }

    async fn encode_edit(&self, value: Option<&Bytes>, json: Bytes) -> Result<Result<Bytes, String>, Outage> {
        let (pin, limit) = (self.load(value).await?, self.limit);
        let own = value.and_then(|value| unframe(value)).zip(pin);
        let own = own.and_then(|((id, _), _pin)| Some(Writer { id, schema: self.schema(id).ok()?, _pin }));
        let with = |writer: Writer| {
            let json = json.clone();
            compute(move || writer.encode(&json, limit))
        };
        let Some(own) = own else { return with(self.writer(LATEST_RECHECK).await?).await };
        let misfit = match with(own).await? {
            Err(misfit) => misfit,
            fits => return Ok(fits),
        };
        // A queue that is only read may have no schema for writing.
        let Ok(writer) = self.writer(LATEST_RECHECK).await else { return Ok(Err(misfit)) };
        Ok(with(writer).await?.map_err(|_| misfit))
    }
}
