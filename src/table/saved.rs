//! A small table as a spreadsheet program or a database tool has saved it, read whole.

use encoding_rs::UTF_8;

use crate::model::{Undecodable, decode_text};

const SEPARATORS: [u8; 4] = *b",;\t|";

/// Only the rows that have a value. Each cell is trimmed, and no row ends with an empty one.
pub struct SavedTable(pub Vec<Vec<String>>);

fn rows(text: &str, separator: u8) -> Result<Vec<Vec<String>>, csv::Error> {
    let reader =
        csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes());
    reader.into_records().map(|record| Ok(record?.iter().map(|cell| cell.trim().to_owned()).collect())).collect()
}

impl SavedTable {
    /// The separator is the one that parts the most rows, if it parts more than half of them. `is_heading` tells a row
    /// of headings, which settles the matter.
    pub fn read(file: &[u8], is_heading: impl Fn(&[String]) -> bool) -> Result<Self, String> {
        if file.starts_with(b"PK\x03\x04") || file.starts_with(b"\xd0\xcf\x11\xe0") {
            return Err("the file is a workbook; save it as \"CSV UTF-8\"".into());
        }
        let text = decode_text(file, UTF_8).map_err(|Undecodable { encoding, line }| {
            format!("line {line} is not {}; save the file as \"CSV UTF-8\"", encoding.name())
        })?;
        if text.contains('\0') {
            return Err("the file is not text; save it as \"CSV UTF-8\"".into());
        }
        let (mut best, mut most) = (rows(&text, 0).map_err(|error| error.to_string())?, (false, 0));
        for separator in SEPARATORS {
            let rows = rows(&text, separator).map_err(|error| error.to_string())?;
            let parted = Vec::from_iter(rows.iter().filter(|row| row.len() > 1));
            let score = (parted.iter().any(|row| is_heading(row)), parted.len());
            if score > most && (score.0 || 2 * parted.len() > rows.len()) {
                (best, most) = (rows, score);
            }
        }
        best.iter_mut().for_each(|row| while row.pop_if(|cell| cell.is_empty()).is_some() {});
        // Excel takes the separator from a first line such as sep=;
        best.retain(|row| {
            row.first().is_some_and(|first| row.len() > 1 || first.len() > 5 || !first.starts_with("sep="))
        });
        Ok(Self(best))
    }
}
