//! The variables and functions of one evaluation, as MiniJinja objects that do their work when they are looked up.

use std::{fmt, sync::Arc};

use base64::prelude::{BASE64_STANDARD, Engine};
use minijinja::{
    Error, ErrorKind, State, Value,
    value::{Enumerator, Object, ObjectRepr, from_args},
};

use super::{
    evaluation::{Evaluation, Origin},
    json::{Json, Members, exact_float},
    json_path::JsonPath,
    message::{Document, Message, Reply},
    xml::Xml,
    xml_path::XmlPath,
};
use crate::model::{MessageId, Record};

pub const MESSAGE_NAMES: &[&str] =
    &["id", "queue", "key", "headers", "system", "interface", "body", "json", "raw", "xml", "xml_each"];
pub const REPLY_NAMES: &[&str] = &["reply", "raw", "xml", "xml_each"];

#[derive(Debug)]
pub struct Scope {
    subject: Subject,
    document: Arc<Document>,
    /// Whether `raw()` lands in JSON, where it needs no escaping.
    writes_json: bool,
    binary: Arc<[usize]>,
    pub evaluation: Evaluation,
}

#[derive(Debug)]
enum Subject {
    Message { id: MessageId, record: Arc<Record>, system: Option<String>, interface: Option<String> },
    Reply { status: u16 },
}

impl Scope {
    pub fn of_message(message: &Message, writes_json: bool) -> Arc<Self> {
        let (system, interface) = (message.system.clone(), message.interface.clone());
        let subject =
            Subject::Message { id: message.id.clone(), record: message.record.clone().into(), system, interface };
        Arc::new(Self {
            subject,
            document: message.document().clone(),
            writes_json,
            binary: message.binary.clone(),
            evaluation: Evaluation::default(),
        })
    }

    pub fn of_reply(reply: &Reply) -> Arc<Self> {
        let subject = Subject::Reply { status: reply.status };
        Arc::new(Self {
            subject,
            document: reply.document.clone(),
            writes_json: false,
            binary: Arc::default(),
            evaluation: Evaluation::default(),
        })
    }

    fn fail(&self, fault: String) -> Value {
        refusal(self.evaluation.fault.get_or_init(|| fault).clone()).into()
    }

    /// A tombstone has no fields, and nor has a reply in another format than the one asked for.
    fn parsed<'a, T>(&'a self, parse: fn(&'a Document) -> Result<&'a T, String>) -> Result<Option<&'a T>, String> {
        match self.subject {
            Subject::Message { .. } if self.document.bytes.is_some() => parse(&self.document).map(Some),
            _ => Ok(parse(&self.document).ok()),
        }
    }

    fn json(self: &Arc<Self>) -> Value {
        match self.parsed(Document::json) {
            Ok(root) => root.map_or(Value::UNDEFINED, |root| self.convert(root)),
            Err(fault) => self.fail(fault),
        }
    }

    pub fn convert(self: &Arc<Self>, json: &Json) -> Value {
        let text = json.text();
        let converted = match text.as_bytes() {
            [b'{' | b'[', ..] => Ok(Value::from_object(Container { json: json.clone(), scope: self.clone() })),
            [b'"', ..] => json.unquoted().map(|text| match self.bytes_of(json, &text) {
                Some(bytes) => self.evaluation.text(&text, false, Origin::Binary(bytes.into())),
                None => text.into(),
            }),
            b"true" | b"false" => Ok(Value::from(text == "true")),
            b"null" => Ok(Value::from(())),
            _ => number(text).ok_or_else(|| {
                format!("the number {text:.60} has too many digits to calculate with; pass it on with raw('$.path')")
            }),
        };
        converted.unwrap_or_else(|fault| self.fail(fault))
    }

    fn bytes_of(&self, json: &Json, text: &str) -> Option<Vec<u8>> {
        self.binary.binary_search(&json.start_in(self.document.json().ok()?)?).ok()?;
        BASE64_STANDARD.decode(text).ok()
    }

    fn raw(&self, path: &str) -> Result<Value, String> {
        let path = JsonPath::parse(path)?;
        let Some(root) = self.parsed(Document::json)? else { return Ok(Value::UNDEFINED) };
        Ok(match path.first(root)? {
            Some(found) => self.evaluation.text(found.text(), self.writes_json, Origin::Raw(found.clone())),
            None => Value::UNDEFINED,
        })
    }

    fn function(self: &Arc<Self>, call: fn(&Self, &str) -> Result<Value, String>) -> Value {
        let scope = self.clone();
        Value::from_function(move |path: &str| call(&scope, path).map_err(refusal))
    }

    fn in_xml(&self, search: Search, path: &str) -> Result<Value, String> {
        self.parsed(Document::xml)?.map_or(Ok(Value::UNDEFINED), |xml| search(xml, 0, path))
    }
}

