//! The values of a JSON document. One that is set keeps its type, unless it was or becomes null.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

use super::{
    charset::Charset,
    leaf::{Leaf, Run, Splice},
    spelling::Landing,
};
use crate::{
    expr::{Json, Members},
    model::{Literal, ValueKind},
};

/// `None` for an object or an array.
pub fn leaf(text: &str, range: Range<usize>) -> Option<Leaf> {
    let bare = |kind| (kind, Run { range: range.clone(), landing: Landing::Bare });
    let (kind, run) = match text.as_bytes()[range.start] {
        b'{' | b'[' => return None,
        b'"' => (ValueKind::Text, Run { range: range.start + 1..range.end - 1, landing: Landing::JsonString }),
        b'n' => bare(ValueKind::Null),
        b't' | b'f' => bare(ValueKind::Boolean),
        _ => bare(ValueKind::Number),
    };
    Some(Leaf::new(text, kind, vec![run]))
}

/// Every value in the order of the text, even those that a later member of the same name hides.
pub fn leaves(text: &str) -> impl Iterator<Item = Leaf> {
    let (bytes, mut at) = (text.as_bytes(), 0);
    let is_between = |byte: &u8| byte.is_ascii_whitespace() || b"{}[],:".contains(byte);
    std::iter::from_fn(move || {
        loop {
            let start = at + bytes[at..].iter().position(|byte| !is_between(byte))?;
            if bytes[start] == b'"' {
                at = start + 1;
                while bytes[at] != b'"' {
                    at += if bytes[at] == b'\\' { 2 } else { 1 };
                }
                at += 1;
            } else {
                at = bytes[start..].iter().position(is_between).map_or(bytes.len(), |length| start + length);
            }
            if !bytes[at..].trim_ascii_start().starts_with(b":") {
                return leaf(text, start..at);
            }
        }
    })
}

/// Whether `text` spells a value of that kind.
pub fn check_kind(kind: ValueKind, text: &str) -> Result<(), String> {
    let fits = || Literal::from_json(text).is_ok_and(|value| value.kind() == kind && value.text() == text);
    let shown = || Literal::from(text.chars().take(60).collect::<String>());
    match kind {
        ValueKind::Number if !fits() => Err(format!("it is a number, and {} is not one such as -1234.50", shown())),
        ValueKind::Boolean if !fits() => Err(format!("it is true or false, and {} is neither", shown())),
        _ => Ok(()),
    }
}

pub fn set(leaf: &Leaf, value: &Literal, charset: Charset) -> Result<Vec<Splice>, String> {
    let kind = if leaf.kind == ValueKind::Null || *value == Literal::Null { value.kind() } else { leaf.kind };
    if (kind, value.text()) == (leaf.kind, &leaf.value) {
        return Ok(Vec::new());
    }
    check_kind(kind, value.text())?;
    let (quote, landing) = if kind == ValueKind::Text { ("\"", Landing::JsonString) } else { ("", Landing::Bare) };
    let mut text = quote.to_owned();
    landing.write(value.text(), charset, &mut text)?;
    let (inside, quotes) = (leaf.range(), usize::from(leaf.kind == ValueKind::Text));
    Ok(vec![Splice { range: inside.start - quotes..inside.end + quotes, text: text + quote }])
}

/// Whether the text holds a member's name with its quotes and colon.
pub fn has_markup(text: &str) -> bool {
    static NAME: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#""[^"]+"\s*:"#).expect("the pattern is valid"));
    NAME.is_match(text)
}

/// The step of a path that leads to the member.
pub fn step(name: &str) -> String {
    let is_plain =
        name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_alphanumeric() || c == '_');
    if is_plain { format!(".{name}") } else { format!("[{}]", Literal::from(name)) }
}

/// Whether they differ only in space, escapes and the order of members.
pub fn same(left: &Json, right: &Json) -> bool {
    match (left.members(), right.members()) {
        (Ok(Members::Object(left)), Ok(Members::Object(right))) => {
            left.len() == right.len()
                && left.iter().all(|(name, it)| right.get(name).is_some_and(|other| same(it, other)))
        }
        (Ok(Members::Array(left)), Ok(Members::Array(right))) => {
            left.len() == right.len() && left.iter().zip(right).all(|(left, right)| same(left, right))
        }
        _ if left.text() == right.text() => true,
        _ => Literal::from_json(left.text()).is_ok_and(|left| Ok(left) == Literal::from_json(right.text())),
    }
}
