//! An expression over a message or a reply. A condition takes a missing field as false; a value must be there.

use std::sync::{Arc, LazyLock};

use minijinja::{Environment, UndefinedBehavior, Value, value::ValueKind};

use super::{
    Message, Reply,
    escape::plain_text,
    language,
    scope::{MESSAGE_NAMES, REPLY_NAMES, Scope},
};

static LENIENT: LazyLock<Environment> = LazyLock::new(|| language::environment(UndefinedBehavior::Chainable));
static STRICT: LazyLock<Environment> = LazyLock::new(|| language::environment(UndefinedBehavior::SemiStrict));

type Compiled = minijinja::Expression<'static, 'static>;

pub struct Expression {
    source: String,
    lenient: Compiled,
    strict: Compiled,
}

/// A value with nothing rounded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scalar {
    Null,
    Bool(bool),
    Integer(i64),
    /// Any other number, in digits with no exponent.
    Decimal(String),
    /// A string, or an object or a list as JSON.
    Text(String),
    /// A key, a header or a body that is not text.
    Bytes(Vec<u8>),
}

impl Expression {
    pub fn compile(source: &str) -> Result<Self, String> {
        Self::compile_over(source, MESSAGE_NAMES)
    }

    pub fn compile_for_reply(source: &str) -> Result<Self, String> {
        Self::compile_over(source, REPLY_NAMES)
    }

    fn compile_over(source: &str, names: &[&str]) -> Result<Self, String> {
        if source.trim_start().starts_with("{{") {
            return Err("this is an expression, not a template; remove the {{ and }}".into());
        }
        let compile = |environment: &'static Environment| {
            environment.compile_expression_owned(source.to_owned()).map_err(|error| language::explain(&error, source))
        };
        let (lenient, strict) = (compile(&LENIENT)?, compile(&STRICT)?);
        language::check_variables(&STRICT, strict.undeclared_variables(false), names)?;
        language::check_calls(&STRICT, source, true)?;
        Ok(Self { source: source.into(), lenient, strict })
    }

    pub fn holds(&self, message: &Message) -> Result<bool, String> {
        Ok(self.evaluate(&self.lenient, Scope::of_message(message, false))?.is_true())
    }

    pub fn value(&self, message: &Message) -> Result<Scalar, String> {
        let value = self.evaluate(&self.strict, Scope::of_message(message, false))?;
        Ok(match value.kind() {
            ValueKind::Undefined => {
                return Err(format!("`{}` is undefined; if it may be missing, add `| default(none)`", self.source));
            }
            ValueKind::None => Scalar::Null,
            ValueKind::Bool => Scalar::Bool(value.is_true()),
            ValueKind::Number => match value.as_i64() {
                Some(integer) if value.is_integer() => Scalar::Integer(integer),
                _ => Scalar::Decimal(plain_text(&value)?),
            },
            ValueKind::Bytes => Scalar::Bytes(value.as_bytes().unwrap_or_default().into()),
            _ => Scalar::Text(plain_text(&value)?),
        })
    }

    /// `reply.json` and `xml()` are undefined for a reply in another format.
    pub fn holds_for_reply(&self, reply: &Reply) -> Result<bool, String> {
        Ok(self.evaluate(&self.lenient, Scope::of_reply(reply))?.is_true())
    }

    /// `None` if it gives nothing: undefined, null or an empty string.
    pub fn text_for_reply(&self, reply: &Reply) -> Result<Option<String>, String> {
        let text = plain_text(&self.evaluate(&self.lenient, Scope::of_reply(reply))?)?;
        Ok(Some(text).filter(|text| !text.is_empty()))
    }

    fn evaluate(&self, compiled: &Compiled, scope: Arc<Scope>) -> Result<Value, String> {
        language::finish(&scope, &self.source, compiled.eval(Value::from_dyn_object(scope.clone())))
    }
}
