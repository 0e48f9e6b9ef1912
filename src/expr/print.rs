//! Prints a value so that it stays one value where it lands.

use std::sync::Arc;

use minijinja::{
    Error, Value,
    value::{Object, ObjectRepr},
};
use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, percent_encode};
use serde::de::IgnoredAny;

use super::{
    escape::{CSV_SEPARATORS, Escape, MARK, NULL, leaves_gap, marked, marked_null, quoted},
    evaluation::{Evaluation, refusal},
    operand::{self, Operand},
};

const URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// A null on its way to be printed.
#[derive(Debug)]
pub struct PrintedNull {
    /// What an error calls it.
    pub name: String,
    /// What its `default` gives, for wherever null cannot be written.
    pub stand_in: Option<Value>,
}

impl Object for PrintedNull {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }
}

pub fn print(evaluation: &Evaluation, value: &Value) -> Result<String, Error> {
    let escape = evaluation.escape;
    if let Some(PrintedNull { name, stand_in }) = value.downcast_object_ref() {
        return print_null(evaluation, name, stand_in.as_ref());
    }
    // Only the missing `else` of an inline `if` gets here undefined.
    if value.is_undefined() {
        return Ok(String::new());
    }
    if let Some(text) = value.as_str().filter(|_| value.is_safe()) {
        let is_json_value = escape.is_json() && serde_json::from_str::<IgnoredAny>(text).is_ok();
        return Ok(if is_json_value { marked(text) } else { text.into() });
    }
    let text = || operand::text(evaluation, value);
    let bytes = match Operand::of(evaluation, value)? {
        Operand::Null(Some(spelling)) if escape == Escape::None => return Ok(spelling.into()),
        Operand::Null(_) => return print_null(evaluation, "a value", None),
        Operand::Bytes(bytes) => Some(bytes),
        _ => None,
    };
    let bytes = || bytes.map_or_else(|| text().map(|text| text.as_bytes().to_vec()), |bytes| Ok(bytes.to_vec()));
    match escape {
        Escape::Json | Escape::JsonLines if value.as_str().is_some() => Ok(marked(&quoted(&text()?))),
        Escape::Json | Escape::JsonLines => Ok(marked(&operand::json(evaluation, value)?)),
        Escape::Xml => xml(&text()?).map(|text| if text.contains('&') { marked(&text) } else { text }).map_err(refusal),
        Escape::Html => xml(&text()?).map_err(refusal),
        Escape::Csv | Escape::Tsv => csv(&text()?).map_err(refusal),
        Escape::Url => match bytes()?.as_slice() {
            // Encoding does not help: URL parsers resolve %2E%2E too.
            b"." | b".." => Err(refusal("a value is `.` or `..`, which would change the URL's path")),
            bytes => Ok(percent_encode(bytes, URL).to_string()),
        },
        Escape::Header => Ok(percent_encode(&bytes()?, CONTROLS).to_string()),
        Escape::FileName => Ok(file_name(&bytes()?)),
        Escape::None => Ok(text()?.into()),
    }
}

fn print_null(evaluation: &Evaluation, name: &str, stand_in: Option<&Value>) -> Result<String, Error> {
    let is_there = |value: &&Value| Operand::of(evaluation, value).is_ok_and(|it| !it.is_absent());
    match (evaluation.escape, stand_in.filter(is_there)) {
        (Escape::Json | Escape::JsonLines, Some(stand_in)) => {
            Ok(marked_null(name, &operand::json(evaluation, stand_in)?))
        }
        (_, Some(stand_in)) => print(evaluation, stand_in),
        (Escape::Url | Escape::FileName, None) => Err(refusal(leaves_gap(name))),
        (Escape::None, None) => Ok(String::new()),
        (_, None) => Ok(marked_null(name, "")),
    }
}

fn csv(text: &str) -> Result<String, String> {
    if text.contains([MARK, NULL]) {
        return Err("a value holds U+0000 or U+0001, which are never written in CSV".into());
    }
    Ok(if text.contains(CSV_SEPARATORS) || text.contains(['"', '\r', '\n']) { marked(text) } else { text.into() })
}

fn xml(text: &str) -> Result<String, String> {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '&' => escaped += "&amp;",
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '"' => escaped += "&quot;",
            '\'' => escaped += "&apos;",
            // A parser turns these into spaces inside an attribute.
            '\t' | '\n' | '\r' => escaped += &format!("&#{};", u32::from(character)),
            ..' ' | '\u{fffe}' | '\u{ffff}' => {
                return Err(format!("a value holds U+{:04X}, which XML cannot carry", u32::from(character)));
            }
            _ => escaped.push(character),
        }
    }
    Ok(escaped)
}

/// Percent-encoding keeps different values different, so two messages never share a file by accident.
fn file_name(bytes: &[u8]) -> String {
    let mut name = String::new();
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            if character.is_control() || r#"/\:*?"<>|%"#.contains(character) || character == '.' && name.is_empty() {
                name.extend(percent_encode(character.encode_utf8(&mut [0; 4]).as_bytes(), NON_ALPHANUMERIC));
            } else {
                name.push(character);
            }
        }
        name.extend(percent_encode(chunk.invalid(), NON_ALPHANUMERIC));
    }
    name
}
