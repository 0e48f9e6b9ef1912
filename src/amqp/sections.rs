//! Cuts an encoded message into its sections. Annotations and the footer are passed over, however they nest.

use bytes::Bytes;
use fe2o3_amqp::types::messaging::{Header, Properties};
use serde::de::DeserializeOwned;

use super::encoded::{self, described, is_descriptor, is_within, items, split_value};

/// In the order of their codes, from 0x70.
const NAMES: [&str; 9] = [
    "amqp:header:list",
    "amqp:delivery-annotations:map",
    "amqp:message-annotations:map",
    "amqp:properties:list",
    "amqp:application-properties:map",
    "amqp:data:binary",
    "amqp:amqp-sequence:list",
    "amqp:amqp-value:*",
    "amqp:footer:map",
];

#[derive(Default)]
pub struct Sections {
    pub header: Header,
    pub properties: Properties,
    /// Each name, and its value still encoded.
    pub application_properties: Vec<(Bytes, Bytes)>,
    pub body: Option<Bytes>,
    /// The body is an AMQP value, for [`super::decode_body`].
    pub is_encoded: bool,
}

impl Sections {
    /// The error names the part that cannot be read.
    pub fn of(mut message: Bytes) -> Result<Self, &'static str> {
        let (mut sections, mut data, mut sequence) = (Self::default(), Vec::new(), None::<Vec<_>>);
        while !message.is_empty() {
            let section = split_value(&mut message).ok_or("a section")?;
            let (descriptor, value) = described(&section).ok_or("a section")?;
            let known = (0x70..).zip(NAMES).find(|(code, name)| is_descriptor(&descriptor, *code, name));
            match known.ok_or("the name of a section")?.0 {
                0x70 => sections.header = flat(&section).ok_or("the header")?,
                0x73 => sections.properties = flat(&section).ok_or("the properties")?,
                0x74 => sections.application_properties = named(&value).ok_or("the application properties")?,
                0x75 => data.push(content(&value).ok_or("the body")?),
                0x76 => sequence.get_or_insert_default().extend(items(&value).ok_or("the body")?),
                0x77 => sections.body = Some(value),
                _ => {}
            }
        }
        sections.body = sections.body.or(sequence.map(encoded::list));
        sections.is_encoded = sections.body.is_some();
        match (&data[..], sections.is_encoded) {
            ([], _) => {}
            (_, true) => return Err("the body"),
            ([whole], _) => sections.body = Some(whole.clone()),
            (pieces, _) => sections.body = Some(pieces.concat().into()),
        }
        Ok(sections)
    }
}

/// A section that is a list of plain values.
fn flat<T: DeserializeOwned>(section: &Bytes) -> Option<T> {
    is_within(section, 2).then(|| serde_amqp::from_slice(section).ok())?
}

fn named(map: &Bytes) -> Option<Vec<(Bytes, Bytes)>> {
    items(map)?.chunks(2).map(|pair| Some((content(&pair[0])?, pair.get(1)?.clone()))).collect()
}

/// The bytes of a binary, a string or a symbol.
pub fn content(value: &Bytes) -> Option<Bytes> {
    match value[..] {
        [0xa0 | 0xa1 | 0xa3, _, ..] => Some(value.slice(2..)),
        [0xb0 | 0xb1 | 0xb3, _, _, _, _, ..] => Some(value.slice(5..)),
        [0x40] => Some(Bytes::new()),
        _ => None,
    }
}
