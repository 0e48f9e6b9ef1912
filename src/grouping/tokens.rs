//! Splits a text into words, and finds what it quotes.

use std::ops::Range;

/// Scripts from Thai on, but for the Latin and Greek letters among them, put no space around a word.
fn is_unspaced(c: char) -> bool {
    c >= '\u{e00}' && !('\u{1e00}'..'\u{2000}').contains(&c)
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// Whether `at` is inside a word, where no value starts or ends.
pub fn splits_word(text: &str, at: usize) -> bool {
    let around = text[..at].chars().next_back().zip(text[at..].chars().next());
    around.is_some_and(|(a, b)| is_in_word(a) && is_in_word(b) && !is_unspaced(a) && !is_unspaced(b))
}

/// A hyphen joins two words into one. In a script without spaces, each character is a word.
pub fn words(text: &str) -> Vec<Range<usize>> {
    let mut words = Vec::<Range<usize>>::new();
    for (at, c) in text.char_indices().filter(|(_, c)| is_in_word(*c)) {
        let end = at + c.len_utf8();
        match words.last_mut() {
            Some(last) if splits_word(text, at) || (&text[last.end..at] == "-" && !is_unspaced(c)) => last.end = end,
            _ => words.push(at..end),
        }
    }
    words
}

fn closers(opener: char) -> &'static [char] {
    match opener {
        '"' => &['"'],
        '\'' => &['\''],
        '`' => &['`', '\''],
        '“' | '„' => &['”', '“'],
        '‘' => &['’'],
        '«' => &['»'],
        '「' => &['」'],
        '[' => &[']'],
        _ => &[],
    }
}

/// The longest text that is taken to be quoted. It bounds the search for a closing mark.
const LONGEST_QUOTE: usize = 2000;

/// What is between each pair of quotation marks or square brackets, including pairs inside others.
pub fn quotes(text: &str) -> Vec<Range<usize>> {
    let is_letter = |c: char| c.is_alphanumeric() && !is_unspaced(c);
    let (mut found, mut closed) = (Vec::new(), std::collections::HashSet::new());
    for (at, opener) in text.char_indices().filter(|(_, c)| !closers(*c).is_empty()) {
        // An apostrophe follows a letter, and a closing mark is not followed by one.
        if closed.contains(&at) || text[..at].ends_with(is_letter) {
            continue;
        }
        let start = at + opener.len_utf8();
        let inside = &text[start..text.floor_char_boundary(start + LONGEST_QUOTE)];
        let mut marks = inside.match_indices(closers(opener)).map(|(end, mark)| (start + end, mark.len()));
        if let Some((end, _)) = marks.find(|(end, length)| !text[end + length..].starts_with(is_letter)) {
            closed.insert(end);
            let quoted = &text[start..end];
            // French has a space inside its marks.
            let spaces =
                usize::from(opener == '«' && quoted.len() > 2 && quoted.starts_with(' ') && quoted.ends_with(' '));
            found.push(start + spaces..end - spaces);
        }
    }
    found
}
