//! What expressions look at. A body is parsed when something first needs it, and once.

use std::{
    borrow::Cow,
    cell::OnceCell,
    sync::{Arc, OnceLock},
};

use bytes::Bytes;

use super::{json::Json, text, xml::Xml};
use crate::model::{MessageId, Record};

/// One decoded message. It lives only while it is routed and prepared, and its parsed body with it.
pub struct Message<'a> {
    pub id: &'a MessageId,
    pub revision: u32,
    /// As Kafka holds it, with the key and the headers.
    pub record: &'a Record,
    /// The key, if it has a schema, with what `binary` is to the body. `record` then has its text.
    pub decoded_key: Option<(Json, Arc<[usize]>)>,
    pub system: Option<String>,
    pub interface: Option<String>,
    /// The payload, out of any envelope. `None` is a tombstone.
    body: Option<Bytes>,
    content_type: Option<String>,
    /// What a route's template made, with its content type. Expressions still see `body`.
    rendered: Option<(Bytes, String)>,
    /// Where each JSON string that is the base64 of bytes has its opening quote in `body`, in rising order.
    pub binary: Arc<[usize]>,
    document: OnceCell<Arc<Document>>,
}

impl<'a> Message<'a> {
    pub fn new(id: &'a MessageId, record: &'a Record, body: Option<Bytes>, content_type: Option<String>) -> Self {
        let (system, interface, rendered, binary, document) = Default::default();
        Self {
            id,
            revision: 0,
            record,
            decoded_key: None,
            system,
            interface,
            body,
            content_type,
            rendered,
            binary,
            document,
        }
    }

    /// What to send: the payload, or what the route's template made of it. `None` is a tombstone.
    pub fn body(&self) -> Option<&Bytes> {
        self.rendered.as_ref().map(|(body, _)| body).or(self.body.as_ref())
    }

    /// That of [`Self::body`], if the template, the envelope or a header tells it.
    pub fn content_type(&self) -> Option<&str> {
        self.rendered.as_ref().map(|(_, content_type)| content_type).or(self.content_type.as_ref()).map(String::as_str)
    }

    pub fn replace_body(&mut self, body: Bytes, content_type: String) {
        self.rendered = Some((body, content_type));
    }

    pub(super) fn document(&self) -> &Arc<Document> {
        self.document.get_or_init(|| Document::new("payload", self.body.clone(), self.content_type.clone()))
    }
}

/// What a target answered.
pub struct Reply {
    pub(super) status: u16,
    pub(super) document: Arc<Document>,
}

impl Reply {
    pub fn new(status: u16, body: Bytes, content_type: Option<&str>) -> Self {
        Self { status, document: Document::new("reply", Some(body), content_type.map(String::from)) }
    }
}

#[derive(Debug)]
pub struct Document {
    /// What an error calls it.
    noun: &'static str,
    pub bytes: Option<Bytes>,
    content_type: Option<String>,
    json: OnceLock<Result<Json, String>>,
    xml: OnceLock<Result<Arc<Xml>, String>>,
}

impl Document {
    fn new(noun: &'static str, bytes: Option<Bytes>, content_type: Option<String>) -> Arc<Self> {
        Arc::new(Self { noun, bytes, content_type, json: OnceLock::new(), xml: OnceLock::new() })
    }

    pub fn text(&self) -> Result<Cow<'_, str>, String> {
        text::decode(self.bytes.as_deref().ok_or("it is null")?, self.content_type.as_deref())
    }

    pub fn json(&self) -> Result<&Json, String> {
        let parsed = self.json.get_or_init(|| Json::parse(&self.text()?)).as_ref();
        parsed.map_err(|cause| format!("the {} cannot be read as JSON: {cause}", self.noun))
    }

    pub fn xml(&self) -> Result<&Arc<Xml>, String> {
        let parsed = self.xml.get_or_init(|| Xml::parse(&self.text()?).map(Arc::new)).as_ref();
        parsed.map_err(|cause| format!("the {} cannot be read as XML: {cause}", self.noun))
    }
}
