//! One operator or filter as it stands in a template, which knows its operands' names and what a missing one means.

use std::{collections::BTreeMap, sync::LazyLock};

use minijinja::{
    Environment, Error, ErrorKind, Expression, State, Value,
    value::{Object, Rest, ValueKind, ValueOrKwargs},
};

use super::{
    arithmetic::{self, Operator},
    compare::{Comparer, Comparison},
    escape::Escape,
    evaluation::{Evaluation, refusal},
    filters,
    operand::{self, Operand, as_index},
    print::PrintedNull,
};

/// The filter that runs a step. No template can spell it.
pub const FILTER: &str = "(step)";

#[derive(Debug)]
pub struct Step {
    pub action: Action,
    pub absence: Absence,
    /// What an error calls each operand. That of a field is in backticks.
    pub names: Vec<String>,
}

impl Object for Step {}

#[derive(Debug)]
pub enum Action {
    Filter(String),
    Default(Usage),
    Calculate {
        operator: Operator,
        has_literal_text: bool,
    },
    RepeatList,
    Concatenate,
    Negate,
    Compare(Vec<Comparison>),
    Slice,
    Index,
    /// A literal such as `','`, which in CSV is the template's own text.
    Separator,
    Loop,
    /// Makes what `raw()` gave false, if its JSON value is.
    Condition,
    Print,
}

/// What comes of an operand that is null or missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Absence {
    Fails,
    /// The result is missing, and so equal to nothing. Only a calculation fails.
    InCondition,
    /// The result is missing, for the `default` that follows.
    Defaulted,
}

/// What becomes of a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    /// It goes where null is a value like any other.
    Kept,
    Printed,
    Operand,
}

pub fn run(state: &mut State, arguments: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    let mut operands = arguments.into_values();
    let step = (operands.len() > 1).then(|| operands.remove(1)).and_then(|step| step.downcast_object::<Step>());
    let (step, evaluation) = (step.ok_or(ErrorKind::UnknownFilter)?, Evaluation::of(state)?);
    match step.act(state, &evaluation, &operands) {
        Err(error) if error.kind() == ErrorKind::UndefinedError => step.absent(&evaluation, &operands, error),
        Err(error) => Err(step.explain(error)),
        result => result,
    }
}

impl Step {
    fn act(&self, state: &mut State, evaluation: &Evaluation, operands: &[Value]) -> Result<Value, Error> {
        let first = &operands[0];
        let is_null = || Operand::of(evaluation, first).is_ok_and(|it| matches!(it, Operand::Null(_)));
        let printed_null = |stand_in| Value::from_object(PrintedNull { name: self.names[0].clone(), stand_in });
        let has_options = match &self.action {
            Action::Filter(name) => filters::has_options(name),
            action => matches!(action, Action::Slice),
        };
        // A field that is null or missing must not pass for an option that was left out.
        for (option, _) in operands.iter().zip(&self.names).skip(1).filter(|(_, name)| has_options && is_field(name)) {
            match Operand::of(evaluation, option)? {
                absent if absent.is_absent() => return Err(absent.is_not("an option")),
                _ => {}
            }
        }
        match &self.action {
            Action::Filter(name) => filters::apply(state, evaluation, name, operands),
            Action::Default(usage) => {
                let replaced = filters::apply(state, evaluation, "default", operands)?;
                let replaces_false = operands.get(2).is_some_and(Value::is_true);
                Ok(match usage {
                    _ if replaces_false || !is_null() => replaced,
                    Usage::Kept => first.clone(),
                    Usage::Printed => printed_null(Some(replaced)),
                    Usage::Operand => replaced,
                })
            }
            &Action::Calculate { operator, has_literal_text } => {
                arithmetic::calculate(state, evaluation, operator, [first, &operands[1]], has_literal_text)
            }
            Action::RepeatList => arithmetic::repeat(state, first, &Operand::of(evaluation, &operands[1])?),
            Action::Concatenate => arithmetic::concatenate(state, evaluation, [first, &operands[1]]),
            Action::Negate => Ok(Operand::of(evaluation, first)?.number()?.negated().into_value()),
            Action::Compare(comparisons) => {
                if self.absence != Absence::InCondition && operands.iter().any(Value::is_undefined) {
                    return Err(Operand::Missing.is_not("comparable"));
                }
                let comparer = Comparer { state, evaluation };
                let mut links = operands.windows(2).zip(comparisons);
                let holds = |all, (pair, comparison): (&[Value], &Comparison)| {
                    Ok::<_, Error>(all && comparer.holds(&pair[0], *comparison, &pair[1])?)
                };
                links.try_fold(true, holds).map(Value::from)
            }
            Action::Slice => slice(evaluation, operands),
            // A sender may write one item without its list, and a loop would take its letters.
            Action::Loop => match Operand::of(evaluation, first)? {
                Operand::Null(_) => Ok(Vec::<Value>::new().into()),
                text if text.as_str().is_some() => Err(text.is_not("a list")),
                _ => Ok(first.clone()),
            },
            Action::Condition if first.is_true() && !evaluation.is_true(first) => {
                Ok(Evaluation::of(state)?.behind_raw(first).unwrap_or_default())
            }
            Action::Condition => Ok(first.clone()),
            Action::Index => {
                match operands.get(1).filter(|whole| whole.kind() == ValueKind::Map && !first.is_undefined()) {
                    Some(object) => Comparer { state, evaluation }.key(first, object),
                    None => Ok(as_index(first)),
                }
            }
            Action::Separator if evaluation.escape.is_csv() => Ok(Value::from_safe_string(first.to_string())),
            Action::Separator => Ok(first.clone()),
            Action::Print if evaluation.escape != Escape::None && is_null() => Ok(printed_null(None)),
            Action::Print => Ok(first.clone()),
        }
    }

