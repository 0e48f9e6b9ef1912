//! How a queue's payloads sit in its records.

use crate::config::{
    reader::{keys, kinds::*},
    subject::Schemas,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Raw,
    /// With the compression of the envelopes that Siding writes.
    Maximo(Compression),
    Avro,
    /// Avro, Protobuf or JSON Schema, as the registry says.
    Registry,
}

impl Format {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Raw => "raw",
            Self::Maximo(_) => "maximo",
            Self::Avro => "avro",
            Self::Registry => "registry",
        }
    }

    pub(super) fn schemas(self) -> Schemas {
        match self {
            Self::Raw | Self::Maximo(_) => Schemas::None,
            Self::Avro => Schemas::Avro,
            Self::Registry => Schemas::Any,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    None,
    Zlib,
    Gzip,
}

const FORMATS: [(&str, Format); 4] = [
    ("raw", Format::Raw),
    ("maximo", Format::Maximo(Compression::Zlib)),
    ("avro", Format::Avro),
    ("registry", Format::Registry),
];
const COMPRESSIONS: [(&str, Compression); 3] =
    [("zlib", Compression::Zlib), ("gzip", Compression::Gzip), ("none", Compression::None)];

keys! {
    pub struct Keys {
        /// How the payload sits in a record's value.
        format: Option<Format> = choice(&FORMATS).if_absent("raw"),
        /// With registry, a key is decoded by its schema too.
        key_format: bool = choice(&[("raw", false), ("registry", true)]).or("raw"),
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
