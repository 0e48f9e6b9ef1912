//! Prints a value so that it stays one value where it lands.

use minijinja::{Value, value::ValueKind};
use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, percent_encode};
use serde::de::IgnoredAny;

use super::{DEEPEST, json::Quoting, scope::Container, xml::Xml};

const URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// Brackets a value in JSON output, which cannot otherwise hold this character, until its surroundings are known.
const MARK: char = '\0';

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Escape {
    /// A value is printed as JSON, or as part of the string whose quotes surround it. The whole must parse.
    Json,
    /// The whole must parse.
    Xml,
    /// A value is one path segment or one query value.
    Url,
    Header,
    /// A value holds no separator and starts with no dot.
    FileName,
    None,
}

impl Escape {
    pub(super) fn print(self, value: &Value) -> Result<String, String> {
        // Only the missing `else` of an inline `if` gets here undefined.
        if value.is_undefined() {
            return Ok(String::new());
        }
        if let Some(text) = value.as_str().filter(|_| value.is_safe()) {
            let is_json_value = self == Self::Json && serde_json::from_str::<IgnoredAny>(text).is_ok();
            return Ok(if is_json_value { format!("{MARK}{text}{MARK}") } else { text.into() });
        }
        if value.is_none() && matches!(self, Self::Url | Self::FileName) {
            return Err("a value is null, which would leave a gap; give it a stand-in, as in `key or 'none'`".into());
        }
        let bytes = || match value.as_bytes() {
            Some(bytes) => Ok(bytes.to_vec()),
            None => plain_text(value).map(String::into_bytes),
        };
        match self {
            Self::Json => Ok(format!("{MARK}{}{MARK}", json(value, 0)?)),
            Self::Xml => xml(&plain_text(value)?),
            Self::Url => match bytes()?.as_slice() {
                // Encoding does not help: URL parsers resolve %2E%2E too.
                b"." | b".." => Err("a value is `.` or `..`, which would change the URL's path".into()),
                bytes => Ok(percent_encode(bytes, URL).to_string()),
            },
            Self::Header => Ok(percent_encode(&bytes()?, CONTROLS).to_string()),
            Self::FileName => Ok(file_name(&bytes()?)),
            Self::None => plain_text(value),
        }
    }

    pub(super) fn finish(self, output: String) -> Result<String, String> {
        match self {
            Self::Json => {
                let output = place_json_values(&output);
                serde_json::from_str::<IgnoredAny>(&output)
                    .map_err(|error| format!("it does not make JSON: {error}"))?;
                Ok(output)
            }
            Self::Xml => {
                Xml::parse(&output).map_err(|error| format!("it does not make XML: {error}"))?;
                Ok(output)
            }
            _ => Ok(output),
        }
    }
}

/// A string as it is, null as nothing, and anything else as JSON.
pub fn plain_text(value: &Value) -> Result<String, String> {
    match value.kind() {
        ValueKind::Undefined | ValueKind::None => Ok(String::new()),
        ValueKind::String | ValueKind::Plain => Ok(value.to_string()),
        _ => json(value, 0),
    }
}

fn json(value: &Value, depth: usize) -> Result<String, String> {
    if let Some(container) = value.downcast_object_ref::<Container>() {
        return Ok(container.json.text().into());
    }
    if depth > DEEPEST {
        return Err(format!("a value nests more than {DEEPEST} deep"));
    }
    let join = |print: &dyn Fn(Value) -> Result<String, String>| {
        let items = value.try_iter().map_err(|error| error.to_string())?;
        items.map(print).collect::<Result<Vec<_>, _>>().map(|items| items.join(","))
    };
    Ok(match value.kind() {
        ValueKind::None => "null".into(),
        ValueKind::Bool => value.is_true().to_string(),
        ValueKind::Number if value.is_integer() => value.to_string(),
        ValueKind::Number => match f64::try_from(value.clone()) {
            Ok(float) if float.is_finite() && float.fract() == 0.0 => format!("{float}.0"),
            Ok(float) if float.is_finite() => float.to_string(),
            _ => return Err("a calculation gave no finite number".into()),
        },
        ValueKind::String if value.is_safe() => place_json_values(&value.to_string()),
        ValueKind::String | ValueKind::Plain => quoted(&value.to_string()),
        ValueKind::Seq | ValueKind::Iterable => format!("[{}]", join(&|item| json(&item, depth + 1))?),
        ValueKind::Map => {
            let member = |name: Value| {
                let member = value.get_item(&name).map_err(|error| error.to_string())?;
                Ok(format!("{}:{}", quoted(&name.to_string()), json(&member, depth + 1)?))
            };
            format!("{{{}}}", join(&member)?)
        }
        ValueKind::Bytes => return Err("a value is binary, and only text can go here".into()),
        _ => return Err("a list or an object holds an undefined value; add `| default(…)` to it".into()),
    })
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn place_json_values(marked: &str) -> String {
    let (mut output, mut quoting) = (String::with_capacity(marked.len()), Quoting::default());
    let unquote = |string: &str, output: &mut String| {
        *output += string.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(string);
    };
    for (index, piece) in marked.split(MARK).enumerate() {
        match (index % 2 == 1, quoting.inside) {
            (false, _) => {
                piece.bytes().for_each(|byte| quoting.step(byte));
                output += piece;
            }
            (true, false) => output += piece,
            (true, true) if piece == "null" => {}
            (true, true) if piece.starts_with('"') => unquote(piece, &mut output),
            (true, true) => unquote(&quoted(piece), &mut output),
        }
    }
    output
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
