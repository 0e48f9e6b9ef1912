//! What one evaluation remembers beside its values: where they land, its first fault, and where each text came from.

use std::{
    collections::HashMap,
    fmt,
    sync::{Arc, OnceLock},
};

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use minijinja::{
    Error, ErrorKind, State, Value,
    value::{Enumerator, Object, ObjectRepr},
};
use parking_lot::Mutex;

use super::{
    escape::Escape,
    json::{Json, Members},
    message::Document,
    number::Number,
    xml::Xml,
};

/// The variable through which a filter finds its evaluation. No template can spell it.
pub const VARIABLE: &str = "(evaluation)";

/// What a text stands for. Such a text is an ordinary string to every filter, and a changed copy has no origin.
#[derive(Clone, Debug)]
pub enum Origin {
    /// It comes from where there are no types, such as an attribute or a header, so it may be meant as a number.
    Untyped,
    Element(Arc<Xml>, usize),
    Raw(Json),
    /// The text spells these bytes.
    Binary(Bytes),
}

#[derive(Debug)]
pub struct Evaluation {
    pub escape: Escape,
    pub document: Arc<Document>,
    /// See [`super::Message::binary`].
    pub binary: Arc<[usize]>,
    /// A key that has a schema, with its own `binary`.
    pub key: OnceLock<(Json, Arc<[usize]>)>,
    /// Some filters swallow a value's error, so the first one is kept here and fails the evaluation.
    pub fault: OnceLock<String>,
    /// By the address of the text, which the value beside the origin keeps from being used again.
    origins: Mutex<HashMap<usize, (Value, Origin)>>,
}

impl Object for Evaluation {}

pub fn refusal(reason: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidOperation, reason.into())
}

/// Counts the copying of that many bytes against the limit on work.
pub fn charge(state: &State, bytes: usize) -> Result<(), Error> {
    state.consume_fuel(1 + bytes as u64 / 64)
}

impl Evaluation {
    pub fn new(escape: Escape, document: Arc<Document>, binary: Arc<[usize]>) -> Arc<Self> {
        Arc::new(Self {
            escape,
            document,
            binary,
            key: OnceLock::new(),
            fault: OnceLock::new(),
            origins: Mutex::default(),
        })
    }

    pub fn of(state: &State) -> Result<Arc<Self>, Error> {
        state.lookup(VARIABLE).and_then(|value| value.downcast_object()).ok_or_else(|| refusal("there is no message"))
    }

    pub fn fail(&self, fault: String) -> Value {
        refusal(self.fault.get_or_init(|| fault)).into()
    }

    pub fn text(&self, text: &str, origin: Origin) -> Value {
        // Made from a `&str`, a short text would be stored inside the value and have no address of its own.
        let value = match origin {
            Origin::Raw(_) if self.escape.is_json() => Value::from_safe_string(text.into()),
            _ => Arc::<str>::from(text).into(),
        };
        self.origins.lock().extend(address(&value).map(|address| (address, (value.clone(), origin))));
        value
    }

    pub fn untyped(&self, text: &str) -> Value {
        let has_type = text.len() < 100 && (Number::is_spelled_by(text.trim()) || matches!(text, "true" | "false"));
        if has_type { self.text(text, Origin::Untyped) } else { text.into() }
    }

    pub fn origin(&self, value: &Value) -> Option<Origin> {
        let address = address(value)?;
        self.origins.lock().get(&address).map(|(_, origin)| origin.clone())
    }

    /// The JSON value that a text from `raw()` spells.
    pub fn behind_raw(self: &Arc<Self>, value: &Value) -> Option<Value> {
        if let Some(Origin::Raw(json)) = self.origin(value) { Some(self.convert(&json)) } else { None }
    }

    /// What `raw()` gives is false if its JSON value is, though its text is never empty.
    pub fn is_true(&self, value: &Value) -> bool {
        let Some(Origin::Raw(json)) = self.origin(value) else { return value.is_true() };
        match json.text().as_bytes() {
            b"false" | b"null" | b"\"\"" => false,
            [b'{' | b'[', inside @ .., _] => !inside.trim_ascii().is_empty(),
            number @ [b'-' | b'0'..=b'9', ..] => {
                number.iter().take_while(|byte| !b"eE".contains(byte)).any(|digit| (b'1'..=b'9').contains(digit))
            }
            _ => true,
        }
    }

    pub fn convert(self: &Arc<Self>, json: &Json) -> Value {
        let text = json.text();
        let converted = match text.as_bytes() {
            [b'{' | b'[', ..] => Ok(Value::from_object(Container { json: json.clone(), evaluation: self.clone() })),
            [b'"', ..] => json.unquoted().map(|text| match self.bytes_of(json, &text) {
                Some(bytes) => self.text(&text, Origin::Binary(bytes.into())),
                None => text.into(),
            }),
            b"true" | b"false" => Ok(Value::from(text == "true")),
            b"null" => Ok(Value::from(())),
            _ => text.parse::<i64>().map(Value::from).or_else(|_| Number::parse(text).map(Number::into_value)),
        };
        converted.unwrap_or_else(|fault| self.fail(fault))
    }

    fn bytes_of(&self, json: &Json, text: &str) -> Option<Vec<u8>> {
        let (start, binary) = match self.key.get().and_then(|(key, binary)| Some((json.start_in(key)?, binary))) {
            Some(in_key) => in_key,
            None if self.binary.is_empty() => return None,
            None => (json.start_in(self.document.json().ok()?)?, &self.binary),
        };
        binary.binary_search(&start).ok()?;
        BASE64_STANDARD.decode(text).ok()
    }
}

fn address(value: &Value) -> Option<usize> {
    value.as_str().map(|text| text.as_ptr().addr())
}

/// A JSON object or array of the payload. It prints as its own text.
pub struct Container {
    pub json: Json,
    evaluation: Arc<Evaluation>,
}

impl Container {
    fn members(&self) -> &Members {
        self.json.members().map_err(|fault| self.evaluation.fail(fault)).unwrap_or(&Members::None)
    }
}

impl fmt::Debug for Container {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.json.fmt(f)
    }
}

impl Object for Container {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        if self.json.text().starts_with('[') { ObjectRepr::Seq } else { ObjectRepr::Map }
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let member = match self.members() {
            Members::Array(items) => items.get(key.as_usize()?),
            members => members.named(key.as_str()?),
        };
        member.map(|member| self.evaluation.convert(member))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        match self.members() {
            Members::Object(members) => Enumerator::Values(members.keys().map(|name| name.as_str().into()).collect()),
            Members::Array(items) => Enumerator::Seq(items.len()),
            Members::None => Enumerator::Empty,
        }
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.json.text())
    }
}
