//! One value being read. Each reading gives `None` if the key is absent, or if it is wrong and that has been noted.

use std::{
    fmt::Display,
    ops::RangeInclusive,
    path::{Path, PathBuf},
    str::FromStr,
    time::Duration,
};

use super::{
    Reader, Syntax,
    document::{Content, Node, Place},
    expand::Expansion,
    hints,
    problems::Problem,
    snippet::is_harmless,
    units::{format_size, parse_size},
};
use crate::model::{format_duration, parse_duration};

#[derive(Clone)]
pub struct Value<'a> {
    pub(super) reader: &'a Reader<'a>,
    pub(super) node: Option<&'a Node>,
    /// `queues.cqin.topic`
    pub(super) path: String,
    /// `queues.*.topic`
    pub(super) pattern: String,
    /// One item of a list that was written as a comma-separated string, already expanded.
    item: Option<String>,
    hidden: bool,
}

impl<'a> Value<'a> {
    pub(super) fn root(reader: &'a Reader<'a>) -> Self {
        let node = Some(&reader.document.root);
        Self { reader, node, path: String::new(), pattern: String::new(), item: None, hidden: false }
    }

    pub(super) fn child(&self, key: &str, pattern: &str, node: Option<&'a Node>) -> Self {
        let join = |parent: &str, key: &str| if parent.is_empty() { key.into() } else { format!("{parent}.{key}") };
        Self { node, path: join(&self.path, key), pattern: join(&self.pattern, pattern), item: None, ..*self }
    }

    /// Keeps the value, and all within it, out of errors.
    pub fn hidden(self) -> Self {
        Self { hidden: true, ..self }
    }

    /// Keeps `secret` out of logs and replies for as long as the service runs.
    pub fn note_secret(&self, secret: &str) {
        self.reader.secrets.borrow_mut().add(secret);
    }

    pub fn is_set(&self) -> bool {
        self.node.is_some()
    }

    fn place(&self) -> Place {
        self.node.map(|node| node.place).unwrap_or_default()
    }

    /// Whether a later file than `other`'s set this value.
    pub fn overrides(&self, other: &Self) -> bool {
        self.place().file > other.place().file
    }

    /// The folder of the file that set this value, or of the first file.
    pub fn folder(&self) -> &Path {
        self.reader.folder(self.place())
    }

    /// `fault` continues a sentence that starts with the key. Neither text may repeat the value.
    pub fn reject(&self, fault: impl Display, hint: impl Into<String>) {
        self.note(self.place(), fault, hint.into());
    }

    pub fn reject_key(&self, fault: impl Display, hint: impl Into<String>) {
        self.note(self.node.map(|node| node.key).unwrap_or_default(), fault, hint.into());
    }

    fn note(&self, place: Place, fault: impl Display, hint: String) {
        let title = match self.path.as_str() {
            "" => format!("the configuration {fault}"),
            path => format!("`{path}` {fault}"),
        };
        self.reader.problems.borrow_mut().push(Problem { place, title, hint });
    }

    /// Expanded, without spaces around it, and possibly empty.
    pub fn text(&self) -> Option<String> {
        if self.item.is_some() {
            return self.item.clone();
        }
        let Content::Text(written) = &self.node?.content else {
            self.reject("must be a single value", "write it without brackets or braces");
            return None;
        };
        let (from_files, from_secret_variables) = Default::default();
        let environment = self.reader.environment;
        let mut expansion = Expansion { environment, folder: self.folder(), from_files, from_secret_variables };
        let expanded = expansion.expand(written, 0).map_err(|(fault, hint)| self.reject(fault, hint)).ok();

        expansion.from_files.iter().for_each(|secret| self.note_secret(secret));
        if self.hidden {
            expansion.from_secret_variables.iter().for_each(|secret| self.note_secret(secret));
        } else {
            let is_public = expansion.from_files.is_empty() && expansion.from_secret_variables.is_empty();
            let label = expanded.clone().filter(|text| is_public && text != written && is_harmless(text));
            self.reader.shown.borrow_mut().insert(self.place(), label);
        }
        expanded.map(|text| text.trim().into())
    }

    /// The error of `parse` becomes the hint, so it says what to write.
    pub fn parse<T>(&self, parse: impl FnOnce(&str) -> Result<T, String>) -> Option<T> {
        let text = self.text()?;
        let fault = match text.as_str() {
            "" => "is empty",
            // A pasted dash or a full-width letter looks right.
            text if !text.is_ascii() => "is not valid, and has characters outside ASCII",
            _ => "is not valid",
        };
        parse(&text).map_err(|hint| self.reject(fault, hint)).ok()
    }

    /// Text that is not empty and has no control characters.
    pub fn line(&self) -> Option<String> {
        self.parse(|text| match text {
            "" => Err("give it a value".into()),
            _ if text.contains(char::is_control) => Err("it must be one line, without control characters".into()),
            _ => Ok(text.into()),
        })
    }

