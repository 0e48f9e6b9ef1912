//! Turns bytes into text. A byte-order mark is believed before anything else, and no byte is ever replaced.

use std::borrow::Cow;

use encoding_rs::{DecoderResult, Encoding, UTF_8};

#[derive(Debug, PartialEq, Eq)]
pub struct Undecodable {
    pub encoding: &'static Encoding,
    /// From 1.
    pub line: usize,
}

/// Without its mark. `unmarked` is the encoding of a text that has none.
pub fn decode_text<'a>(bytes: &'a [u8], unmarked: &'static Encoding) -> Result<Cow<'a, str>, Undecodable> {
    let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or((unmarked, 0));
    encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..]).ok_or_else(|| {
        let (mut decoder, mut rest, mut line) = (encoding.new_decoder_without_bom_handling(), &bytes[mark..], 1);
        loop {
            let mut valid = String::with_capacity(4096);
            let (result, read) = decoder.decode_to_string_without_replacement(rest, &mut valid, true);
            (rest, line) = (&rest[read..], line + valid.matches('\n').count());
            if result != DecoderResult::OutputFull {
                return Undecodable { encoding, line };
            }
        }
    })
}

/// For UTF-8 that is passed on as bytes.
pub fn without_utf8_mark(bytes: &[u8]) -> &[u8] {
    &bytes[Encoding::for_bom(bytes).filter(|(encoding, _)| *encoding == UTF_8).map_or(0, |(_, mark)| mark)..]
}

pub fn hex(bytes: &[u8]) -> String {
    let digit = |nibble: u8| char::from(b"0123456789abcdef"[usize::from(nibble)]);
    bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]).collect()
}

#[cfg(test)]
mod tests {
    use encoding_rs::{UTF_16LE, WINDOWS_1252};

    use super::*;

    #[test]
    fn a_mark_outweighs_the_expected_encoding_and_damage_has_its_line() {
        for bytes in [&b"\xfc"[..], b"\xef\xbb\xbf\xc3\xbc", b"\xff\xfe\xfc\0", b"\xfe\xff\0\xfc"] {
            assert_eq!(decode_text(bytes, WINDOWS_1252).as_deref(), Ok("ü"));
        }
        let long = [&b"a\n".repeat(5000)[..], b"\xfc\n"].concat();
        assert_eq!(decode_text(&long, UTF_8), Err(Undecodable { encoding: UTF_8, line: 5001 }));
        assert_eq!(decode_text(b"\xff\xfe\n\0a", UTF_8), Err(Undecodable { encoding: UTF_16LE, line: 2 }));
    }
}
