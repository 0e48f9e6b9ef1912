//! MiniJinja's filters and tests, each given only the types that it is right for, and those that Siding replaces or adds.

mod conversions;
mod format;
mod lists;
mod numbers;
mod predicates;
mod times;

use minijinja::{
    AutoEscape, Environment, Error, State, Value,
    value::{Rest, ValueOrKwargs},
};
pub use times::check_argument;

use super::{
    evaluation::{Evaluation, charge, refusal},
    operand::{self, Operand, as_index},
};

pub fn add_to(environment: &mut Environment) {
    conversions::add_to(environment);
    lists::add_to(environment);
    numbers::add_to(environment);
    predicates::add_to(environment);
    times::add_to(environment);
    environment.add_filter("format", format::format);
    environment.add_filter("map", map);
}

pub fn unknown(name: &str) -> String {
    let hint = match name {
        "tojson" => ", since values are escaped for where they land; `json_string` puts JSON inside a string",
        "urlencode" => ", since values are escaped for where they land",
        "fromjson" | "from_json" => "; use `parse_json`",
        "base64" => "; use `b64encode` or `b64decode`",
        "strftime" | "date" | "datetime" | "dateformat" | "datetimeformat" => "; use `format_time`",
        _ => "",
    };
    format!("there is no filter `{name}`{hint}")
}

/// Whether the filter has arguments that may be left out, and for which null is not a value.
pub fn has_options(name: &str) -> bool {
    matches!(name, "round" | "split" | "trim" | "indent" | "join" | "sum" | "parse_time" | "format_time" | "epoch")
}

/// `arguments` starts with the filter's input.
pub fn apply(state: &mut State, evaluation: &Evaluation, name: &str, arguments: &[Value]) -> Result<Value, Error> {
    let mut arguments = arguments.to_vec();
    let check = |value: &Value, wanted: &str, fits: fn(&Operand) -> bool| match Operand::of(evaluation, value)? {
        operand if fits(&operand) => Ok(()),
        operand => Err(operand.is_not(wanted)),
    };
    let as_text = |value: &Value| {
        check(value, "text", |it| !matches!(it, Operand::List | Operand::Object))?;
        let text = operand::text(evaluation, value)?;
        Ok::<_, Error>(if value.is_safe() { value.clone() } else { Value::from(&*text) })
    };
    let has_items = |it: &Operand| matches!(it, Operand::List | Operand::Object);
    let input = &mut arguments[0];
    match name {
        "upper" | "lower" | "capitalize" | "trim" | "indent" | "split" | "lines" => *input = as_text(input)?,
        "escape" | "e" if matches!(state.auto_escape(), AutoEscape::None) => *input = as_text(input)?,
        // It does not keep text marked as escaped.
        "title" => *input = Value::from(&*operand::text(evaluation, &as_text(input)?)?),
        "replace" => {
            for argument in arguments.iter_mut().take(3).filter(|argument| !argument.is_kwargs()) {
                *argument = as_text(argument)?;
            }
        }
        "safe" if input.as_str().is_some() => {}
        "safe" | "string" | "pprint" => {
            let text = Value::from(&*operand::text(evaluation, input)?);
            if !input.is_safe() && name != "pprint" {
                *input = text;
            }
        }
        "length" | "count" | "first" | "last" | "reverse" | "list" | "batch" | "slice" => {
            match Operand::of(evaluation, input)? {
                Operand::Text(text) if input.is_safe() => *input = Value::from(&*text),
                Operand::Text(_) | Operand::Untyped(_) | Operand::Bytes(_) | Operand::List | Operand::Object => {}
                other => return Err(other.is_not("text or a list")),
            }
        }
        "items" | "dictsort" => check(input, "an object", |it| matches!(it, Operand::Object))?,
        "join" | "sort" | "min" | "max" | "sum" | "unique" | "groupby" | "map" | "select" | "reject" | "selectattr"
        | "rejectattr" => check(input, "a list", has_items)?,
        "zip" | "chain" => arguments.iter().try_for_each(|argument| check(argument, "a list", has_items))?,
        _ => {}
    }
    if let ("batch" | "slice" | "indent" | "round", Some(count)) = (name, arguments.get_mut(1)) {
        *count =
            Operand::of(evaluation, count)?.number().map_or_else(|_| count.clone(), |it| as_index(&it.into_value()));
    }
    if let ("select" | "reject", 1) | ("selectattr" | "rejectattr", 2) = (name, arguments.len()) {
        arguments.push(predicates::IS_TRUE.into());
    }
    state.apply_filter(name, &arguments)
}

/// MiniJinja's own would call the named filter without the checks of [`apply`].
fn map(state: &mut State, arguments: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    let (arguments, evaluation) = (arguments.into_values(), Evaluation::of(state)?);
    let [items, filter, others @ ..] = &arguments[..] else { return Err(refusal("name a filter or an attribute")) };
    let Some(name) = filter.as_str() else {
        return Value::from_function(minijinja::filters::map).call(state, &arguments);
    };
    let each = |item: Value| {
        charge(state, item.as_bytes().map_or(0, <[u8]>::len))?;
        let result = apply(state, &evaluation, name, &[&[item], others].concat())?;
        charge(state, result.as_bytes().map_or(32 * result.len().unwrap_or(0), <[u8]>::len))?;
        Ok(result)
    };
    items.try_iter()?.map(each).collect()
}
