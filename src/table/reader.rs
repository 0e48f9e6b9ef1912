//! Reads a CSV or Maximo flat file as messages, in constant memory. A parent with a bad row is never sent without it.

use std::{
    collections::VecDeque,
    io::{self, BufRead, BufReader, ErrorKind, Read, Seek},
};

use super::{
    heading::{self, Heading},
    layout::{GROUP_ROWS, Layout, column},
    rows::{ROW_LIMIT, Row, Rows, is_ending, trimmed},
};
use crate::{
    codec::lines::{self, Position, refusal},
    config::FileFormat,
    expr::Scalar,
    model::Header,
};

/// How much of a file is searched for its header.
const START_LIMIT: u64 = 256 << 10;
/// Of a file's text, all of which is checked before any is sent.
const TEXT_LIMIT: u64 = 4 << 30;
/// What the rows of one message may take in memory.
const GROUP_BYTES: usize = 32 << 20;

/// A row, or a group of them.
pub struct Item {
    pub start: Position,
    pub content: Content,
}

pub enum Content {
    Json(Vec<u8>),
    /// The text is a file by itself: the rows under their header. A piece is not all of its group.
    Bad {
        text: String,
        fault: String,
        is_piece: bool,
    },
}

struct Parsed {
    start: Position,
    text: String,
    cells: Vec<Scalar>,
    fault: Option<String>,
}

pub struct Reader {
    heading: Heading,
    layout: Layout,
    rows: Rows,
    ahead: VecDeque<Parsed>,
    /// The next row goes on with a group that is too large.
    is_mid_group: bool,
}

impl Reader {
    /// Goes on from `at`. `None` for an empty file. One that is doubtful as a whole is refused with
    /// [`ErrorKind::InvalidData`], so that none of it is sent.
    pub fn open(
        mut file: impl Read + Seek + Send + 'static,
        format: &FileFormat,
        at: Position,
    ) -> io::Result<Option<Self>> {
        let mut start = Vec::new();
        file.by_ref().take(4).read_to_end(&mut start)?;
        if start == b"PK\x03\x04" || start == b"\xd0\xcf\x11\xe0" {
            return Err(refusal("it is a workbook or a zip file; save it as \"CSV UTF-8\""));
        }
        start.clear();
        let read = lines::decoded(&mut file, format.encoding)?.take(START_LIMIT).read_to_end(&mut start);
        read.map_err(|error| on_line(1 + start.iter().filter(|byte| **byte == b'\n').count(), error))?;
        let found = heading::find(&String::from_utf8_lossy(&start), start.len() as u64 == START_LIMIT, format);
        let Some(heading) = found.map_err(|cause| refusal(&cause))? else { return Ok(None) };
        let layout = layout(&heading.header, format)
            .map_err(|cause| refusal(&format!("in its header, on line {}, {cause}", heading.header.line())))?;
        check_to_the_end(lines::decoded(&mut file, format.encoding)?, &heading)?;

        let from = if at.bytes > heading.header.start.bytes { at } else { heading.header.start };
        let mut text = lines::decoded(file, format.encoding)?;
        io::copy(&mut text.by_ref().take(from.bytes), &mut io::sink())?;
        let rows = Rows::new(text, heading.separator, from);
        Ok(Some(Self { heading, layout, rows, ahead: VecDeque::new(), is_mid_group: from.is_mid_line }))
    }

    /// What the first line of a Maximo flat file says of each message.
    pub fn headers(&self) -> Vec<Header> {
        let Some((line, _)) = &self.heading.first_line else { return Vec::new() };
        let named = [("system", Some(&line.system)), ("interface", Some(&line.interface))];
        let named = named.into_iter().chain([("language", line.language.as_ref())]);
        named.filter_map(|(name, value)| Some(Header::new(name, value?.clone()))).collect()
    }

    /// Where the next item starts.
    pub fn position(&self) -> Position {
        let at = self.ahead.front().map_or(self.rows.position(), |row| row.start);
        Position { is_mid_line: self.is_mid_group, ..at }
    }

    pub fn next_item(&mut self) -> io::Result<Option<Item>> {
        let (mut group, mut bytes, was_mid_group) = (Vec::<Parsed>::new(), 0, self.is_mid_group);
        loop {
            self.look_ahead()?;
            let belongs = !self.ahead.is_empty() && group.first().is_none_or(|first| self.next_is_with(first));
            self.is_mid_group = belongs && (group.len() == GROUP_ROWS || bytes > GROUP_BYTES);
            let Some(row) = self.ahead.pop_front_if(|_| belongs && !self.is_mid_group) else { break };
            bytes += 2 * row.text.len() + size_of_val(&row.cells[..]);
            group.push(row);
        }
        let Some(start) = group.first().map(|first| first.start) else { return Ok(None) };
        let is_piece = was_mid_group || self.is_mid_group;
        let action = self.heading.first_line.as_ref().and_then(|(line, _)| line.action);
        let json = match group.iter().enumerate().find_map(|(index, row)| Some((index, row.fault.clone()?))) {
            _ if is_piece => Err((0, format!("it is a piece of a group of over {GROUP_ROWS} rows or 32 MiB"))),
            Some(fault) => Err(fault),
            None => self.layout.json(action, &Vec::from_iter(group.iter().map(|row| &row.cells[..]))),
        };
        let content = json.map(Content::Json).unwrap_or_else(|(index, fault)| {
            let above = self.heading.first_line.iter().map(|(_, text)| text).chain([&self.heading.header.text]);
            let text = above.chain(group.iter().map(|row| &row.text)).flat_map(|line| [line, "\n"]).collect();
            Content::Bad { text, fault: format!("line {}: {fault}", group[index].start.lines + 1), is_piece }
        });
        Ok(Some(Item { start, content }))
    }

