//! Avro in Confluent's framing: a zero, the schema's id in four bytes, and the datum. Siding works on the datum as JSON.

mod branches;
mod cache;
mod clock;
mod decode;
mod encode;
mod frame;
mod names;
mod number;
mod original;
#[cfg(any(test, fuzzing))]
pub mod properties;
mod registry;
mod schema;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::time::Instant;

use self::{
    cache::Cache,
    frame::{Numbered, SchemaId, Unreadable, has_id_header, unframe},
    registry::Registry,
    schema::Schema,
};
use super::interface::{Codec, Decodable, Decoder, Encoded, Outage, Pending, compute};
use crate::{
    config::{self, Secrets},
    http::{Clients, Roots},
    model::{Record, storable_text},
};

/// How long a subject's latest schema is taken to be that, and how long before a misfit may ask again.
const LATEST_LASTS: Duration = Duration::from_secs(60);
const LATEST_RECHECK: Duration = Duration::from_secs(1);
/// How much is kept of what is wrong with a schema, which may quote the schema.
const FAULT_LIMIT: usize = 500;

/// A schema, or why its id is of no use.
type Answer = Result<Arc<Numbered>, String>;

pub struct Avro {
    settings: Arc<config::Avro>,
    registry: Registry,
    cache: Cache<SchemaId, Arc<Numbered>>,
    /// The schema to encode with, and the time at which the registry was last asked for that.
    writer: Mutex<Option<(Arc<Numbered>, Instant)>>,
    /// Of a value, and of its JSON.
    limit: usize,
}

/// What is wrong with the text of a schema.
pub fn check(text: &str) -> Result<(), String> {
    Schema::parse(&[text]).map(drop)
}

fn schema_id(record: &Record) -> Option<SchemaId> {
    unframe(record).map(|(id, _)| id)
}

fn unusable(id: SchemaId, fault: &str) -> String {
    format!("Avro schema {id} cannot be used: {fault}")
}

fn decoder(id: SchemaId, answer: Answer) -> Arc<dyn Decoder> {
    match answer {
        Ok(schema) => schema,
        Err(fault) => Arc::new(Unreadable(unusable(id, &fault))),
    }
}

impl Avro {
    pub fn new(settings: &Arc<config::Avro>, limit: u64, secrets: &Secrets, clients: &Clients) -> anyhow::Result<Self> {
        let http = clients.builder(&settings.registry.tls, None, Roots::Own)?.build()?;
        let (registry, limit) = (Registry::new(&settings.registry, http, secrets), limit as usize);
        Ok(Self { settings: settings.clone(), registry, cache: Cache::default(), writer: Mutex::default(), limit })
    }

    async fn schema(&self, id: SchemaId) -> Result<Answer, Outage> {
        if let Some(answer) = self.cache.get(id) {
            return Ok(answer);
        }
        let (texts, limit) = (self.registry.schema(id, &self.settings.subject).await?, self.limit);
        let size = texts.iter().flatten().map(String::len).sum();
        let parse = move || Schema::parse(&texts?.iter().map(String::as_str).collect::<Vec<_>>());
        let answer = compute(parse).await?.map(|schema| Arc::new(Numbered { id, schema, limit }));
        let answer = answer.map_err(|fault| storable_text(fault.as_bytes(), FAULT_LIMIT));
        self.cache.insert(id, answer.clone(), size);
        Ok(answer)
    }

    async fn find_writer(&self) -> Result<Arc<Numbered>, Outage> {
        let config::Avro { subject, schema, register, .. } = &*self.settings;
        let id = match schema {
            Some(schema) => self.registry.id_of(subject, schema, *register).await?,
            None => self.registry.latest(subject).await?,
        };
        let id = SchemaId::Number(id);
        self.schema(id).await?.map_err(|fault| Outage(unusable(id, &fault)))
    }

