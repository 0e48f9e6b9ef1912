//! Writes a message as JSON. The library's own writer gives a map's entries in another order each time, and does not say
//! which strings are bytes; it is left the well-known types.

use base64::{Engine as _, prelude::BASE64_STANDARD};
use prost_reflect::{DynamicMessage, Kind, MapKey, ReflectMessage as _, SerializeOptions, Value};
use serde::Serialize;

const OPTIONS: SerializeOptions =
    SerializeOptions::new().stringify_64_bit_integers(false).use_proto_field_name(true).skip_default_fields(false);
/// Any larger integer has neighbours that a float cannot tell from it.
const EXACT_IN_FLOAT: u128 = 1 << 53;

#[derive(Default)]
pub struct Written {
    pub text: Vec<u8>,
    /// Where each string that is the base64 of bytes has its opening quote.
    pub binary: Vec<usize>,
    pub large_integers: Vec<String>,
    limit: usize,
}

type Result<T = ()> = std::result::Result<T, String>;

pub fn write(message: &DynamicMessage, limit: usize) -> Result<Written> {
    let mut written = Written { limit, ..Written::default() };
    written.message(message).map(|()| written)
}

/// `None` if it cannot be written.
pub fn of_value(value: &Value, kind: &Kind) -> Option<Vec<u8>> {
    let mut written = Written { limit: usize::MAX, ..Written::default() };
    written.value(value, kind).ok().map(|()| written.text)
}

impl Written {
    fn put(&mut self, value: &(impl Serialize + ?Sized)) -> Result {
        serde_json::to_writer(&mut self.text, value).map_err(|error| error.to_string())
    }

    fn integer(&mut self, number: i128) -> Result {
        self.large_integers.extend((number.unsigned_abs() >= EXACT_IN_FLOAT).then(|| number.to_string()));
        self.put(&number)
    }

    fn unusual(&mut self, number: f64) -> Result {
        self.put(if number.is_nan() {
            "NaN"
        } else if number > 0.0 {
            "Infinity"
        } else {
            "-Infinity"
        })
    }

    fn each<T>(
        &mut self,
        [open, close]: [u8; 2],
        items: impl Iterator<Item = T>,
        write: impl Fn(&mut Self, T) -> Result,
    ) -> Result {
        self.text.push(open);
        for (index, item) in items.enumerate() {
            self.text.extend((index > 0).then_some(b','));
            write(self, item)?;
            if self.text.len() > self.limit {
                return Err(format!("its JSON has over {} bytes", self.limit));
            }
        }
        self.text.push(close);
        Ok(())
    }

    fn member(&mut self, name: &str, value: &Value, kind: &Kind) -> Result {
        self.put(name)?;
        self.text.push(b':');
        self.value(value, kind)
    }

    fn message(&mut self, message: &DynamicMessage) -> Result {
        let kind = message.descriptor();
        if kind.package_name() == "google.protobuf" {
            return self.well_known(message);
        } else if let Some(field) = kind.fields().find(|field| field.is_required() && !message.has_field(field)) {
            return Err(format!("its required field {} is missing", field.full_name()));
        }
        // A field that cannot be absent has its default, since the sender's 0 or "" is a value like any other.
        let fields = kind.fields().filter(|field| !field.supports_presence() || message.has_field(field));
        let fields = fields.map(|field| (field.name().to_owned(), message.get_field(&field), field.kind()));
        let extensions = message.extensions();
        let extensions = extensions
            .map(|(field, value)| (field.json_name().to_owned(), std::borrow::Cow::Borrowed(value), field.kind()));
        self.each(*b"{}", fields.chain(extensions), |own, (name, value, kind)| own.member(&name, &value, &kind))
    }

    fn well_known(&mut self, message: &DynamicMessage) -> Result {
        let kind = message.descriptor();
        if let Some(field) =
            kind.get_field_by_name("value").filter(|_| kind.parent_file().name().ends_with("/wrappers.proto"))
        {
            return self.value(&message.get_field(&field), &field.kind());
        }
        let json = message.serialize_with_options(serde_json::value::Serializer, &OPTIONS);
        let mut json = json.map_err(|error| format!("its {} cannot be read: {error}", kind.name()))?;
        json.sort_all_objects();
        self.put(&json)
    }

    fn value(&mut self, value: &Value, kind: &Kind) -> Result {
        match value {
            Value::Bool(truth) => self.put(truth),
            Value::I32(number) => self.put(number),
            Value::U32(number) => self.put(number),
            Value::I64(number) => self.integer((*number).into()),
            Value::U64(number) => self.integer((*number).into()),
            Value::F32(number) if number.is_finite() => self.put(number),
            Value::F64(number) if number.is_finite() => self.put(number),
            Value::F32(number) => self.unusual((*number).into()),
            Value::F64(number) => self.unusual(*number),
            Value::String(text) => self.put(text),
            Value::Bytes(bytes) => {
                self.binary.push(self.text.len());
                self.put(&BASE64_STANDARD.encode(bytes))
            }
            Value::EnumNumber(number) => match kind.as_enum().and_then(|kind| kind.get_value(*number)) {
                Some(symbol) if symbol.full_name() == "google.protobuf.NULL_VALUE" => self.put(&()),
                Some(symbol) => self.put(symbol.name()),
                None => self.put(number),
            },
            Value::Message(message) => self.message(message),
            Value::List(items) => self.each(*b"[]", items.iter(), |own, item| own.value(item, kind)),
            Value::Map(entries) => {
                let kind = kind.as_message().ok_or("a map has no type")?.map_entry_value_field().kind();
                let mut entries = Vec::from_iter(entries);
                entries.sort_unstable_by_key(|(key, _)| *key);
                self.each(*b"{}", entries.into_iter(), |own, (key, value)| own.member(&key_text(key), value, &kind))
            }
        }
    }
}

fn key_text(key: &MapKey) -> String {
    match key {
        MapKey::Bool(truth) => truth.to_string(),
        MapKey::I32(number) => number.to_string(),
        MapKey::I64(number) => number.to_string(),
        MapKey::U32(number) => number.to_string(),
        MapKey::U64(number) => number.to_string(),
        MapKey::String(text) => text.clone(),
    }
}
