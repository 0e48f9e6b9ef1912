//! A value's type, as every operator, filter and test sees it. Null and missing never turn into text or a number.

use std::{borrow::Cow, sync::LazyLock};

use minijinja::{
    Environment, Error, ErrorKind, UndefinedBehavior, Value,
    value::{StringInput, ValueKind},
};

use super::{
    DEEPEST,
    escape::{Escape, MARK, quoted},
    evaluation::{Container, Evaluation, Origin, refusal},
    number::Number,
    time::Time,
};

pub enum Operand<'a> {
    Missing,
    /// With the text that spells it, for a nil element and for `raw()`.
    Null(Option<&'a str>),
    Bool(bool),
    Number(Number),
    /// A JSON string, or text that the template made.
    Text(Cow<'a, str>),
    /// Text from where there are no types. Beside a number, it is the number that it spells.
    Untyped(&'a str),
    Time(Time),
    Bytes(&'a [u8]),
    List,
    Object,
}

impl<'a> Operand<'a> {
    pub fn of(evaluation: &Evaluation, value: &'a Value) -> Result<Self, Error> {
        Ok(match value.kind() {
            ValueKind::Undefined => Self::Missing,
            ValueKind::None => Self::Null(None),
            ValueKind::Bool => Self::Bool(value.is_true()),
            ValueKind::String => match (evaluation.origin(value), value.as_str().unwrap_or_default()) {
                (Some(Origin::Element(xml, index)), "") if xml.is_nil(index) => Self::Null(Some("")),
                (Some(Origin::Raw(_)), "null") => Self::Null(Some("null")),
                (Some(Origin::Element(..) | Origin::Raw(_) | Origin::Untyped), text) => Self::Untyped(text),
                // What a macro or a block printed.
                (_, text) if value.is_safe() && text.contains(MARK) => {
                    Self::Text(evaluation.escape.place(text).map_err(refusal)?.into())
                }
                (_, text) => Self::Text(text.into()),
            },
            ValueKind::Bytes => Self::Bytes(value.as_bytes().unwrap_or_default()),
            ValueKind::Seq | ValueKind::Iterable => Self::List,
            ValueKind::Map => Self::Object,
            _ => (Number::of(value).map(Self::Number))
                .or_else(|| value.downcast_object_ref().copied().map(Self::Time))
                .ok_or_else(|| refusal("a function is used as a value; call it, as in now()"))?,
        })
    }

    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Missing | Self::Null(_))
    }

    pub fn noun(&self) -> &'static str {
        match self {
            Self::Missing => "undefined",
            Self::Null(_) => "null",
            Self::Bool(_) => "a boolean",
            Self::Number(_) => "a number",
            Self::Text(_) | Self::Untyped(_) => "text",
            Self::Time(_) => "a time",
            Self::Bytes(_) => "binary",
            Self::List => "a list",
            Self::Object => "an object",
        }
    }

    /// For null and missing, it is the kind of error that a `default` further on takes away.
    pub fn is_not(&self, wanted: &str) -> Error {
        match self {
            Self::Missing | Self::Null(_) => {
                Error::new(ErrorKind::UndefinedError, format!("a value is {}", self.noun()))
            }
            Self::Bytes(_) => refusal(format!("a value is binary, not {wanted}; `| b64encode` makes text of it")),
            _ => refusal(format!("a value is {}, not {wanted}", self.noun())),
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            Self::Untyped(text) => Some(text),
            _ => None,
        }
    }

    /// The number that it is, or that its text spells.
    pub fn spelled_number(&self) -> Option<Number> {
        match self {
            Self::Number(number) => Some(number.clone()),
            _ => Number::parse(self.as_str()?.trim()).ok(),
        }
    }

    pub fn number(&self) -> Result<Number, Error> {
        match self {
            Self::Number(number) => Ok(number.clone()),
            Self::Untyped(text) => Number::parse(text.trim()).map_err(refusal),
            Self::Text(_) => Err(refusal("a value is text, not a number; convert it with `| float` or `| int`")),
            _ => Err(self.is_not("a number")),
        }
    }

    pub fn time(&self) -> Result<Time, Error> {
        match (self, self.as_str()) {
            (Self::Time(time), _) => Ok(*time),
            (_, Some(text)) => Time::parse(text, None).map_err(refusal),
            (Self::Number(_), _) => Err(refusal("a number is a time only with its unit, as in parse_time(unit='ms')")),
            _ => Err(self.is_not("a time")),
        }
    }
}

/// Whether it is what an inline `if` without `else` gave, which is meant as nothing.
fn is_left_out(value: &Value) -> bool {
    static STRICT: LazyLock<Environment> = LazyLock::new(|| {
        let mut environment = Environment::empty();
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        environment
    });
    value.is_undefined() && StringInput::new(&STRICT.empty_state(), value).is_ok()
}

/// A string as it is, and a list or an object as JSON.
pub fn text<'a>(evaluation: &Evaluation, value: &'a Value) -> Result<Cow<'a, str>, Error> {
    Ok(match Operand::of(evaluation, value)? {
        Operand::Text(text) => text,
        Operand::Untyped(text) => text.into(),
        Operand::Time(time) => time.to_string().into(),
        Operand::Missing if is_left_out(value) => "".into(),
        other @ (Operand::Missing | Operand::Null(_) | Operand::Bytes(_)) => return Err(other.is_not("text")),
        _ => json(evaluation, value)?.into(),
    })
}

pub fn json(evaluation: &Evaluation, value: &Value) -> Result<String, Error> {
    nested_json(evaluation, value, 0)
}

fn nested_json(evaluation: &Evaluation, value: &Value, depth: usize) -> Result<String, Error> {
    if let Some(container) = value.downcast_object_ref::<Container>() {
        return Ok(container.json.text().into());
    }
    check_depth(depth)?;
    let join = |print: &dyn Fn(Value) -> Result<String, Error>| {
        value.try_iter()?.map(print).collect::<Result<Vec<_>, _>>().map(|items| items.join(","))
    };
    Ok(match Operand::of(evaluation, value)? {
        Operand::Null(_) => "null".into(),
        Operand::Bool(truth) => truth.to_string(),
        Operand::Number(number) => number.to_string(),
        Operand::Untyped(text) if matches!(evaluation.origin(value), Some(Origin::Raw(_))) => text.into(),
        Operand::Text(text)
            if value.is_safe() && (evaluation.escape.is_json() || evaluation.escape == Escape::None) =>
        {
            text.into()
        }
        Operand::Text(_) | Operand::Untyped(_) | Operand::Time(_) => quoted(&text(evaluation, value)?),
        Operand::List => format!("[{}]", join(&|item| nested_json(evaluation, &item, depth + 1))?),
        Operand::Object => {
            let member = |name: Value| {
                let member = nested_json(evaluation, &value.get_item(&name)?, depth + 1)?;
                Ok(format!("{}:{member}", quoted(&text(evaluation, &name)?)))
            };
            format!("{{{}}}", join(&member)?)
        }
        other @ (Operand::Missing | Operand::Bytes(_)) => return Err(other.is_not("text")),
    })
}

pub fn check_depth(depth: usize) -> Result<(), Error> {
    if depth > DEEPEST { Err(refusal(format!("a value nests more than {DEEPEST} deep"))) } else { Ok(()) }
}

/// `2.0` as the integer that can index or count, and anything else as it is.
pub fn as_index(value: &Value) -> Value {
    value.downcast_object_ref::<Number>().and_then(Number::whole).map_or_else(|| value.clone(), Value::from)
}
