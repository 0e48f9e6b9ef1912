//! A text with values from a message in it. Printing a missing value is an error, never an empty string.

use minijinja::{AutoEscape, Environment, UndefinedBehavior, Value};

use super::{
    Escape, Message, language,
    scope::{MESSAGE_NAMES, Scope, refusal},
};

const NAME: &str = "template";

pub struct Template {
    source: String,
    escape: Escape,
    /// `None` for a literal.
    environment: Option<Box<Environment<'static>>>,
}

impl Template {
    pub fn compile(source: &str, escape: Escape) -> Result<Self, String> {
        if !["{{", "{%", "{#"].iter().any(|opening| source.contains(opening)) {
            return Ok(Self { source: source.into(), escape, environment: None });
        }
        let mut environment = language::environment(UndefinedBehavior::SemiStrict);
        // With any escaping on, the output of a macro or a `set` block is not escaped a second time.
        environment.set_auto_escape_callback(|_| AutoEscape::Custom("siding".into()));
        environment
            .set_formatter(move |output, _, value| Ok(output.write_str(&escape.print(value).map_err(refusal)?)?));
        let explain = |error| language::explain(&error, source);
        environment.add_template_owned(NAME, source.to_owned()).map_err(explain)?;
        let used = environment.get_template(NAME).map_err(explain)?.undeclared_variables(false);
        language::check_variables(&environment, used, MESSAGE_NAMES)?;
        language::check_calls(&environment, source, false)?;
        Ok(Self { source: source.into(), escape, environment: Some(environment.into()) })
    }

    pub fn render(&self, message: &Message) -> Result<String, String> {
        let Some(environment) = &self.environment else { return self.escape.finish(self.source.clone()) };
        let scope = Scope::of_message(message, self.escape == Escape::Json);
        let rendered = environment.get_template(NAME).and_then(|it| it.render(Value::from_dyn_object(scope.clone())));
        self.escape.finish(language::finish(&scope, &self.source, rendered)?)
    }
}
