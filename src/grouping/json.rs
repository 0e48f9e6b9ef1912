//! Lists the values of a JSON text that may break off anywhere, as a reply that was cut does. No parser takes those.

use std::sync::LazyLock;

use regex::Regex;

use super::passage::{DEEPEST_KEYS, Leaf, kept_keys};

/// A string, which may lack its end; a number or a word; or a sign.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?s)"(?:[^"\\]|\\.)*"?|[^ \t\r\n"{}\[\],:]+|[{}\[\],:]"#).expect("the pattern is valid")
});

struct Open {
    is_object: bool,
    key: Option<String>,
    object: usize,
    /// How many leaves came before it.
    leaves: usize,
}

/// The leaves of the value that `text` starts with, and the text after that value.
pub fn leaves(text: &str) -> (Vec<Leaf>, &str) {
    let (mut open, mut leaves) = (Vec::<Open>::new(), Vec::new());
    for token in TOKEN.find_iter(text) {
        match (token.as_str(), open.last_mut()) {
            (sign @ ("{" | "["), outer) => {
                let is_object = sign == "{";
                let object = outer.filter(|_| !is_object).map_or(token.start(), |outer| outer.object);
                open.push(Open { is_object, key: None, object, leaves: leaves.len() });
            }
            ("}" | "]", _) => {
                open.pop();
                if open.is_empty() {
                    return (leaves, &text[token.end()..]);
                }
            }
            (",", Some(inner)) => inner.key = None,
            (":" | "null", _) | (_, None) => {}
            (key, Some(inner)) if inner.is_object && inner.key.is_none() => inner.key = Some(unquoted(key)),
            (value, Some(&mut Open { object, .. })) => {
                let keys = kept_keys(open.iter().take(2 * DEEPEST_KEYS).filter_map(|outer| outer.key.as_deref()));
                leaves.push(Leaf { keys, text: unquoted(value), object });
            }
        }
    }
    // Where a list breaks off depends on the lengths of the values in it, so its unfinished item does not count.
    let unfinished = open.windows(2).find(|pair| !pair[0].is_object && pair[1].leaves > pair[0].leaves);
    leaves.truncate(unfinished.map_or(usize::MAX, |pair| pair[1].leaves));
    (leaves, "")
}

fn unquoted(token: &str) -> String {
    let Some(inside) = token.strip_prefix('"') else { return token.into() };
    let before_last_escape = inside.rsplit_once('\\').map_or(inside, |(before, _)| before);
    let closed = |inside: &str| serde_json::from_str(&format!("\"{inside}\""));
    let read = serde_json::from_str(token).or_else(|_| closed(inside)).or_else(|_| closed(before_last_escape));
    read.unwrap_or_else(|_| inside.trim_end_matches('"').into())
}
