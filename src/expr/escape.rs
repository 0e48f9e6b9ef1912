//! The places where a value can land, and the last pass over a template's output.
//!
//! How a value is written can depend on what surrounds it, which is known only at the end. Until then it stands in the
//! output between two marks.

use serde::de::IgnoredAny;

use super::{json::Quoting, xml::Xml};

/// No output that is marked can otherwise hold this character.
pub const MARK: char = '\0';
/// Starts a marked null, and ends its name.
pub const NULL: char = '\u{1}';
pub const CSV_SEPARATORS: [char; 4] = [',', ';', '\t', '|'];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Escape {
    /// A value is printed as JSON, or as part of the string whose quotes surround it. The whole must parse.
    Json,
    /// The same, and each line must parse.
    JsonLines,
    /// The whole must parse.
    Xml,
    Html,
    /// A value stays within its field.
    Csv,
    /// The same, with tabs between the fields.
    Tsv,
    /// A value is one path segment or one query value.
    Url,
    Header,
    /// A value holds no separator and starts with no dot.
    FileName,
    None,
}

pub fn marked(text: &str) -> String {
    format!("{MARK}{text}{MARK}")
}

/// `stand_in` is the JSON that takes its place inside a string.
pub fn marked_null(name: &str, stand_in: &str) -> String {
    marked(&format!("{NULL}{name}{NULL}{stand_in}"))
}

pub fn leaves_gap(name: &str) -> String {
    format!("{name} is null, which would leave a gap; give it a stand-in with `| default(…)`")
}

#[derive(Clone, Copy)]
enum Piece<'a> {
    Written(&'a str),
    Value(&'a str),
    Null { name: &'a str, stand_in: &'a str },
}

fn pieces(output: &str) -> Result<Vec<Piece<'_>>, String> {
    let piece = |(index, text)| match str::strip_prefix(text, NULL).and_then(|rest| rest.split_once(NULL)) {
        _ if index % 2 == 0 => Piece::Written(text),
        Some((name, stand_in)) => Piece::Null { name, stand_in },
        None => Piece::Value(text),
    };
    let pieces: Vec<Piece> = output.split(MARK).enumerate().map(piece).collect();
    if pieces.len().is_multiple_of(2) { Err("its output holds U+0000".into()) } else { Ok(pieces) }
}

/// What the template wrote between that marked piece and the next.
fn written_after<'a>(pieces: &[Piece<'a>], index: usize) -> &'a str {
    if let Some(Piece::Written(text)) = pieces.get(index + 1) { text } else { "" }
}

impl Escape {
    pub(super) fn is_json(self) -> bool {
        matches!(self, Self::Json | Self::JsonLines)
    }

    pub(super) fn is_csv(self) -> bool {
        matches!(self, Self::Csv | Self::Tsv)
    }

    /// Writes each marked value as its surroundings need it.
    pub(super) fn place(self, output: &str) -> Result<String, String> {
        match self {
            Self::Json | Self::JsonLines => place_in_json(&pieces(output)?),
            Self::Csv => pieces(output).and_then(|pieces| place_in_csv(&pieces, csv_separator(&pieces)?)),
            Self::Tsv => place_in_csv(&pieces(output)?, '\t'),
            Self::Xml | Self::Html => drop_lone_nulls(&pieces(output)?, is_whole_in_xml),
            Self::Header => drop_lone_nulls(&pieces(output)?, |before, after, is_last| {
                is_last && before.trim().is_empty() && after.trim().is_empty()
            }),
            Self::Url | Self::FileName | Self::None => Ok(output.into()),
        }
    }

    pub(super) fn finish(self, output: String) -> Result<String, String> {
        let mut output = if output.contains(MARK) { self.place(&output)? } else { output };
        let check_json = |text: &str| serde_json::from_str::<IgnoredAny>(text).map(drop);
        match self {
            Self::Json => check_json(&output).map_err(|error| format!("it does not make JSON: {error}"))?,
            Self::JsonLines => (output.lines().filter(|line| !line.trim().is_empty()).try_for_each(check_json))
                .map_err(|error| format!("one of its lines is not JSON: {error}"))?,
            Self::Xml => {
                output = without_inner_prologs(&output);
                Xml::parse(&output).map_err(|error| format!("it does not make XML: {error}"))?;
            }
            _ => {}
        }
        Ok(output)
    }
}

pub fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn place_in_json(pieces: &[Piece]) -> Result<String, String> {
    let (mut output, mut quoting, mut string_start) = (String::new(), Quoting::default(), 0);
    let as_part = |json: &str| {
        let string = if json.starts_with('"') { json.into() } else { quoted(json) };
        string.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(&string).to_owned()
    };
    for (index, piece) in pieces.iter().enumerate() {
        match (*piece, quoting.inside) {
            (Piece::Written(text), _) => {
                for (at, byte) in text.bytes().enumerate() {
                    if !quoting.inside {
                        string_start = output.len() + at + 1;
                    }
                    quoting.step(byte);
                }
                output += text;
            }
            (Piece::Value(json), false) => output += json,
            (Piece::Value(json), true) => output += &as_part(json),
            (Piece::Null { .. }, false) => output += "null",
            (Piece::Null { stand_in, .. }, true) if !stand_in.is_empty() => output += &as_part(stand_in),
            (Piece::Null { name, .. }, true) => {
                if string_start != output.len() || !written_after(pieces, index).starts_with('"') {
                    return Err(leaves_gap(name));
                }
            }
        }
    }
    Ok(output)
}

