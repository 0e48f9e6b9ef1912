//! Maximo's envelope: one flat JSON object whose `payload` is base64, usually of compressed bytes.
//!
//! IBM documents little of the envelope, so reading is tolerant. An edit keeps every byte that it does not concern.

use std::borrow::Cow;

use base64::{
    Engine as _, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};
use bytes::Bytes;
use indexmap::IndexMap;
use serde_json::{Value, value::RawValue};
use smol_str::SmolStr;

use super::compression::{deflate, detect, inflate};
use crate::{
    codec::interface::{Decoded, label},
    config::{Compression, Queue},
    model::{Direction, sniff_content_type, without_utf8_mark},
};

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

struct Envelope<'a>(IndexMap<SmolStr, &'a RawValue>);

impl<'a> Envelope<'a> {
    fn parse(value: &'a [u8]) -> Result<Self, String> {
        let not_one = |cause: &str| {
            format!(
                "the record is not a Maximo envelope: {cause}; if the topic holds bare payloads, set format = \"raw\""
            )
        };
        let json = without_utf8_mark(value);
        if !json.trim_ascii_start().starts_with(b"{") {
            return Err(not_one("it is not a JSON object"));
        }
        let envelope = Self(serde_json::from_slice(json).map_err(|error| not_one(&error.to_string()))?);
        match envelope.field("payload") {
            Some(payload) if payload.get().starts_with('"') => Ok(envelope),
            _ => Err(not_one("it has no string named `payload`")),
        }
    }

    fn field(&self, name: &str) -> Option<&'a RawValue> {
        let in_any_case = || self.0.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value);
        self.0.get(name).or_else(in_any_case).copied()
    }

    fn text(&self, name: &str) -> Option<Cow<'a, str>> {
        match self.field(name)?.get() {
            "null" => None,
            text if !text.starts_with('"') => Some(text.into()),
            text if !text.contains('\\') => Some(text[1..text.len() - 1].into()),
            text => serde_json::from_str::<String>(text).ok().map(Cow::from),
        }
    }

    /// The payload's bytes before they are inflated, and how they are compressed.
    fn packed(&self) -> Result<(Compression, Vec<u8>), String> {
        let text = self.text("payload").ok_or("the envelope's payload is not base64")?;
        // Java's MIME encoder breaks its output into lines.
        let packed =
            BASE64.decode(&*text).or_else(|_| BASE64.decode(text.split_ascii_whitespace().collect::<String>()));
        let packed = packed.map_err(|error| format!("the envelope's payload is not base64: {error}"))?;
        Ok((self.compression(&packed)?, packed))
    }

    /// What a reader of this envelope takes those bytes to be.
    fn compression(&self, packed: &[u8]) -> Result<Compression, String> {
        let flag = self.text("compressed").map(|flag| ["1", "true", "y"].contains(&&*flag.to_ascii_lowercase()));
        Ok(match (flag, detect(packed)) {
            (Some(false), _) => Compression::None,
            (Some(true), Compression::None) if !packed.is_empty() && sniff_content_type(packed).ends_with("stream") => {
                return Err("the envelope's payload is compressed, but with neither zlib nor gzip".into());
            }
            // Plain text can begin like zlib, so without the flag only its usual first byte counts.
            (None, Compression::Zlib) if packed[0] != 0x78 => Compression::None,
            (_, detected) => detected,
        })
    }

    fn payload(&self, limit: u64) -> Result<Bytes, String> {
        let (compression, packed) = self.packed()?;
        inflate(compression, packed, limit).map(Bytes::from)
    }

    /// `value` is what the envelope was parsed from.
    fn with_payload(&self, value: &[u8], compression: Compression, payload: &[u8]) -> Bytes {
        let place = |name| {
            let text = self.field(name)?.get();
            let start = text.as_ptr().addr() - value.as_ptr().addr();
            Some(start..start + text.len())
        };
        let packed = deflate(compression, payload);
        let end = place("payload").map_or(0, |place| place.end);
        let mut splices =
            Vec::from_iter(place("payload").map(|place| (place, format!("\"{}\"", BASE64.encode(&packed)))));
        // An envelope that could not be read says how it is packed now, for readers that go by the flag alone.
        if self.compression(&packed) != Ok(compression) || self.packed().is_err() {
            let flag = format!("\"{}\"", u8::from(compression != Compression::None));
            splices.push(match place("compressed") {
                Some(place) => (place, flag),
                None => (end..end, format!(",\"compressed\":{flag}")),
            });
        }
        splices.sort_by_key(|(place, _)| place.start);
        let mut revised = value.to_vec();
        splices.into_iter().rev().for_each(|(place, text)| drop(revised.splice(place, text.into_bytes())));
        revised.into()
    }
}

pub fn decode(queue: &Queue, value: &[u8]) -> Decoded {
    let envelope = Envelope::parse(value);
    let named = |name| label(envelope.as_ref().ok()?.text(name)?.as_bytes());
    Decoded {
        system: named(if queue.direction == Direction::Inbound { "SENDER" } else { "destination" }),
        interface: named("INTERFACE"),
        content_type: named("mimetype").filter(|given| given.contains('/')),
        payload: envelope.and_then(|envelope| envelope.payload(queue.max_message_size)).map(Some),
        binary: Vec::new(),
        headers: Vec::new(),
    }
}

pub fn encode(queue: &Queue, compression: Compression, payload: &[u8], labels: [Option<String>; 3]) -> Bytes {
    let [system, interface, content_type] = labels;
    let (sender, destination) = match queue.direction {
        Direction::Inbound => (system, None),
        Direction::Outbound => (Some("MX".into()), system),
    };
    let fields = [
        ("interfacetype", Some("MAXIMO".into())),
        ("INTERFACE", interface),
        ("SENDER", sender),
        ("destination", destination),
        ("destjndiname", Some(queue.topic.clone())),
        ("mimetype", content_type.or_else(|| Some(sniff_content_type(payload).into()))),
        ("compressed", Some(u8::from(compression != Compression::None).to_string())),
        ("payload", Some(BASE64.encode(deflate(compression, payload)))),
    ];
    fields.into_iter().filter_map(|(name, value)| Some((name, value?))).collect::<Value>().to_string().into()
}

pub fn revise(queue: &Queue, configured: Compression, value: &[u8], edit: Bytes) -> Bytes {
    let envelope = Envelope::parse(value);
    let was_readable = envelope.as_ref().is_ok_and(|envelope| envelope.payload(queue.max_message_size).is_ok());
    match envelope {
        _ if !was_readable && is_envelope(&edit) => edit,
        Ok(envelope) => envelope.with_payload(value, envelope.packed().map_or(configured, |(was, _)| was), &edit),
        Err(_) => encode(queue, configured, &edit, Default::default()),
    }
}

/// A payload may well have a field named `payload` of its own.
pub fn is_envelope(bytes: &[u8]) -> bool {
    let marks = ["interfacetype", "INTERFACE", "compressed", "destjndiname"];
    Envelope::parse(bytes).is_ok_and(|envelope| marks.iter().any(|name| envelope.field(name).is_some()))
}
