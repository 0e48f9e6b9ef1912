//! A Kafka record, byte for byte: null and empty stay distinct, and headers keep their order and duplicates.

use bytes::Bytes;

use super::{Offset, Timestamp, without_utf8_mark};

/// How deep a payload may nest.
pub const DEEPEST: usize = 100;

/// The headers that say which record an Avro union holds: that of the whole value, and that at each path.
pub const AVRO_TYPE: &str = "siding-avro-type";
pub const AVRO_BRANCHES: &str = "siding-avro-branches";
/// The header with the full name of a Protobuf message's type.
pub const PROTOBUF_TYPE: &str = "siding-protobuf-type";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    pub offset: Offset,
    pub timestamp: Option<Timestamp>,
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
    pub headers: Vec<Header>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    pub name: Bytes,
    pub value: Option<Bytes>,
}

impl Header {
    pub fn new(name: &'static str, value: impl Into<Bytes>) -> Self {
        Self { name: name.into(), value: Some(value.into()) }
    }
}

impl Record {
    /// With no key and no headers.
    pub fn of(value: Option<Bytes>) -> Self {
        Self { value, ..Self::default() }
    }

    /// The bytes of its key, value and headers.
    pub fn size(&self) -> u64 {
        let length = |bytes: &Option<Bytes>| bytes.as_ref().map_or(0, Bytes::len);
        let headers: usize = self.headers.iter().map(|header| header.name.len() + length(&header.value)).sum();
        (length(&self.key) + length(&self.value) + headers) as u64
    }

    /// The value of the last header of that name, in any letter case.
    pub fn header(&self, name: &str) -> Option<&Bytes> {
        self.headers.iter().rfind(|header| header.name.eq_ignore_ascii_case(name.as_bytes()))?.value.as_ref()
    }
}

/// What a payload seems to be, by its first bytes.
pub fn sniff_content_type(body: &[u8]) -> &'static str {
    let text = without_utf8_mark(body).trim_ascii_start();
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
    fn the_content_type_is_told_from_the_first_bytes() {
        assert_eq!(sniff_content_type(b"\xef\xbb\xbf\r\n {\"a\": 1}"), "application/json");
        assert_eq!(sniff_content_type(b"<?xml version=\"1.0\"?><a/>"), "application/xml");
        assert_eq!(sniff_content_type("caf\u{e9}".as_bytes()), "text/plain; charset=utf-8");
        assert_eq!(
            [sniff_content_type(b"\x00\x01"), sniff_content_type(b"\xff"), sniff_content_type(b"")],
            ["application/octet-stream"; 3]
        );
    }
}
