//! The values of a message, arranged to be looked for in its error.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    ops::Range,
};

use super::tokens::{splits_word, words};
use crate::model::{Field, names_in_path};

/// How much of a payload is searched as text, where its fields are not all known.
const TEXT_LIMIT: usize = 1 << 20;
/// How many places of one passage are compared with values.
const MOST_MATCHES: usize = 10_000;

#[derive(Default)]
pub struct PayloadValues<'a> {
    /// Each value on one line, with the fields that have it. The key has none.
    values: Vec<(String, Vec<&'a Field>)>,
    /// Indexes into `values`, by their first words in lower case.
    by_first_word: HashMap<String, Vec<usize>>,
    /// In lower case.
    names: HashSet<String>,
    text: Cow<'a, str>,
    /// The words of `text` that are not the name of a member or an element.
    loose: HashSet<String>,
}

/// A place in an error that has a value of the message.
pub struct Match<'a> {
    pub range: Range<usize>,
    pub fields: &'a [&'a Field],
    /// False if the letter case differs.
    pub is_exact: bool,
}

fn first_word(text: &str) -> String {
    let first = words(text).first().map_or("", |word| &text[word.clone()]);
    first.split('-').next().unwrap_or(first).to_lowercase()
}

impl<'a> PayloadValues<'a> {
    /// `unlisted` is the payload if `fields` lacks some of its values, as it does for one that is neither JSON nor XML.
    pub fn new(fields: &'a [Field], key: Option<&[u8]>, unlisted: Option<&'a [u8]>) -> Self {
        let line = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
        let mut values = BTreeMap::<String, Vec<&Field>>::new();
        fields.iter().for_each(|field| values.entry(line(&field.value)).or_default().push(field));
        if let Some(key) = key.and_then(|key| str::from_utf8(key).ok()).filter(|key| key.len() <= 1024) {
            values.entry(line(key)).or_default();
        }
        values.remove("");
        let mut by_first_word = HashMap::<_, Vec<_>>::new();
        values.keys().zip(0..).for_each(|(value, at)| by_first_word.entry(first_word(value)).or_default().push(at));
        let paths: HashSet<_> = fields.iter().map(|field| &field.general_path).collect();
        let names = paths.into_iter().flat_map(|path| names_in_path(path)).map(str::to_lowercase).collect();

        let text = String::from_utf8_lossy(unlisted.map_or(&[], |bytes| &bytes[..bytes.len().min(TEXT_LIMIT)]));
        let is_value = |word: &Range<usize>| {
            !text[..word.start].ends_with(['<', '/'])
                && !["\":", "="].iter().any(|end| text[word.end..].starts_with(end))
        };
        let loose = words(&text).into_iter().filter(is_value).map(|word| text[word].to_owned()).collect();
        Self { values: values.into_iter().collect(), by_first_word, names, text, loose }
    }

    pub(super) fn has_name(&self, word: &str) -> bool {
        self.names.contains(&word.to_lowercase())
    }

    /// Whether the part of the payload whose fields are not known has this word, or these words.
    pub(super) fn has_unlisted(&self, text: &str) -> bool {
        let known = words(text).into_iter().map(|word| self.loose.contains(&text[word]));
        known.reduce(|all, one| all && one) == Some(true) && (self.loose.contains(text) || self.text.contains(text))
    }

    /// Targets often repeat a value in capitals, and sometimes in lower case or as part of an address.
    pub(super) fn find(&self, text: &str) -> Vec<Match<'_>> {
        let starts = words(text).into_iter().flat_map(|word| text[word].split('-')).map(str::to_lowercase);
        let starts: BTreeSet<_> = starts.chain([String::new()]).collect();
        let candidates = starts.iter().filter_map(|word| self.by_first_word.get(word)).flatten();
        let mut found = Vec::new();
        for (value, fields) in candidates.map(|at| &self.values[*at]) {
            for spelling in
                BTreeSet::from([value.clone(), value.to_uppercase(), value.to_lowercase(), value.replace(' ', "%20")])
            {
                let places = text.match_indices(&spelling).map(|(at, _)| at..at + spelling.len());
                let whole = places.filter(|range| !splits_word(text, range.start) && !splits_word(text, range.end));
                let room = MOST_MATCHES - found.len();
                found.extend(whole.take(room).map(|range| Match { range, fields, is_exact: spelling == *value }));
            }
        }
        found
    }
}
