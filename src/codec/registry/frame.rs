//! Converts between a record's framed value and JSON, with the schema of one id.

use std::{fmt, sync::Arc};

use apache_avro::Uuid;
use bytes::Bytes;

use super::{branches::Branches, decode, encode, original::Original, schema::Schema};
use crate::{
    codec::interface::{Decodable, Decoded, Decoder, Encoded},
    model::{AVRO_BRANCHES, AVRO_TYPE, Record},
};

/// Where newer clients may put the schema's id. The value is then the datum alone.
const ID_HEADER: &str = "__value_schema_id";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SchemaId {
    Number(i32),
    Guid(Uuid),
}

impl fmt::Display for SchemaId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Guid(guid) => guid.fmt(f),
        }
    }
}

impl SchemaId {
    fn prefix(self) -> Vec<u8> {
        match self {
            Self::Number(number) => [&[0][..], &number.to_be_bytes()].concat(),
            Self::Guid(guid) => [&[1][..], guid.as_bytes()].concat(),
        }
    }
}

/// A schema with its id in the registry.
pub struct Numbered {
    pub id: SchemaId,
    pub schema: Schema,
    /// Of a value, and of its JSON.
    pub limit: usize,
}

/// Stands for a schema that cannot be had, and gives the reason for every value.
pub struct Unreadable(pub String);

/// The schema's id and the datum. A tombstone has neither.
pub fn unframe(record: &Record) -> Option<(SchemaId, &[u8])> {
    let value = record.value.as_deref()?;
    let Some(header) = record.header(ID_HEADER) else {
        let (id, datum) = value.strip_prefix(&[0])?.split_first_chunk()?;
        return Some((number(*id)?, datum));
    };
    match header.split_first()? {
        (0, id) => Some((number(id.try_into().ok()?)?, value)),
        (1, guid) => Some((SchemaId::Guid(Uuid::from_slice(guid).ok()?), value)),
        _ => None,
    }
}

fn number(bytes: [u8; 4]) -> Option<SchemaId> {
    Some(i32::from_be_bytes(bytes)).filter(|id| *id >= 0).map(SchemaId::Number)
}

pub fn has_id_header(record: &Record) -> bool {
    record.header(ID_HEADER).is_some()
}

impl Numbered {
    /// The record's value is JSON, or a tombstone, which stays one.
    pub fn encode(self: &Arc<Self>, record: &Record) -> Encoded {
        let (prefix, branches) = (self.id.prefix(), Branches::of(record));
        let value =
            record.value.as_ref().map(|json| encode::from_json(&self.schema, json, &branches, prefix, self.limit));
        let value = value.map(|datum| self.fitted(datum)).transpose()?;
        let mut record = Record { value, ..record.clone() };
        let outdated = ["content-type", ID_HEADER, AVRO_TYPE, AVRO_BRANCHES];
        record.headers.retain(|header| !outdated.iter().any(|name| header.name.eq_ignore_ascii_case(name.as_bytes())));
        Ok(Decodable::new(record, self.clone()))
    }

    /// `current`, which has this schema, with `json` for its value. What the edit leaves alone keeps its bytes.
    pub fn revise(self: &Arc<Self>, current: &Record, json: &[u8]) -> Encoded {
        let datum = unframe(current).map_or(&[][..], |(_, datum)| datum);
        let (text, spans) = decode::to_spans(&self.schema, datum, self.limit).unwrap_or_default();
        let prefix = if has_id_header(current) { Vec::new() } else { self.id.prefix() };
        let original = Original::root(&spans, &text, datum);
        let value = encode::from_edit(&self.schema, json, &Branches::default(), original, prefix, self.limit);
        Ok(Decodable::new(Record { value: Some(self.fitted(value)?), ..current.clone() }, self.clone()))
    }

    fn fitted(&self, datum: Result<Vec<u8>, String>) -> Result<Bytes, String> {
        datum.map(Bytes::from).map_err(|cause| format!("it does not fit Avro schema {}: {cause}", self.id))
    }
}

impl Decoder for Numbered {
    fn decode(&self, record: &Record, value: &Bytes) -> Decoded {
        let Some((id, datum)) = unframe(record) else { return Unreadable::unframed().decode(record, value) };
        match decode::to_json(&self.schema, datum, self.limit) {
            Ok(decode::Json { text, binary, branches }) => {
                Decoded { binary, headers: branches.headers(), ..as_json(record, Ok(text)) }
            }
            Err(cause) => as_json(record, Err(format!("it cannot be read with Avro schema {id}: {cause}"))),
        }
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
