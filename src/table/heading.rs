//! Finds a file's header and its separator, under any title. What could be read in two ways is refused.

use std::io::Cursor;

use super::{
    first_line::{FirstLine, SEPARATORS},
    layout::column,
    rows::{Row, Rows},
};
use crate::{codec::lines::Position, config::FileFormat};

/// How many rows are looked at.
const SAMPLE_ROWS: usize = 50;

pub struct Heading {
    pub separator: u8,
    /// With its text, for a Maximo flat file.
    pub first_line: Option<(FirstLine, String)>,
    pub header: Row,
}

/// One way to read the start of a file.
struct Reading {
    separator: u8,
    header: Row,
    below: Vec<Row>,
}

impl Reading {
    fn fitting_rows(&self) -> usize {
        self.below.iter().filter(|row| row.fault.is_none() && row.cells.len() == self.header.cells.len()).count()
    }

    fn merit(&self) -> (usize, usize) {
        (self.fitting_rows(), self.header.width())
    }
}

fn is_value(cell: &str) -> bool {
    !cell.is_empty() && !cell.contains(char::is_alphabetic)
}

/// Whether the first of `rows` has only words, and one of them stands above a column of numbers or dates.
fn starts_with_names(rows: &[Row]) -> bool {
    let Some((first, rest)) = rows.split_first() else { return false };
    let is_word = |cell: &String| cell.contains(char::is_alphabetic) && !cell.contains(char::is_numeric);
    let heads_values = |column: usize| {
        let mut cells = rest.iter().filter_map(|row| row.cells.get(column)).filter(|cell| !cell.is_empty()).peekable();
        cells.peek().is_some() && cells.all(|cell| is_value(cell))
    };
    first.cells[..first.width()].iter().all(is_word) && (0..first.width()).any(heads_values)
}

/// Whether the first of `rows` is narrower than a row of names under it, which the rest fit.
fn starts_with_title(rows: &[Row]) -> bool {
    let [title, names, rest @ ..] = rows else { return false };
    let wider = rest.iter().filter(|row| row.width() > title.width() && row.cells.len() == names.cells.len()).count();
    names.width() > title.width() && 2 * wider > rest.len() && starts_with_names(&rows[1..])
}

struct Start<'a> {
    text: &'a str,
    /// The text is not the whole file, so its last row may be cut short.
    is_cut: bool,
    at: Position,
}

impl Start<'_> {
    fn rows(&self, separator: u8) -> Vec<Row> {
        let rest = self.text.as_bytes().get(self.at.bytes as usize..).unwrap_or_default();
        let mut rows = Rows::new(Box::new(Cursor::new(rest.to_vec())), separator, self.at);
        let mut rows = Vec::from_iter(std::iter::from_fn(|| rows.next_row().ok()?).take(SAMPLE_ROWS + 1));
        if self.is_cut {
            rows.pop();
        }
        rows
    }

    /// Goes on with the row after `rows[index]`.
    fn pass(&mut self, rows: &[Row], index: usize) {
        self.at = rows.get(index + 1).map_or(Position { bytes: self.text.len() as u64, ..self.at }, |row| row.start);
    }

    /// The header is the first row with all the `known` names. Without any, it is the first with two values that is no title.
    fn reading(&self, separator: u8, known: &[&String], may_have_title: bool) -> Option<Reading> {
        let mut rows = self.rows(separator);
        let is_header = |row: &Row| match known {
            [] => row.cells.iter().filter(|cell| !cell.is_empty()).count() > 1,
            _ => known.iter().all(|name| column(&row.cells, name).is_ok()),
        };
        let mut titles = rows.iter().position(is_header)?;
        titles += usize::from(known.is_empty() && may_have_title && starts_with_title(&rows[titles..]));
        let below = rows.split_off(titles + 1);
        let reading = Reading { separator, header: rows.pop()?, below };
        // Otherwise the titles may be the rows of a single column.
        let is_borne_out = may_have_title && 2 * reading.fitting_rows() >= reading.below.len().max(1);
        (titles == 0 || !known.is_empty() || is_borne_out).then_some(reading)
    }
}

fn shown(separator: u8) -> String {
    format!("{:?}", char::from(separator))
}

