//! An expression over a message or a reply. A condition takes a missing field as false; a value must be there.

use std::sync::{Arc, LazyLock};

use minijinja::{Environment, UndefinedBehavior, Value, value::ValueKind};

use super::{
    Message, Reply,
    escape::plain_text,
    evaluation::Origin,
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
    /// A string, or an object as JSON.
    Text(String),
    /// An array column takes the items, and any other column the JSON.
    List {
        json: String,
        items: Vec<Scalar>,
    },
    /// Bytes that the payload spells as text, as Avro's are. A binary column takes the bytes, and any other the text.
    Binary {
        text: String,
        bytes: Vec<u8>,
    },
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
        let scope = Scope::of_message(message, false);
        let value = self.evaluate(&self.strict, scope.clone())?;
        if value.is_undefined() {
            return Err(format!("`{}` is undefined; if it may be missing, add `| default(none)`", self.source));
        }
        scalar(&scope, &value)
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

fn scalar(scope: &Arc<Scope>, value: &Value) -> Result<Scalar, String> {
    let list = |list: &Value| {
        let json = plain_text(list)?;
        let items = list.try_iter().map_err(|error| error.to_string())?;
        Ok(Scalar::List { json, items: items.map(|item| scalar(scope, &item)).collect::<Result<_, String>>()? })
    };
    Ok(match (scope.evaluation.origin(value), value.kind()) {
        (Some(Origin::Nil), _) | (_, ValueKind::None) => Scalar::Null,
        (Some(Origin::Raw(json)), _) if json.text() == "null" => Scalar::Null,
        (Some(Origin::Raw(json)), _) if json.text().starts_with('[') => {
            list(&scope.convert(&json)).unwrap_or_else(|_: String| Scalar::Text(json.text().into()))
        }
        (Some(Origin::Binary(bytes)), _) => Scalar::Binary { text: value.to_string(), bytes: bytes.into() },
        (_, ValueKind::Bool) => Scalar::Bool(value.is_true()),
        (_, ValueKind::Number) => match value.as_i64() {
            Some(integer) if value.is_integer() => Scalar::Integer(integer),
            _ => Scalar::Decimal(plain_text(value)?),
        },
        (_, ValueKind::Bytes) => Scalar::Bytes(value.as_bytes().unwrap_or_default().into()),
        (_, ValueKind::Seq | ValueKind::Iterable) => list(value).or_else(|_| plain_text(value).map(Scalar::Text))?,
        _ => Scalar::Text(plain_text(value)?),
    })
}
