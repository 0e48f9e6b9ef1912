//! A Kafka record, byte for byte: null and empty stay distinct, and headers keep their order and duplicates.

use bytes::Bytes;

use super::{Offset, Timestamp};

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

impl Record {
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
