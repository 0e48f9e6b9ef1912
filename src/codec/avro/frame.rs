//! Converts between a record's framed value and JSON, with the schema of one id.

use std::sync::Arc;

use bytes::Bytes;

use super::{decode, encode, schema::Schema};
use crate::{
    codec::interface::{Decodable, Decoded, Decoder, Encoded},
    model::Record,
};

/// A schema with its id in the registry.
pub struct Numbered {
    pub id: i32,
    pub schema: Schema,
    /// Of a value, and of its JSON.
    pub limit: usize,
}

/// Stands for a schema that cannot be had, and gives the reason for every value.
pub struct Unreadable(pub String);

/// The schema's id and the datum.
pub fn unframe(value: &[u8]) -> Option<(i32, &[u8])> {
    let (id, datum) = value.strip_prefix(&[0])?.split_first_chunk()?;
    Some((i32::from_be_bytes(*id), datum)).filter(|(id, _)| *id >= 0)
}

impl Numbered {
    /// The record's value is JSON, or a tombstone, which stays one.
    pub fn encode(self: &Arc<Self>, record: &Record) -> Encoded {
        let frame = [&[0][..], &self.id.to_be_bytes()].concat();
        let value = record.value.as_ref().map(|json| encode::from_json(&self.schema, json, frame, self.limit));
        let value = value.transpose().map_err(|cause| format!("it does not fit Avro schema {}: {cause}", self.id))?;
        let mut record = Record { value: value.map(Bytes::from), ..record.clone() };
        record.headers.retain(|header| !header.name.eq_ignore_ascii_case(b"content-type"));
        Ok(Decodable::new(record, self.clone()))
    }
}

impl Decoder for Numbered {
    fn decode(&self, record: &Record, value: &Bytes) -> Decoded {
        let Some((id, datum)) = unframe(value) else { return Unreadable::unframed().decode(record, value) };
        let json = decode::to_json(&self.schema, datum, self.limit);
        as_json(record, json.map_err(|cause| format!("it cannot be read with Avro schema {id}: {cause}")))
    }
}

impl Unreadable {
    pub fn unframed() -> Self {
        Self(
            "it does not start with a zero byte and a schema's id, as Avro from a registry's client does; check the \
             queue's `format`"
                .into(),
        )
    }
}

impl Decoder for Unreadable {
    fn decode(&self, record: &Record, _value: &Bytes) -> Decoded {
        as_json(record, Err(self.0.clone()))
    }
}

fn as_json(record: &Record, json: Result<Vec<u8>, String>) -> Decoded {
    let decoded = Decoded::labelled_by_headers(record, json.map(|json| Some(json.into())));
    Decoded { content_type: Some("application/json".into()), ..decoded }
}