    /// A bad row's own values prove nothing, so it also belongs to the group that goes on after it.
    fn next_is_with(&self, first: &Parsed) -> bool {
        let is_with = |row: &Parsed| self.layout.is_one_group(&first.cells, &row.cells);
        let (next, is_grouped) = (&self.ahead[0], self.layout.is_grouped());
        is_with(next)
            || is_grouped && !self.layout.has_group(&next.cells)
            || next.fault.is_some() && self.ahead.get(1).is_some_and(is_with)
    }

    fn look_ahead(&mut self) -> io::Result<()> {
        while self.ahead.len() < 2 {
            let Some(row) = self.rows.next_row()? else { break };
            let Heading { header, first_line, .. } = &self.heading;
            // Files that were joined repeat these.
            let is_heading = row.fault.is_none() && row.cells[..row.width()] == header.cells[..header.width()]
                || first_line.as_ref().is_some_and(|(_, text)| text == trimmed(&row.text));
            if !is_heading {
                self.ahead.push_back(self.parse(row));
            }
        }
        Ok(())
    }

    fn parse(&self, row: Row) -> Parsed {
        let names = &self.heading.header.cells[..self.heading.header.width()];
        let is_nameless = |column: &usize| names.get(*column).is_none_or(String::is_empty);
        let fault = match (0..row.cells.len()).filter(is_nameless).find(|column| !row.cells[*column].is_empty()) {
            _ if row.fault.is_some() => row.fault.map(String::from),
            Some(column) => Some(format!(
                "cell {} has a value and no name in the header; put quotes around a value that holds the separator",
                column + 1
            )),
            None if row.cells.len() < names.len() => Some(format!(
                "it has {} of the header's {} cells; add the missing ones, even if they are empty",
                row.cells.len(),
                names.len()
            )),
            None => None,
        };
        let cells = Vec::from_iter(row.cells.into_iter().take(names.len()).map(Scalar::Text));
        let is_orphan = self.layout.is_grouped() && !self.layout.has_group(&cells);
        let orphan = || is_orphan.then(|| "its columns of group_by are empty; repeat the parent's values".into());
        Parsed { start: row.start, text: row.text, cells, fault: fault.or_else(orphan) }
    }
}

/// A name that the configuration has is spelt as it is there. Maximo's JSON has all in lower case.
fn layout(header: &Row, format: &FileFormat) -> Result<Layout, String> {
    let (mut names, mut grouping) = (header.cells[..header.width()].to_vec(), format.grouping.clone());
    names.iter_mut().for_each(|name| *name = trimmed(name).into());
    for name in grouping.rows.iter().flat_map(|(_, columns)| columns).chain(&grouping.group_by).chain(&format.columns) {
        let found = column(&names, name)?;
        names[found].clone_from(name);
    }
    if format.is_maximo {
        let children = grouping.rows.iter_mut().map(|(child, _)| child);
        names.iter_mut().chain(children).for_each(|name| *name = name.to_lowercase());
    }
    Layout::new(&names, &grouping, &[])
}

fn on_line(number: usize, error: io::Error) -> io::Error {
    if error.kind() == ErrorKind::InvalidData { refusal(&format!("line {number} is {error}")) } else { error }
}

fn check_to_the_end(text: impl Read, Heading { first_line, header, .. }: &Heading) -> io::Result<()> {
    let (mut text, mut number) = (BufReader::new(text.take(TEXT_LIMIT)), 1);
    let (mut line, mut previous) = (Vec::new(), Vec::new());
    loop {
        let some = text.fill_buf().map_err(|error| on_line(number, error))?;
        if some.is_empty() {
            let is_whole = text.get_ref().limit() > 0;
            return if is_whole { Ok(()) } else { Err(refusal("it holds 4 GiB or more; cut it into several files")) };
        }
        let length = some.iter().position(is_ending).unwrap_or(some.len());
        let ending = some.get(length).copied();
        line.extend_from_slice(&some[..length]);
        text.consume(length + usize::from(ending.is_some()));
        if line.len() >= ROW_LIMIT {
            return Err(refusal(&format!("line {number} has 8 MiB or more")));
        } else if ending.is_none() {
            continue;
        }
        if let Some((_, first)) = first_line
            && number as u64 > header.line()
            && line == header.text.as_bytes()
            && trimmed(&String::from_utf8_lossy(&previous)) != trimmed(first)
        {
            return Err(refusal(&format!("line {number} is the header of another flat file; send each by itself")));
        }
        number += usize::from(ending == Some(b'\n'));
        if !line.is_empty() {
            std::mem::swap(&mut line, &mut previous);
            line.clear();
        }
    }
}
