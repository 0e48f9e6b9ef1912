//! Turns a payload into text, in whichever encoding its sender chose.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

/// The bytes are believed before the XML declaration, and the declaration before the content type.
pub fn decode<'a>(bytes: &'a [u8], content_type: Option<&str>) -> Result<Cow<'a, str>, String> {
    let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or_else(|| match bytes {
        [1..=255, 0, ..] => (UTF_16LE, 0),
        [0, 1..=255, ..] => (UTF_16BE, 0),
        // Text that says UTF-16 in single bytes was converted after it was written, as .NET programs often do.
        _ => (declared(bytes).or_else(|| charset(content_type?)).map_or(UTF_8, Encoding::output_encoding), 0),
    });
    encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..]).ok_or_else(|| {
        format!(
            "it is not valid {}; send UTF-8, or name the encoding in the XML declaration or the content type",
            encoding.name()
        )
    })
}

fn declared(bytes: &[u8]) -> Option<&'static Encoding> {
    let rest = bytes.trim_ascii_start().strip_prefix(b"<?xml")?;
    let end = rest.iter().take(200).position(|byte| *byte == b'>')?;
    let (_, after) = str::from_utf8(&rest[..end]).ok()?.split_once("encoding")?;
    Encoding::for_label(after.split(['"', '\'']).nth(1)?.as_bytes())
}

fn charset(content_type: &str) -> Option<&'static Encoding> {
    let mut parameters = content_type.split(';').filter_map(|parameter| parameter.split_once('='));
    let (_, label) = parameters.find(|(name, _)| name.trim().eq_ignore_ascii_case("charset"))?;
    Encoding::for_label(label.trim().trim_matches('"').as_bytes())
}
