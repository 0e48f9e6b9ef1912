//! A Protobuf message as JSON, and back.

mod indexes;
mod json;
mod schema;
mod shared_types;
#[cfg(test)]
mod tests;
mod unknown_fields;

use std::collections::HashSet;

use prost::Message as _;
use prost_reflect::{DynamicMessage, MessageDescriptor};

pub(super) use self::schema::Schema;
use super::conversion::{Conversion, Datum, Json};
use crate::model::{Header, PROTOBUF_TYPE, Record, storable_text, without_utf8_mark};

impl Schema {
    /// With the indexes of its type, as they are written.
    fn kind<'a>(&self, datum: Datum<'a>) -> Result<(MessageDescriptor, &'a [u8]), String> {
        let (indexes, rest) = indexes::read(datum.in_header.unwrap_or(datum.bytes))?;
        Ok((self.at(&indexes)?, if datum.in_header.is_some() { datum.bytes } else { rest }))
    }
}

fn parse(kind: MessageDescriptor, json: &[u8], limit: usize) -> Result<DynamicMessage, String> {
    let json = str::from_utf8(without_utf8_mark(json)).map_err(|_| "it is not UTF-8")?;
    let (mut text, mut track) = (serde_json::Deserializer::from_str(json), serde_path_to_error::Track::new());
    let message = DynamicMessage::deserialize(kind, serde_path_to_error::Deserializer::new(&mut text, &mut track));
    let message = message.and_then(|message| text.end().map(|()| message)).map_err(|error| {
        let place = track.path().to_string();
        storable_text(if place == "." { error.to_string() } else { format!("at {place}: {error}") }.as_bytes(), 300)
    })?;
    // The library takes a number that has a point or an exponent, or is out of range, by way of a float.
    let large = json::write(&message, usize::MAX)?.large_integers;
    if !large.is_empty() {
        let written = HashSet::<_>::from_iter(json.split(|c: char| !c.is_ascii_digit() && !".eE+-".contains(c)));
        if large.iter().any(|digits| !written.contains(&**digits)) {
            return Err("an integer of over 53 bits is out of range or not exact; write it with digits alone".into());
        }
    }
    if message.encoded_len() > limit {
        return Err(format!("it comes to over {limit} bytes"));
    }
    Ok(message)
}

fn decode(kind: MessageDescriptor, bytes: &[u8], limit: usize) -> Result<DynamicMessage, String> {
    if bytes.len() > limit {
        return Err(format!("it has over {limit} bytes"));
    }
    DynamicMessage::decode(kind, bytes).map_err(|error| error.to_string())
}

impl Conversion for Schema {
    fn read(&self, datum: Datum, limit: usize) -> Result<Json, String> {
        let (kind, bytes) = self.kind(datum)?;
        let headers = vec![Header::new(PROTOBUF_TYPE, kind.full_name().to_owned())];
        let json::Written { text, binary, .. } = json::write(&decode(kind, bytes, limit)?, limit)?;
        Ok(Json { text, binary, headers })
    }

    fn write(&self, json: &[u8], record: &Record, mut prefix: Vec<u8>, limit: usize) -> Result<Vec<u8>, String> {
        let (kind, indexes) =
            self.named(record.header(PROTOBUF_TYPE).map(|name| String::from_utf8_lossy(name)).as_deref())?;
        indexes::write(&indexes, &mut prefix);
        prefix.extend(parse(kind, json, limit)?.encode_to_vec());
        Ok(prefix)
    }

    fn revise(&self, json: &[u8], current: Datum, mut prefix: Vec<u8>, limit: usize) -> Result<Vec<u8>, String> {
        let (kind, bytes) = self.kind(current)?;
        let mut edited = parse(kind.clone(), json, limit)?;
        // Of a damaged one there is nothing to keep.
        if let Ok(original) = decode(kind, bytes, limit) {
            unknown_fields::keep(&original, &mut edited)?;
        }
        prefix.extend_from_slice(&current.bytes[..current.bytes.len() - bytes.len()]);
        prefix.extend(edited.encode_to_vec());
        Ok(prefix)
    }
}