/// `is_whole` gets the text before a null and after it, and whether that ends the output.
fn drop_lone_nulls(pieces: &[Piece], is_whole: fn(&str, &str, bool) -> bool) -> Result<String, String> {
    let (mut output, mut is_in_cdata) = (String::new(), false);
    for (index, piece) in pieces.iter().enumerate() {
        match *piece {
            Piece::Written(text) => {
                // A section that has markup holds a document of its own, whose reader does take entities.
                let last = text.rfind('<').map(|at| &text[at..]);
                is_in_cdata = last.map_or(is_in_cdata, |last| last.starts_with("<![CDATA["))
                    && !last.unwrap_or(text).contains("]]>");
                output += text;
            }
            Piece::Value(entities) if is_in_cdata => output += &format!("]]>{entities}<![CDATA["),
            Piece::Value(entities) => output += entities,
            Piece::Null { .. } if is_whole(&output, written_after(pieces, index), index + 2 == pieces.len()) => {}
            Piece::Null { name, .. } => return Err(leaves_gap(name)),
        }
    }
    Ok(output)
}

fn is_whole_in_xml(before: &str, after: &str, is_last: bool) -> bool {
    let is_attribute = |quote| {
        after.starts_with(quote) && before.strip_suffix(quote).is_some_and(|name| name.trim_end().ends_with('='))
    };
    before.trim_end().chars().next_back().is_none_or(|last| last == '>')
        && after.trim_start().chars().next().map_or(is_last, |next| next == '<')
        || before.ends_with("<![CDATA[") && after.starts_with("]]>")
        || ['"', '\''].into_iter().any(is_attribute)
}

/// A document that is put inside another cannot keep its declaration or its DOCTYPE.
fn without_inner_prologs(xml: &str) -> String {
    let (mut output, mut rest, mut is_inside) = (String::with_capacity(xml.len()), xml, false);
    while let Some(at) = rest.find('<') {
        output += &rest[..at];
        rest = &rest[at..];
        let through = |end: &str| rest.find(end).map_or(rest.len(), |at| at + end.len());
        let is_declaration = rest.strip_prefix("<?xml").is_some_and(|it| it.starts_with(char::is_whitespace));
        let (length, is_kept) = match rest.as_bytes() {
            _ if is_declaration && output.trim().is_empty() => {
                output.clear();
                (through("?>"), true)
            }
            _ if is_declaration => (through("?>"), false),
            _ if rest.starts_with("<![CDATA[") => (through("]]>"), true),
            _ if rest.starts_with("<!--") => (through("-->"), true),
            _ if rest.starts_with("<!DOCTYPE") => (through(">"), !is_inside || rest[..through(">")].contains('[')),
            [_, b'?', ..] => (through("?>"), true),
            _ => {
                is_inside = true;
                (1, true)
            }
        };
        output += if is_kept { &rest[..length] } else { "" };
        rest = &rest[length..];
    }
    output + rest
}

/// The one that the template writes outside quotes. Beside another, a comma before a space is only punctuation.
fn csv_separator(pieces: &[Piece]) -> Result<char, String> {
    let (mut unquoted, mut in_quotes, mut needs_quotes) = (String::new(), false, false);
    for piece in pieces {
        match piece {
            Piece::Written(text) => unquoted.extend(text.chars().filter(|character| {
                in_quotes ^= *character == '"';
                !in_quotes
            })),
            Piece::Value(_) => needs_quotes |= !in_quotes,
            Piece::Null { .. } => {}
        }
    }
    let unquoted = unquoted.replace(", ", "");
    match Vec::from_iter(CSV_SEPARATORS.into_iter().filter(|separator| unquoted.contains(*separator)))[..] {
        [one, other, ..] if needs_quotes => Err(format!(
            "a value needs quotes, and it writes both {one:?} and {other:?} between values; put its fields in quotes"
        )),
        ref found => Ok(found.iter().copied().max_by_key(|it| unquoted.matches(*it).count()).unwrap_or(',')),
    }
}

#[derive(Default)]
struct CsvField<'a> {
    text: String,
    needs_quotes: bool,
    null: Option<&'a str>,
}

impl CsvField<'_> {
    fn end(&mut self, output: &mut String) -> Result<(), String> {
        let Self { text, needs_quotes, null } = std::mem::take(self);
        match null {
            Some(name) if !matches!(text.trim(), "" | "\"\"") => return Err(leaves_gap(name)),
            _ if needs_quotes => *output += &format!("\"{}\"", text.replace('"', "\"\"")),
            _ => *output += &text,
        }
        Ok(())
    }
}

fn place_in_csv(pieces: &[Piece], separator: char) -> Result<String, String> {
    let (mut output, mut field, mut in_quotes) = (String::new(), CsvField::default(), false);
    for piece in pieces {
        match *piece {
            Piece::Written(text) => {
                for character in text.chars() {
                    if !in_quotes && [separator, '\r', '\n'].contains(&character) {
                        field.end(&mut output)?;
                        output.push(character);
                    } else {
                        field.text.push(character);
                        in_quotes ^= character == '"' && !field.needs_quotes && field.text.starts_with('"');
                    }
                }
            }
            Piece::Value(text) if in_quotes => field.text += &text.replace('"', "\"\""),
            Piece::Value(text) => {
                // Such as the space and the quote of `a, "{{ b }}"`, which readers take in different ways.
                if !field.needs_quotes && field.text.contains('"') {
                    return Err("a quote that it writes is not at the start of its field; remove the quotes".into());
                }
                field.text += text;
                field.needs_quotes = true;
            }
            Piece::Null { name, .. } => field.null = Some(name),
        }
    }
    field.end(&mut output)?;
    Ok(output)
}
