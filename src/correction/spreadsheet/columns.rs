//! The fields that a spreadsheet has a column for, and the export of their values.

use std::cell::LazyCell;

use super::cell::{Stored, inert};
use crate::{
    correction::{
        charset::Source,
        document::{Document, Format, Path},
    },
    model::{Literal, ParkedMessage, printable, split_after_path},
};

const MOST_FIELDS: usize = 50;
/// Of the cells that only help a reader to tell the messages apart.
const CONTEXT_LIMIT: usize = 300;
pub const ID: &str = "id";
pub const REVISION: &str = "revision";
/// Where the message came from, by which an import notices an id that has slipped or is another installation's.
pub const RECORD: &str = "record";
pub const SEPARATORS: [u8; 4] = *b",;\t|";

#[derive(Debug)]
pub struct Columns(Vec<(String, Path)>);

pub struct Found<'a> {
    pub message: &'a ParkedMessage,
    /// Of `message.revision`. `None` if there is none that can be read.
    pub payload: Option<&'a [u8]>,
    pub content_type: Option<&'a str>,
}

pub fn record_of(message: &ParkedMessage) -> String {
    format!("{}/{}/{}", message.queue, message.partition, message.offset)
}

impl Columns {
    /// Paths with commas between them.
    pub fn parse(mut list: &str) -> Result<Self, String> {
        let mut paths = Vec::new();
        while let Some((path, rest)) = split_after_path(list, ',') {
            paths.push(path);
            list = rest;
        }
        Self::new(paths.into_iter().chain([list]))
    }

    pub(super) fn is_path(heading: &str) -> bool {
        heading.starts_with(['$', '/'])
    }

    pub(super) fn new<'a>(paths: impl IntoIterator<Item = &'a str>) -> Result<Self, String> {
        let mut columns: Vec<(String, Path)> = Vec::new();
        for path in paths.into_iter().map(str::trim) {
            if !Self::is_path(path) {
                let path = Literal::from(path);
                return Err(format!(
                    "{path} is not a field; write a JSON path such as $.siteid, or an XML path such as //SITEID"
                ));
            } else if columns.iter().any(|(other, _)| other == path) {
                return Err(format!("two columns are for {path}; keep one"));
            } else if columns.len() == MOST_FIELDS {
                return Err(format!("a spreadsheet may have {MOST_FIELDS} fields"));
            }
            let format = if path.starts_with('$') { Format::Json } else { Format::Xml };
            columns.push((path.into(), Path::parse(format, path)?));
        }
        Ok(Self(columns))
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(path, _)| &**path)
    }

    /// `payload` is `None` if there is none that can be read.
    pub(super) fn stored(&self, payload: Option<&[u8]>, content_type: Option<&str>) -> Vec<Stored> {
        let source = payload.and_then(|payload| Source::read(payload, content_type).ok());
        let document = LazyCell::new(|| Document::detect(&source.as_ref()?.text));
        let at = |(_, path): &(String, Path)| {
            let leaves = document.as_ref()?.matches(path).ok()?.into_iter().flatten();
            Some(Stored::of(leaves.map(|leaf| Literal::of_kind(leaf.kind, &leaf.value))))
        };
        self.0.iter().map(|column| at(column).unwrap_or(Stored::Unreadable)).collect()
    }

    /// With the byte-order mark, without which Excel reads UTF-8 as the local code page.
    pub fn heading(&self, separator: u8) -> String {
        let names = [ID, REVISION, RECORD, "key", "error"].into_iter().chain(self.paths());
        format!("\u{feff}{}", line(names.map(String::from), separator))
    }

    pub fn row(&self, Found { message, payload, content_type }: Found, separator: u8) -> String {
        let context = |text: &str| inert(printable(text).chars().take(CONTEXT_LIMIT).collect());
        let (key, error) = (
            message.business_key.as_deref().or(message.key.as_deref()).unwrap_or_default(),
            message.error.as_deref().unwrap_or_default(),
        );
        let own = [
            message.id.to_string(),
            message.revision.to_string(),
            inert(record_of(message)),
            context(key),
            context(error),
        ];
        line(own.into_iter().chain(self.stored(payload, content_type).iter().map(Stored::cell)), separator)
    }
}

fn line(cells: impl Iterator<Item = String>, separator: u8) -> String {
    // Always quoted, or a spreadsheet that splits at another separator would find new cells within the text.
    let mut builder = csv::WriterBuilder::new();
    builder.delimiter(separator).quote_style(csv::QuoteStyle::NonNumeric).terminator(csv::Terminator::CRLF);
    let mut writer = builder.buffer_capacity(512).from_writer(Vec::new());
    writer.write_record(cells).expect("writing to memory does not fail");
    String::from_utf8_lossy(&writer.into_inner().expect("writing to memory does not fail")).into()
}
