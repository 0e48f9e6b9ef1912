//! Reads values out of messages: selectors, expressions, templates and schemas.
//!
//! A value arrives right or the message is held: numbers are exact, null never turns into text, and a value is escaped
//! for where it lands.

mod arithmetic;
mod body;
mod compare;
mod escape;
mod evaluation;
mod expression;
mod filters;
mod json;
mod json_path;
mod language;
mod message;
mod number;
mod operand;
mod print;
#[cfg(any(test, fuzzing))]
pub mod properties;
mod rewrite;
mod schema;
mod scope;
mod selector;
mod step;
mod template;
#[cfg(test)]
mod tests;
pub mod text;
mod time;
mod xml;
mod xml_path;

pub use body::BodyTemplate;
pub use escape::Escape;
pub use expression::{Expression, Scalar};
pub use json::{Json, Members};
pub use json_path::{JsonPath, MOST_SEGMENTS};
pub use message::{Message, Reply};
pub use number::Number;
pub use schema::Schema;
pub use selector::Selectors;
pub use template::Template;
pub use text::readable;
pub use xml::{Name, SCHEMA_INSTANCE, Xml};
pub use xml_path::XmlPath;

use crate::{config::Syntax, model::DEEPEST};

/// Finds the mistakes in a source for [`crate::config::load`], which knows its line.
pub fn check(syntax: Syntax, source: &str) -> Result<(), String> {
    match syntax {
        Syntax::Template => BodyTemplate::compile(source, None).map(drop),
        Syntax::ContentType => BodyTemplate::compile("", Some(source)).map(drop),
        Syntax::Expression => Expression::compile(source).map(drop),
        Syntax::ReplyExpression => Expression::compile_for_reply(source).map(drop),
        Syntax::ItemExpression => Expression::compile_for_item(source).map(drop),
        Syntax::XmlElements => XmlPath::of_elements(source).map(drop),
        Syntax::JsonPath => json_path::JsonPath::parse(source).map(drop),
        Syntax::XmlPath => xml_path::XmlPath::parse(source).map(drop),
        Syntax::Schema => Schema::compile(source).map(drop),
        Syntax::RegistrySchema(language) => crate::codec::registry::check(language, source),
    }
}
