//! Finds the parts of a passage that vary from message to message.
//!
//! Several kinds of evidence each claim stretches of the text, as fixed or as variable. Where claims overlap the
//! longest wins, and among equals the one that was made first.

use std::{cmp::Reverse, collections::HashSet, ops::Range};

use super::{
    passage::Role,
    payload::{Match, PayloadValues},
    tokens::{quotes, words},
    vocabulary::*,
};
use crate::model::Field;

/// A longer word with digits is an id, even where a code is expected.
const LONGEST_CODE: usize = 10;
const LONGEST_NAME: usize = 200;
/// In words.
const LONGEST_LIST: usize = 12;

#[derive(Clone, Debug)]
pub struct Variable<'a> {
    pub range: Range<usize>,
    /// Those of the payload that have this value.
    pub fields: &'a [&'a Field],
    pub is_quoted: bool,
}

enum Claim<'a> {
    Fixed,
    Variable(&'a [&'a Field]),
}

struct Text<'a> {
    text: &'a str,
    role: Role,
    words: Vec<Range<usize>>,
    quotes: HashSet<Range<usize>>,
    payload: &'a PayloadValues<'a>,
    /// Maximo fills a fixed sentence with values and names, and writes both in capitals.
    is_maximos: bool,
    tells_of_absence: bool,
}

/// In the order of the text.
pub fn variables<'a>(text: &'a str, role: Role, payload: &'a PayloadValues<'a>) -> Vec<Variable<'a>> {
    let (words, quotes) = (words(text), quotes(text));
    let text = Text {
        is_maximos: CODE.find_iter(text).any(|code| code.as_str().starts_with("BMX")),
        tells_of_absence: words.iter().any(|word| is_among(OF_ABSENCE, &text[word.clone()])),
        quotes: quotes.iter().cloned().collect(),
        text,
        role,
        words,
        payload,
    };
    let variable = |range| (range, Claim::Variable(&[]));
    let mut claims = Vec::from_iter(CODE.find_iter(text.text).map(|code| (code.range(), Claim::Fixed)));
    let values = payload.find(text.text).into_iter().filter(|found| text.is_no_coincidence(found));
    // A value that starts or ends with a space is quoted with it.
    let with_spaces = |range: Range<usize>| {
        let (before, after) = (&text.text[..range.start], &text.text[range.end..]);
        let wider = before.trim_end().len()..text.text.len() - after.trim_start().len();
        if text.quotes.contains(&wider) { wider } else { range }
    };
    claims.extend(values.map(|found| (with_spaces(found.range), Claim::Variable(found.fields))));
    claims.extend((role == Role::Value).then(|| variable(0..text.text.len())));
    claims.extend(TIME_OR_ADDRESS.find_iter(text.text).map(|found| variable(found.range())));
    let numbers = DOTTED_NUMBER.find_iter(text.text).map(|found| found.range());
    claims
        .extend(numbers.filter(|number| role != Role::Code && !text.is_announced_as_code(number.start)).map(variable));
    claims.extend(quotes.into_iter().filter_map(|quote| Some((quote.clone(), text.of_quote(&quote)?))));
    claims.extend(text.words.iter().filter_map(|word| text.of_word(word)));
    claims.sort_by_key(|(range, _)| Reverse(range.len()));

    let (mut taken, mut found) = (vec![false; text.text.len()], Vec::new());
    for (range, claim) in claims {
        if taken[range.clone()].contains(&true) {
            continue;
        }
        taken[range.clone()].fill(true);
        if let Claim::Variable(fields) = claim {
            found.push(Variable { is_quoted: role == Role::Value || text.quotes.contains(&range), range, fields });
        }
    }
    found.sort_by_key(|variable| variable.range.start);
    found
}

