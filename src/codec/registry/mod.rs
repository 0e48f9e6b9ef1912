//! Avro, Protobuf and JSON Schema in Confluent's framing: a zero, the schema's id in four bytes, and the datum. Siding
//! works on the datum as JSON.

pub mod avro;
mod cache;
mod client;
mod conversion;
mod frame;
mod json_schema;
mod protobuf;

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::time::Instant;

pub(super) use self::frame::ID_HEADER;
use self::{
    cache::Cache,
    client::Client,
    conversion::Source,
    frame::{Numbered, SchemaId, Unchecked, Unreadable, has_id_header, unframe},
};
use super::interface::{Codec, Decodable, Decoder, Encoded, Outage, Pending, compute};
use crate::{
    config::{SchemaLanguage, Secrets, Subject},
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

pub struct Registry {
    settings: Arc<Subject>,
    client: Client,
    cache: Cache<SchemaId, Arc<Numbered>>,
    /// The schema to encode with, and the time at which the registry was last asked for that.
    writer: Mutex<Option<(Arc<Numbered>, Instant)>>,
    /// Of a value, and of its JSON.
    limit: usize,
}

/// What is wrong with the text of a schema.
pub fn check(language: SchemaLanguage, text: &str) -> Result<(), String> {
    match language {
        SchemaLanguage::Json => json_schema::Schema::parse(vec![(String::new(), text.into())]).0.map(drop),
        _ => unregistered(&(language, text.into()), None, 0).map(drop),
    }
}

fn unregistered((language, text): &(SchemaLanguage, String), message: Option<String>, limit: usize) -> Answer {
    let source = Source { language: *language, texts: vec![(String::new(), text.clone())] };
    Numbered::parse(SchemaId::Number(0), source, message, limit).map(Arc::new)
}

fn schema_id(record: &Record) -> Option<SchemaId> {
    unframe(record).map(|(id, _)| id)
}

impl Registry {
    pub fn new(settings: &Arc<Subject>, limit: u64, secrets: &Secrets, clients: &Clients) -> anyhow::Result<Self> {
        let http = clients.builder(&settings.registry.tls, None, Roots::Own)?.build()?;
        let (client, limit) = (Client::new(settings, http, secrets), limit as usize);
        Ok(Self { settings: settings.clone(), client, cache: Cache::default(), writer: Mutex::default(), limit })
    }

    fn unusable(&self, id: SchemaId, fault: &str) -> String {
        format!("{}schema {id} cannot be used: {fault}", if self.settings.is_avro_only { "Avro " } else { "" })
    }

    fn decoder(&self, id: SchemaId, answer: Answer) -> Arc<dyn Decoder> {
        match answer {
            Ok(schema) => schema,
            Err(fault) => Arc::new(Unreadable(self.unusable(id, &fault))),
        }
    }

    async fn schema(&self, id: SchemaId) -> Result<Answer, Outage> {
        if let Some(answer) = self.cache.get(id) {
            return Ok(answer);
        }
        let (source, message, limit) = (self.client.schema(id).await?, self.settings.message.clone(), self.limit);
        let size = source.iter().flat_map(|source| &source.texts).map(|(_, text)| text.len()).sum();
        let answer = compute(move || Numbered::parse(id, source?, message, limit).map(Arc::new)).await?;
        let answer = answer.map_err(|fault| storable_text(fault.as_bytes(), FAULT_LIMIT));
        self.cache.insert(id, answer.clone(), size);
        Ok(answer)
    }

    async fn find_writer(&self) -> Result<Arc<Numbered>, Outage> {
        let id = SchemaId::Number(match &self.settings.schema {
            Some(schema) => self.client.id_of(schema).await?,
            None => self.client.latest().await?,
        });
        self.schema(id).await?.map_err(|fault| Outage(self.unusable(id, &fault)))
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
            Some(id) => self.schema(id).await?.map_err(|fault| self.unusable(id, &fault)),
            None => Err("the header with its schema's id is damaged".into()),
        };
        // An edit changes no header, so a message whose schema is named in one cannot take another.
        let is_bound = has_id_header(&current);
        let own = match own {
            Ok(own) => own,
            Err(fault) if is_bound => return Ok(Err(fault)),
            Err(_) => return with(self.writer(LATEST_RECHECK).await?).await,
        };
        let (edit, is_bound) = (json.clone(), is_bound || !own.may_be_left());
        let misfit = match compute(move || own.revise(&current, &edit)).await? {
            Err(misfit) if !is_bound => misfit,
            settled => return Ok(settled),
        };
        // A queue that is only read may have no schema for writing.
        let Ok(writer) = self.writer(LATEST_RECHECK).await else { return Ok(Err(misfit)) };
        Ok(with(writer).await?.map_err(|_| misfit))
    }
}

impl Codec for Registry {
    fn try_load(&self, record: Record) -> Result<Decodable, Record> {
        let Some(id) = schema_id(&record) else {
            return Ok(Decodable::new(record, Arc::new(Unreadable::unframed())));
        };
        match self.cache.get(id) {
            Some(answer) => Ok(Decodable::new(record, self.decoder(id, answer))),
            None => Err(record),
        }
    }

    fn load(&self, record: Record) -> Pending<'_, Decodable> {
        Box::pin(async {
            let decoder = match schema_id(&record) {
                Some(id) => self.decoder(id, self.schema(id).await?),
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

    /// An edit that is encoded already need only decode.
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
                Some(schema) => unregistered(schema, self.settings.message.clone(), self.limit).map_err(Outage)?,
                None => self.writer(LATEST_LASTS).await?,
            };
            compute(move || writer.encode(&record)).await
        })
    }

    fn sample_offline(&self, record: Record) -> Pending<'_, Encoded> {
        match (schema_id(&record), &self.settings.schema) {
            (Some(_), _) => {
                Box::pin(async { Ok(Err("only the registry could decode it; write the sample as JSON".into())) })
            }
            (None, Some(_)) => self.sample(record),
            (None, None) => Box::pin(async { Ok(Ok(Decodable::new(record, Arc::new(Unchecked)))) }),
        }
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
