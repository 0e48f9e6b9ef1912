//! The format in which a record's value is the payload.

use bytes::Bytes;

use super::interface::{Codec, Decodable, Encoded, Pending};
use crate::model::Record;

pub struct Raw {
    pub limit: u64,
}

impl Codec for Raw {
    fn try_load(&self, record: Record) -> Result<Decodable, Record> {
        Ok(Decodable::raw(record))
    }

    fn load(&self, record: Record) -> Pending<'_, Decodable> {
        Box::pin(async { Ok(Decodable::raw(record)) })
    }

    fn encode(&self, records: Vec<Record>) -> Pending<'_, Vec<Encoded>> {
        Box::pin(async { Ok(records.into_iter().map(Decodable::raw).map(Ok).collect()) })
    }

    fn revise(&self, _current: Record, edit: Bytes) -> Pending<'_, Encoded> {
        self.sample(Record::of(Some(edit)))
    }

    fn sample(&self, record: Record) -> Pending<'_, Encoded> {
        Box::pin(async { Ok(Ok(Decodable::raw(record))) })
    }

    fn largest_value(&self) -> u64 {
        self.limit
    }
}