impl<'a> Text<'a> {
    /// The word `back` words before `at`, counting from 0, unless a clause ends in between. Otherwise nothing.
    fn before(&self, at: usize, back: usize) -> &'a str {
        let Some(word) = self.words[..self.words.partition_point(|word| word.end <= at)].last() else { return "" };
        let gap = &self.text[word.end..at];
        match back {
            _ if gap.len() > 8 || gap.contains([',', ';', ')', ']', '/', '!', '?']) || gap.contains('.') => "",
            0 => &self.text[word.clone()],
            _ => self.before(word.start, back - 1),
        }
    }

    fn after(&self, at: usize) -> &'a str {
        let next = self.words.get(self.words.partition_point(|word| word.start < at));
        let is_close =
            |word: &&Range<usize>| word.start - at <= 4 && !self.text[at..word.start].contains([',', ';', '.', ':']);
        next.filter(is_close).map_or("", |word| &self.text[word.clone()])
    }

    fn is_whole(&self, range: &Range<usize>) -> bool {
        range.len() == self.text.len()
    }

    fn follows_equals_sign(&self, at: usize) -> bool {
        self.text[..at].trim_end_matches([' ', '(', '"', '\'', '[']).ends_with('=')
    }

    /// Whether the words around say that this is the name of a field, a table or the like, or a part of such a name.
    fn is_announced_as_name(&self, range: &Range<usize>) -> bool {
        let lead = &self.text[self.text.floor_char_boundary(range.start.saturating_sub(LONGEST_NAME))..range.start];
        let qualifier = lead.len() - lead.trim_end_matches(|c: char| c.is_alphanumeric() || "._".contains(c)).len();
        is_among(BEFORE_NAMES, self.before(range.start - qualifier, 0)) || is_among(AFTER_NAMES, self.after(range.end))
    }

    fn is_name(&self, range: &Range<usize>) -> bool {
        let word = &self.text[range.clone()];
        !word.starts_with(char::is_numeric) && (self.is_announced_as_name(range) || self.payload.has_name(word))
    }

    /// A payload may well have `1`, `order` or `not` as a value while the error has them for its own reasons.
    fn is_no_coincidence(&self, Match { range, is_exact, .. }: &Match) -> bool {
        let (value, lead, rest) = (&self.text[range.clone()], &self.text[..range.start], &self.text[range.end..]);
        let before = self.before(range.start, 0);
        if self.is_whole(range) {
            return matches!(self.role, Role::Value | Role::Other);
        } else if self.role == Role::Code || self.payload.has_name(value) || self.is_among_choices(range.start) {
            return false;
        } else if self.quotes.contains(range) {
            let is_identifier = value.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
            let follows_colon = lead.ends_with(": \"") || lead.ends_with(": '");
            return !is_identifier || !is_among(BEFORE_NAMES, before) || follows_colon;
        } else if value.len() < 4 && !value.contains(char::is_alphabetic) {
            let is_position_or_limit =
                lead.trim_end().ends_with(['/', '[', '<', '>']) || is_among(BEFORE_LIMITS, before);
            return has_digit(value) && !is_position_or_limit && !self.is_code(range);
        } else if has_digit(value) {
            return !(self.is_code(range) && self.is_announced_as_code(range.start));
        }
        let is_ordinary = |word: &str| match is_capitals(word) {
            true => is_among(ACRONYMS, word),
            false => [GRAMMAR, PROSE, THINGS].iter().any(|list| is_among(list, word)),
        };
        let is_introduced = is_among(BEFORE_VALUES, before)
            || is_among(THINGS, before)
            || self.payload.has_name(before)
            || self.follows_equals_sign(range.start);
        let is_subject = is_among("is was does", self.after(range.end));
        let is_last_word = lead.ends_with(": ") && matches!(rest, "" | ".");
        let is_titled = |word: &str| word.starts_with(char::is_uppercase) && !is_capitals(word);
        let is_in_title =
            [value, before, self.before(range.start, 1)].into_iter().all(is_titled) && !lead.ends_with(": ");
        match value.chars().count() {
            _ if !value.contains(char::is_alphanumeric) => false,
            // Such as the unit `IN`, or the status `open` in "status open is not allowed".
            _ if is_introduced && is_capitals(value) && !is_among("not is", value) => true,
            _ if *is_exact && !is_among(GRAMMAR, value) && (is_introduced && is_subject || is_last_word) => true,
            1 => false,
            2 => (is_capitals(value) || !value.is_ascii()) && !is_ordinary(value) && !is_among(THINGS, value),
            _ => {
                (*is_exact || is_capitals(value) || is_introduced)
                    && !value.split(' ').all(is_ordinary)
                    && (is_introduced || !is_in_title)
            }
        }
    }

    /// As `red` is in "must be green, red or blue".
    fn is_among_choices(&self, at: usize) -> bool {
        let earlier = &self.words[..self.words.partition_point(|word| word.end <= at)];
        let is_cue = |word: &&Range<usize>| {
            [BEFORE_CHOICES, AFTER_CHOICES].iter().any(|list| is_among(list, &self.text[(*word).clone()]))
        };
        earlier.iter().rev().take(LONGEST_LIST).find(is_cue).is_some_and(|cue| {
            let (before, after) =
                (&self.text[cue.end..at], &self.text[at..self.text.floor_char_boundary(at + LONGEST_NAME)]);
            let is_choice = before.contains(',') || [before, after].iter().any(|text| text.contains(" or "));
            let is_list =
                before.split(',').all(|item| item.split_whitespace().count() <= 3) && !before.contains(['.', ';']);
            is_among(BEFORE_CHOICES, &self.text[cue.clone()])
                && is_choice
                && is_list
                && (self.before(at, 0).is_empty() || is_among("or of be", self.before(at, 0)))
        })
    }

    fn of_quote(&self, quote: &Range<usize>) -> Option<Claim<'a>> {
        let (quoted, before) = (&self.text[quote.clone()], self.before(quote.start, 0));
        // PostgreSQL and others end a sentence with the value that they could not read.
        let lead = self.text[..quote.start].trim_end_matches(['"', '\'']);
        let is_last_word =
            lead.ends_with(": ") && (1..6).any(|back| is_among("input range", self.before(quote.start, back)));
        if is_last_word {
            return Some(Claim::Variable(&[]));
        }
        if self.is_name(quote) {
            // The positions in a path vary, and a sentence in quotes is no name.
            return (!quoted.contains([' ', '[', '/', '.'])).then_some(Claim::Fixed);
        }
        let is_announced = is_among(BEFORE_VALUES, before) || (is_among(THINGS, before) && !self.tells_of_absence);
        let is_sentence = self.text[..quote.start].ends_with('[') && quoted.split(' ').count() > 3;
        let is_value = is_announced || self.is_said_to_be_invalid(quote.end) || self.payload.has_unlisted(quoted);
        (is_value && !is_sentence && !CODE.is_match(quoted)).then_some(Claim::Variable(&[]))
    }

    /// As in `"X" is not a valid site`, where the sentence goes on to say what X was meant to be.
    fn is_said_to_be_invalid(&self, end: usize) -> bool {
        let next = self.words[self.words.partition_point(|word| word.start < end)..].iter().take(5);
        match Vec::from_iter(next.map(|word| &self.text[word.clone()]))[..] {
            ["is", "not", "a" | "an", "valid" | "known", kind] => !is_among(BEFORE_NAMES, kind),
            _ => false,
        }
    }

    fn is_announced_as_code(&self, at: usize) -> bool {
        let (before, earlier) = (self.before(at, 0), self.before(at, 1));
        let is_of_character = self.text[..at].ends_with("' (code ");
        is_among(BEFORE_CODES, before)
            || is_among("code", before) && (earlier.is_empty() || self.text[..at].contains("(code")) && !is_of_character
            || is_among("code number no", before) && is_among(KINDS_OF_CODE, earlier)
    }

    /// For a word with digits.
    fn is_code(&self, range: &Range<usize>) -> bool {
        let (word, before, after) = (&self.text[range.clone()], &self.text[..range.start], &self.text[range.end..]);
        let prefix = code_prefix(word);
        let is_short = has_digit(word)
            && (prefix.is_some()
                || match self.role {
                    Role::Code => word.len() <= 2 * LONGEST_CODE,
                    _ => word.len() <= LONGEST_CODE && !(is_random(word) && word.contains(char::is_alphabetic)),
                });
        let starts_clause = before.is_empty() || before.ends_with(": ") || before.ends_with(". ");
        let heads_clause = starts_clause && (after.is_empty() || after.starts_with(':') || after.starts_with(" - "));
        let is_bracketed = before.ends_with(['[', '(']) && after.starts_with([']', ')']);
        let is_of_thing = is_among(THINGS, self.before(range.start, 0)) || self.follows_equals_sign(range.start);
        let says_error = |prefix: &str| is_among(CODE_PREFIXES, prefix.split(['-', '_']).next().unwrap_or(prefix));
        // A reply may be nothing but a number, or start with its status.
        let is_number_alone = self.role == Role::Message && before.is_empty() && (after.is_empty() || word.len() == 3);
        is_short
            && (self.role == Role::Code
                || self.is_announced_as_code(range.start)
                || is_number_alone
                    && word.bytes().all(|byte| byte.is_ascii_digit())
                    && !self.after(range.end).starts_with(char::is_lowercase)
                    && !self.is_said_to_be_invalid(range.end)
                || prefix.is_some_and(|prefix| {
                    !is_of_thing
                        && (heads_clause
                            || is_bracketed
                            || says_error(prefix)
                            || is_among(BEFORE_CODE_WORDS, self.before(range.start, 0)))
                }))
    }

    fn of_word(&self, range: &Range<usize>) -> Option<(Range<usize>, Claim<'a>)> {
        let (word, before) = (&self.text[range.clone()], self.before(range.start, 0));
        let (lead, rest) = (&self.text[..range.start], &self.text[range.end..]);
        let is_prose = word.chars().skip(1).all(char::is_lowercase) || is_among(GRAMMAR, word);
        if is_among(BEFORE_IDS, before) && (has_digit(word) || !is_prose && !self.is_name(range) && !word.contains('_'))
        {
            let more = rest.find([' ', ',', ';', ')', ']', '"', '\'']).unwrap_or(rest.len());
            let end = range.end + rest[..more].trim_end_matches(['.', ':']).len();
            return Some((range.start..end, Claim::Variable(&[])));
        }
        if has_digit(word) {
            if lead.ends_with('(') && is_among(SIZED_TYPES, before) {
                let size = rest.find(|c: char| !c.is_ascii_digit() && c != ',').unwrap_or(0);
                return Some((range.start..range.end + size, Claim::Fixed));
            }
            let stem = word.strip_suffix(|c: char| c.is_ascii_digit()).unwrap_or(word);
            let is_numbered_name = stem.len() >= 3
                && !has_digit(stem)
                && stem.starts_with(char::is_lowercase)
                && !stem.contains('-')
                && !is_among(NUMBERED, stem)
                && !is_among(NUMBERED, before)
                && !is_among(THINGS, before)
                && !is_random(stem);
            let is_name = self.is_name(range) && !is_among("object entity", before)
                || self.role == Role::Name && word.starts_with(char::is_alphabetic) && !word.contains('-');
            if self.is_code(range) || is_name || is_numbered_name {
                return Some((range.clone(), Claim::Fixed));
            }
            return Some((range.clone(), Claim::Variable(&[])));
        }
        let is_user = before == "by" && is_among(BEFORE_BY, self.before(range.start, 1)) && is_capitals(word)
            || before == "user" && self.before(range.start, 1) == "by";
        let may_be_value = is_capitals(word) && word.len() > 1 && !is_among(GRAMMAR, word) && self.role != Role::Code;
        let is_value = || {
            let is_announced = is_among(THINGS, before) && !lead.ends_with(": ") && !self.after(range.end).is_empty();
            let is_maximos_name = word.len() == 2
                || is_among(BEFORE_MAXIMO_NAMES, before)
                || rest.starts_with([':', '='])
                || rest.starts_with(" :");
            let is_likely = self.is_maximos && !is_maximos_name || self.payload.has_unlisted(word);
            is_among("value", before)
                || self.is_said_to_be_invalid(range.end)
                || self.follows_equals_sign(range.start) && (self.is_maximos || is_among(THINGS, before))
                || !self.tells_of_absence
                    && (is_announced && !(self.is_maximos && before == "Record") || is_likely && !word.contains('_'))
        };
        let is_variable = is_user || (is_random(word) || may_be_value && is_value()) && !self.is_name(range);
        is_variable.then(|| (range.clone(), Claim::Variable(&[])))
    }
}
