//! The line that an error points at, without its comment or any value that might be a secret.

use std::{collections::BTreeMap, ops::Range};

use super::{
    document::{Document, Place, SourceFile, line_around},
    hints::is_name_character,
};

const MASK: &str = "***";

/// Even under an ordinary key, a URL, a connection string or a pasted key may hold a credential.
pub fn is_harmless(text: &str) -> bool {
    let has_login = text.contains('@') && text.contains(':');
    text.len() <= 200 && !has_login && !["://", "=", "\n", "-----"].iter().any(|sign| text.contains(sign))
}

fn is_only_a_variable(written: &str) -> bool {
    let name = written.strip_prefix("\"${").and_then(|rest| rest.strip_suffix("}\""));
    name.is_some_and(|name| name.chars().all(is_name_character))
}

pub struct Line {
    pub number: usize,
    pub text: String,
    /// The part of `text` to underline.
    pub mark: Range<usize>,
}

impl Line {
    pub fn at(place: Place, document: &Document, shown: &BTreeMap<Place, Option<String>>) -> Self {
        let file = &document.files[place.file];
        let line = line_around(&file.text, place.start);
        let number = file.text[..line.start].matches('\n').count() + 1;
        let is_shown = |value: &Place| {
            let written = &file.text[value.start..value.end];
            is_only_a_variable(written) || shown.contains_key(value) && is_harmless(written)
        };
        let (hidden, end) = if document.syntax_errors.is_empty() {
            hidden_values(file, &line, is_shown)
        } else {
            // After a broken line, this one may be the rest of a secret, whatever it looks like.
            let follows_error = document.syntax_errors.iter().any(|error| {
                error.place.file == place.file && line_around(&file.text, error.place.start).end + 1 == line.start
            });
            (hidden_tail(file, &line, follows_error, is_shown).into_iter().collect(), line.end)
        };

        let mut text = String::new();
        let mut position = line.start;
        for range in &hidden {
            text += &file.text[position..range.start];
            text += MASK;
            position = range.end;
        }
        text += &file.text[position..end];

        let moved = |position: usize, within_mask: usize| {
            let position = position.min(end);
            let inside = hidden.iter().find(|range| range.start < position && position < range.end);
            let (position, extra) = inside.map_or((position, 0), |range| (range.start, within_mask));
            let before = hidden.iter().filter(|range| range.end <= position);
            before.fold(position - line.start, |moved, range| moved + MASK.len() - range.len()) + extra
        };
        Self { number, text, mark: moved(place.start, 0)..moved(place.end, MASK.len()) }
    }
}

/// For a file that parsed: the stretches to hide, and where the line's comment starts.
fn hidden_values(
    file: &SourceFile,
    line: &Range<usize>,
    is_shown: impl Fn(&Place) -> bool,
) -> (Vec<Range<usize>>, usize) {
    let on_line = || file.values.iter().filter(|value| value.start < line.end && value.end > line.start);
    let code_end = on_line().map(|value| value.end.min(line.end)).max().unwrap_or(line.start);
    let end = file.text[code_end..line.end].find('#').map_or(line.end, |comment| code_end + comment);
    let hidden = on_line().filter(|value| !is_shown(value));
    (hidden.map(|value| value.start.max(line.start)..value.end.min(line.end)).collect(), end)
}

/// For a file that did not parse, where a value ends is unknown: everything after the first `=` is in doubt.
fn hidden_tail(
    file: &SourceFile,
    line: &Range<usize>,
    follows_error: bool,
    is_shown: impl Fn(&Place) -> bool,
) -> Option<Range<usize>> {
    let text = &file.text[line.clone()];
    let is_key = |text: &str| text.chars().all(|c| is_name_character(c) || c.is_whitespace());
    let in_long_string =
        ["\"\"\"", "'''"].iter().any(|quotes| file.text[..line.start].matches(quotes).count() % 2 == 1);
    let trusted = !in_long_string && !follows_error;
    let start = match text.split_once('=') {
        Some((key, value)) if !in_long_string && is_key(key) => {
            let start = line.end - value.trim_start().len();
            let is_ordinary = file.values.iter().any(|value| value.start == start && is_shown(value));
            if is_ordinary && is_harmless(value) && !value.contains('#') {
                return None;
            }
            // Base64 ends in `=` too.
            let looks_written =
                key.ends_with(' ') || value.starts_with(['"', '\'']) || key.len() < 20 && value.len() > 1;
            if is_ordinary || trusted && looks_written { start } else { line.start }
        }
        None if trusted && text.trim_start().starts_with('[') && is_key(&text.replace(['[', ']'], "")) => return None,
        _ => line.start,
    };
    Some(start..line.end).filter(|range| !range.is_empty())
}
