//! Reads values out of messages: selectors, expressions, templates and schemas.
//!
//! No number is ever rounded on the way, and a value is escaped for where it lands.

mod escape;
mod evaluation;
mod expression;
mod json;
mod json_path;
mod language;
mod message;
mod schema;
mod scope;
mod selector;
mod template;
#[cfg(test)]
mod tests;
mod text;
mod xml;
mod xml_path;

pub use escape::Escape;
pub use expression::{Expression, Scalar};
pub use message::{Message, Reply};
pub use schema::Schema;
pub use selector::Selectors;
pub use template::Template;

use crate::config::Syntax;

/// How deep JSON and XML may nest.
pub const DEEPEST: usize = 100;

/// Finds the mistakes in a source for [`crate::config::load`], which knows its line.
pub fn check(syntax: Syntax, source: &str) -> Result<(), String> {
    match syntax {
        Syntax::Template => Template::compile(source, Escape::None).map(drop),
        Syntax::Expression => Expression::compile(source).map(drop),
        Syntax::ReplyExpression => Expression::compile_for_reply(source).map(drop),
        Syntax::JsonPath => json_path::JsonPath::parse(source).map(drop),
        Syntax::XmlPath => xml_path::XmlPath::parse(source).map(drop),
        Syntax::Schema => Schema::compile(source).map(drop),
        Syntax::AvroSchema => crate::codec::avro::check(source),
    }
}
