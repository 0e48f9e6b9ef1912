//! What must hold for any input to the parsers that Siding wrote itself. A seeded test and `cargo fuzz` both try it.

mod expressions;
mod messages;
mod settings;
#[cfg(test)]
mod tests;

pub use expressions::{PATHS, TEMPLATES, VALUES};
pub use messages::{AMQP, AVRO, ENVELOPE, FRAMES, LINES};
pub use settings::{CONFIG, SCHEDULE, WORDS};

pub struct Property {
    /// Panics if the property does not hold. True if the input was accepted.
    pub check: fn(&[u8]) -> bool,
    /// Accepted inputs, for mutation to start from.
    pub samples: &'static [&'static [u8]],
}

/// The first line and the rest, for a parser with two inputs.
fn two_parts(input: &[u8]) -> (&str, &[u8]) {
    let mut parts = input.splitn(2, |byte| *byte == b'\n');
    (parts.next().and_then(|line| str::from_utf8(line).ok()).unwrap_or_default(), parts.next().unwrap_or_default())
}
