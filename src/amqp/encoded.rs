//! Keeps a body encoded. The library's own decoder has no depth limit, and forgets the bytes of what it cannot read;
//! this way a body that cannot be converted is parked exactly as it came.

use std::fmt;

use bytes::Bytes;
use serde::{
    Deserialize, Deserializer,
    de::{self, Visitor},
};
use serde_amqp::lazy::LazyValue;

/// One AMQP value, as it came.
pub struct Encoded(pub Bytes);

impl<'de> Deserialize<'de> for Encoded {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        LazyValue::deserialize(Owning(deserializer)).map(|value| Self(value.into_bytes()))
    }
}

/// `LazyValue` takes only owned bytes, and a message of several frames offers it borrowed ones. This copies them.
struct Owning<T>(T);

impl<'de, D: Deserializer<'de>> Deserializer<'de> for Owning<D> {
    type Error = D::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.0.deserialize_any(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Result<V::Value, D::Error> {
        self.0.deserialize_newtype_struct(name, Owning(visitor))
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct seq tuple
        tuple_struct map struct enum identifier ignored_any
    }
}

impl<'de, V: Visitor<'de>> Visitor<'de> for Owning<V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.expecting(f)
    }

    fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<V::Value, E> {
        self.0.visit_byte_buf(bytes.into())
    }

    fn visit_byte_buf<E: de::Error>(self, bytes: Vec<u8>) -> Result<V::Value, E> {
        self.0.visit_byte_buf(bytes)
    }
}

/// The encoding of a list of `items`.
pub fn list(items: Vec<Encoded>) -> Bytes {
    let size: usize = items.iter().map(|item| item.0.len()).sum();
    let start = [&[0xd0][..], &(size as u32 + 4).to_be_bytes(), &(items.len() as u32).to_be_bytes()].concat();
    start.into_iter().chain(items.into_iter().flat_map(|item| item.0)).collect()
}
