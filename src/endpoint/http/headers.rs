//! The headers that go with a delivery. No byte of a record can end one header or start another.

use percent_encoding::percent_encode_byte;
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};

use crate::endpoint::Delivery;

/// Servers commonly refuse a header line of 8 KiB, and a message should not fail over a courtesy.
const KEY_LIMIT: usize = 2048;
const FORWARDED_COUNT_LIMIT: usize = 100;
const FORWARDED_BYTES_LIMIT: usize = 64 << 10;

/// Adds the message's headers to the end point's own, which win.
pub fn for_delivery(
    mut headers: HeaderMap,
    forwarded: &[HeaderName],
    delivery: &Delivery,
) -> Result<HeaderMap, String> {
    let Delivery { id, revision, number, record } = delivery;
    let (mut count, mut bytes) = (0, 0);
    for name in forwarded {
        if headers.contains_key(name) || name == CONTENT_TYPE {
            continue;
        }
        for header in record.headers.iter().filter(|header| header.name.eq_ignore_ascii_case(name.as_ref())) {
            let value = header.value.as_deref().unwrap_or_default();
            (count, bytes) = (count + 1, bytes + value.len());
            if count > FORWARDED_COUNT_LIMIT || bytes > FORWARDED_BYTES_LIMIT {
                return Err(format!("its forward_headers exceed {FORWARDED_COUNT_LIMIT} headers or 64KiB"));
            }
            headers.append(name, encoded(value, b""));
        }
    }

    let body = record.value.as_deref().unwrap_or_default();
    if !headers.contains_key(CONTENT_TYPE) {
        let declared = record.header("content-type").filter(|value| (1..=KEY_LIMIT).contains(&value.len()));
        headers.insert(
            CONTENT_TYPE,
            declared.map_or_else(|| HeaderValue::from_static(sniff(body)), |value| encoded(value, b"")),
        );
    }
    if body.is_empty() {
        // Some servers answer 411 to a POST that has no length.
        headers.insert(CONTENT_LENGTH, HeaderValue::from(0));
    }
    let mut set = |name, value| headers.insert(HeaderName::from_static(name), value);
    set("idempotency-key", encoded(id.idempotency_key(*revision).as_bytes(), b""));
    set("siding-queue", encoded(id.instance.queue.as_bytes(), b""));
    set("siding-partition", id.instance.partition.into());
    set("siding-offset", id.offset.into());
    set("siding-try", (*number).into());
    // With `%` encoded too, decoding gives back exactly the key.
    let key = record.key.as_deref().filter(|key| key.len() <= KEY_LIMIT).map(|key| encoded(key, b"%"));
    key.map(|key| set("siding-key", key));
    if record.value.is_none() {
        set("siding-tombstone", HeaderValue::from_static("true"));
    }
    Ok(headers)
}

/// Percent-encodes `also`, whatever is not printable ASCII, and a space at either end, which a receiver would trim.
fn encoded(bytes: &[u8], also: &[u8]) -> HeaderValue {
    let mut text = Vec::with_capacity(bytes.len());
    for (index, byte) in bytes.iter().enumerate() {
        let inner_space = *byte == b' ' && index > 0 && index + 1 < bytes.len();
        if (byte.is_ascii_graphic() && !also.contains(byte)) || inner_space {
            text.push(*byte);
        } else {
            text.extend(percent_encode_byte(*byte).bytes());
        }
    }
    HeaderValue::try_from(text).unwrap_or_else(|_| HeaderValue::from_static(""))
}

fn sniff(body: &[u8]) -> &'static str {
    let text = body.strip_prefix(b"\xef\xbb\xbf").unwrap_or(body).trim_ascii_start();
    match text {
        [b'{' | b'[', ..] => "application/json",
        [b'<', ..] | [0xff, 0xfe, b'<', 0, ..] | [0xfe, 0xff, 0, b'<', ..] => "application/xml",
        [_, ..] if str::from_utf8(text).is_ok_and(|text| !text.contains('\0')) => "text/plain; charset=utf-8",
        _ => "application/octet-stream",
    }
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

    #[test]
    fn the_content_type_is_told_from_the_first_bytes() {
        assert_eq!(sniff(b"\xef\xbb\xbf\r\n {\"a\": 1}"), "application/json");
        assert_eq!(sniff(b"<?xml version=\"1.0\"?><a/>"), "application/xml");
        assert_eq!(sniff("caf\u{e9}".as_bytes()), "text/plain; charset=utf-8");
        assert_eq!([sniff(b"\x00\x01"), sniff(b"\xff"), sniff(b"")], ["application/octet-stream"; 3]);
    }
}
