//! MiniJinja as templates and expressions share it: its limits, the mistakes found before use, and its errors.

use std::collections::HashSet;

use minijinja::{
    Environment, Error, ErrorKind, UndefinedBehavior,
    machinery::{Token, tokenize},
    syntax::SyntaxConfig,
    tests::{is_filter, is_test},
};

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

pub fn check_variables(environment: &Environment, used: HashSet<String>, known: &[&str]) -> Result<(), String> {
    let is_known = |name: &String| known.contains(&name.as_str()) || environment.globals().any(|(it, _)| it == name);
    match used.into_iter().filter(|name| !is_known(name)).min() {
        Some(name) => Err(format!("`{name}` is not known here; there are {}", known.join(", "))),
        None => Ok(()),
    }
}

/// Finds what would otherwise fail only on a message: an unknown filter or test, or a path that does not parse.
pub fn check_calls(environment: &Environment, source: &str, is_expression: bool) -> Result<(), String> {
    let tokens = tokenize(source, is_expression, SyntaxConfig::default()).map_while(Result::ok);
    let tokens: Vec<Token> =
        tokens.map(|(token, _)| token).filter(|token| !matches!(token, Token::Ident("not"))).collect();
    let state = environment.empty_state();
    (0..tokens.len()).try_for_each(|at| match &tokens[at..] {
        [Token::Pipe, Token::Ident(name), ..] if !is_filter(&state, name) => Err(match *name {
            "tojson" | "urlencode" => {
                format!("there is no filter `{name}`, since values are escaped for where they land")
            }
            _ => format!("there is no filter `{name}`"),
        }),
        [Token::Ident("is"), Token::Ident(name), ..] if !is_test(&state, name) => {
            Err(format!("there is no test `{name}`"))
        }
        [Token::Ident(function), Token::ParenOpen, Token::Str(path), Token::ParenClose, ..] => match *function {
            "raw" => JsonPath::parse(path).map(drop),
            "xml" | "xml_each" => XmlPath::parse(path).map(drop),
            _ => Ok(()),
        },
        _ => Ok(()),
    })
}

pub fn finish<T>(scope: &Scope, source: &str, result: Result<T, Error>) -> Result<T, String> {
    match (scope.evaluation.fault.get(), result) {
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
