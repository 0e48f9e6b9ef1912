//! Gives the keys of any format's records a format of their own.

use std::sync::Arc;

use bytes::Bytes;

use super::{
    interface::{Codec, Decodable, Encoded, Outage, Pending},
    registry::ID_HEADER,
};
use crate::model::{Header, Record};

/// Where newer clients may put the id of a key's schema.
const KEY_ID_HEADER: &str = "__key_schema_id";

pub struct WithKeys {
    pub values: Arc<dyn Codec>,
    pub keys: Arc<dyn Codec>,
}

/// A record whose value is this one's key.
fn key_of(record: &Record) -> Option<Record> {
    let headers = Vec::from_iter(record.header(KEY_ID_HEADER).map(|id| Header::new(ID_HEADER, id.clone())));
    Some(Record { headers, ..Record::of(Some(record.key.clone()?)) })
}

fn is_json(key: &Record) -> bool {
    serde_json::from_slice::<serde::de::IgnoredAny>(key.value.as_deref().unwrap_or_default()).is_ok()
}

/// People write a key that is one string without its quotes.
fn quoted(key: Record) -> Record {
    let text = key.value.as_deref().and_then(|text| str::from_utf8(text).ok()).filter(|text| !text.starts_with('\0'));
    text.map(|text| Record::of(Some(serde_json::Value::from(text).to_string().into()))).unwrap_or(key)
}

fn joined(value: Encoded, key: Option<Encoded>) -> Encoded {
    let key = key.transpose().map_err(|misfit| format!("its key is wrong: {misfit}"))?;
    Ok(value?.with_encoded_key(key))
}

impl WithKeys {
    /// `42` may be meant as a number or as a string, and only the schema can tell.
    async fn encode_keys(&self, keys: Vec<Record>) -> Result<Vec<Encoded>, Outage> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let encoded = self.keys.encode(keys.clone()).await?;
        if encoded.iter().all(Result::is_ok) {
            return Ok(encoded);
        }
        let as_texts = self.keys.encode(keys.into_iter().map(quoted).collect()).await?;
        Ok(encoded
            .into_iter()
            .zip(as_texts)
            .map(|(first, second)| first.or_else(|misfit| second.or(Err(misfit))))
            .collect())
    }
}

impl Codec for WithKeys {
    fn try_load(&self, record: Record) -> Result<Decodable, Record> {
        match key_of(&record).map(|key| self.keys.try_load(key)).transpose() {
            Ok(key) => Ok(self.values.try_load(record)?.with_encoded_key(key)),
            Err(_) => Err(record),
        }
    }

    fn load(&self, record: Record) -> Pending<'_, Decodable> {
        Box::pin(async {
            let key = match key_of(&record) {
                Some(key) => Some(self.keys.load(key).await?),
                None => None,
            };
            Ok(self.values.load(record).await?.with_encoded_key(key))
        })
    }

    fn encode(&self, mut records: Vec<Record>) -> Pending<'_, Vec<Encoded>> {
        Box::pin(async move {
            records.iter_mut().for_each(|record| record.headers.retain(|header| header.name != KEY_ID_HEADER));
            let has_key = Vec::from_iter(records.iter().map(|record| record.key.is_some()));
            let mut keys = self.encode_keys(records.iter().filter_map(key_of).collect()).await?.into_iter();
            let values = self.values.encode(records).await?.into_iter().zip(has_key);
            Ok(values.map(|(value, has_key)| joined(value, has_key.then(|| keys.next()).flatten())).collect())
        })
    }

    fn revise(&self, current: Record, edit: Bytes) -> Pending<'_, Encoded> {
        self.values.revise(current, edit)
    }

    fn sample(&self, record: Record) -> Pending<'_, Encoded> {
        Box::pin(async {
            let key = self.encode_keys(Vec::from_iter(key_of(&record))).await?.pop();
            Ok(joined(self.values.sample(record).await?, key))
        })
    }

    fn sample_offline(&self, record: Record) -> Pending<'_, Encoded> {
        Box::pin(async {
            let key = match key_of(&record) {
                Some(key) => Some(self.keys.sample_offline(if is_json(&key) { key } else { quoted(key) }).await?),
                None => None,
            };
            Ok(joined(self.values.sample_offline(record).await?, key))
        })
    }

    fn largest_value(&self) -> u64 {
        self.values.largest_value()
    }

    /// The keys' schema is fetched when a record has a key.
    fn prepare_to_write(&self) -> Pending<'_, ()> {
        self.values.prepare_to_write()
    }

    fn probe(&self, writes: bool) -> Pending<'_, Option<&'static str>> {
        Box::pin(async move { Ok(self.values.probe(writes).await?.or(self.keys.probe(false).await?)) })
    }
}
