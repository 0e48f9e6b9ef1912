//! The filters that make or change a number, with no float between.

use bigdecimal::RoundingMode;
use minijinja::{Environment, Error, State, Value, value::Kwargs};

use crate::expr::{
    evaluation::{Evaluation, refusal},
    number::Number,
    operand::{Operand, as_index},
};

pub fn add_to(environment: &mut Environment) {
    environment.add_filter("int", int);
    environment.add_filter("float", float);
    environment.add_filter("abs", abs);
    environment.add_filter("round", round);
    environment.add_function("range", range);
}

/// What a filter takes whose very name asks for a number: also text that spells one.
pub fn converted(state: &State, value: &Value) -> Result<Number, Error> {
    let operand = Operand::of(&*Evaluation::of(state)?, value)?;
    match (operand.as_str(), &operand) {
        (Some(text), _) => Number::parse(text.trim()).map_err(refusal),
        (_, Operand::Bool(truth)) => Ok(i64::from(*truth).into()),
        _ => operand.number(),
    }
}

fn int(state: &State, value: &Value, default: Option<Value>, base: Option<u32>, named: Kwargs) -> Result<Value, Error> {
    let (default, base) = (default.or(named.get("default")?), base.or(named.get("base")?).unwrap_or(10));
    named.assert_all_used()?;
    let number = match value.as_str() {
        Some(text) if base != 10 => {
            in_base(text.trim(), base).ok_or_else(|| refusal(format!("a text is not a number in base {base}")))
        }
        _ => converted(state, value)
            .and_then(|it| it.rounded(0, RoundingMode::Down).map_err(refusal))
            .map(Number::into_value),
    };
    number.or_else(|error| default.ok_or(error))
}

fn in_base(text: &str, base: u32) -> Option<Value> {
    let prefix = [(2, "0b"), (8, "0o"), (16, "0x")].into_iter().find(|(of, _)| *of == base).map_or("", |(_, it)| it);
    let text = text.to_ascii_lowercase();
    let (sign, digits) = text.split_at(usize::from(text.starts_with(['-', '+'])));
    let digits = format!("{sign}{}", digits.strip_prefix(prefix).unwrap_or(digits));
    (2..=36).contains(&base).then(|| i128::from_str_radix(&digits, base).ok().map(Value::from))?
}

fn float(state: &State, value: &Value, default: Option<Value>, named: Kwargs) -> Result<Value, Error> {
    let default = default.or(named.get("default")?);
    named.assert_all_used()?;
    converted(state, value).map(|number| number.into_decimal().into_value()).or_else(|error| default.ok_or(error))
}

fn abs(state: &State, value: &Value) -> Result<Value, Error> {
    Ok(Operand::of(&*Evaluation::of(state)?, value)?.number()?.absolute().into_value())
}

fn round(
    state: &State,
    value: &Value,
    places: Option<i64>,
    method: Option<&str>,
    named: Kwargs,
) -> Result<Value, Error> {
    let places = places.or(named.get("precision")?).unwrap_or(0);
    let mode = match method.or(named.get("method")?).unwrap_or("common") {
        "common" => RoundingMode::HalfUp,
        "even" => RoundingMode::HalfEven,
        "ceil" => RoundingMode::Ceiling,
        "floor" => RoundingMode::Floor,
        _ => return Err(refusal("the method is 'common', 'even', 'ceil' or 'floor'")),
    };
    named.assert_all_used()?;
    let number = Operand::of(&*Evaluation::of(state)?, value)?.number()?;
    let rounded = match number.is_integer() {
        true => number.rounded(places.min(0), mode),
        false => number.rounded(places, mode).map(Number::into_decimal),
    };
    Ok(rounded.map_err(refusal)?.into_value())
}

fn range(state: &State, first: &Value, second: Option<&Value>, step: Option<&Value>) -> Result<Value, Error> {
    let evaluation = Evaluation::of(state)?;
    let whole = |value: &Value| isize::try_from(as_index(&Operand::of(&evaluation, value)?.number()?.into_value()));
    minijinja::functions::range(whole(first)?, second.map(whole).transpose()?, step.map(whole).transpose()?)
}
