//! The variables and functions of one evaluation, as MiniJinja objects that do their work when they are looked up.

use std::sync::Arc;

use minijinja::{
    Error, ErrorKind, State, Value,
    value::{Enumerator, Object, from_args},
};

use super::{
    escape::Escape,
    evaluation::{self, Evaluation, Origin, charge, refusal},
    json_path::JsonPath,
    message::{Document, Message, Reply},
    time::Time,
    xml::Xml,
    xml_path::XmlPath,
};
use crate::model::{MessageId, Record};

#[rustfmt::skip]
pub const MESSAGE_NAMES: &[&str] = &[
    "id", "queue", "partition", "offset", "timestamp", "key", "headers", "system", "interface",
    "body", "json", "json_each", "raw", "xml", "xml_each",
];
/// Beside those of its message.
pub const ITEM_NAMES: &[&str] = &["item", "item_number"];
pub const REPLY_NAMES: &[&str] = &["reply", "json_each", "raw", "xml", "xml_each"];

#[derive(Debug)]
pub struct Scope {
    subject: Subject,
    pub evaluation: Arc<Evaluation>,
    /// With its number, from 1.
    item: Option<(Value, usize)>,
}

#[derive(Clone, Debug)]
enum Subject {
    Message { id: MessageId, record: Arc<Record>, system: Option<String>, interface: Option<String> },
    Reply { status: u16 },
}

impl Scope {
    pub fn of_message(message: &Message, escape: Escape) -> Arc<Self> {
        let (system, interface) = (message.system.clone(), message.interface.clone());
        let subject =
            Subject::Message { id: message.id.clone(), record: message.record.clone().into(), system, interface };
        let evaluation = Evaluation::new(escape, message.document().clone(), message.binary.clone());
        if let Some(key) = &message.decoded_key {
            evaluation.key.get_or_init(|| key.clone());
        }
        Arc::new(Self { subject, evaluation, item: None })
    }

    pub fn of_reply(reply: &Reply) -> Arc<Self> {
        let evaluation = Evaluation::new(Escape::None, reply.document.clone(), Arc::default());
        Arc::new(Self { subject: Subject::Reply { status: reply.status }, evaluation, item: None })
    }

    /// `item` comes from an evaluation in this scope, which knows where its texts came from.
    pub fn with_item(&self, item: Value, number: usize) -> Arc<Self> {
        Arc::new(Self {
            subject: self.subject.clone(),
            evaluation: self.evaluation.clone(),
            item: Some((item, number)),
        })
    }

    /// A tombstone has no fields, and nor has a reply in another format than the one asked for.
    fn parsed<'a, T>(&'a self, parse: fn(&'a Document) -> Result<&'a T, String>) -> Result<Option<&'a T>, String> {
        let document = &self.evaluation.document;
        match self.subject {
            Subject::Message { .. } if document.bytes.is_some() => parse(document).map(Some),
            _ => Ok(parse(document).ok()),
        }
    }

    fn json(&self) -> Value {
        match self.parsed(Document::json) {
            Ok(root) => root.map_or(Value::UNDEFINED, |root| self.evaluation.convert(root)),
            Err(fault) => self.evaluation.fail(fault),
        }
    }

    fn raw(&self, _: &State, path: &str) -> Result<Value, Error> {
        let path = JsonPath::parse(path).map_err(refusal)?;
        let Some(root) = self.parsed(Document::json).map_err(refusal)? else { return Ok(Value::UNDEFINED) };
        let Some(found) = path.first(root).map_err(refusal)? else { return Ok(Value::UNDEFINED) };
        Ok(self.evaluation.text(found.text(), Origin::Raw(found.clone())))
    }

    fn json_each(&self, state: &State, path: &str) -> Result<Value, Error> {
        let path = JsonPath::parse(path).map_err(refusal)?;
        let Some(root) = self.parsed(Document::json).map_err(refusal)? else { return Ok(Value::UNDEFINED) };
        let found = path.all(root).map_err(refusal)?.into_iter();
        found.map(|found| charge(state, found.text().len()).map(|()| self.evaluation.convert(found))).collect()
    }

    fn in_xml(&self, state: &State, search: Search, path: &str) -> Result<Value, Error> {
        let xml = self.parsed(Document::xml).map_err(refusal)?;
        xml.map_or(Ok(Value::UNDEFINED), |xml| search.run(state, &self.evaluation, xml, 0, path))
    }

    fn function(self: &Arc<Self>, call: fn(&Self, &State, &str) -> Result<Value, Error>) -> Value {
        let scope = self.clone();
        Value::from_function(move |state: &State, path: &str| call(&scope, state, path))
    }
}

