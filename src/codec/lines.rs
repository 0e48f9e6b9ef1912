//! Text with a message on each line. What an editor adds around the messages is dropped, and their bytes are kept.

use encoding_rs::{DecoderResult, Encoding, UTF_8};

/// Without line endings, blank lines, or the byte-order mark of each file that was joined into `text`.
pub fn split(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let lines = text.split(|byte| *byte == b'\n').map(|line| line.strip_suffix(b"\r").unwrap_or(line));
    lines.map(|line| line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(line)).filter(|line| !line.trim_ascii().is_empty())
}

/// The kind of UTF-16 that a byte-order mark announces.
pub fn marked_utf16(text: &[u8]) -> Option<&'static Encoding> {
    Encoding::for_bom(text).map(|(encoding, _)| encoding).filter(|encoding| *encoding != UTF_8)
}

/// With a mark or without. [`split`] would cut its characters in half.
pub fn is_utf16(text: &[u8]) -> bool {
    let unmarked = matches!(text, [b'\t'..=b'~', 0, b'\t'..=b'~', 0, ..] | [0, b'\t'..=b'~', 0, b'\t'..=b'~', ..]);
    unmarked || marked_utf16(text).is_some()
}

pub fn to_utf8(encoding: &'static Encoding, bytes: &[u8]) -> Result<String, String> {
    let mut decoder = encoding.new_decoder_with_bom_removal();
    let mut text = String::with_capacity(decoder.max_utf8_buffer_length_without_replacement(bytes.len()).unwrap_or(0));
    match decoder.decode_to_string_without_replacement(bytes, &mut text, true) {
        (DecoderResult::InputEmpty, _) => Ok(text),
        _ => Err(format!("line {} is damaged {}; save it as UTF-8", text.split('\n').count(), encoding.name())),
    }
}
