//! A payload's text, and the way back to its bytes.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use crate::expr::text;

pub struct Source<'a> {
    bytes: &'a [u8],
    /// The length of the byte-order mark.
    mark: usize,
    pub text: Cow<'a, str>,
    pub charset: Charset,
}

#[derive(Clone, Copy)]
pub struct Charset {
    encoding: &'static Encoding,
    /// The bytes that the encoding has and the charset that the payload names has not. ISO-8859-1 is read as
    /// windows-1252, and yet its reader would not know a euro sign at 0x80.
    unassigned: Option<(u8, u8)>,
}

impl<'a> Source<'a> {
    pub fn read(bytes: &'a [u8], content_type: Option<&str>) -> Result<Self, String> {
        let text = text::decode(bytes, content_type).map_err(|cause| format!("the payload cannot be read: {cause}"))?;
        let (unmarked, label) = text::unmarked_encoding(bytes, content_type);
        let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or((unmarked, 0));
        let unassigned =
            label.filter(|_| encoding.is_single_byte()).map(str::to_ascii_lowercase).and_then(|label| match label {
                _ if label.contains("ascii") => Some((0x80, 0xff)),
                _ if label.contains("8859") || label.contains("latin") => Some((0x80, 0x9f)),
                _ => None,
            });
        Ok(Self { bytes, mark, text, charset: Charset { encoding, unassigned } })
    }

    /// The payload with `text` in place of its own.
    pub fn bytes_with(&self, text: &str) -> Result<Vec<u8>, String> {
        self.check_reversible().map(|()| self.encode(text))
    }

    /// A few old encodings have two spellings for one character.
    pub fn check_reversible(&self) -> Result<(), String> {
        if *self.charset.encode(&self.text) != self.bytes[self.mark..] {
            return Err(format!("its other bytes could not be kept as they are in {}", self.charset.encoding.name()));
        }
        Ok(())
    }

    /// In the payload's encoding, after its byte-order mark.
    pub fn encode(&self, text: &str) -> Vec<u8> {
        [&self.bytes[..self.mark], &self.charset.encode(text)].concat()
    }
}

impl Charset {
    fn encode(self, text: &str) -> Cow<'_, [u8]> {
        match self.encoding {
            it if it == UTF_16LE => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            it if it == UTF_16BE => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            it => it.encode(text).0,
        }
    }

    pub fn has(self, character: char) -> bool {
        if character.is_ascii() || self.encoding.output_encoding() == UTF_8 {
            return true;
        }
        let mut buffer = [0; 4];
        let text = &*character.encode_utf8(&mut buffer);
        let bytes = self.encode(text);
        self.encoding.decode_without_bom_handling(&bytes).0 == text
            && self.unassigned.is_none_or(|(first, last)| !(first..=last).contains(&bytes[0]))
    }
}
