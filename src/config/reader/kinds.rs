//! The kinds of value that keys are declared with.

use std::{fmt::Display, ops::RangeInclusive, path::PathBuf, str::FromStr, time::Duration};

use super::{
    context::Syntax,
    keys::Kind,
    schema::{Declarations, Shape},
    table::Table,
    units::{format_size, parse_size},
    value::Value,
};
use crate::model::{format_duration, parse_duration};

/// For a key that its section reads itself, with what other keys say.
pub fn later(shape: Shape) -> Kind<()> {
    Kind::new(shape, |_| ())
}

/// One value that `read` makes sense of.
pub fn text<T: 'static>(read: impl Fn(&Value) -> Option<T> + 'static) -> Kind<Option<T>> {
    Kind::new(Shape::Text, read)
}

/// The error of `parse` becomes the hint, so it says what to write.
pub fn parsed<T: 'static>(parse: fn(&str) -> Result<T, String>) -> Kind<Option<T>> {
    text(move |value| value.parse(parse))
}

pub fn line() -> Kind<Option<String>> {
    text(|value| value.line())
}

pub fn secret() -> Kind<Option<String>> {
    text(|value| value.secret())
}

pub fn name() -> Kind<Option<String>> {
    text(|value| value.name())
}

pub fn path() -> Kind<Option<PathBuf>> {
    text(|value| value.path())
}

pub fn source(syntax: Syntax) -> Kind<Option<String>> {
    text(move |value| value.source(syntax))
}

pub fn source_in_file(syntax: Syntax) -> Kind<Option<String>> {
    text(move |value| value.source_in_file(syntax))
}

pub fn boolean() -> Kind<Option<bool>> {
    Kind::new(Shape::Boolean, |value| value.choice(&[("true", true), ("false", false)]))
}

pub fn choice<T: Clone + 'static>(choices: &[(&'static str, T)]) -> Kind<Option<T>> {
    let choices = choices.to_vec();
    Kind::new(words_of(&choices), move |value| value.choice(&choices))
}

pub fn words_of<T>(choices: &[(&'static str, T)]) -> Shape {
    Shape::Choice(choices.iter().map(|(word, _)| *word).collect())
}

pub fn word(words: &[&'static str]) -> Kind<Option<&'static str>> {
    choice(&words.iter().map(|word| (*word, *word)).collect::<Vec<_>>())
}

/// A table's `type`: each word, its meaning, and the further keys that it brings.
pub fn types<T: Clone + 'static>(types: &[(&'static str, T, Declarations)]) -> Kind<Option<T>> {
    let choices: Vec<_> = types.iter().map(|(word, meaning, _)| (*word, meaning.clone())).collect();
    let shape = Shape::Type(types.iter().map(|(word, _, declarations)| (*word, *declarations)).collect());
    Kind::new(shape, move |value| value.choice(&choices))
}

pub fn number<T>(range: RangeInclusive<T>) -> Kind<Option<T>>
where
    T: FromStr + PartialOrd + Display + Copy + TryInto<u64> + 'static,
{
    let shape = Shape::Number((*range.start()).try_into().unwrap_or(0), (*range.end()).try_into().unwrap_or(u64::MAX));
    Kind::new(shape, move |value| value.number(&range))
}

impl Value<'_> {
    pub fn number<T: FromStr + PartialOrd + Display>(&self, range: &RangeInclusive<T>) -> Option<T> {
        self.parse(|text| {
            let number = text.replace('_', "").parse().ok().filter(|number| range.contains(number));
            number.ok_or_else(|| format!("write a whole number from {} to {}", range.start(), range.end()))
        })
    }
}

pub fn duration(range: RangeInclusive<Duration>) -> Kind<Option<Duration>> {
    let read = move |value: &Value| value.parse(|text| within(parse_duration(text)?, &range, format_duration));
    text(read).like(&["500ms", "30s", "5m", "7d"])
}

pub fn size(range: RangeInclusive<u64>) -> Kind<Option<u64>> {
    Kind::new(Shape::Size, move |value| value.parse(|text| within(parse_size(text)?, &range, format_size)))
}

fn within<T: PartialOrd + Copy>(value: T, range: &RangeInclusive<T>, show: fn(T) -> String) -> Result<T, String> {
    if range.contains(&value) {
        Ok(value)
    } else {
        Err(format!("it must be from {} to {}", show(*range.start()), show(*range.end())))
    }
}

pub fn list<T: 'static>(Kind { shape, read, .. }: Kind<Option<T>>) -> Kind<Option<Vec<T>>> {
    Kind::new(shape.list(), move |value| value.list(&read))
}

pub fn non_empty_list<T: 'static>(Kind { shape, read, .. }: Kind<Option<T>>) -> Kind<Option<Vec<T>>> {
    Kind::new(shape.list(), move |value| value.non_empty_list(&read))
}

pub fn table<T: 'static>(declarations: Declarations, read: fn(&Table) -> Option<T>) -> Kind<Option<T>> {
    Kind::new(Shape::Table(declarations), move |value| value.is_set().then(|| value.table(read)).flatten())
}