/// `None` for a file with nothing in it.
pub fn find(text: &str, is_cut: bool, format: &FileFormat) -> Result<Option<Heading>, String> {
    let (mut start, mut given) = (Start { text, is_cut, at: Position::default() }, format.separator);
    let rows = start.rows(b',');
    let Some(top) = rows.first() else {
        return if is_cut { Err("it has no header within its first 256 KiB".into()) } else { Ok(None) };
    };
    // Excel's own way to name the separator.
    if let [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', separator] = top.text.trim_matches('"').as_bytes() {
        given = Some(*separator);
        start.pass(&rows, 0);
    }
    let first_line = format.is_maximo.then(|| first_line(&mut start, given)).transpose()?;
    let children = format.grouping.rows.iter().flat_map(|(_, columns)| columns);
    let known = Vec::from_iter(format.columns.iter().chain(&format.grouping.group_by).chain(children));
    let best = |separators: &[u8], known: &[&String]| {
        let mut all = Vec::from_iter(separators.iter().filter_map(|it| start.reading(*it, known, !format.is_maximo)));
        all.sort_by_key(Reading::merit);
        (all.pop(), all.pop())
    };
    let separators = given.map_or(SEPARATORS.to_vec(), |separator| vec![separator]);
    let reading = match (best(&separators, &known), best(&SEPARATORS, &[]).0) {
        ((Some(one), Some(other)), _) if one.merit() == other.merit() && one.header.width() > 1 => {
            let (one, other) = (shown(one.separator), shown(other.separator));
            return Err(format!("its separator could be {one} or {other}; set `separator`"));
        }
        ((Some(one), _), _) if one.header.width() > 1 => one,
        ((Some(one), _), _) => start.reading(separators[0], &known, true).unwrap_or(one),
        (_, Some(other)) if !separators.contains(&other.separator) => {
            let (found, set) = (shown(other.separator), shown(separators[0]));
            return Err(format!("its separator is {found}, not {set}; save it again, or change `separator`"));
        }
        (_, Some(Reading { header, .. })) => {
            let missing = known.iter().find_map(|name| column(&header.cells, name).err()).unwrap_or_default();
            return Err(format!("in its header, on line {}, {missing}", header.line()));
        }
        _ if !known.is_empty() => {
            return Err(format!("none of its first {SAMPLE_ROWS} rows is a header with the column {}", known[0]));
        }
        _ => {
            let mut below = start.rows(separators[0]).into_iter();
            Reading {
                separator: separators[0],
                header: below.next().ok_or("it has no header")?,
                below: below.collect(),
            }
        }
    };
    check(&reading, known.is_empty(), !format.is_maximo)?;
    Ok(Some(Heading { separator: reading.separator, first_line, header: reading.header }))
}

fn check(Reading { header, below, .. }: &Reading, is_guessed: bool, may_be_title: bool) -> Result<(), String> {
    let wider = below.iter().filter(|row| row.width() > header.width()).count();
    let rival = below.first().filter(|next| may_be_title && next.cells != header.cells && starts_with_names(below));
    let doubt = match (header.fault, header.cells.iter().find(|cell| is_value(cell)), rival) {
        (Some(fault), ..) => return Err(format!("in its header, on line {}, {fault}", header.line())),
        _ if !is_guessed => return Ok(()),
        _ if wider > 1 && 2 * wider > below.len() => "the rows below have more cells".into(),
        (_, Some(value), _) => format!("{value:?} looks like a value and not a name"),
        (.., Some(next)) => format!("line {} looks like names too", next.line()),
        _ => return Ok(()),
    };
    Err(format!(
        "line {} is taken for its header, but {doubt}; make the header its first line, or name some of its `columns`",
        header.line()
    ))
}

fn first_line(start: &mut Start, separator: Option<u8>) -> Result<(FirstLine, String), String> {
    const WANTED: &str = "a Maximo flat file starts with SYSTEM,INTERFACE,ACTION,LANGUAGE";
    let rows = start.rows(b',');
    let found = rows.iter().enumerate().find_map(|(index, row)| Some((index, FirstLine::parse(&row.text, separator)?)));
    let (index, parsed) = found.ok_or_else(|| format!("{WANTED}, and it has no such line"))?;
    let parsed = parsed.map_err(|cause| format!("{WANTED}, and in line {} {cause}", rows[index].line()))?;
    start.pass(&rows, index);
    Ok((parsed, rows[index].text.clone()))
}
