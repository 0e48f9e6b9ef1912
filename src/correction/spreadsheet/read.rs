//! Reads an exported file as a spreadsheet program has saved it again.

use std::collections::HashMap;

use csv::{ReaderBuilder, StringRecord};
use encoding_rs::UTF_8;

use super::{
    columns::{Columns, ID, RECORD, REVISION, SEPARATORS},
    numbers,
};
use crate::model::{Literal, ParkedId, RowFault, RowRefusal, Undecodable, decode_text};

pub const FILE_LIMIT: u64 = 32 << 20;
const MOST_ROWS: usize = 100_000;
/// How far down the headings may be, under a title.
const HEADING_LINES: usize = 50;

#[derive(Debug)]
pub struct Sheet {
    pub(super) columns: Columns,
    /// In the order of their ids, each of which is there once.
    pub(super) rows: Vec<Row>,
    pub(super) refusals: Vec<RowRefusal>,
    /// Where semicolons part the cells, a point in a number may part its thousands.
    pub(super) has_semicolons: bool,
}

#[derive(Debug)]
pub struct Row {
    pub number: u64,
    pub id: ParkedId,
    pub revision: u32,
    pub record: Option<String>,
    /// One for each of the columns.
    pub cells: Vec<String>,
}

/// Where each column is.
struct Layout {
    id: usize,
    revision: usize,
    record: Option<usize>,
    fields: Vec<usize>,
    width: usize,
}

fn records(text: &str, separator: u8) -> csv::Reader<&[u8]> {
    ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes())
}

fn position(headings: &StringRecord, name: &str) -> Option<usize> {
    headings.iter().position(|heading| heading.trim().eq_ignore_ascii_case(name))
}

/// The text from the headings on, the number of lines above them, and the separator.
fn table(text: &str) -> Option<(&str, u64, u8)> {
    let ends = text.match_indices(['\n', '\r']).map(|(at, _)| at + 1).filter(|at| !text[at - 1..].starts_with("\r\n"));
    let starts = [0].into_iter().chain(ends).take(HEADING_LINES);
    (0..).zip(starts).find_map(|(above, start)| {
        let line = text[start..].split(['\n', '\r']).next()?;
        let has_headings = |separator: &u8| {
            let headings = records(line, *separator).into_records().next().and_then(Result::ok);
            headings.is_some_and(|it| position(&it, ID).and(position(&it, REVISION)).is_some())
        };
        Some((&text[start..], above, SEPARATORS.into_iter().find(has_headings)?))
    })
}

impl Sheet {
    pub fn read(file: &[u8]) -> Result<Self, String> {
        if file.starts_with(b"PK\x03\x04") || file.starts_with(b"\xd0\xcf\x11\xe0") {
            return Err("the file is a workbook; save it as \"CSV UTF-8\"".into());
        }
        let text = decode_text(file, UTF_8).map_err(|Undecodable { encoding, line }| {
            format!("line {line} is not {}; save the file as \"CSV UTF-8\"", encoding.name())
        })?;
        let (text, above, separator) = table(&text).ok_or(
            "no row has the headings id and revision, each in a cell of its own; start from an export of chosen fields, \
             with the separator that your spreadsheet program uses",
        )?;
        let (mut reader, mut record) = (records(text, separator), StringRecord::new());
        reader.read_record(&mut record).map_err(|error| error.to_string())?;
        let (layout, headings) = (Layout::of(&record)?, record.clone());
        let columns = Columns::new(layout.fields.iter().map(|column| &headings[*column]))?;
        let mut sheet = Self { columns, rows: Vec::new(), refusals: Vec::new(), has_semicolons: separator == b';' };
        let (mut number, mut at) = (above + 1, reader.position().byte() as usize);
        while reader.read_record(&mut record).map_err(|error| error.to_string())? {
            number += 1 + empty_lines(&text[at - 1..]);
            at = reader.position().byte() as usize;
            let is_blank = |column: &usize| record.get(*column).is_none_or(|cell| cell.trim().is_empty());
            if record == headings || [layout.id, layout.revision].iter().chain(&layout.fields).all(is_blank) {
                continue;
            } else if sheet.rows.len() + sheet.refusals.len() == MOST_ROWS {
                return Err(format!("the file has more than {MOST_ROWS} rows; import it in parts"));
            }
            match layout.row(&record, number) {
                Ok(row) => sheet.rows.push(row),
                Err(explanation) => sheet.refuse(number, None, explanation),
            }
        }
        sheet.drop_repeats();
        Ok(sheet)
    }