    fn absent(&self, evaluation: &Evaluation, operands: &[Value], error: Error) -> Result<Value, Error> {
        let absent = operands.iter().zip(&self.names).filter_map(|(value, name)| {
            Operand::of(evaluation, value).ok().filter(Operand::is_absent).map(|operand| (name, operand.noun()))
        });
        let absent = absent.min_by_key(|(name, _)| !is_field(name));
        let calculates = matches!(self.action, Action::Calculate { .. } | Action::Negate);
        match (self.absence, absent, &self.action) {
            (Absence::Defaulted, ..) => Ok(Value::UNDEFINED),
            (Absence::InCondition, Some(_), Action::Filter(name)) if name == "length" || name == "count" => {
                Ok(0.into())
            }
            (Absence::InCondition, Some(_), _) if !calculates => Ok(Value::UNDEFINED),
            (_, Some((name, noun)), _) => Err(Error::new(ErrorKind::UndefinedError, format!("{name} is {noun}"))),
            (_, None, _) => Err(self.explain(error)),
        }
    }

    /// Says which fields the error is about.
    fn explain(&self, error: Error) -> Error {
        let fields: Vec<&str> = self.names.iter().map(String::as_str).filter(|name| is_field(name)).collect();
        let mut place = fields.join(" and ");
        if let Action::Filter(name) = &self.action {
            place = if place.is_empty() { format!("`{name}`") } else { format!("`{name}` of {place}") };
        }
        match error.detail() {
            _ if place.is_empty() || error.kind() == ErrorKind::OutOfFuel => error,
            Some(detail) => Error::new(error.kind(), format!("{place}: {detail}")),
            None => refusal(format!("{place}: {}", error.kind())),
        }
    }
}

fn is_field(name: &str) -> bool {
    name.starts_with('`')
}

fn slice(evaluation: &Evaluation, operands: &[Value]) -> Result<Value, Error> {
    static PLAIN: LazyLock<Environment> = LazyLock::new(Environment::empty);
    static SLICE: LazyLock<Expression> =
        LazyLock::new(|| PLAIN.compile_expression("whole[start:stop:step]").expect("a slice is an expression"));
    let whole = match Operand::of(evaluation, &operands[0])? {
        Operand::Text(_) | Operand::Untyped(_) => Value::from(&*operand::text(evaluation, &operands[0])?),
        Operand::List | Operand::Bytes(_) => operands[0].clone(),
        other => return Err(other.is_not("text or a list")),
    };
    let values = [whole].into_iter().chain(operands[1..].iter().map(as_index));
    SLICE.eval(Value::from(BTreeMap::from_iter(["whole", "start", "stop", "step"].into_iter().zip(values))))
}
