//! The tests after `is` and in `select`, which agree with the operators.

use minijinja::{Environment, Error, State, Value};

use crate::expr::{
    compare::{Comparer, Comparison},
    evaluation::{Evaluation, refusal},
    operand::{self, Operand},
};

const COMPARISONS: [(&[&str], Comparison); 7] = [
    (&["eq", "equalto", "=="], Comparison::Equal),
    (&["ne", "!="], Comparison::Unequal),
    (&["lt", "lessthan", "<"], Comparison::Less),
    (&["le", "<="], Comparison::AtMost),
    (&["gt", "greaterthan", ">"], Comparison::Greater),
    (&["ge", ">="], Comparison::AtLeast),
    (&["in"], Comparison::In),
];

/// The test of a `select` that names none. No template can spell it.
pub const IS_TRUE: &str = "(true)";

pub fn add_to(environment: &mut Environment) {
    environment.add_test(IS_TRUE, |state: &State, value: &Value| Ok::<_, Error>(Evaluation::of(state)?.is_true(value)));
    for (names, comparison) in COMPARISONS {
        for name in names {
            environment.add_test(*name, move |state: &State, left: &Value, right: &Value| {
                Comparer { state, evaluation: &*Evaluation::of(state)? }.holds(left, comparison, right)
            });
        }
    }
    let mut add_type = |name: &'static str, is: fn(&Operand) -> bool| {
        environment.add_test(name, move |state: &State, value: &Value| {
            Ok::<_, Error>(Operand::of(&*Evaluation::of(state)?, value).is_ok_and(|operand| is(&operand)))
        });
    };
    add_type("none", |it| matches!(it, Operand::Null(_)));
    add_type("string", |it| it.as_str().is_some());
    add_type("number", |it| matches!(it, Operand::Number(_)));
    add_type("integer", |it| matches!(it, Operand::Number(number) if number.is_integer()));
    add_type("int", |it| matches!(it, Operand::Number(number) if number.is_integer()));
    add_type("float", |it| matches!(it, Operand::Number(number) if !number.is_integer()));
    add_type("sequence", |it| matches!(it, Operand::List));
    add_type("iterable", |it| it.as_str().is_some() || matches!(it, Operand::List | Operand::Object));
    environment.add_test("odd", |state: &State, value: &Value| leaves(state, value, &2.into(), 1));
    environment.add_test("even", |state: &State, value: &Value| leaves(state, value, &2.into(), 0));
    environment.add_test("divisibleby", |state: &State, value: &Value, by: &Value| leaves(state, value, by, 0));
    environment.add_test("startingwith", |state: &State, text: &Value, part: &Value| {
        has(state, text, part, |text, part| text.starts_with(part))
    });
    environment.add_test("endingwith", |state: &State, text: &Value, part: &Value| {
        has(state, text, part, |text, part| text.ends_with(part))
    });
}

fn leaves(state: &State, value: &Value, divisor: &Value, remainder: i64) -> Result<bool, Error> {
    let evaluation = Evaluation::of(state)?;
    let (value, divisor) = (Operand::of(&evaluation, value)?, Operand::of(&evaluation, divisor)?);
    Ok(!value.is_absent()
        && value.number()?.floor_divided_by(&divisor.number()?).map_err(refusal)?.1 == remainder.into())
}

fn has(state: &State, text: &Value, part: &Value, is_there: fn(&str, &str) -> bool) -> Result<bool, Error> {
    let evaluation = Evaluation::of(state)?;
    if Operand::of(&evaluation, text)?.is_absent() || Operand::of(&evaluation, part)?.is_absent() {
        return Ok(false);
    }
    Ok(is_there(&operand::text(&evaluation, text)?, &operand::text(&evaluation, part)?))
}
