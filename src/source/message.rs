//! A message as its source has it, and how one that was parked is converted afresh.

use std::io::Cursor;

use crate::{
    amqp,
    codec::lines::Position,
    config::FileFormat,
    model::{Header, Mark, Record},
    table::{self, Content},
};

/// Marks a parked record whose value is still the AMQP encoding of its body.
const ENCODED: &str = "siding-amqp-encoded";
/// Says what else a parked record's value is, if it is not a message as it came.
const PARKED_AS: &str = "siding-parked-as";
/// A file's rows under their header.
const ROWS: &str = "rows";
/// What only an operator can make a message of.
const UNFINISHED: &str = "unfinished";
/// One of the parts that `split` made.
const PART: &str = "part";
/// The most messages that an operator's edit of a file's rows may make.
const MOST_EDITED: usize = 1000;

/// It is raw, and as it would be parked.
#[derive(Default)]
pub struct SourceMessage {
    pub record: Record,
    /// Why it cannot be sent.
    pub fault: Option<String>,
    /// The same each time that the message comes. Its parts share it.
    pub mark: Option<Mark>,
    /// Which part of a message it is, from 1. 0 until it is split.
    pub part: u32,
}

impl From<Record> for SourceMessage {
    fn from(record: Record) -> Self {
        Self { record, ..Self::default() }
    }
}

impl SourceMessage {
    pub fn faulty(record: Record, fault: String) -> Self {
        Self { fault: Some(fault), ..record.into() }
    }

    /// `record`'s value is an encoded AMQP value.
    pub fn from_amqp(mut record: Record) -> Self {
        let (payload, is_json) = match record.value.as_ref().map_or(Ok((None, false)), amqp::decode_body) {
            Ok(decoded) => decoded,
            Err(fault) => return Self::undecoded(record, fault),
        };
        record.headers.extend(is_json.then(json_type));
        Record { value: payload, ..record }.into()
    }

    /// For a record whose value is AMQP that cannot be converted.
    pub fn undecoded(mut record: Record, fault: String) -> Self {
        record.headers.push(Header::new(ENCODED, "true"));
        Self::faulty(record, fault)
    }

    /// For a value that must not be sent until an operator has edited it.
    pub fn unfinished(mut record: Record, fault: String) -> Self {
        record.headers.push(Header::new(PARKED_AS, UNFINISHED));
        Self::faulty(record, fault)
    }

    pub fn from_json(mut headers: Vec<Header>, json: Vec<u8>) -> Self {
        headers.push(json_type());
        Record { headers, ..Record::of(Some(json.into())) }.into()
    }

    pub fn from_rows(headers: Vec<Header>, content: Content) -> Self {
        let (text, fault, is_piece) = match content {
            Content::Json(json) => return Self::from_json(headers, json),
            Content::Bad { text, fault, is_piece } => (text, fault, is_piece),
        };
        let mut record = Record { headers, ..Record::of(Some(text.into())) };
        if is_piece {
            return Self::unfinished(record, fault);
        }
        record.headers.push(Header::new(PARKED_AS, ROWS));
        Self::faulty(record, fault)
    }

    pub fn into_parked(mut self) -> Record {
        self.record.headers.extend((self.part > 0).then(|| Header::new(PARKED_AS, PART)));
        self.record
    }

    /// Converts a parked record afresh, to one message or more. `format` is that of the source's files.
    pub fn from_parked(mut record: Record, revision: u32, format: Option<&FileFormat>) -> Vec<Self> {
        let form = record.headers.pop_if(|header| header.name == ENCODED || header.name == PARKED_AS);
        let is = |wanted: &str| form.as_ref().is_some_and(|form| form.value.as_ref().is_some_and(|it| it == wanted));
        vec![match format {
            _ if is(PART) => Self { part: 1, ..record.into() },
            Some(format) if is(ROWS) => match read_rows(&record, format) {
                Ok(messages) => return messages,
                Err(fault) => Self::faulty(record, fault),
            },
            // What an operator wrote is a payload already.
            _ if revision > 0 || form.is_none() => record.into(),
            _ if is(ROWS) || is(UNFINISHED) => {
                Self::faulty(record, "it is not a message as it stands; edit it into one, or delete it".into())
            }
            _ => Self::from_amqp(record),
        }]
    }
}

fn json_type() -> Header {
    Header::new("content-type", "application/json")
}

fn read_rows(record: &Record, format: &FileFormat) -> Result<Vec<SourceMessage>, String> {
    let (text, format) =
        (record.value.clone().unwrap_or_default(), FileFormat { encoding: encoding_rs::UTF_8, ..format.clone() });
    let mut reader =
        table::Reader::open(Cursor::new(text), &format, Position::default()).map_err(|it| it.to_string())?;
    let mut messages = Vec::new();
    while let Some(reader) = &mut reader
        && let Some(item) = reader.next_item().map_err(|error| error.to_string())?
    {
        let of_the_file = record.headers.iter().filter(|header| header.name.starts_with(b"file-")).cloned();
        messages.push(SourceMessage::from_rows(of_the_file.chain(reader.headers()).collect(), item.content));
        if messages.len() > MOST_EDITED {
            return Err(format!("it makes more than {MOST_EDITED} messages; put it in the source's folder as a file"));
        }
    }
    if messages.is_empty() { Err("it has no row under its header; add one, or delete it".into()) } else { Ok(messages) }
}
