//! Hides a message's masked values wherever else they turn up, as in an error that quotes them.
//!
//! Only letters and digits are compared, so `123-45-6789` is found as `123 45 6789` too.

use std::collections::{HashMap, HashSet};

use super::unescaped;
use crate::model::MASKED;

/// This much of a value's start is enough, since an error may have been cut within the value.
const START: usize = 8;
/// A shorter value is hidden only where it is not part of a word.
const SHORT: usize = 6;

#[derive(Default)]
pub struct MaskedValues {
    by_start: HashMap<Vec<char>, HashSet<Vec<char>>>,
}

fn folded(character: char) -> impl Iterator<Item = char> {
    // By way of capitals, so that ß is found as SS.
    character.to_uppercase().flat_map(char::to_lowercase).filter(|it| it.is_alphanumeric())
}

impl MaskedValues {
    pub fn add(&mut self, value: &str) {
        let is_decimal = value.contains('.') && value.trim().parse::<f64>().is_ok();
        let shortest = if is_decimal { value.trim().trim_end_matches('0') } else { value };
        let unescaped = unescaped::characters(value).flat_map(|(character, _)| folded(character)).collect();
        let spellings: [Vec<char>; 3] =
            [value.chars().flat_map(folded).collect(), shortest.chars().flat_map(folded).collect(), unescaped];
        for letters in spellings.into_iter().filter(|letters| !letters.is_empty()) {
            self.by_start.entry(letters[..letters.len().min(START)].into()).or_default().insert(letters);
        }
    }

    pub fn extend(&mut self, other: Self) {
        other.by_start.into_iter().for_each(|(start, values)| self.by_start.entry(start).or_default().extend(values));
    }

    pub fn is_in(&self, text: &str) -> bool {
        self.hide(text.into()) != text
    }

    pub fn hide(&self, text: String) -> String {
        if self.by_start.is_empty() {
            return text;
        }
        // A mark that is there already stays as it is.
        text.split(MASKED).map(|piece| self.hide_in(piece)).collect::<Vec<_>>().join(MASKED)
    }

    pub fn hide_in_place(&self, text: &mut Option<String>) {
        *text = text.take().map(|text| self.hide(text));
    }

    fn hide_in(&self, text: &str) -> String {
        let spelt = unescaped::characters(text).flat_map(|(it, place)| folded(it).map(move |it| (it, place.clone())));
        let (letters, places): (Vec<_>, Vec<_>) = spelt.unzip();
        let is_edge = |at: usize| at == 0 || at == letters.len() || places[at - 1].end < places[at].start;
        let length_at = |at: usize| {
            let rest = &letters[at..];
            let values = (1..=rest.len().min(START)).filter_map(|length| self.by_start.get(&rest[..length])).flatten();
            let lengths = values.map(|value| value.iter().zip(rest).take_while(|(own, other)| own == other).count());
            lengths.filter(|length| *length >= SHORT || is_edge(at) && is_edge(at + length)).max()
        };
        let (mut hidden, mut copied, mut at) = (String::new(), 0, 0);
        while at < letters.len() {
            let Some(length) = length_at(at) else {
                at += 1;
                continue;
            };
            hidden += text.get(copied..places[at].start).unwrap_or_default();
            hidden += MASKED;
            at += length;
            copied = places[at - 1].end;
        }
        hidden + &text[copied..]
    }
}
