//! What each language of schemas must do.

use crate::{
    config::SchemaLanguage,
    model::{Header, Record},
};

/// The most text that a schema may have, with all that it refers to.
pub const TEXT_LIMIT: usize = 1 << 20;

/// A schema as the registry has it.
pub struct Source {
    pub language: SchemaLanguage,
    /// Those that it refers to, each with the name that it is known by, and then its own.
    pub texts: Vec<(String, String)>,
}

/// What follows a schema's id.
#[derive(Clone, Copy)]
pub struct Datum<'a> {
    pub bytes: &'a [u8],
    /// If the id is in a header, what follows it there.
    pub in_header: Option<&'a [u8]>,
}

impl<'a> Datum<'a> {
    /// For a language that puts nothing after the id.
    pub fn plain(self) -> Result<&'a [u8], String> {
        if self.in_header.is_some_and(|rest| !rest.is_empty()) {
            return Err("the header with its schema's id has more than the id".into());
        }
        Ok(self.bytes)
    }
}

pub struct Json {
    pub text: Vec<u8>,
    /// Where each string that is the base64 of bytes has its opening quote, in rising order.
    pub binary: Vec<usize>,
    /// What the datum says and the JSON cannot.
    pub headers: Vec<Header>,
}

/// `limit` is for a datum and for its JSON. What is written goes after `prefix`.
pub trait Conversion: Send + Sync {
    fn read(&self, datum: Datum, limit: usize) -> Result<Json, String>;

    /// `record`'s headers may say which of several types the JSON is.
    fn write(&self, json: &[u8], record: &Record, prefix: Vec<u8>, limit: usize) -> Result<Vec<u8>, String>;

    /// `json` is an edit of `current`, and keeps its type.
    fn revise(&self, json: &[u8], current: Datum, prefix: Vec<u8>, limit: usize) -> Result<Vec<u8>, String>;
}
