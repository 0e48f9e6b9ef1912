//! Expands `${VAR}`, `${VAR:-default}` and `${file:PATH}`. What they give is never expanded again.

use std::{ffi::OsString, path::Path};

use super::{
    files::{Disk, FileSet},
    hints::looks_secret,
};

pub type Environment<'a> = &'a dyn Fn(&str) -> Option<OsString>;

const DEEPEST: usize = 4;
const SYNTAX: &str = "write ${NAME}, ${NAME:-default} or ${file:PATH}, and $${ for a literal ${";

pub struct Expansion<'a> {
    environment: Environment<'a>,
    disk: &'a Disk<'a>,
    folder: &'a Path,
    /// What files gave.
    pub from_files: Vec<String>,
    /// What variables with names such as `API_TOKEN` gave.
    pub from_secret_variables: Vec<String>,
    /// What a missing variable or file gives at the start of the text, if secrets may be missing.
    pub stand_in: Option<&'static str>,
}

/// What is wrong, and the remedy.
type Failure = (String, String);

impl<'a> Expansion<'a> {
    pub fn new(environment: Environment<'a>, disk: &'a Disk<'a>, folder: &'a Path) -> Self {
        Self { environment, disk, folder, from_files: Vec::new(), from_secret_variables: Vec::new(), stand_in: None }
    }

    pub fn expand(&mut self, text: &str, depth: usize) -> Result<String, Failure> {
        let mut expanded = String::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once("${") {
            expanded += before;
            if before.ends_with('$') {
                expanded.push('{');
                rest = after;
                continue;
            }
            if depth == DEEPEST {
                return Err((format!("nests ${{…}} more than {DEEPEST} deep"), "use fewer defaults".into()));
            }
            let end = closing_brace(after).ok_or(("has a ${ that is never closed".into(), SYNTAX.into()))?;
            self.stand_in.take_if(|_| !expanded.is_empty());
            expanded += &self.resolve(after[..end].trim(), depth + 1)?;
            rest = &after[end + 1..];
        }
        Ok(expanded + rest)
    }

    fn resolve(&mut self, reference: &str, depth: usize) -> Result<String, Failure> {
        if let Some((_, path)) = reference.split_once(':').filter(|(kind, _)| kind.eq_ignore_ascii_case("file")) {
            return self.file(path, depth);
        }
        let (name, default) = reference.split_once(":-").map_or((reference, None), |(name, text)| (name, Some(text)));
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            return Err(("has a ${…} that names no variable or file".into(), SYNTAX.into()));
        }
        let value = (self.environment)(name).map(|value| value.into_string()).transpose().map_err(|_| {
            (format!("needs the environment variable {name}, which is not UTF-8"), "set it to UTF-8 text".into())
        })?;
        if value.is_none() && default.is_none() && self.disk.may_lack_secrets {
            let text = self.stand_in.map_or_else(|| format!("unset-{name}"), String::from);
            self.from_secret_variables.extend((looks_secret(name) && self.stand_in.is_none()).then(|| text.clone()));
            return Ok(text);
        }
        match (value.as_deref().map(str::trim), default) {
            (None | Some(""), Some(default)) => self.expand(default, depth),
            (Some(value), _) => {
                if looks_secret(name) {
                    self.from_secret_variables.push(value.into());
                }
                Ok(value.into())
            }
            (None, None) => Err((
                format!("needs the environment variable {name}, which is not set"),
                format!("set it, or give a default as in ${{{name}:-default}}"),
            )),
        }
    }

    fn file(&mut self, written: &str, depth: usize) -> Result<String, Failure> {
        let path = self.folder.join(self.expand(written.trim(), depth)?);
        let mut text = self.disk.text(FileSet::Secrets, &path);
        if self.disk.may_lack_secrets {
            // Each its own, since two tokens may not be the same.
            let word = || format!("unset-{}", written.replace(|c: char| !c.is_ascii_alphanumeric(), "-"));
            text = text.or_else(|_| Ok(self.stand_in.map_or_else(word, String::from)));
        }
        let text = text.map_err(|cause| {
            let hint = format!("a relative path starts at {}", self.folder.display());
            (format!("cannot be read from {}: {cause}", written.trim()), hint)
        })?;
        self.from_files.push(text.trim().into());
        Ok(text.trim().into())
    }
}

/// Braces inside a default pair up, so that it may hold another reference or JSON.
fn closing_brace(text: &str) -> Option<usize> {
    let mut open = 1;
    text.bytes().position(|byte| {
        open += i32::from(byte == b'{') - i32::from(byte == b'}');
        open == 0
    })
}
