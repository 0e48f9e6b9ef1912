//! Finds the encoding that a payload's sender chose.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use crate::model::{Undecodable, decode_text};

/// The encoding of a payload that has no byte-order mark, and the label that named it. The bytes are believed before
/// the XML declaration, and the declaration before the content type.
pub fn unmarked_encoding<'a>(bytes: &'a [u8], content_type: Option<&'a str>) -> (&'static Encoding, Option<&'a str>) {
    match bytes {
        [1..=255, 0, ..] => (UTF_16LE, None),
        [0, 1..=255, ..] => (UTF_16BE, None),
        // Text that says UTF-16 in single bytes was converted after it was written, as .NET programs often do.
        _ => {
            let mut labels = declared(bytes).into_iter().chain(content_type.and_then(charset));
            let named = |label: &'a str| Some((Encoding::for_label(label.as_bytes())?.output_encoding(), Some(label)));
            labels.find_map(named).unwrap_or((UTF_8, None))
        }
    }
}

pub fn decode<'a>(bytes: &'a [u8], content_type: Option<&str>) -> Result<Cow<'a, str>, String> {
    let (unmarked, _) = unmarked_encoding(bytes, content_type);
    decode_text(bytes, unmarked).map_err(|Undecodable { encoding, .. }| {
        format!(
            "it is not valid {}; send UTF-8, or name the encoding in the XML declaration or the content type",
            encoding.name()
        )
    })
}

/// For people to read: what is not text in any encoding that it names has its bytes replaced.
pub fn readable<'a>(bytes: &'a [u8], content_type: Option<&str>) -> Cow<'a, str> {
    let decoded = str::from_utf8(bytes).map(Cow::from).or_else(|_| decode(bytes, content_type));
    decoded.unwrap_or_else(|_| String::from_utf8_lossy(bytes))
}

/// The encoding that an XML declaration names.
pub fn declared(bytes: &[u8]) -> Option<&str> {
    let rest = bytes.trim_ascii_start().strip_prefix(b"<?xml")?;
    let end = rest.iter().take(200).position(|byte| *byte == b'>')?;
    let (_, after) = str::from_utf8(&rest[..end]).ok()?.split_once("encoding")?;
    after.split(['"', '\'']).nth(1)
}

pub fn charset(content_type: &str) -> Option<&str> {
    let mut parameters = content_type.split(';').filter_map(|parameter| parameter.split_once('='));
    let (_, label) = parameters.find(|(name, _)| name.trim().eq_ignore_ascii_case("charset"))?;
    Some(label.trim().trim_matches('"'))
}
