//! The `format` filter. MiniJinja pads and cuts each value, but `%f` is done here so that it needs no float.

use bigdecimal::RoundingMode;
use minijinja::{
    Error, State, Value,
    value::{Rest, ValueOrKwargs},
};

use super::numbers::converted;
use crate::expr::{
    evaluation::{Evaluation, charge, refusal},
    operand::{self, Operand},
};

const SYNTAX: &str = "a format looks like '%s', '%05d' or '%.2f'";

pub fn format(state: &mut State, pattern: &Value, arguments: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    let (arguments, evaluation) = (arguments.into_values(), Evaluation::of(state)?);
    let operand = Operand::of(&evaluation, pattern)?;
    let mut rest = operand.as_str().ok_or_else(|| operand.is_not("text"))?;
    let (mut output, mut unused) = (String::new(), arguments.iter());
    while let Some((before, after)) = rest.split_once('%') {
        output += before;
        let (name, after) = match after.strip_prefix('(').and_then(|after| after.split_once(')')) {
            Some((name, after)) => (Some(name), after),
            None => (None, after),
        };
        let end = after.find(|c: char| !c.is_ascii_digit() && !"#-+ .".contains(c)).ok_or_else(|| refusal(SYNTAX))?;
        let (options, mut after) = (&after[..end], after[end..].trim_start_matches(['h', 'l', 'L']).chars());
        let kind = after.next().ok_or_else(|| refusal(SYNTAX))?;
        rest = after.as_str();
        let value = match (kind, name) {
            ('%', _) => {
                output.push('%');
                continue;
            }
            (_, Some(name)) => arguments.first().map(|values| values.get_attr(name)).transpose()?,
            (_, None) => unused.next().cloned(),
        };
        let value = value.ok_or_else(|| refusal("the format has more places than there are values"))?;
        let piece = formatted(state, &evaluation, options, kind, &value)?;
        charge(state, piece.len())?;
        let is_text = value.as_str().is_some() && !value.is_safe() || value.as_object().is_some_and(|_| kind == 's');
        output += &if pattern.is_safe() && (is_text || kind == 'c') { state.format(piece.into())? } else { piece };
    }
    output += rest;
    Ok(if pattern.is_safe() { Value::from_safe_string(output) } else { output.into() })
}

fn formatted(
    state: &mut State,
    evaluation: &Evaluation,
    options: &str,
    kind: char,
    value: &Value,
) -> Result<String, Error> {
    let argument = match kind {
        'f' | 'F' => return fixed(state, options, value),
        'c' if value.as_str().is_some() => value.clone(),
        'd' | 'i' | 'o' | 'x' | 'X' | 'c' => {
            converted(state, value)?.rounded(0, RoundingMode::Down).map_err(refusal)?.into_value()
        }
        'e' | 'E' | 'g' | 'G' => converted(state, value)?.nearest_float().into(),
        _ => Value::from(&*operand::text(evaluation, value)?),
    };
    let pattern = Value::from(format!("%{options}{kind}"));
    Ok(Value::from_function(minijinja::filters::format).call(state, &[pattern, argument])?.to_string())
}

fn fixed(state: &State, options: &str, value: &Value) -> Result<String, Error> {
    let (flags, sizes) = options.split_at(options.find(|c| !"#0-+ ".contains(c)).unwrap_or(options.len()));
    let (width, places) = sizes.split_once('.').unwrap_or((sizes, "6"));
    let size =
        |digits: &str| if digits.is_empty() { Ok(0) } else { digits.parse::<u16>().map_err(|_| refusal(SYNTAX)) };
    let number = converted(state, value)?.rounded(size(places)?.into(), RoundingMode::HalfUp).map_err(refusal)?;
    let number = number.to_string();
    let (sign, digits) = match number.strip_prefix('-') {
        Some(digits) => ("-", digits),
        None => (["+", " "].into_iter().find(|sign| flags.contains(sign)).unwrap_or_default(), &*number),
    };
    let padding = usize::from(size(width)?).saturating_sub(sign.len() + digits.len());
    Ok(match (flags.contains('-'), flags.contains('0')) {
        (true, _) => [sign, digits, &" ".repeat(padding)].concat(),
        (_, true) => [sign, &"0".repeat(padding), digits].concat(),
        _ => [&" ".repeat(padding), sign, digits].concat(),
    })
}