    /// A subject's latest is looked up again after `stale`. While the registry is away, the known one serves.
    async fn writer(&self, stale: Duration) -> Result<Arc<Numbered>, Outage> {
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

    /// The edit keeps the message's own schema if that fits, and otherwise takes the one for writing.
    async fn encode_edit(&self, current: Record, json: Bytes) -> Result<Encoded, Outage> {
        let with = |schema: Arc<Numbered>| {
            let record = Record::of(Some(json.clone()));
            compute(move || schema.encode(&record))
        };
        let own = match schema_id(&current) {
            Some(id) => self.schema(id).await?.map_err(|fault| unusable(id, &fault)),
            None => Err("the header with its schema's id is damaged".into()),
        };
        // An edit changes no header, so a message whose schema is named in one cannot take another.
        let is_bound = has_id_header(&current);
        let own = match own {
            Ok(own) => own,
            Err(fault) if is_bound => return Ok(Err(fault)),
            Err(_) => return with(self.writer(LATEST_RECHECK).await?).await,
        };
        let edit = json.clone();
        let misfit = match compute(move || own.revise(&current, &edit)).await? {
            Err(misfit) if !is_bound => misfit,
            settled => return Ok(settled),
        };
        // A queue that is only read may have no schema for writing.
        let Ok(writer) = self.writer(LATEST_RECHECK).await else { return Ok(Err(misfit)) };
        Ok(with(writer).await?.map_err(|_| misfit))
    }
}

impl Codec for Avro {
    fn try_load(&self, record: Record) -> Result<Decodable, Record> {
        let Some(id) = schema_id(&record) else {
            return Ok(Decodable::new(record, Arc::new(Unreadable::unframed())));
        };
        match self.cache.get(id) {
            Some(answer) => Ok(Decodable::new(record, decoder(id, answer))),
            None => Err(record),
        }
    }

    fn load(&self, record: Record) -> Pending<'_, Decodable> {
        Box::pin(async {
            let decoder = match schema_id(&record) {
                Some(id) => decoder(id, self.schema(id).await?),
                None => Arc::new(Unreadable::unframed()),
            };
            Ok(Decodable::new(record, decoder))
        })
    }

    fn encode(&self, records: Vec<Record>) -> Pending<'_, Vec<Encoded>> {
        let records = Arc::new(records);
        let with = move |writer: Arc<Numbered>| {
            let records = records.clone();
            compute(move || records.iter().map(|record| writer.encode(record)).collect::<Vec<_>>())
        };
        Box::pin(async move {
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
        })
    }

    /// An edit that is Avro already need only decode.
    fn revise(&self, current: Record, edit: Bytes) -> Pending<'_, Encoded> {
        Box::pin(async {
            let whole = Record::of(Some(edit.clone()));
            let revised = match schema_id(&whole).filter(|_| !has_id_header(&current)) {
                Some(_) => Ok(self.load(whole).await?),
                None => self.encode_edit(current, edit).await?,
            };
            compute(move || revised.and_then(|revised| revised.decode().payload.map(|_| revised))).await
        })
    }

    /// With `schema_file`, JSON needs no registry.
    fn sample(&self, record: Record) -> Pending<'_, Encoded> {
        Box::pin(async move {
            if schema_id(&record).is_some() {
                return self.load(record).await.map(Ok);
            }
            let writer = match &self.settings.schema {
                Some(text) => Arc::new(Numbered {
                    id: SchemaId::Number(0),
                    schema: Schema::parse(&[text]).map_err(Outage)?,
                    limit: self.limit,
                }),
                None => self.writer(LATEST_LASTS).await?,
            };
            compute(move || writer.encode(&record)).await
        })
    }

    fn largest_value(&self) -> u64 {
        self.limit as u64
    }

    fn prepare_to_write(&self) -> Pending<'_, ()> {
        Box::pin(async { self.writer(LATEST_LASTS).await.map(drop) })
    }

    /// The registry must also have the schema to write with, if one is needed.
    fn probe(&self, writes: bool) -> Pending<'_, Option<&'static str>> {
        Box::pin(async move {
            if (writes || self.settings.schema.is_some()) && !self.settings.register {
                self.prepare_to_write().await?;
            } else {
                self.schema(SchemaId::Number(1)).await.map(drop)?;
            }
            Ok(Some("the schema registry"))
        })
    }
}
