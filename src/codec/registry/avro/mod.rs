//! Avro's datum as JSON, and back.

mod branches;
mod clock;
mod decode;
mod encode;
mod names;
mod number;
mod original;
#[cfg(any(test, fuzzing))]
pub mod properties;
mod schema;
#[cfg(test)]
mod tests;

pub(super) use self::schema::Schema;
use self::{branches::Branches, original::Original};
use super::conversion::{Conversion, Datum, Json};
use crate::model::Record;

impl Conversion for Schema {
    fn read(&self, datum: Datum, limit: usize) -> Result<Json, String> {
        let decode::Json { text, binary, branches } = decode::to_json(self, datum.plain()?, limit)?;
        Ok(Json { text, binary, headers: branches.headers() })
    }

    fn write(&self, json: &[u8], record: &Record, prefix: Vec<u8>, limit: usize) -> Result<Vec<u8>, String> {
        encode::from_json(self, json, &Branches::of(record), prefix, limit)
    }

    /// What the edit leaves alone keeps its bytes.
    fn revise(&self, json: &[u8], current: Datum, prefix: Vec<u8>, limit: usize) -> Result<Vec<u8>, String> {
        let datum = current.plain()?;
        let (text, spans) = decode::to_spans(self, datum, limit).unwrap_or_default();
        encode::from_edit(self, json, &Branches::default(), Original::root(&spans, &text, datum), prefix, limit)
    }
}
