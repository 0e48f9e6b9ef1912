//! How a queue's payloads sit in its records.

use crate::config::reader::{keys, kinds::*};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Raw,
    /// With the compression of the envelopes that Siding writes.
    Maximo(Compression),
    Avro,
}

impl Format {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Raw => "raw",
            Self::Maximo(_) => "maximo",
            Self::Avro => "avro",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    None,
    Zlib,
    Gzip,
}

const FORMATS: [(&str, Format); 3] =
    [("raw", Format::Raw), ("maximo", Format::Maximo(Compression::Zlib)), ("avro", Format::Avro)];
const COMPRESSIONS: [(&str, Compression); 3] =
    [("zlib", Compression::Zlib), ("gzip", Compression::Gzip), ("none", Compression::None)];

keys! {
    pub struct Keys {
        /// How the payload sits in a record's value.
        format: Option<Format> = choice(&FORMATS).if_absent("raw"),
        /// For the Maximo envelopes that Siding writes.
        compression: Compression = choice(&COMPRESSIONS).or("zlib"),
    }
}

impl Keys<'_> {
    /// `None` if the format is misspelt.
    pub fn read(&self) -> Option<Format> {
        if let Format::Maximo(_) = self.format.value? {
            return Some(Format::Maximo(self.compression.value));
        } else if self.compression.is_set() {
            let hint = "remove it; Kafka's own is the provider's `compression.type`";
            self.compression.reject_key("is for format = \"maximo\" only", hint);
        }
        self.format.value
    }
}
