//! Finds the cause of an error, so that errors of one cause make one group and errors of two causes never do.
//!
//! `passages` takes the words out of a reply, `masking` finds the parts of them that vary from message to message, and
//! what is left is the cause. Where a word may be either, it stays: a cause that is split costs an operator a second
//! look, but causes that are merged get the wrong repair.

mod cause;
mod counting;
mod general;
mod json;
mod keys;
mod markup;
mod masking;
mod passage;
mod passages;
mod payload;
#[cfg(test)]
mod tests;
mod tokens;
mod vocabulary;

use self::passage::{Passage, SEPARATOR};
pub use self::{cause::fixed_parts, counting::common_values, general::general_cause, payload::PayloadValues};
use crate::model::{Diagnosis, ErrorCause, SOAP_FAULT};

/// The words of an error, without its markup, its stack traces and the members that only identify the request.
pub struct Words(Vec<Passage>);

/// An error has its reply on one line, and a cut may have broken a character.
fn letters(text: &str) -> impl Iterator<Item = char> {
    text.chars().filter(|c| !c.is_whitespace() && !['\0', char::REPLACEMENT_CHARACTER].contains(c))
}

impl Words {
    /// An HTTP error that quotes its reply may have been cut, and a SOAP fault's lacks the detail. The reply has more.
    pub fn of(error: &str, reply: Option<&str>) -> Self {
        let is_status = |start: &str| start.strip_prefix("HTTP ").is_some_and(|code| code.parse::<u16>().is_ok());
        let Some((status, quoted)) = error.split_once(": ").filter(|(start, _)| is_status(start)) else {
            return Self(passages::of(error));
        };
        let is_quoted = |reply: &&str| {
            let mut reply = letters(reply);
            quoted.starts_with(SOAP_FAULT) || letters(quoted).all(|c| reply.next() == Some(c))
        };
        let mut all = passages::of(status);
        all.extend(passages::of(reply.filter(is_quoted).unwrap_or(quoted)));
        Self(all)
    }

    /// For an error that no rule applies to, and that names no value of a payload.
    pub fn diagnosis(error: &str) -> Diagnosis {
        Diagnosis { cause: Self::of(error, None).cause(&PayloadValues::default()), ..Diagnosis::default() }
    }

    /// On one line.
    pub fn text(&self) -> String {
        self.0.iter().map(Passage::to_string).collect::<Vec<_>>().join(SEPARATOR)
    }

    pub fn cause(&self, payload: &PayloadValues) -> ErrorCause {
        cause::of(&self.0, payload)
    }
}
