//! Keeps users' text from moving a cursor, starting a line or reordering one, in a terminal or a mail.

pub fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One line, with control and direction characters spelt out.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    text.chars().for_each(|c| if is_unsafe(c) { safe.extend(c.escape_default()) } else { safe.push(c) });
    safe
}

/// Empty for `None`.
pub fn optional(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// Stands for a value that a `mask` hides.
pub const MASKED: &str = "[masked]";

/// A TOML string on one line, in which nothing is taken for a variable of the environment.
pub fn toml_string(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        _ if is_unsafe(c) => format!("\\u{:04X}", u32::from(c)),
        _ => c.into(),
    };
    format!("\"{}\"", text.replace("${", "$${").chars().map(escape).collect::<String>())
}
