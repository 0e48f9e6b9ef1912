//! `now()` and the filters that read, move and write a time.

use chrono::TimeDelta;
use minijinja::{Environment, Error, State, Value, value::Kwargs};

use super::numbers::converted;
use crate::{
    expr::{
        evaluation::{Evaluation, refusal},
        operand::{self, Operand},
        time::{self, Time},
    },
    model::{Timestamp, parse_duration},
};

pub fn add_to(environment: &mut Environment) {
    environment.add_function("now", || Value::from_object(Time::of(Timestamp::now().to_utc())));
    environment.add_filter("parse_time", parse_time);
    environment.add_filter("format_time", format_time);
    environment.add_filter("epoch", epoch);
    environment.add_filter("add_time", add_time);
}

/// Checks a text that is written in a template as that filter's argument.
pub fn check_argument(filter: &str, name: Option<&str>, text: &str) -> Result<(), String> {
    match (filter, name) {
        ("parse_time" | "format_time", None | Some("format")) => time::check_format(text),
        ("parse_time" | "format_time", Some("zone")) => time::zone(text).map(drop),
        ("parse_time" | "epoch", Some("unit")) | ("epoch", None) => time::unit(text).map(drop),
        ("add_time", None) => delta(text).map(drop),
        ("parse_time" | "format_time" | "epoch" | "add_time", Some(name)) => Err(format!("`{filter}` has no `{name}`")),
        _ => Ok(()),
    }
}

/// An option whose value is null or missing must not pass for one that was left out.
fn option(state: &State, named: &Kwargs, name: &str) -> Result<Option<String>, Error> {
    let text = || Ok(operand::text(&*Evaluation::of(state)?, &named.get(name)?)?.into_owned());
    named.has(name).then(text).transpose()
}

fn time_of(state: &State, value: &Value) -> Result<Time, Error> {
    Operand::of(&*Evaluation::of(state)?, value)?.time()
}

fn parse_time(state: &State, value: &Value, format: Option<String>, named: Kwargs) -> Result<Value, Error> {
    let format = format.or(option(state, &named, "format")?);
    let (unit, zone) = (option(state, &named, "unit")?, option(state, &named, "zone")?);
    named.assert_all_used()?;
    let time = match (unit, format) {
        (Some(_), Some(_)) => Err("give a unit or a format, not both".into()),
        (Some(unit), None) => Time::from_epoch(&converted(state, value)?, time::unit(&unit).map_err(refusal)?),
        (None, Some(format)) => Time::parse(&operand::text(&*Evaluation::of(state)?, value)?, Some(&format)),
        (None, None) => Ok(time_of(state, value)?),
    };
    let time = time.and_then(|time| zone.map_or(Ok(time), |zone| time.read_in(time::zone(&zone)?)));
    time.map(Value::from_object).map_err(refusal)
}

fn format_time(state: &State, value: &Value, format: Option<String>, named: Kwargs) -> Result<String, Error> {
    let format = format.or(option(state, &named, "format")?);
    let zone = option(state, &named, "zone")?.as_deref().map(time::zone).transpose().map_err(refusal)?;
    named.assert_all_used()?;
    time_of(state, value)?.format(format.as_deref(), zone).map_err(refusal)
}

fn epoch(state: &State, value: &Value, unit: Option<String>, named: Kwargs) -> Result<Value, Error> {
    let unit = time::unit(unit.or(option(state, &named, "unit")?).as_deref().unwrap_or("s")).map_err(refusal)?;
    named.assert_all_used()?;
    time_of(state, value)?.epoch(unit).map(Value::from).map_err(refusal)
}

fn add_time(state: &State, value: &Value, duration: &str) -> Result<Value, Error> {
    time_of(state, value)?.plus(delta(duration).map_err(refusal)?).map(Value::from_object).map_err(refusal)
}

fn delta(text: &str) -> Result<TimeDelta, String> {
    let length =
        parse_duration(text.trim().trim_start_matches(['-', '+'])).ok().and_then(|it| TimeDelta::from_std(it).ok());
    let length = length.ok_or("a duration looks like '90s', '1h 30m' or '-7d'")?;
    Ok(if text.trim().starts_with('-') { -length } else { length })
}
