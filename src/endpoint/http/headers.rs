//! The headers that go with a delivery. No byte of a record can end one header or start another.

use std::fmt::{Display, Write as _};

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::{BufMut as _, BytesMut};
use percent_encoding::percent_encode_byte;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, InvalidHeaderValue};
use secrecy::{ExposeSecret, SecretString};

use crate::{
    config::{Http, template_start},
    endpoint::text::digest,
    expr::{Escape, Message, Template},
    model::{
        AVRO_BRANCHES, AVRO_TYPE, Glob, Header, MessageId, PROTOBUF_TYPE, Record, TraceContext, sniff_content_type,
        storable_text,
    },
};

pub const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");
const QUEUE: HeaderName = HeaderName::from_static("siding-queue");
const PARTITION: HeaderName = HeaderName::from_static("siding-partition");
const OFFSET: HeaderName = HeaderName::from_static("siding-offset");
const TRY: HeaderName = HeaderName::from_static("siding-try");
const KEY: HeaderName = HeaderName::from_static("siding-key");

/// Servers commonly refuse a header line of 8 KiB, and a message should not fail over a courtesy.
const KEY_LIMIT: usize = 2048;
const RENDERED_LIMIT: usize = 8 << 10;
const FORWARDED_COUNT_LIMIT: usize = 100;
const FORWARDED_BYTES_LIMIT: usize = 64 << 10;
/// These choose the host, the login, the method or the meaning of the body, so no pattern forwards them.
const ONLY_BY_NAME: &[&str] = &[
    "host",
    "authorization",
    "proxy-authorization",
    "cookie",
    "content-type",
    "x-http-method-override",
    "x-method-override",
];
/// Room for those that Siding and reqwest add, so that the map is allocated once.
const ADDED: usize = 11;

/// The headers that an end point's settings ask for.
#[derive(Default)]
pub struct Headers {
    fixed: Vec<(HeaderName, HeaderValue)>,
    templates: Vec<(HeaderName, Template)>,
    forwarded: Vec<HeaderName>,
    /// The entries of `forward_headers` that have a `*`.
    patterns: Vec<Glob>,
}

impl Headers {
    pub fn new(
        own: &[(String, SecretString)],
        forward: &[String],
        authorization: Option<HeaderValue>,
    ) -> anyhow::Result<Self> {
        let mut headers = Self::default();
        headers.fixed.extend(authorization.map(|value| (AUTHORIZATION, value)));
        for (name, value) in own {
            let (name, value) = (HeaderName::try_from(name)?, value.expose_secret());
            if template_start(value).is_some() {
                headers.templates.push((name, Template::compile(value, Escape::Header).map_err(anyhow::Error::msg)?));
            } else {
                headers.fixed.push((name, secret(value)?));
            }
        }
        let (patterns, names): (Vec<_>, Vec<_>) = forward.iter().partition(|name| name.contains('*'));
        headers.patterns = patterns.into_iter().map(|pattern| Glob::new(pattern)).collect();
        headers.forwarded = names.into_iter().map(HeaderName::try_from).collect::<Result<_, _>>()?;
        headers.forwarded.extend([AVRO_TYPE, AVRO_BRANCHES, PROTOBUF_TYPE].map(HeaderName::from_static));
        headers.forwarded.retain(|name| name != CONTENT_TYPE);
        Ok(headers)
    }

    pub fn fixed(&self) -> HeaderMap {
        let mut headers = HeaderMap::with_capacity(self.fixed.len() + self.templates.len() + ADDED);
        for (name, value) in &self.fixed {
            headers.insert(name, value.clone());
        }
        headers
    }

