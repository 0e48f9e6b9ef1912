//! The body of a batch. A payload is set in as it stands only once it is known to be one JSON value, so that no
//! message can spoil its neighbours.

use std::io::Write as _;

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use serde::de::IgnoredAny;

use super::unpack;
use crate::{
    config::BatchFormat,
    endpoint::{Delivery, TryResult},
    model::without_utf8_mark,
};

/// About what an item needs beside its payload.
const ITEM_OVERHEAD: usize = 128;

pub type WriteItem = fn(&mut Vec<u8>, &Delivery) -> Result<(), TryResult>;

pub fn content_type(format: BatchFormat) -> &'static str {
    match format {
        BatchFormat::Array => "application/json",
        BatchFormat::Lines => "application/x-ndjson",
    }
}

pub fn is_json(body: &[u8]) -> bool {
    str::from_utf8(bare(body)).is_ok_and(|text| serde_json::from_str::<IgnoredAny>(text).is_ok())
}

/// Without a byte-order mark or spaces around it.
pub fn bare(json: &[u8]) -> &[u8] {
    without_utf8_mark(json).trim_ascii()
}

pub fn body(batch: &[Delivery], format: BatchFormat, write: WriteItem) -> Result<Bytes, TryResult> {
    let room = |delivery: &Delivery| delivery.prepared.0.body.as_ref().map_or(0, Bytes::len) + ITEM_OVERHEAD;
    let mut body = Vec::with_capacity(batch.iter().map(room).sum());
    for delivery in batch {
        let start = body.len();
        if format == BatchFormat::Array {
            body.push(if start == 0 { b'[' } else { b',' });
        }
        write(&mut body, delivery)?;
        if format == BatchFormat::Lines {
            // In JSON a line break can only be space between values.
            body[start..].iter_mut().for_each(|byte| *byte = if matches!(*byte, b'\n' | b'\r') { b' ' } else { *byte });
            body.push(b'\n');
        }
    }
    body.extend((format == BatchFormat::Array).then_some(b']'));
    Ok(body.into())
}

pub fn item(body: &mut Vec<u8>, delivery: &Delivery) -> Result<(), TryResult> {
    let (prepared_message, parts) = unpack(delivery)?;
    body.extend(br#"{"id":"#);
    string(body, &prepared_message.idempotency_key());
    let _ = write!(body, r#","offset":{},"try":{}"#, prepared_message.id.offset, delivery.number);
    if let Some(key) = &parts.key {
        text_or_base64(body, ["key", "key_base64"], key);
    }
    // Those of one name are next to each other, and the last one counts.
    let headers = parts.forwarded().chunk_by(|one, next| one.0 == next.0).filter_map(<[_]>::last);
    for (index, (name, value)) in headers.enumerate() {
        body.extend(if index == 0 { &br#","headers":{"#[..] } else { b"," });
        string(body, name.as_str());
        body.push(b':');
        string(body, &String::from_utf8_lossy(value.as_bytes()));
    }
    body.extend((!parts.forwarded().is_empty()).then_some(b'}'));
    match &prepared_message.body {
        None => body.extend(br#","tombstone":true"#),
        Some(payload) if parts.is_json => {
            body.extend(br#","payload":"#);
            body.extend_from_slice(bare(payload));
        }
        Some(payload) => text_or_base64(body, ["text", "base64"], payload),
    }
    body.push(b'}');
    Ok(())
}

fn text_or_base64(body: &mut Vec<u8>, [as_text, as_base64]: [&str; 2], bytes: &[u8]) {
    let text = str::from_utf8(bytes);
    let _ = write!(body, r#","{}":"#, if text.is_ok() { as_text } else { as_base64 });
    match text {
        Ok(text) => string(body, text),
        Err(_) => string(body, &BASE64_STANDARD.encode(bytes)),
    }
}

fn string(body: &mut Vec<u8>, text: &str) {
    // Writing to memory cannot fail.
    let _ = serde_json::to_writer(body, text);
}
