//! MiniJinja as templates and expressions share it: its limits, the mistakes found before use, and its errors.

use std::collections::HashSet;

use minijinja::{Environment, Error, ErrorKind, UndefinedBehavior};

use super::{json_path::JsonPath, scope::Scope, xml_path::XmlPath};

/// A step, or 64 bytes of data, costs one.
const FUEL: u64 = 4_000_000;

pub fn environment(undefined: UndefinedBehavior) -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(undefined);
    environment.set_fuel(Some(FUEL));
    environment.set_recursion_limit(100);
    // Without it an error would not name the missing field, and in a release build only.
    environment.set_debug(true);
    environment.remove_global("debug");
    environment
}

/// Finds what would otherwise fail on the first message: an unknown variable, or a path that does not parse.
pub fn check(environment: &Environment, source: &str, used: HashSet<String>, known: &[&str]) -> Result<(), String> {
    let is_known = |name: &String| known.contains(&name.as_str()) || environment.globals().any(|(it, _)| it == name);
    if let Some(name) = used.into_iter().filter(|name| !is_known(name)).min() {
        return Err(format!("`{name}` is not known here; there are {}", known.join(", ")));
    }
    literal_arguments(source, "raw(").try_for_each(|path| JsonPath::parse(path).map(drop))?;
    let mut paths = literal_arguments(source, "xml(").chain(literal_arguments(source, "xml_each("));
    paths.try_for_each(|path| XmlPath::parse(path).map(drop))
}

fn literal_arguments<'a>(source: &'a str, call: &'a str) -> impl Iterator<Item = &'a str> {
    source.match_indices(call).filter_map(move |(at, _)| {
        let rest = source[at + call.len()..].trim_start();
        let quote = rest.chars().next().filter(|first| matches!(first, '\'' | '"'))?;
        let (argument, after) = rest[1..].split_once(quote)?;
        let is_whole_name = !source[..at].ends_with(|c: char| c.is_alphanumeric() || c == '_');
        (is_whole_name && after.trim_start().starts_with(')') && !argument.contains('\\')).then_some(argument)
    })
}

pub fn finish<T>(scope: &Scope, source: &str, result: Result<T, Error>) -> Result<T, String> {
    match (scope.fault.get(), result) {
        (Some(fault), _) => Err(fault.clone()),
        (None, result) => result.map_err(|error| explain(&error, source)),
    }
}

/// It quotes no more of the source than the expression at fault, since a URL or a header may hold a secret.
pub fn explain(error: &Error, source: &str) -> String {
    let reason = match (error.kind(), error.detail()) {
        (ErrorKind::OutOfFuel, _) => format!("it takes more than {FUEL} steps; simplify it"),
        (ErrorKind::UndefinedError, detail) => {
            let expression = error.range().and_then(|range| source.get(range)).unwrap_or("a value");
            let missing = detail.map_or_else(|| format!("`{expression}` is undefined"), String::from);
            format!("{missing}; if it may be missing, add `| default(…)`")
        }
        (ErrorKind::InvalidOperation, Some(detail)) => detail.into(),
        (kind, Some(detail)) => format!("{kind}: {detail}"),
        (kind, None) => kind.to_string(),
    };
    match error.line() {
        Some(line) if source.trim_end().contains('\n') => format!("line {line}: {reason}"),
        _ => reason,
    }
}