    /// A header that comes out empty is left out.
    pub fn render(&self, message: &Message) -> Result<Vec<(HeaderName, HeaderValue)>, String> {
        let mut rendered = Vec::new();
        for (name, template) in &self.templates {
            let text = template.render(message).map_err(|why| format!("the header {name} cannot be made: {why}"))?;
            if text.len() > RENDERED_LIMIT {
                return Err(format!(
                    "the header {name} would have {} bytes, and may have {RENDERED_LIMIT}",
                    text.len()
                ));
            }
            rendered.extend((!text.is_empty()).then(|| (name.clone(), encoded(text.as_bytes(), b""))));
        }
        Ok(rendered)
    }

    /// Those of one name are next to each other, in the record's order.
    pub fn forward(&self, record: &Record) -> Result<Vec<(HeaderName, HeaderValue)>, String> {
        let (mut forwarded, mut bytes) = (Vec::new(), 0);
        let is_event = record.header("ce_specversion").is_some();
        for header in &record.headers {
            let value = header.value.as_deref().unwrap_or_default();
            let attribute = is_event.then(|| self.attribute(record, header)).flatten();
            let own = self.forwarded_as(&header.name)?.map(|name| (name, encoded(value, b"")));
            // HTTP's binding has these three percent-encoded too.
            for added in own.into_iter().chain(attribute.map(|name| (name, encoded(value, b" \"%")))) {
                bytes += value.len() + header.name.len();
                if forwarded.len() == FORWARDED_COUNT_LIMIT || bytes > FORWARDED_BYTES_LIMIT {
                    return Err(format!("its forward_headers exceed {FORWARDED_COUNT_LIMIT} headers or 64KiB"));
                }
                forwarded.push(added);
            }
        }
        forwarded.sort_by(|(one, _), (other, _)| one.as_str().cmp(other.as_str()));
        Ok(forwarded)
    }

    /// A binary CloudEvent's attribute is `ce_NAME` on Kafka and `ce-NAME` on HTTP. Its content type is the message's.
    fn attribute(&self, record: &Record, header: &Header) -> Option<HeaderName> {
        let on_kafka = str::from_utf8(&header.name).ok()?.to_ascii_lowercase();
        let name = on_kafka.strip_prefix("ce_").filter(|name| *name != "datacontenttype")?;
        let name = HeaderName::try_from(format!("ce-{name}")).ok().filter(|name| !self.sets(name))?;
        let is_last = std::ptr::eq(record.header(&on_kafka)?, header.value.as_ref()?);
        is_last.then_some(name)
    }

    fn sets(&self, name: &HeaderName) -> bool {
        self.fixed.iter().any(|(own, _)| own == name) || self.templates.iter().any(|(own, _)| own == name)
    }

    /// A pattern passes over the headers that the end point sets.
    fn forwarded_as(&self, name: &[u8]) -> Result<Option<HeaderName>, String> {
        if let Some(listed) = self.forwarded.iter().find(|listed| name.eq_ignore_ascii_case(listed.as_ref())) {
            return Ok(Some(listed.clone()));
        }
        let text = String::from_utf8_lossy(name);
        if !self.patterns.iter().any(|pattern| pattern.matches(&text)) {
            return Ok(None);
        }
        let name = HeaderName::from_bytes(name).map_err(|_| {
            format!("forward_headers takes its header {:?}, and HTTP allows no such name", storable_text(name, 100))
        })?;
        let is_kept_back =
            self.sets(&name) || Http::sets_itself(name.as_str()) || ONLY_BY_NAME.contains(&name.as_str());
        Ok((!is_kept_back).then_some(name))
    }
}

pub fn content_type(message: &Message) -> HeaderValue {
    match message.content_type().filter(|declared| (1..=KEY_LIMIT).contains(&declared.len())) {
        Some(declared) => encoded(declared.as_bytes(), b""),
        None => HeaderValue::from_static(sniff_content_type(message.body().map_or(&[], |body| body))),
    }
}

