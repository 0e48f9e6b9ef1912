//! A text with values from a message in it. Printing a missing value is an error, never an empty string.

use super::{
    escape::Escape,
    language::{Form, Program},
    message::Message,
    scope::{MESSAGE_NAMES, Scope},
};

pub struct Template {
    escape: Escape,
    content: Content,
}

enum Content {
    Literal(String),
    Program(Program),
}

impl Template {
    pub fn compile(source: &str, escape: Escape) -> Result<Self, String> {
        let content = match ["{{", "{%", "{#"].iter().any(|opening| source.contains(opening)) {
            true => Content::Program(Program::compile(source, Form::Template, MESSAGE_NAMES)?),
            false => Content::Literal(source.into()),
        };
        Ok(Self { escape, content })
    }

    pub fn render(&self, message: &Message) -> Result<String, String> {
        self.escape.finish(match &self.content {
            Content::Literal(text) => text.clone(),
            Content::Program(program) => program.run(&Scope::of_message(message, self.escape))?.1,
        })
    }
}
