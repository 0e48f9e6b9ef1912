//! How the model's types are written in columns. These formats are stored, so they may only be extended.

use std::ops::Range;

use bytes::{Buf, BufMut, Bytes};
use serde::{Serialize, de::DeserializeOwned};

use super::{
    Error, Result,
    row::{Column, Index, Row},
};
use crate::model::{
    ActionId, Alert, AlertKind, Controls, Cursor, EndpointName, EventKind, Header, Instance, Lane, Offset, OutcomeKind,
    OwnerState, ParkedCounts, ParkedId, QueueName, Report, RunKind, Status, Timestamp, Turn,
};

macro_rules! columns {
    ($($type:ty: $stored:ty => $convert:expr;)*) => {$(
        impl Column for $type {
            fn read(row: &Row, index: impl Index) -> Result<Option<Self>> {
                let unreadable = || Error::Unreadable(format!("a value in column {index:?}"));
                let convert: fn($stored) -> Option<Self> = $convert;
                <$stored>::read(row, index)?.map(|stored| convert(stored).ok_or_else(unreadable)).transpose()
            }
        }
    )*};
}

columns! {
    i32: i64 => |number| number.try_into().ok();
    u32: i64 => |number| number.try_into().ok();
    u64: i64 => |number| number.try_into().ok();
    bool: i64 => |number| Some(number != 0);
    Timestamp: i64 => |millis| Some(Timestamp(millis));
    ParkedId: i64 => |id| Some(ParkedId(id));
    ActionId: i64 => |id| Some(ActionId(id));
    Lane: i64 => |lane| Some(Lane(lane));
    Turn: i64 => |code| Turn::ALL.into_iter().find(|turn| turn_code(*turn) == code);
    QueueName: String => |name| Some(name.as_str().into());
    Status: String => variant;
    OutcomeKind: String => variant;
    AlertKind: String => variant;
    EventKind: String => variant;
    RunKind: String => variant;
    OwnerState: String => |text| serde_json::from_str(&text).ok();
    // A report is only shown, so one from a newer node is better left out than an error.
    Report: String => |text| Some(serde_json::from_str(&text).unwrap_or_default());
    Vec<Range<Offset>>: String => |text| {
        let pairs: Vec<(Offset, Offset)> = serde_json::from_str(&text).ok()?;
        Some(pairs.into_iter().map(|(start, end)| start..end).collect())
    };
    Vec<Header>: Bytes => decode_headers;
}

fn variant<T: DeserializeOwned>(name: String) -> Option<T> {
    serde_json::from_value(name.into()).ok()
}

pub(super) fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

pub(super) fn finished_json(cursor: &Cursor) -> String {
    json(&cursor.finished.iter().map(|range| (range.start, range.end)).collect::<Vec<_>>())
}

pub(super) fn turn_code(turn: Turn) -> i64 {
    match turn {
        Turn::Urgent => 0,
        Turn::Retry => 1,
        Turn::Waiting => 2,
    }
}

/// The `turn` of a row that no operator has hurried.
pub(super) fn ordinary_turn(status: Status) -> Option<i64> {
    match status {
        Status::Retry => Some(turn_code(Turn::Retry)),
        Status::Waiting => Some(turn_code(Turn::Waiting)),
        Status::Hold | Status::Delivered | Status::Deleted => None,
    }
}

impl Row {
    pub fn instance(&self) -> Result<Instance> {
        Ok(Instance { queue: self.get("queue")?, partition: self.get("part")? })
    }

    pub fn endpoint(&self) -> Result<Option<EndpointName>> {
        let name: String = self.get("endpoint")?;
        Ok((!name.is_empty()).then(|| name.as_str().into()))
    }

    pub fn cursor(&self) -> Result<Option<Cursor>> {
        let finished = self.get("finished")?;
        Ok(self.get::<Option<Offset>>("next_offset")?.map(|next| Cursor { next, finished }))
    }

    pub fn alert(&self) -> Result<Alert> {
        Ok(Alert {
            id: self.get("id")?,
            kind: self.get("kind")?,
            queue: self.get("queue")?,
            subject: self.get("subject")?,
            message: self.get("message")?,
            explanation: self.get("explanation")?,
            // A newer node may have stored a remedy that this one does not know.
            remedy: self.get::<Option<String>>("remedy")?.and_then(|remedy| serde_json::from_str(&remedy).ok()),
            opened_at: self.get("opened_at")?,
            cleared_at: self.get("cleared_at")?,
            notice_error: None,
        })
    }

    pub fn counts(&self) -> Result<ParkedCounts> {
        let (retry, hold) = (self.get("retry_rows")?, self.get("hold_rows")?);
        Ok(ParkedCounts { retry, hold, waiting: self.get("waiting_rows")? })
    }

    pub fn controls(&self) -> Result<Controls> {
        Ok(Controls {
            version: self.get("version")?,
            paused: self.get::<Option<Timestamp>>("paused_at")?.is_some(),
            run_requested_at: self.get("run_requested_at")?,
            hold_next: self.get("hold_next")?,
        })
    }
}

pub(super) fn encode_headers(headers: &[Header]) -> Bytes {
    let mut encoded = Vec::new();
    for field in headers.iter().flat_map(|header| [Some(&header.name), header.value.as_ref()]) {
        // Kafka's own lengths are 32-bit, so the cast cannot cut one.
        encoded.put_i32(field.map_or(-1, |bytes| bytes.len() as i32));
        encoded.put_slice(field.map_or(&[][..], |bytes| bytes));
    }
    encoded.into()
}

fn decode_headers(mut encoded: Bytes) -> Option<Vec<Header>> {
    fn field(encoded: &mut Bytes) -> Option<Option<Bytes>> {
        let Ok(length) = usize::try_from(encoded.try_get_i32().ok()?) else { return Some(None) };
        (length <= encoded.len()).then(|| Some(encoded.split_to(length)))
    }
    let mut headers = Vec::new();
    while !encoded.is_empty() {
        headers.push(Header { name: field(&mut encoded)??, value: field(&mut encoded)? });
    }
    Some(headers)
}