    fn refuse(&mut self, row: u64, id: Option<ParkedId>, explanation: String) {
        self.refusals.push(RowRefusal { row, id, cause: RowFault::Malformed, explanation });
    }

    /// Rows that say the same count as one. If they differ, none of them counts.
    fn drop_repeats(&mut self) {
        self.rows.sort_by_key(|row| row.id);
        self.rows.dedup_by(|a, b| (a.id, a.revision, &a.record, &a.cells) == (b.id, b.revision, &b.record, &b.cells));
        let mut rivals = HashMap::new();
        for pair in self.rows.windows(2).filter(|pair| pair[0].id == pair[1].id) {
            rivals.extend([(pair[0].number, pair[1].number), (pair[1].number, pair[0].number)]);
        }
        for row in std::mem::take(&mut self.rows) {
            match rivals.get(&row.number) {
                Some(rival) => self.refuse(
                    row.number,
                    Some(row.id),
                    format!("row {rival} has the same id and other values; keep one"),
                ),
                None => self.rows.push(row),
            }
        }
    }

    /// In rising order.
    pub fn ids(&self) -> Vec<ParkedId> {
        self.rows.iter().map(|row| row.id).collect()
    }
}

/// The reader passes over them, but a spreadsheet gives each a number. `text` starts within the previous line's ending.
fn empty_lines(text: &str) -> u64 {
    let endings = &text[..text.len() - text.trim_start_matches(['\r', '\n']).len()];
    (endings.len() - endings.matches("\r\n").count()).saturating_sub(1) as u64
}

impl Layout {
    fn of(headings: &StringRecord) -> Result<Self, String> {
        let only = |name: &str| match headings.iter().filter(|it| it.trim().eq_ignore_ascii_case(name)).count() {
            1 => Ok(position(headings, name).unwrap_or_default()),
            count => Err(format!("{count} columns have the heading {name}; keep one")),
        };
        let fields = Vec::from_iter((0..headings.len()).filter(|column| Columns::is_path(headings[*column].trim())));
        if fields.is_empty() {
            return Err(
                "no heading is a path such as $.siteid or //SITEID; start from an export of chosen fields".into()
            );
        }
        Ok(Self {
            id: only(ID)?,
            revision: only(REVISION)?,
            record: position(headings, RECORD),
            fields,
            width: headings.len(),
        })
    }

    fn row(&self, record: &StringRecord, number: u64) -> Result<Row, String> {
        let cell = |column: usize| record.get(column).unwrap_or_default();
        let whole = |name: &str, column: usize| {
            let shown = || Literal::from(cell(column).chars().take(40).collect::<String>());
            numbers::whole(cell(column))
                .ok_or_else(|| format!("its {name} is {}, which is not a whole number", shown()))
        };
        if record.iter().skip(self.width).any(|cell| !cell.trim().is_empty()) {
            return Err("it has more cells than there are headings, so its values may have slipped".into());
        }
        Ok(Row {
            number,
            id: ParkedId(whole(ID, self.id)?),
            revision: u32::try_from(whole(REVISION, self.revision)?).unwrap_or(u32::MAX),
            record: self.record.map(|column| cell(column).trim().to_owned()).filter(|record| !record.is_empty()),
            cells: self.fields.iter().map(|column| cell(*column).into()).collect(),
        })
    }
}
