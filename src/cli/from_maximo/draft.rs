//! A configuration as it is written, with what could not go into it.

use std::collections::BTreeSet;

use crate::model::{printable, toml_string};

#[derive(Default)]
pub struct Draft {
    pub toml: String,
    pub left_out: Vec<String>,
    /// Each with what it is.
    pub variables: Vec<(String, String)>,
    names: BTreeSet<(&'static str, String)>,
}

impl Draft {
    pub fn line(&mut self, text: impl AsRef<str>) {
        self.toml += text.as_ref();
        self.toml.push('\n');
    }

    pub fn comment(&mut self, text: impl AsRef<str>) {
        self.line(format!("# {}", printable(text.as_ref())));
    }

    pub fn text(&mut self, key: &str, value: &str) {
        self.line(format!("{key} = {}", toml_string(value)));
    }

    pub fn leave_out(&mut self, what: String) {
        let what = printable(&what);
        if !self.left_out.contains(&what) {
            self.left_out.push(what);
        }
    }

    /// One that is valid, and that nothing else in `section` has.
    pub fn name(&mut self, section: &'static str, given: &str) -> String {
        let plain = given.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-");
        let plain = Some(plain.trim_matches(['-', '_'])).filter(|it| !it.is_empty()).unwrap_or("unnamed");
        let numbered =
            (1..).map(|number| if number == 1 { format!("{plain:.56}") } else { format!("{plain:.56}-{number}") });
        numbered.into_iter().find(|name| self.names.insert((section, name.clone()))).unwrap_or_default()
    }

    /// A TOML string that reads a variable. With its `default`, which must be plain text, `check` passes while it is unset.
    pub fn variable(&mut self, name: &str, default: &str, what: String) -> String {
        let name = self.name("variables", &name.replace('-', "_")).replace('-', "_").to_uppercase();
        let name = if name.starts_with(|c: char| c.is_ascii_digit()) { format!("MAXIMO_{name}") } else { name };
        self.variables.push((name.clone(), printable(&what)));
        format!("\"${{{name}:-{default}}}\"")
    }
}
