//! MiniJinja as templates and expressions share it: its limits, the mistakes found before use, and its errors.

use std::{
    collections::{BTreeMap, HashSet},
    sync::{Arc, LazyLock},
};

use minijinja::{
    AutoEscape, Environment, Error, ErrorKind, UndefinedBehavior, Value,
    machinery::{
        self, CodeGenerator, Instructions,
        ast::{CallArg, Expr},
    },
    syntax::SyntaxConfig,
    tests::{is_filter, is_test},
};

use super::{
    evaluation::Evaluation,
    filters,
    json_path::JsonPath,
    print::print,
    rewrite::{Rewriter, Rewritten},
    scope::{self, Scope},
    step::{self, Absence, Usage},
    xml_path::XmlPath,
};

/// A step, or 64 bytes of data, costs one.
const FUEL: u64 = 4_000_000;
const NAME: &str = "template";

static LENIENT: LazyLock<Environment> = LazyLock::new(|| environment(UndefinedBehavior::Chainable));
static STRICT: LazyLock<Environment> = LazyLock::new(|| environment(UndefinedBehavior::SemiStrict));

fn environment(undefined: UndefinedBehavior) -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(undefined);
    environment.set_fuel(Some(FUEL));
    environment.set_recursion_limit(100);
    // Without it an error would not name the missing field, and in a release build only.
    environment.set_debug(true);
    environment.remove_global("debug");
    environment.set_formatter(|output, state, value| Ok(output.write_str(&print(&*Evaluation::of(state)?, value)?)?));
    environment.set_unknown_method_callback(scope::call_on_element);
    environment.add_filter(step::FILTER, step::run);
    filters::add_to(&mut environment);
    environment
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Template,
    Value,
    /// An expression in which a missing field is no error.
    Condition,
}

self_cell::self_cell!(
    struct Compiled {
        owner: String,
        #[covariant]
        dependent: Instructions,
    }
);

pub struct Program {
    form: Form,
    compiled: Compiled,
}

impl Program {
    /// `names` are the variables that it may use.
    pub fn compile(source: &str, form: Form, names: &[&str]) -> Result<Self, String> {
        let compiled = Compiled::try_new(source.into(), |source| instructions(source, form))?;
        let used = match form {
            Form::Template => STRICT.template_from_str(source).map(|it| it.undeclared_variables(false)),
            _ => STRICT.compile_expression(source).map(|it| it.undeclared_variables(false)),
        };
        check_variables(used.map_err(|error| explain(&error, source))?, names)?;
        Ok(Self { form, compiled })
    }

    pub fn source(&self) -> &str {
        self.compiled.borrow_owner()
    }

    /// An expression's value, and a template's output.
    pub fn run(&self, scope: &Arc<Scope>) -> Result<(Value, String), String> {
        let environment: &Environment = if self.form == Form::Condition { &LENIENT } else { &STRICT };
        // With any escaping on, the output of a macro or a `set` block is not escaped a second time.
        let escaping = if self.form == Form::Template { AutoEscape::Custom("siding".into()) } else { AutoEscape::None };
        let (root, blocks, mut text) = (Value::from_dyn_object(scope.clone()), BTreeMap::new(), String::new());
        let output = &mut machinery::make_string_output(&mut text);
        let result = machinery::eval(environment, self.compiled.borrow_dependent(), root, &blocks, output, escaping);
        let value = self.finish(&scope.evaluation, result.map(|(value, _)| value.unwrap_or_default()))?;
        Ok((value, text))
    }

    pub fn finish<T>(&self, evaluation: &Evaluation, result: Result<T, Error>) -> Result<T, String> {
        match (evaluation.fault.get(), result) {
            (Some(fault), _) => Err(fault.clone()),
            (None, result) => result.map_err(|error| explain(&error, self.source())),
        }
    }
}

