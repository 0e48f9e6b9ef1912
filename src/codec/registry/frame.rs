//! Converts between a record's framed value and JSON, with the schema of one id.

use std::{fmt, sync::Arc};

use apache_avro::Uuid;
use bytes::Bytes;

use super::{
    avro,
    conversion::{Conversion, Datum, Json, Source},
    json_schema, protobuf,
};
use crate::{
    codec::interface::{Decodable, Decoded, Decoder, Encoded},
    config::SchemaLanguage,
    model::{AVRO_BRANCHES, AVRO_TYPE, PROTOBUF_TYPE, Record},
};

/// Where newer clients may put the schema's id. The value is then the datum alone.
pub const ID_HEADER: &str = "__value_schema_id";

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
    language: SchemaLanguage,
    schema: Box<dyn Conversion>,
    /// Of a value, and of its JSON.
    limit: usize,
}

/// For a sample whose schema is not at hand.
pub struct Unchecked;

/// Stands for a schema that cannot be had, and gives the reason for every value.
pub struct Unreadable(pub String);

/// The schema's id and the datum. A tombstone has neither.
pub fn unframe(record: &Record) -> Option<(SchemaId, Datum<'_>)> {
    let value = record.value.as_deref()?;
    let Some(header) = record.header(ID_HEADER) else {
        let (id, bytes) = value.strip_prefix(&[0])?.split_first_chunk()?;
        return Some((number(*id)?, Datum { bytes, in_header: None }));
    };
    let (id, rest) = match header.split_first()? {
        (0, rest) => rest.split_first_chunk().and_then(|(id, rest)| Some((number(*id)?, rest)))?,
        (1, rest) => rest.split_first_chunk().map(|(guid, rest)| (SchemaId::Guid(Uuid::from_bytes(*guid)), rest))?,
        _ => return None,
    };
    Some((id, Datum { bytes: value, in_header: Some(rest) }))
}

fn number(bytes: [u8; 4]) -> Option<SchemaId> {
    Some(i32::from_be_bytes(bytes)).filter(|id| *id >= 0).map(SchemaId::Number)
}

pub fn has_id_header(record: &Record) -> bool {
    record.header(ID_HEADER).is_some()
}

impl Numbered {
    /// `message` is the Protobuf message to write.
    pub fn parse(
        id: SchemaId,
        Source { language, texts }: Source,
        message: Option<String>,
        limit: usize,
    ) -> Result<Self, String> {
        let schema: Box<dyn Conversion> = match language {
            SchemaLanguage::Avro => {
                Box::new(avro::Schema::parse(&Vec::from_iter(texts.iter().map(|(_, text)| &**text)))?)
            }
            SchemaLanguage::Protobuf => Box::new(protobuf::Schema::parse(texts, message)?),
            SchemaLanguage::Json => Box::new(json_schema::Schema::parse(texts)),
        };
        Ok(Self { id, language, schema, limit })
    }

    /// The record's value is JSON, or a tombstone, which stays one.
    pub fn encode(self: &Arc<Self>, record: &Record) -> Encoded {
        let write = |json: &Bytes| self.fitted(self.schema.write(json, record, self.id.prefix(), self.limit));
        let mut record = Record { value: record.value.as_ref().map(write).transpose()?, ..record.clone() };
        let outdated = ["content-type", ID_HEADER, AVRO_TYPE, AVRO_BRANCHES, PROTOBUF_TYPE];
        record.headers.retain(|header| !outdated.iter().any(|name| header.name.eq_ignore_ascii_case(name.as_bytes())));
        Ok(Decodable::new(record, self.clone()))
    }

    /// `current`, which has this schema, with `json` for its value.
    pub fn revise(self: &Arc<Self>, current: &Record, json: &[u8]) -> Encoded {
        let (_, datum) = unframe(current).ok_or("it has no schema's id")?;
        let prefix = if has_id_header(current) { Vec::new() } else { self.id.prefix() };
        let value = self.fitted(self.schema.revise(json, datum, prefix, self.limit))?;
        Ok(Decodable::new(Record { value: Some(value), ..current.clone() }, self.clone()))
    }

    /// Whether JSON that does not fit this schema may be written with another, with nothing lost that JSON cannot show.
    pub fn may_be_left(&self) -> bool {
        self.language != SchemaLanguage::Protobuf
    }

    fn fitted(&self, datum: Result<Vec<u8>, String>) -> Result<Bytes, String> {
        datum.map(Bytes::from).map_err(|cause| format!("it does not fit {self}: {cause}"))
    }
}

impl fmt::Display for Numbered {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let language = match self.language {
            SchemaLanguage::Avro => "Avro",
            SchemaLanguage::Protobuf => "Protobuf",
            SchemaLanguage::Json => "JSON",
        };
        write!(f, "{language} schema {}", self.id)
    }
}

impl Decoder for Numbered {
    fn decode(&self, record: &Record, value: &Bytes) -> Decoded {
        let Some((_, datum)) = unframe(record) else { return Unreadable::unframed().decode(record, value) };
        match self.schema.read(datum, self.limit) {
            Ok(Json { text, binary, headers }) => Decoded { binary, headers, ..as_json(record, Ok(text)) },
            Err(cause) => as_json(record, Err(format!("it cannot be read with {self}: {cause}"))),
        }
    }
}

impl Decoder for Unchecked {
    fn decode(&self, record: &Record, value: &Bytes) -> Decoded {
        as_json(record, Ok(value.to_vec()))
    }
}

impl Unreadable {
    pub fn unframed() -> Self {
        Self(
            "it does not start with a zero byte and a schema's id, as what a registry's client writes does; check the \
             queue's `format` and `key_format`"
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
