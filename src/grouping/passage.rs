//! One stretch of an error's words: a member of its JSON, an element of its XML, or a block of its page.

use std::fmt;

/// What a passage's place in the reply says about its text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Sentences for people.
    Message,
    /// An error code.
    Code,
    /// The name of a field.
    Name,
    /// The value that was refused.
    Value,
    Other,
}

#[derive(Clone, Debug)]
pub struct Passage {
    /// The keys above it that say something, such as `siteid` in `{"errors": {"siteid": ["is required"]}}`.
    pub label: String,
    pub text: String,
    pub role: Role,
    /// Equal for the members of one object, which belong together: a field, and what is wrong with that field.
    pub object: usize,
}

impl fmt::Display for Passage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.label.is_empty() { f.write_str(&self.text) } else { write!(f, "{}: {}", self.label, self.text) }
    }
}

/// What stands between the passages of an error, in its words and in the name of its cause.
pub const SEPARATOR: &str = " · ";

/// A text as the JSON or the markup has it.
pub struct Leaf {
    /// From the outermost.
    pub keys: Vec<String>,
    pub text: String,
    pub object: usize,
}

/// Keys that are nested deeper than this, or are longer, say nothing more.
pub const DEEPEST_KEYS: usize = 16;
pub const LONGEST_KEY: usize = 100;

/// The first [`DEEPEST_KEYS`] of `keys`, each cut to [`LONGEST_KEY`] bytes.
pub fn kept_keys<'a>(keys: impl Iterator<Item = &'a str>) -> Vec<String> {
    keys.take(DEEPEST_KEYS).map(|key| key[..key.floor_char_boundary(LONGEST_KEY)].to_owned()).collect()
}
