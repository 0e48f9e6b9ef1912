//! Maps between AMQP messages and records. Headers get the names that JMS gives them.

use bytes::Bytes;
use fe2o3_amqp::types::{
    messaging::{self, AmqpValue, ApplicationProperties, Body, Data, Message, MessageId, Properties},
    primitives::SimpleValue,
};
use percent_encoding::{AsciiSet, CONTROLS, percent_encode};

use super::{
    body::{self, hex, uuid},
    sections::{Sections, content},
};
use crate::{
    config::AmqpBody,
    model::{Header, Record},
};

/// Properties with these starts tell a broker how to treat a message, or would make it refuse one.
const RESERVED: [&str; 7] = ["JMS", "AMQ_", "_AMQ", "__AMQ", "__HDR", "_HQ", "x-"];

/// A message that a broker delivered.
pub struct Incoming {
    pub headers: Vec<Header>,
    pub body: Option<Bytes>,
    /// The body is an AMQP value, for [`super::decode_body`].
    pub is_encoded: bool,
    /// Why the message cannot be read. `body` is then all of it, as it came.
    pub fault: Option<String>,
}

impl Incoming {
    /// `address` stands in for a destination that the message does not name.
    pub fn new(message: Bytes, address: &str) -> Self {
        let Sections { header, properties: standard, application_properties, body, is_encoded } =
            match Sections::of(message.clone()) {
                Ok(sections) => sections,
                Err(part) => {
                    let fault =
                        format!("it is not valid AMQP in {part}, and is kept as it came; edit it, or delete it");
                    return Self { headers: Vec::new(), body: Some(message), is_encoded: true, fault: Some(fault) };
                }
            };
        let mut headers: Vec<_> =
            application_properties.into_iter().map(|(name, value)| Header { name, value: property(value) }).collect();
        let number = |number: Option<i64>| number.filter(|number| *number != 0).map(|number| number.to_string());
        // After the properties, since readers take the last header of a name.
        let named = [
            ("JMSMessageID", standard.message_id.map(id)),
            ("JMSCorrelationID", standard.correlation_id.map(id)),
            ("JMSDestination", Some(standard.to.unwrap_or_else(|| address.into()))),
            ("JMSReplyTo", standard.reply_to),
            ("JMSType", standard.subject),
            ("JMSTimestamp", number(standard.creation_time.map(|time| time.milliseconds()))),
            ("JMSExpiration", number(standard.absolute_expiry_time.map(|time| time.milliseconds()))),
            ("JMSPriority", Some(header.priority.0.to_string())),
            ("JMSDeliveryMode", Some(if header.durable { "PERSISTENT" } else { "NON_PERSISTENT" }.into())),
            ("JMSRedelivered", (header.delivery_count > 0).then(|| "true".into())),
            ("JMSXGroupID", standard.group_id),
            ("JMSXGroupSeq", number(standard.group_sequence.map(i64::from))),
            ("content-type", standard.content_type.map(|symbol| symbol.0)),
            ("content-encoding", standard.content_encoding.map(|symbol| symbol.0)),
        ];
        let header = |(name, value): (&'static str, Option<String>)| Some(Header::new(name, value?));
        headers.extend(named.into_iter().filter_map(header));

        Self { headers, body, is_encoded, fault: None }
    }
}

/// IBM MQ's ids are binary, and its tools show them in this way.
fn id(id: MessageId) -> String {
    match id {
        MessageId::String(text) => text,
        MessageId::Ulong(number) => number.to_string(),
        MessageId::Uuid(id) => format!("ID:{}", uuid(id.as_inner())),
        MessageId::Binary(bytes) => format!("ID:{}", hex(&bytes)),
    }
}

fn property(encoded: Bytes) -> Option<Bytes> {
    let float = match encoded[..] {
        [0x40] => return None,
        [0x72, a, b, c, d] => Some(f32::from_be_bytes([a, b, c, d]).to_string()),
        [0x82, ref bytes @ ..] => bytes.try_into().ok().map(|bytes| f64::from_be_bytes(bytes).to_string()),
        _ => None,
    };
    float.map(Bytes::from).or_else(|| content(&encoded)).or_else(|| {
        // A decimal or a described type has no text, so it keeps its AMQP encoding.
        let Ok((Some(json), _)) = body::decode_body(&encoded) else { return Some(encoded) };
        Some(serde_json::from_slice::<String>(&json).map_or(json, Bytes::from))
    })
}

/// A durable message, ready to send. It has a text id and no annotations, which is all that IBM MQ takes.
pub struct Outgoing {
    pub id: String,
    /// Those that become AMQP's standard fields, under their JMS names.
    pub fields: Vec<(&'static str, String)>,
    pub properties: Vec<(String, String)>,
    pub body: Option<Bytes>,
    pub is_text: bool,
}

impl Outgoing {
    /// `record` gives the key and the headers.
    pub fn new(
        id: String,
        record: &Record,
        body: Option<Bytes>,
        content_type: Option<&str>,
        wanted: AmqpBody,
    ) -> Result<Self, String> {
        let is_utf8 = body.as_deref().is_none_or(|body| str::from_utf8(body).is_ok());
        let is_text = match wanted {
            AmqpBody::Text if !is_utf8 => return Err("it is not UTF-8, and the end point has body = \"text\"".into()),
            AmqpBody::Auto => is_utf8 && content_type != Some("application/octet-stream"),
            wanted => wanted == AmqpBody::Text,
        };
        let carried = ["JMSCorrelationID", "JMSReplyTo", "JMSType", "JMSXGroupID", "content-encoding"];
        let fields = carried.into_iter().filter_map(|name| Some((name, text(record.header(name)?))));
        let fields =
            fields.chain(content_type.filter(|kind| kind.is_ascii()).map(|kind| ("content-type", kind.into())));
        let is_free = |name: &String| {
            let is_field =
                ["", "content-type", "content-encoding"].iter().any(|field| name.eq_ignore_ascii_case(field));
            !is_field && !RESERVED.iter().any(|start| name.starts_with(start))
        };
        let headers =
            record.headers.iter().filter_map(|header| Some((text(&header.name), text(header.value.as_ref()?))));
        let mut properties: Vec<_> = headers.filter(|(name, _)| is_free(name)).collect();
        properties.extend(record.key.as_ref().map(|key| ("SidingKey".into(), text(key))));
        properties.push(("SidingId".into(), id.clone()));
        Ok(Self { id, fields: fields.collect(), properties, body, is_text })
    }

