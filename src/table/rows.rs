//! Cuts text into rows and cells. A stray quote spoils its own line, and the next line is read afresh.

use std::io::{self, Read, Seek, SeekFrom};

use csv::{ByteRecord, ReaderBuilder};

use crate::codec::lines::{Position, Text};

/// The most bytes in a row, with the line breaks within its quotes.
pub const ROW_LIMIT: usize = 8 << 20;
pub const MOST_COLUMNS: usize = 2000;
const READ_AHEAD: usize = 64 << 10;

pub struct Row {
    pub start: Position,
    /// As it is written, without its line's ending.
    pub text: String,
    /// If it has a fault, the likeliest reading.
    pub cells: Vec<String>,
    pub fault: Option<&'static str>,
}

impl Row {
    /// From 1.
    pub fn line(&self) -> u64 {
        self.start.lines + 1
    }

    /// Up to its last cell that has a value.
    pub fn width(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }
}

pub struct Rows {
    reader: csv::Reader<Kept>,
    record: ByteRecord,
    separator: char,
    at: Position,
    /// A line feed that comes next is part of the same ending.
    is_after_return: bool,
}

/// Keeps what the parser has been given until it is taken, and seems to end where a row gets too long.
struct Kept {
    source: Text<'static>,
    bytes: Vec<u8>,
    taken: usize,
    given: usize,
    is_cut: bool,
}

impl Read for Kept {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.is_cut = self.given - self.taken > ROW_LIMIT;
        if self.is_cut {
            return Ok(0);
        } else if self.given == self.bytes.len() {
            self.bytes.drain(..self.taken);
            (self.given, self.taken) = (self.bytes.len(), 0);
            self.source.by_ref().take(READ_AHEAD as u64).read_to_end(&mut self.bytes)?;
        }
        let count = (&self.bytes[self.given..]).read(out)?;
        self.given += count;
        Ok(count)
    }
}

/// Every seek is to the first byte that has not been taken.
impl Seek for Kept {
    fn seek(&mut self, _: SeekFrom) -> io::Result<u64> {
        (self.given, self.is_cut) = (self.taken, false);
        Ok(0)
    }
}

/// Without the spaces around it, and the byte-order mark or Ctrl-Z of a file that was joined to another.
pub fn trimmed(cell: &str) -> &str {
    cell.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}' || c == '\x1a')
}

pub fn is_ending(byte: &u8) -> bool {
    matches!(byte, b'\r' | b'\n')
}

impl Rows {
    /// `source` starts at `at`.
    pub fn new(source: Text<'static>, separator: u8, at: Position) -> Self {
        let kept = Kept { source, bytes: Vec::new(), taken: 0, given: 0, is_cut: false };
        let reader = ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(kept);
        let at = Position { is_mid_line: false, ..at };
        Self { reader, record: ByteRecord::new(), separator: separator.into(), at, is_after_return: false }
    }

    /// After the last row that was read.
    pub fn position(&self) -> Position {
        self.at
    }

    /// The next that has a value.
    pub fn next_row(&mut self) -> io::Result<Option<Row>> {
        loop {
            let before = self.reader.position().byte();
            let is_found = self.reader.read_byte_record(&mut self.record)?;
            let (length, kept) = ((self.reader.position().byte() - before) as usize, self.reader.get_ref());
            let (read, is_cut) = (&kept.bytes[kept.taken..][..length], kept.is_cut);
            let blank = read.iter().take_while(|byte| is_ending(byte)).count();
            let end = read.iter().rposition(|byte| !is_ending(byte)).map_or(length, |last| last + 1);
            let mut text = String::from_utf8_lossy(&read[blank..end]).into_owned();
            let first_line = read[blank..].iter().position(is_ending).unwrap_or(length - blank);
            self.take(blank);
            let start = self.at;
            if !is_found && !is_cut {
                return Ok(None);
            }
            let (cells, fault) = match if is_cut { Err(UNCLOSED) } else { self.cells(&text) } {
                Ok(cells) => {
                    self.take(length - blank);
                    (cells, None)
                }
                Err(fault) => {
                    self.take(first_line);
                    self.reader.seek_raw(SeekFrom::Start(0), csv::Position::new())?;
                    text.truncate(text.find(['\r', '\n']).unwrap_or(text.len()));
                    let cells = text.split(self.separator).take(MOST_COLUMNS);
                    (cells.map(|cell| trimmed(cell).trim_matches('"').to_owned()).collect(), Some(fault))
                }
            };
            let row = Row { start, text, cells, fault };
            if row.width() > 0 || fault.is_some() && !row.text.is_empty() {
                return Ok(Some(row));
            }
        }
    }

    fn take(&mut self, count: usize) {
        let kept = self.reader.get_mut();
        for byte in &kept.bytes[kept.taken..][..count] {
            self.at.lines += u64::from(*byte == b'\r' || *byte == b'\n' && !self.is_after_return);
            self.is_after_return = *byte == b'\r';
        }
        kept.taken += count;
        self.at.bytes += count as u64;
    }

    /// The parser makes something of any text, so each cell is held against how it was written.
    fn cells(&self, mut rest: &str) -> Result<Vec<String>, &'static str> {
        let mut cells = Vec::with_capacity(self.record.len().min(MOST_COLUMNS));
        for field in &self.record {
            let (field, is_quoted) = (str::from_utf8(field).map_err(|_| UNCLOSED)?, rest.starts_with('"'));
            let after = match is_quoted {
                true => rest[1..].strip_prefix(&field.replace('"', "\"\"")).and_then(|rest| rest.strip_prefix('"')),
                false => rest.strip_prefix(field),
            };
            rest = after.ok_or(UNCLOSED)?;
            rest = rest.strip_prefix(self.separator).unwrap_or(rest);
            let cell = if is_quoted { field } else { trimmed(field) };
            if !is_quoted && cell.starts_with('"') {
                return Err("a space stands before an opening quote; remove it");
            } else if cells.len() < MOST_COLUMNS {
                cells.push(cell.to_owned());
            } else if !cell.is_empty() {
                return Err("it has more than 2,000 cells");
            }
        }
        Ok(cells)
    }
}

const UNCLOSED: &str = "a quote is not closed where its cell ends; close it, and double each quote inside a cell";
