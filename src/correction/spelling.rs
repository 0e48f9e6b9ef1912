//! How characters are spelt in each place where a value can land. Only text that has been parsed is read.

use std::{fmt::Write as _, ops::Range};

use super::charset::Charset;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Landing {
    /// A place with no escapes: plain text, or a JSON value that is not a string.
    Bare,
    JsonString,
    XmlText,
    CData,
    /// With the quote that surrounds it.
    Attribute(char),
}

impl Landing {
    /// Each character that `spelt` stands for, with its place there.
    pub fn characters(self, spelt: &str) -> impl Iterator<Item = (Range<usize>, char)> {
        let mut at = 0;
        std::iter::from_fn(move || {
            let (length, character) = self.first_character(&spelt[at..])?;
            at += length;
            Some((at - length..at, character))
        })
    }

    pub fn read(self, spelt: &str, value: &mut String) {
        if spelt.bytes().any(|byte| matches!(byte, b'\\' | b'&' | b'\r' | b'\n' | b'\t')) {
            value.extend(self.characters(spelt).map(|(_, character)| character));
        } else {
            *value += spelt;
        }
    }

    fn first_character(self, spelt: &str) -> Option<(usize, char)> {
        let first = spelt.chars().next()?;
        let line_end = if spelt.starts_with("\r\n") { 2 } else { 1 };
        let escape = match (self, first) {
            (Self::JsonString, '\\') => json_escape(spelt),
            (Self::XmlText | Self::Attribute(_), '&') => xml_reference(spelt),
            (Self::XmlText | Self::CData, '\r') => Some((line_end, '\n')),
            (Self::Attribute(_), '\r' | '\n' | '\t') => Some((line_end, ' ')),
            _ => None,
        };
        escape.or(Some((first.len_utf8(), first)))
    }

    /// Appends text that is spelt already. It must not join what `spelt` ends with into something else.
    pub fn keep(self, kept: &str, spelt: &mut String) {
        self.end_line(spelt);
        let seam = kept.bytes().take(2).take_while(|byte| matches!(byte, b']' | b'>')).count();
        for character in kept[..seam].chars() {
            match self {
                Self::XmlText if character == '>' && spelt.ends_with("]]") => *spelt += "&gt;",
                Self::CData if character == '>' && spelt.ends_with("]]") => *spelt += "]]><![CDATA[>",
                _ => spelt.push(character),
            }
        }
        *spelt += &kept[seam..];
    }

    /// In XML a carriage return alone is a line's end, and a line feed after it would become part of that.
    fn end_line(self, spelt: &mut String) {
        if !matches!(self, Self::Bare | Self::JsonString) && spelt.ends_with('\r') {
            spelt.push('\n');
        }
    }

    pub fn write(self, value: &str, charset: Charset, spelt: &mut String) -> Result<(), String> {
        self.end_line(spelt);
        for character in value.chars() {
            let (code, fits) = (u32::from(character), charset.has(character));
            match (self, character) {
                (Self::Bare, _) if !fits => return Err(format!("the payload's encoding has no {character:?}")),
                (Self::Bare, _) => spelt.push(character),
                (Self::JsonString, '"' | '\\') => spelt.extend(['\\', character]),
                (Self::JsonString, '\n') => *spelt += "\\n",
                (Self::JsonString, '\r') => *spelt += "\\r",
                (Self::JsonString, '\t') => *spelt += "\\t",
                (Self::JsonString, _) if !fits || character < ' ' => {
                    for unit in character.encode_utf16(&mut [0; 2]) {
                        let _ = write!(spelt, "\\u{unit:04x}");
                    }
                }
                (Self::JsonString, _) => spelt.push(character),
                (_, '\0'..='\u{8}' | '\u{b}' | '\u{c}' | '\u{e}'..='\u{1f}' | '\u{fffe}' | '\u{ffff}') => {
                    return Err(format!("XML cannot hold the character U+{code:04X}"));
                }
                (Self::CData, _) if !fits || character == '\r' => *spelt += &format!("]]>&#{code};<![CDATA["),
                (Self::CData, _) | (Self::XmlText, '\n') if fits => {
                    self.keep(character.encode_utf8(&mut [0; 4]), spelt);
                }
                (_, '&') => *spelt += "&amp;",
                (_, '<') => *spelt += "&lt;",
                (_, '>') => *spelt += "&gt;",
                (Self::Attribute('"'), '"') => *spelt += "&quot;",
                (Self::Attribute('\''), '\'') => *spelt += "&apos;",
                (Self::Attribute(_), '\n' | '\t') | (_, '\r') => *spelt += &reference(character),
                _ if !fits => *spelt += &reference(character),
                _ => spelt.push(character),
            }
        }
        Ok(())
    }
}

pub fn reference(character: char) -> String {
    format!("&#{};", u32::from(character))
}

fn json_escape(spelt: &str) -> Option<(usize, char)> {
    let unit = |at: usize| u16::from_str_radix(spelt.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    Some(match spelt[1..].chars().next()? {
        'u' => match char::decode_utf16([unit(0)?, unit(6).unwrap_or(0)]).next()? {
            Ok(character) => (6 * character.len_utf16(), character),
            Err(_) => (6, char::REPLACEMENT_CHARACTER),
        },
        'b' => (2, '\u{8}'),
        'f' => (2, '\u{c}'),
        'n' => (2, '\n'),
        'r' => (2, '\r'),
        't' => (2, '\t'),
        itself => (1 + itself.len_utf8(), itself),
    })
}

fn xml_reference(spelt: &str) -> Option<(usize, char)> {
    let (name, _) = spelt[1..].split_once(';')?;
    let character = match name {
        "amp" => '&',
        "lt" => '<',
        "gt" => '>',
        "quot" => '"',
        "apos" => '\'',
        _ => {
            let code = name.strip_prefix("#x").map(|hex| u32::from_str_radix(hex, 16));
            char::from_u32(code.or_else(|| name.strip_prefix('#').map(str::parse))?.ok()?).unwrap_or('\u{fffd}')
        }
    };
    Some((name.len() + 2, character))
}