impl Object for Scope {
    fn get_value(self: &Arc<Self>, name: &Value) -> Option<Value> {
        Some(match (name.as_str()?, &self.subject) {
            ("raw", _) => self.function(Self::raw),
            ("xml", _) => self.function(|scope, path| {
                let found = scope.in_xml(first_match, path)?;
                let is_nil = |xml: &Arc<Xml>| {
                    let path = XmlPath::parse(path).ok().filter(|path| !path.names_attribute());
                    path.is_some_and(|path| path.elements(xml, 0).first().is_some_and(|first| xml.is_nil(*first)))
                };
                let is_nil = found.as_str() == Some("") && scope.document.xml().is_ok_and(is_nil);
                Ok(if is_nil { scope.evaluation.text("", false, Origin::Nil) } else { found })
            }),
            ("xml_each", _) => self.function(|scope, path| scope.in_xml(each_match, path)),
            ("json", _) => self.json(),
            ("body", subject) => match (&self.document.bytes, self.document.text(), subject) {
                (None, ..) => Value::from(()),
                (_, Ok(text), _) => Value::from(&*text),
                (Some(bytes), _, Subject::Reply { .. }) => Value::from(&*String::from_utf8_lossy(bytes)),
                (Some(bytes), ..) => Value::from_bytes(bytes.to_vec()),
            },
            ("reply", Subject::Reply { .. }) => Value::from_dyn_object(self.clone()),
            ("status", Subject::Reply { status }) => Value::from(*status),
            ("id", Subject::Message { id, .. }) => id.to_string().into(),
            ("queue", Subject::Message { id, .. }) => Value::from(&*id.instance.queue),
            ("key", Subject::Message { record, .. }) => record.key.as_deref().map(text_or_bytes).into(),
            ("headers", Subject::Message { record, .. }) => Value::from_object(Headers(record.clone())),
            ("system", Subject::Message { system, .. }) => system.as_deref().into(),
            ("interface", Subject::Message { interface, .. }) => interface.as_deref().into(),
            _ => return None,
        })
    }
}

pub fn refusal(reason: String) -> Error {
    Error::new(ErrorKind::InvalidOperation, reason)
}

fn number(text: &str) -> Option<Value> {
    if text.contains(['.', 'e', 'E']) {
        return exact_float(text).map(Value::from);
    }
    text.parse::<i64>().map(Value::from).or_else(|_| text.parse::<i128>().map(Value::from)).ok()
}

fn text_or_bytes(bytes: &[u8]) -> Value {
    str::from_utf8(bytes).map_or_else(|_| Value::from_bytes(bytes.into()), Value::from)
}

#[derive(Debug)]
struct Headers(Arc<Record>);

impl Object for Headers {
    fn get_value(self: &Arc<Self>, name: &Value) -> Option<Value> {
        self.0.header(name.as_str()?).map(|value| text_or_bytes(value))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        let present = self.0.headers.iter().filter_map(|header| str::from_utf8(&header.name).ok());
        let names: indexmap::IndexSet<&str> = present.filter(|name| self.0.header(name).is_some()).collect();
        Enumerator::Values(names.into_iter().map(Value::from).collect())
    }
}

/// A JSON object or array of the payload. It prints as its own text.
pub struct Container {
    pub json: Json,
    scope: Arc<Scope>,
}

impl Container {
    fn members(&self) -> &Members {
        self.json.members().map_err(|fault| self.scope.fail(fault)).unwrap_or(&Members::None)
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
        member.map(|member| self.scope.convert(member))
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

type Search = fn(&Arc<Xml>, usize, &str) -> Result<Value, String>;

fn first_match(xml: &Arc<Xml>, from: usize, path: &str) -> Result<Value, String> {
    Ok(XmlPath::parse(path)?.first(xml, from).map_or(Value::UNDEFINED, Value::from))
}

fn each_match(xml: &Arc<Xml>, from: usize, path: &str) -> Result<Value, String> {
    let path = XmlPath::parse(path)?;
    let item = |index| match path.names_attribute() {
        true => path.value(xml, index).map(Value::from),
        false => Some(Value::from_object(Element { xml: xml.clone(), index })),
    };
    Ok(path.elements(xml, from).into_iter().filter_map(item).collect())
}

/// An item of `xml_each()`. It prints as its text, and has `xml()` and `xml_each()` for what is inside it.
struct Element {
    xml: Arc<Xml>,
    index: usize,
}

impl fmt::Debug for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.xml.text(self.index))
    }
}

impl Object for Element {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn call_method(self: &Arc<Self>, _: &mut State, method: &str, arguments: &[Value]) -> Result<Value, Error> {
        let search = match method {
            "xml" => first_match,
            "xml_each" => each_match,
            _ => return Err(ErrorKind::UnknownMethod.into()),
        };
        let (path,): (&str,) = from_args(arguments)?;
        search(&self.xml, self.index, path).map_err(refusal)
    }
}
