//! A cause for someone who may read no message. A cause can keep a word of a payload or a reply, such as a name, so only
//! what is known to be general stays: error codes, the names of fields, and the words of the vocabulary.

use super::{
    tokens::words,
    vocabulary::{
        AFTER_CHOICES, BEFORE_BY, BEFORE_CHOICES, BEFORE_CODE_WORDS, BEFORE_LIMITS, BEFORE_NAMES, BEFORE_VALUES, CODE,
        CODE_PREFIXES, GRAMMAR, PROSE, THINGS, code_prefix, is_among,
    },
};

/// Of Siding's own errors, and of those that targets often give.
const OF_ERRORS: &str = "route takes skip such messages wanted payload template timed out timeout within answer connect \
    connection unavailable unauthorized forbidden conflict too large long many requests violates unique foreign syntax";
const LISTS: [&str; 11] = [
    GRAMMAR,
    PROSE,
    THINGS,
    BEFORE_NAMES,
    BEFORE_VALUES,
    BEFORE_CODE_WORDS,
    BEFORE_CHOICES,
    AFTER_CHOICES,
    BEFORE_LIMITS,
    BEFORE_BY,
    OF_ERRORS,
];

pub fn general_cause(cause: &str) -> String {
    let codes = Vec::from_iter(CODE.find_iter(cause).map(|code| code.range()));
    let (mut shown, mut end, mut follows_gap) = (String::new(), 0, false);
    for range in words(cause) {
        let (word, before) = (&cause[range.clone()], &cause[..range.start]);
        let is_general = before.rfind('‹') > before.rfind('›')
            || codes.iter().any(|code| code.start <= range.start && range.end <= code.end)
            || code_prefix(word).is_some_and(|prefix| is_among(CODE_PREFIXES, prefix))
            || LISTS.iter().any(|list| is_among(list, word));
        let between = &cause[end..range.start];
        if is_general || !follows_gap || !between.trim().is_empty() {
            shown += between;
            shown += if is_general { word } else { "…" };
        }
        (end, follows_gap) = (range.end, !is_general);
    }
    shown + &cause[end..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn codes_and_fields_stay_and_names_go() {
        for (cause, general) in [
            ("BMXAA4153E - ‹siteid› is not a valid site.", "BMXAA4153E - ‹siteid› is not a valid site."),
            ("HTTP 400 · E1001: employee Lena Berg is locked", "HTTP 400 · E1001: employee … is locked"),
            ("HTTP 422 · name: lena-berg · EMP1234 田中", "HTTP 422 · name: … · …"),
        ] {
            assert_eq!(general_cause(cause), general);
        }
    }
}
