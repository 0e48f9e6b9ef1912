//! The operators that calculate or join. Text is never repeated or joined where a calculation may have been meant.

use minijinja::{AutoEscape, Error, State, Value};

use super::{
    evaluation::{Evaluation, charge, refusal},
    operand::{self, Operand},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    FloorDivide,
    Remainder,
    Power,
}

/// `has_literal_text` says that one side is a string written in the template, and so is surely meant as text.
pub fn calculate(
    state: &mut State,
    evaluation: &Evaluation,
    operator: Operator,
    values: [&Value; 2],
    has_literal_text: bool,
) -> Result<Value, Error> {
    let operands = [Operand::of(evaluation, values[0])?, Operand::of(evaluation, values[1])?];
    if let Some(absent) = operands.iter().find(|operand| operand.is_absent()) {
        return Err(absent.is_not("a number"));
    }
    let is_repeatable = |operand: &Operand| match operand {
        Operand::Text(text) => has_literal_text || !text.is_empty() && !text.contains(char::is_alphanumeric),
        _ => false,
    };
    match (operator, &operands) {
        (Operator::Add, [Operand::List, Operand::List]) => {
            return Ok(values[0].try_iter()?.chain(values[1].try_iter()?).collect());
        }
        (Operator::Add, [left, right]) if left.as_str().is_some() && right.as_str().is_some() => {
            if !has_literal_text && operands.iter().all(|operand| operand.spelled_number().is_some()) {
                return Err(refusal("`+` is between two texts that spell numbers; join with `~`, or add `| float`"));
            }
            return concatenate(state, evaluation, values);
        }
        (Operator::Multiply, [text, count]) if is_repeatable(text) => return repeat(state, values[0], count),
        (Operator::Multiply, [count, text]) if is_repeatable(text) => return repeat(state, values[1], count),
        _ => {}
    }
    let (left, right) = (operands[0].number()?, operands[1].number()?);
    let result = match operator {
        Operator::Add => left.plus(&right),
        Operator::Subtract => left.plus(&right.negated()),
        Operator::Multiply => left.times(&right),
        Operator::Divide => left.divided_by(&right),
        Operator::FloorDivide => left.floor_divided_by(&right).map(|(quotient, _)| quotient),
        Operator::Remainder => left.floor_divided_by(&right).map(|(_, remainder)| remainder),
        Operator::Power => left.to_the_power(&right),
    };
    Ok(result.map_err(refusal)?.into_value())
}

pub fn repeat(state: &State, value: &Value, count: &Operand) -> Result<Value, Error> {
    let count = count.number()?.whole().ok_or_else(|| refusal("only a whole number can repeat a text or a list"))?;
    let count = usize::try_from(count.max(0)).unwrap_or(usize::MAX);
    let Some(text) = value.as_str() else {
        let items: Vec<Value> = value.try_iter()?.collect();
        charge(state, (32 * items.len().max(1)).saturating_mul(count))?;
        return Ok(std::iter::repeat_n(items, count).flatten().collect());
    };
    charge(state, text.len().saturating_mul(count))?;
    Ok(if value.is_safe() { Value::from_safe_string(text.repeat(count)) } else { text.repeat(count).into() })
}

/// Beside text that is already escaped, the other side is escaped too.
pub fn concatenate(state: &mut State, evaluation: &Evaluation, values: [&Value; 2]) -> Result<Value, Error> {
    let is_escaped = |value: &Value| value.is_safe() && evaluation.origin(value).is_none();
    let escapes = values.into_iter().any(is_escaped) && !matches!(state.auto_escape(), AutoEscape::None);
    let mut joined = String::new();
    for value in values {
        match value.as_str() {
            Some(text) if escapes && value.is_safe() => joined += text,
            _ if escapes => joined += &operand::text(evaluation, value).and_then(|_| state.format(value.clone()))?,
            _ => joined += &operand::text(evaluation, value)?,
        }
    }
    Ok(if escapes { Value::from_safe_string(joined) } else { joined.into() })
}