    /// Text that compiles as `syntax`.
    pub fn source(&self, syntax: Syntax) -> Option<String> {
        let text = self.text()?;
        let checked = if text.is_empty() { Err("give it a value".into()) } else { self.check(syntax, &text) };
        checked.map(|()| text).map_err(|hint| self.reject("is not valid", hint)).ok()
    }

    /// For a source that is read in some other way than by [`Self::source`].
    pub fn check(&self, syntax: Syntax, source: &str) -> Result<(), String> {
        (self.reader.check)(syntax, source)
    }

    pub fn secret(&self) -> Option<String> {
        self.clone().hidden().line().inspect(|secret| self.note_secret(secret))
    }

    pub fn name(&self) -> Option<String> {
        self.parse(|text| check_name(text).map(|()| text.into()))
    }

    pub fn path(&self) -> Option<PathBuf> {
        self.line().map(|path| self.folder().join(path))
    }

    pub fn boolean(&self) -> Option<bool> {
        self.choice(&[("true", true), ("false", false)])
    }

    /// One of a few words, in any letter case.
    pub fn choice<T: Clone>(&self, choices: &[(&str, T)]) -> Option<T> {
        let words: Vec<&str> = choices.iter().map(|(word, _)| *word).collect();
        #[cfg(test)]
        self.reader.accepted.borrow_mut().insert(self.pattern.clone(), words.join(" | "));
        self.parse(|text| {
            let chosen = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text));
            chosen.map(|(_, meaning)| meaning.clone()).ok_or_else(|| {
                hints::did_you_mean(text, &words).unwrap_or_else(|| format!("the choices are {}", words.join(", ")))
            })
        })
    }

    pub fn word(&self, words: &[&'static str]) -> Option<&'static str> {
        self.choice(&words.iter().map(|word| (*word, *word)).collect::<Vec<_>>())
    }

    /// The name of one of the tables `[section.NAME]`, as it is spelt there.
    pub fn reference<'n>(&self, section: &str, names: &[&'n str]) -> Option<&'n str> {
        let text = self.text()?;
        let found = names.iter().find(|name| name.eq_ignore_ascii_case(&text));
        if found.is_none() {
            let guess = hints::for_maximo_class(&text).map(String::from).or_else(|| hints::did_you_mean(&text, names));
            let hint = guess.unwrap_or_else(|| match names {
                [] => format!("add a table [{section}.NAME]"),
                _ => format!("they are {}", names.join(", ")),
            });
            self.reject(format_args!("names none of the {section}"), hint);
        }
        found.copied()
    }

    pub fn number<T: FromStr + PartialOrd + Display>(&self, range: RangeInclusive<T>) -> Option<T> {
        self.parse(|text| {
            let number = text.replace('_', "").parse().ok().filter(|number| range.contains(number));
            number.ok_or_else(|| format!("write a whole number from {} to {}", range.start(), range.end()))
        })
    }

    pub fn duration(&self, range: RangeInclusive<Duration>) -> Option<Duration> {
        self.parse(|text| within(parse_duration(text)?, range, format_duration))
    }

    pub fn size(&self, range: RangeInclusive<u64>) -> Option<u64> {
        self.parse(|text| within(parse_size(text)?, range, format_size))
    }

    /// The items of a list, or of a comma-separated string, which is how a variable can hold a list.
    pub fn items(&self) -> Option<Vec<Self>> {
        match &self.node?.content {
            Content::List(items) => Some(items.iter().map(|item| Self { node: Some(item), ..self.clone() }).collect()),
            Content::Text(_) => {
                let text = self.text()?;
                let items =
                    text.split(',').map(|item| item.trim_matches(|c: char| c.is_whitespace() || "\"'".contains(c)));
                let items = items.filter(|item| !item.is_empty());
                Some(items.map(|item| Self { item: Some(item.into()), ..self.clone() }).collect())
            }
            Content::Table(_) => {
                self.reject("must be a list", "write it in square brackets, with commas between the items");
                None
            }
        }
    }

    /// Reads every item, even after a wrong one.
    pub fn list<T>(&self, read: impl FnMut(&Self) -> Option<T>) -> Option<Vec<T>> {
        self.items()?.iter().map(read).collect::<Vec<_>>().into_iter().collect()
    }

    pub fn non_empty_list<T>(&self, read: impl FnMut(&Self) -> Option<T>) -> Option<Vec<T>> {
        let items = self.list(read)?;
        if items.is_empty() {
            self.reject("is empty", "give it at least one item");
            return None;
        }
        Some(items)
    }
}

fn within<T: PartialOrd + Copy>(value: T, range: RangeInclusive<T>, show: fn(T) -> String) -> Result<T, String> {
    if range.contains(&value) {
        Ok(value)
    } else {
        Err(format!("it must be from {} to {}", show(*range.start()), show(*range.end())))
    }
}

/// These need no escaping in a URL, a metric's label, a header or a Kafka id.
pub fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-')
}

pub(super) fn check_name(name: &str) -> Result<(), String> {
    if name.len() <= 64 && name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.chars().all(is_name_character)
    {
        Ok(())
    } else {
        Err("a name is up to 64 ASCII letters, digits, `.`, `_` and `-`, and starts with a letter or a digit".into())
    }
}