fn instructions(source: &str, form: Form) -> Result<Instructions<'_>, String> {
    let absence = if form == Form::Condition { Absence::InCondition } else { Absence::Fails };
    let (rewriter, mut generator) = (Rewriter::new(source, absence, &check), CodeGenerator::new(NAME, source));
    let compiled: Result<Rewritten<()>, Error> = match form {
        Form::Template => machinery::parse(source, NAME, SyntaxConfig::default())
            .map(|parsed| rewriter.statement(&parsed).map(|it| generator.compile_stmt(&it))),
        _ => machinery::parse_expr(source)
            .map(|parsed| rewriter.expression(&parsed, Usage::Kept).map(|it| generator.compile_expr(&it))),
    };
    let compiled = compiled.map_err(|error| explain(&error, source))?;
    compiled.map_err(|(span, reason)| on_line(Some(span.start_line.into()), source, reason))?;
    Ok(generator.finish().0)
}

fn check_variables(used: HashSet<String>, known: &[&str]) -> Result<(), String> {
    let is_known = |name: &String| known.contains(&name.as_str()) || STRICT.globals().any(|(it, _)| it == name);
    match used.into_iter().filter(|name| !is_known(name)).min() {
        Some(name) => Err(format!("`{name}` is not known here; there are {}", known.join(", "))),
        None => Ok(()),
    }
}

/// Finds what would otherwise fail only on a message: an unknown filter or test, or a wrong path, zone or format.
fn check(expr: &Expr) -> Result<(), String> {
    fn literal<'e>(argument: &'e CallArg) -> Option<(Option<&'e str>, &'e str)> {
        match argument {
            CallArg::Pos(Expr::Const(it)) => Some((None, it.value.as_str()?)),
            CallArg::Kwarg(name, Expr::Const(it)) => Some((Some(name), it.value.as_str()?)),
            _ => None,
        }
    }
    match expr {
        Expr::Filter(filter) if !is_filter(&STRICT.empty_state(), filter.name) => Err(filters::unknown(filter.name)),
        Expr::Filter(filter) => (filter.args.iter().filter_map(literal))
            .try_for_each(|(name, text)| filters::check_argument(filter.name, name, text)),
        Expr::Test(test) if !is_test(&STRICT.empty_state(), test.name) => {
            Err(format!("there is no test `{}`", test.name))
        }
        Expr::Call(call) => {
            let function = match &call.expr {
                Expr::Var(function) => function.id,
                Expr::GetAttr(method) => method.name,
                _ => "",
            };
            match (function, call.args.first().and_then(literal)) {
                ("raw" | "json_each", Some((None, path))) => JsonPath::parse(path).map(drop),
                ("xml" | "xml_each", Some((None, path))) => XmlPath::parse(path).map(drop),
                _ => Ok(()),
            }
        }
        _ => Ok(()),
    }
}

/// It quotes no more of the source than the expression at fault, since a URL or a header may hold a secret.
fn explain(error: &Error, source: &str) -> String {
    let reason = match (error.kind(), error.detail()) {
        (ErrorKind::OutOfFuel, _) => format!("it takes more than {FUEL} steps; simplify it"),
        (ErrorKind::UndefinedError, Some(null)) if null.ends_with("null") => {
            format!("{null}; if that is expected, add `| default(…)`")
        }
        (ErrorKind::UndefinedError, detail) => {
            let expression = error.range().and_then(|range| source.get(range)).unwrap_or("a value");
            let missing = detail.map_or_else(|| format!("`{expression}` is undefined"), String::from);
            format!("{missing}; if it may be missing, add `| default(…)`")
        }
        (ErrorKind::InvalidOperation, Some(detail)) => detail.into(),
        (kind, Some(detail)) => format!("{kind}: {detail}"),
        (kind, None) => kind.to_string(),
    };
    on_line(error.line(), source, reason)
}

fn on_line(line: Option<usize>, source: &str, reason: String) -> String {
    match line {
        Some(line) if source.trim_end().contains('\n') => format!("line {line}: {reason}"),
        _ => reason,
    }
}