    pub(super) fn message(&self, to: Option<&str>) -> Message<Body<Option<&str>>> {
        let field = |wanted| self.fields.iter().find(|(name, _)| *name == wanted).map(|(_, value)| value.clone());
        // AMQP allows these only on bytes.
        let symbol = |name| field(name).filter(|value| !self.is_text && value.is_ascii()).map(Into::into);
        let properties = self.properties.iter().map(|(name, value)| (name.clone(), SimpleValue::String(value.clone())));
        let body = self.body.as_deref();
        Message {
            header: Some(messaging::Header { durable: true, ..Default::default() }),
            delivery_annotations: None,
            message_annotations: None,
            properties: Some(Properties {
                message_id: Some(MessageId::String(self.id.clone())),
                to: to.map(String::from),
                correlation_id: field("JMSCorrelationID").map(MessageId::String),
                reply_to: field("JMSReplyTo"),
                subject: field("JMSType"),
                group_id: field("JMSXGroupID"),
                content_type: symbol("content-type"),
                content_encoding: symbol("content-encoding"),
                creation_time: Some(crate::model::Timestamp::now().0.into()),
                ..Properties::default()
            }),
            application_properties: (!self.properties.is_empty()).then(|| ApplicationProperties(properties.collect())),
            body: match self.is_text {
                true => Body::Value(AmqpValue(body.and_then(|body| str::from_utf8(body).ok()))),
                false => Body::Data(vec![Data(body.unwrap_or_default().to_vec().into())].into()),
            },
            footer: None,
        }
    }
}

/// A JMS property cannot be binary.
fn text(bytes: &[u8]) -> String {
    const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
    str::from_utf8(bytes).map_or_else(|_| percent_encode(bytes, ESCAPED).to_string(), String::from)
}
