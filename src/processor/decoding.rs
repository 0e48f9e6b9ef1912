//! Makes of a record the message that expressions see.

use std::cell::OnceCell;

use crate::{
    codec::{Decodable, Decoded},
    expr::Message,
    model::{MessageId, Record},
};

/// A message that cannot be decoded still has its key and headers, and perhaps a lane by them. `extended` keeps a copy
/// of the record, if decoding adds headers.
pub fn decode<'a>(
    id: &'a MessageId,
    record: &'a Decodable,
    extended: &'a OnceCell<Record>,
) -> (Message<'a>, Result<(), String>) {
    let Decoded { payload, system, interface, content_type, binary, headers } = record.decode();
    let mut record = record.record();
    if !headers.is_empty() {
        let own = record.headers.iter().filter(|own| headers.iter().all(|added| added.name != own.name));
        let headers = own.chain(&headers).cloned().collect();
        record = extended.get_or_init(|| Record { headers, ..record.clone() });
    }
    let mut message = Message::new(id, record, payload.as_ref().ok().cloned().flatten(), content_type);
    (message.system, message.interface, message.binary) = (system, interface, binary.into());
    (message, payload.map(drop))
}
