//! Reads text that may be quoted in any way: as JSON, XML, HTML or part of a URL.

use std::ops::Range;

/// The longest escape that is understood, in bytes.
const LONGEST: usize = 12;

/// Each character that the text stands for, with the place that spells it.
pub fn characters(text: &str) -> impl Iterator<Item = (char, Range<usize>)> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let (rest, start) = (&text[at..], at);
        let first = rest.chars().next()?;
        let (character, length) =
            escape(&rest[..rest.floor_char_boundary(LONGEST)]).unwrap_or((first, first.len_utf8()));
        at += length;
        Some((character, start..at))
    })
}

fn escape(text: &str) -> Option<(char, usize)> {
    let json = |length: usize| {
        let read: String = serde_json::from_str(&format!("\"{}\"", text.get(..length)?)).ok()?;
        Some((read.parse().ok()?, length))
    };
    let in_url = |length: usize| {
        let read = percent_encoding::percent_decode_str(text.get(..length)?).decode_utf8().ok()?;
        Some((read.parse().ok()?, length))
    };
    match text.as_bytes().first()? {
        b'\\' => [2, 6, 12].into_iter().find_map(json),
        b'%' => [3, 6, 9, 12].into_iter().find_map(in_url),
        b'&' => {
            let name = text[1..].split_once(';')?.0;
            let named = [("amp", '&'), ("lt", '<'), ("gt", '>'), ("quot", '"'), ("apos", '\''), ("nbsp", ' ')];
            let character = match name.strip_prefix('#') {
                Some(code) if code.starts_with(['x', 'X']) => char::from_u32(u32::from_str_radix(&code[1..], 16).ok()?),
                Some(code) => char::from_u32(code.parse().ok()?),
                None => named.iter().find(|(known, _)| *known == name).map(|(_, character)| *character),
            };
            Some((character?, name.len() + 2))
        }
        _ => None,
    }
}

/// Finds a text in any letter case, as it is or escaped.
pub struct Needle {
    lower_case: String,
    is_whole_word: bool,
}

impl Needle {
    pub fn new(text: &str, is_whole_word: bool) -> Self {
        Self { lower_case: text.chars().flat_map(char::to_lowercase).collect(), is_whole_word }
    }

    pub fn is_in(&self, text: &str) -> bool {
        let has_it = |text: &mut dyn Iterator<Item = char>| {
            let text = String::from_iter(text.flat_map(char::to_lowercase));
            let goes_on = |next: Option<char>| self.is_whole_word && next.is_some_and(char::is_alphanumeric);
            text.match_indices(&self.lower_case).any(|(at, found)| {
                !goes_on(text[..at].chars().next_back()) && !goes_on(text[at + found.len()..].chars().next())
            })
        };
        has_it(&mut text.chars())
            || text.contains(['\\', '%', '&']) && has_it(&mut characters(text).map(|(character, _)| character))
    }

    pub fn is_in_bytes(&self, bytes: &[u8]) -> bool {
        let in_utf_16 = || crate::expr::text::decode(bytes, None).is_ok_and(|text| self.is_in(&text));
        let in_code_page = || self.is_in(&encoding_rs::WINDOWS_1252.decode(bytes).0);
        self.is_in(&crate::expr::readable(bytes, None))
            || bytes.contains(&0) && in_utf_16()
            || str::from_utf8(bytes).is_err() && in_code_page()
    }
}