impl Object for Scope {
    fn get_value(self: &Arc<Self>, name: &Value) -> Option<Value> {
        self.get_value_by_str(name.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, name: &str) -> Option<Value> {
        let Evaluation { document, .. } = &*self.evaluation;
        Some(match (name, &self.subject) {
            (evaluation::VARIABLE, _) => Value::from_dyn_object(self.evaluation.clone()),
            ("item", _) => self.item.as_ref()?.0.clone(),
            ("item_number", _) => self.item.as_ref()?.1.into(),
            ("json", _) => self.json(),
            ("raw", _) => self.function(Self::raw),
            ("json_each", _) => self.function(Self::json_each),
            ("xml", _) => self.function(|scope, state, path| scope.in_xml(state, Search::First, path)),
            ("xml_each", _) => self.function(|scope, state, path| scope.in_xml(state, Search::Each, path)),
            ("body", subject) => match (&document.bytes, document.text(), subject) {
                (None, ..) => Value::from(()),
                (_, Ok(text), _) => self.evaluation.untyped(&text),
                (Some(bytes), _, Subject::Reply { .. }) => Value::from(&*String::from_utf8_lossy(bytes)),
                (Some(bytes), ..) => Value::from_bytes(bytes.to_vec()),
            },
            ("reply", Subject::Reply { .. }) => Value::from_dyn_object(self.clone()),
            ("status", Subject::Reply { status }) => Value::from(*status),
            ("id", Subject::Message { id, .. }) => id.to_string().into(),
            ("queue", Subject::Message { id, .. }) => Value::from(&*id.instance.queue),
            ("partition", Subject::Message { id, .. }) => id.instance.partition.into(),
            ("offset", Subject::Message { id, .. }) => id.offset.into(),
            ("timestamp", Subject::Message { record, .. }) => {
                let known = record.timestamp.filter(|time| *time == time.to_utc().into());
                known.map(|time| Value::from_object(Time::of(time.to_utc()))).into()
            }
            ("key", _) if self.evaluation.key.get().is_some() => self.evaluation.convert(&self.evaluation.key.get()?.0),
            ("key", Subject::Message { record, .. }) => {
                record.key.as_deref().map(|key| text_or_bytes(&self.evaluation, key)).into()
            }
            ("headers", Subject::Message { record, .. }) => {
                Value::from_object(Headers { record: record.clone(), evaluation: self.evaluation.clone() })
            }
            ("system", Subject::Message { system, .. }) => system.as_deref().into(),
            ("interface", Subject::Message { interface, .. }) => interface.as_deref().into(),
            _ => return None,
        })
    }
}

fn text_or_bytes(evaluation: &Evaluation, bytes: &[u8]) -> Value {
    str::from_utf8(bytes).map_or_else(|_| Value::from_bytes(bytes.into()), |text| evaluation.untyped(text))
}

#[derive(Debug)]
struct Headers {
    record: Arc<Record>,
    evaluation: Arc<Evaluation>,
}

impl Object for Headers {
    fn get_value(self: &Arc<Self>, name: &Value) -> Option<Value> {
        self.record.header(name.as_str()?).map(|value| text_or_bytes(&self.evaluation, value))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        let present = self.record.headers.iter().filter_map(|header| str::from_utf8(&header.name).ok());
        let names: indexmap::IndexSet<&str> = present.filter(|name| self.record.header(name).is_some()).collect();
        Enumerator::Values(names.into_iter().map(Value::from).collect())
    }
}

#[derive(Clone, Copy)]
enum Search {
    First,
    Each,
}

impl Search {
    fn run(
        self,
        state: &State,
        evaluation: &Evaluation,
        xml: &Arc<Xml>,
        from: usize,
        path: &str,
    ) -> Result<Value, Error> {
        let path = XmlPath::parse(path).map_err(refusal)?;
        let mut found = path.elements(xml, from).into_iter().filter_map(|index| {
            let text = path.value(xml, index)?;
            let origin = if path.names_attribute() { Origin::Untyped } else { Origin::Element(xml.clone(), index) };
            Some(charge(state, text.len()).map(|()| evaluation.text(text, origin)))
        });
        match self {
            Self::First => found.next().unwrap_or(Ok(Value::UNDEFINED)),
            Self::Each => found.collect(),
        }
    }
}

/// An element is its text, which also has `xml()` and `xml_each()` for what is inside it.
pub fn call_on_element(state: &mut State, value: &Value, method: &str, arguments: &[Value]) -> Result<Value, Error> {
    let evaluation = Evaluation::of(state)?;
    let search = match method {
        "xml" => Search::First,
        "xml_each" => Search::Each,
        _ => return Err(ErrorKind::UnknownMethod.into()),
    };
    let (path,): (&str,) = from_args(arguments)?;
    match evaluation.origin(value) {
        Some(Origin::Element(xml, index)) => search.run(state, &evaluation, &xml, index, path),
        _ if value.is_undefined() => Ok(value.clone()),
        _ => Err(refusal(format!("only an element from xml() or xml_each() has .{method}()"))),
    }
}