pub fn name_message(
    headers: &mut HeaderMap,
    (id, is_tombstone): (&MessageId, bool),
    idempotency_key: &str,
    key: Option<&[u8]>,
    number: u32,
) {
    let mut values = Values::new();
    name_request(headers, &mut values, id, idempotency_key);
    headers.insert(OFFSET, values.number(id.offset));
    headers.insert(TRY, values.number(number));
    if let Some(key) = key.filter(|key| key.len() <= KEY_LIMIT) {
        // With `%` encoded too, decoding gives back exactly the key.
        headers.insert(KEY, values.encoded(key, b"%"));
    }
    if is_tombstone {
        headers.insert("siding-tombstone", HeaderValue::from_static("true"));
    }
}

pub fn continue_trace(headers: &mut HeaderMap, trace: &TraceContext) {
    headers.insert("traceparent", encoded(trace.traceparent().as_bytes(), b""));
    if let Some(state) = &trace.state {
        headers.insert("tracestate", encoded(state, b""));
    }
}

/// The key is the same only for the same messages, or a target that remembers keys would drop the others.
pub fn name_batch(headers: &mut HeaderMap, first: &MessageId, keys: &[String]) {
    name_request(headers, &mut Values::new(), first, &format!("batch-{}", digest(&keys.join(" "))));
    headers.insert("siding-batch-size", keys.len().into());
}

fn name_request(headers: &mut HeaderMap, values: &mut Values, id: &MessageId, idempotency_key: &str) {
    headers.insert(IDEMPOTENCY_KEY, values.encoded(idempotency_key.as_bytes(), b""));
    headers.insert(QUEUE, values.encoded(id.instance.queue.as_bytes(), b""));
    headers.insert(PARTITION, values.number(id.instance.partition));
}

pub fn basic(user: &str, password: &str) -> Result<HeaderValue, InvalidHeaderValue> {
    secret(&format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))))
}

/// A value that the HTTP libraries keep out of their own logs.
pub fn secret(text: &str) -> Result<HeaderValue, InvalidHeaderValue> {
    let mut value = HeaderValue::from_str(text)?;
    value.set_sensitive(true);
    Ok(value)
}

/// Makes header values that share one allocation.
struct Values(BytesMut);

impl Values {
    fn new() -> Self {
        Self(BytesMut::with_capacity(128))
    }

    fn number(&mut self, number: impl Display) -> HeaderValue {
        // Writing to memory cannot fail.
        let _ = write!(self.0, "{number}");
        self.take()
    }

    /// Percent-encodes `also`, whatever is not printable ASCII, and a space at either end, which a receiver would trim.
    fn encoded(&mut self, bytes: &[u8], also: &[u8]) -> HeaderValue {
        let is_plain = |byte: &u8| byte.is_ascii_graphic() && !also.contains(byte);
        let plain = bytes.iter().take_while(|byte| is_plain(byte)).count();
        self.0.put_slice(&bytes[..plain]);
        for (index, byte) in bytes.iter().enumerate().skip(plain) {
            if is_plain(byte) || (*byte == b' ' && !also.contains(byte) && index > 0 && index + 1 < bytes.len()) {
                self.0.put_u8(*byte);
            } else {
                self.0.put_slice(percent_encode_byte(*byte).as_bytes());
            }
        }
        self.take()
    }

    fn take(&mut self) -> HeaderValue {
        HeaderValue::from_maybe_shared(self.0.split().freeze()).unwrap_or_else(|_| HeaderValue::from_static(""))
    }
}

fn encoded(bytes: &[u8], also: &[u8]) -> HeaderValue {
    Values(BytesMut::with_capacity(bytes.len())).encoded(bytes, also)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_key_decodes_to_itself() {
        let mut rng = fastrand::Rng::with_seed(7);
        for _ in 0..2000 {
            let key: Vec<u8> = (0..rng.usize(..12))
                .map(|_| if rng.bool() { rng.u8(..) } else { b" %41\r\n"[rng.usize(..6)] })
                .collect();
            let value = encoded(&key, b"%");
            assert_eq!(percent_encoding::percent_decode(value.as_bytes().trim_ascii()).collect::<Vec<_>>(), key);
        }
    }
}
