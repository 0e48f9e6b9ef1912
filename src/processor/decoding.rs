//! Makes of a record the message that expressions see.

use std::cell::OnceCell;

use bytes::Bytes;

use crate::{
    codec::{Decodable, Decoded},
    expr::{Json, Message},
    model::{MessageId, Record},
};

/// A message that cannot be decoded still has its key and headers, and perhaps a lane by them. `extended` keeps a copy
/// of the record, if decoding adds headers or changes the key.
pub fn decode<'a>(
    id: &'a MessageId,
    decodable: &'a Decodable,
    extended: &'a OnceCell<Record>,
) -> (Message<'a>, Result<(), String>) {
    let Decoded { payload, system, interface, content_type, binary, headers } = decodable.decode();
    let parse =
        |(json, binary): (Bytes, Vec<usize>)| Ok((Json::parse(&String::from_utf8_lossy(&json))?, binary.into()));
    let key = decodable.decode_key().map(|key| key.and_then(parse)).transpose();
    let mut record = decodable.record();
    if !headers.is_empty() || matches!(key, Ok(Some(_))) {
        let own = record.headers.iter().filter(|own| headers.iter().all(|added| added.name != own.name));
        let headers = own.chain(&headers).cloned().collect();
        record = extended.get_or_init(|| Record { headers, key: decodable.shown_key(), ..record.clone() });
    }
    let mut message = Message::new(id, record, payload.as_ref().ok().cloned().flatten(), content_type);
    (message.system, message.interface, message.binary) = (system, interface, binary.into());
    let decoded = payload.and(key).map(|key| message.decoded_key = key);
    (message, decoded)
}
