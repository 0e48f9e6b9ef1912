//! An expression over a message or a reply. A condition takes a missing field as false; a value must be there.

use std::sync::Arc;

use minijinja::{Error, Value};

use super::{
    escape::Escape,
    evaluation::{Evaluation, Origin},
    language::{Form, Program},
    message::{Message, Reply},
    operand::{self, Operand},
    scope::{ITEM_NAMES, MESSAGE_NAMES, REPLY_NAMES, Scope},
};

const MOST_ITEMS: usize = 10_000;

pub struct Expression {
    condition: Program,
    value: Program,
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

    pub fn compile_for_item(source: &str) -> Result<Self, String> {
        Self::compile_over(source, &[MESSAGE_NAMES, ITEM_NAMES].concat())
    }

    fn compile_over(source: &str, names: &[&str]) -> Result<Self, String> {
        if source.trim_start().starts_with("{{") {
            return Err("this is an expression, not a template; remove the {{ and }}".into());
        }
        let compile = |form| Program::compile(source, form, names);
        Ok(Self { condition: compile(Form::Condition)?, value: compile(Form::Value)? })
    }

    pub fn holds(&self, message: &Message) -> Result<bool, String> {
        self.holds_in(&Scope::of_message(message, Escape::None))
    }

    fn holds_in(&self, scope: &Arc<Scope>) -> Result<bool, String> {
        Ok(scope.evaluation.is_true(&self.condition.run(scope)?.0))
    }

    pub fn value(&self, message: &Message) -> Result<Scalar, String> {
        self.value_in(&Scope::of_message(message, Escape::None))
    }

    /// Calls `visit` for each item of the list that this gives, with a way to evaluate an expression for that item.
    pub fn for_each(
        &self,
        message: &Message,
        mut visit: impl FnMut(&dyn Fn(&Self) -> Result<Scalar, String>) -> Result<(), String>,
    ) -> Result<(), String> {
        let (scope, source) = (Scope::of_message(message, Escape::None), self.value.source());
        let (list, _) = self.value.run(&scope)?;
        let list = scope.evaluation.behind_raw(&list).unwrap_or(list);
        if list.is_undefined() || !matches!(Operand::of(&scope.evaluation, &list), Ok(Operand::List)) {
            return Err(format!("`{source}` is not a list; if it may be missing, add `| default([])`"));
        }
        for (item, number) in self.value.finish(&scope.evaluation, list.try_iter())?.zip(1..) {
            if number > MOST_ITEMS {
                return Err(format!("`{source}` has more than {MOST_ITEMS} items"));
            }
            let scope = scope.with_item(item, number);
            visit(&|expression| expression.value_in(&scope)).map_err(|why| format!("for item {number}, {why}"))?;
        }
        Ok(())
    }

    fn value_in(&self, scope: &Arc<Scope>) -> Result<Scalar, String> {
        let (value, _) = self.value.run(scope)?;
        if value.is_undefined() {
            return Err(format!("`{}` is undefined; if it may be missing, add `| default(none)`", self.value.source()));
        }
        self.value.finish(&scope.evaluation, scalar(&scope.evaluation, &value))
    }

    /// `reply.json` and `xml()` are undefined for a reply in another format.
    pub fn holds_for_reply(&self, reply: &Reply) -> Result<bool, String> {
        self.holds_in(&Scope::of_reply(reply))
    }

    /// `None` if it gives nothing: undefined, null or an empty string.
    pub fn text(&self, message: &Message) -> Result<Option<String>, String> {
        self.text_in(Scope::of_message(message, Escape::None))
    }

    pub fn text_for_reply(&self, reply: &Reply) -> Result<Option<String>, String> {
        self.text_in(Scope::of_reply(reply))
    }

    fn text_in(&self, scope: Arc<Scope>) -> Result<Option<String>, String> {
        let (value, _) = self.condition.run(&scope)?;
        let text = Operand::of(&scope.evaluation, &value).and_then(|operand| match operand.is_absent() {
            true => Ok(String::new()),
            false => operand::text(&scope.evaluation, &value).map(String::from),
        });
        Ok(Some(self.condition.finish(&scope.evaluation, text)?).filter(|text| !text.is_empty()))
    }
}

fn scalar(evaluation: &Arc<Evaluation>, value: &Value) -> Result<Scalar, Error> {
    let list = |list: &Value| {
        let json = operand::json(evaluation, list)?;
        Ok(Scalar::List {
            json,
            items: list.try_iter()?.map(|it| scalar(evaluation, &it)).collect::<Result<_, Error>>()?,
        })
    };
    Ok(match (evaluation.origin(value), Operand::of(evaluation, value)?) {
        (_, Operand::Null(_)) => Scalar::Null,
        (Some(Origin::Raw(json)), _) if json.text().starts_with('[') => {
            // An evaluation of its own, since an item that cannot be converted does not spoil the text.
            let apart = Evaluation::new(Escape::None, evaluation.document.clone(), evaluation.binary.clone());
            let items = scalar(&apart, &apart.convert(&json)).ok().filter(|_| apart.fault.get().is_none());
            items.unwrap_or_else(|| Scalar::Text(json.text().into()))
        }
        (Some(Origin::Binary(bytes)), _) => Scalar::Binary { text: value.to_string(), bytes: bytes.into() },
        (_, Operand::Bool(truth)) => Scalar::Bool(truth),
        (_, Operand::Number(number)) => match value.as_i64() {
            Some(integer) if value.is_integer() => Scalar::Integer(integer),
            _ => Scalar::Decimal(number.to_string()),
        },
        (_, Operand::Bytes(bytes)) => Scalar::Bytes(bytes.into()),
        (_, Operand::List) => return list(value),
        _ => Scalar::Text(operand::text(evaluation, value)?.into()),
    })
}
