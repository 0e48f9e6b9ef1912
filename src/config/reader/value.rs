//! One value being read. Each reading gives `None` if the key is absent, or if it is wrong and that has been noted.

use std::{
    fmt::Display,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    context::{Context, Reading, Syntax},
    document::{Content, Node, Place, Problem},
    expand::Expansion,
    files::FileSet,
    hints,
    snippet::is_harmless,
    stand_ins,
};

#[derive(Clone)]
pub struct Value<'a> {
    context: &'a Context<'a>,
    pub(super) node: Option<&'a Node>,
    /// `["queues", "cqin", "topic"]`
    keys: Vec<&'a str>,
    /// Stands in for the node's text: a default, or an expanded item of a list that was written as one string.
    item: Option<String>,
    hidden: bool,
}

impl<'a> Value<'a> {
    pub(super) fn root(context: &'a Context<'a>) -> Self {
        Self { context, node: Some(&context.document.root), keys: Vec::new(), item: None, hidden: false }
    }

    pub(super) fn child(&self, key: &'a str, node: Option<&'a Node>) -> Self {
        Self { node, keys: [&self.keys[..], &[key]].concat(), item: None, ..*self }
    }

    /// As if `text` had been written for the key.
    pub(super) fn written_as(&self, text: &str) -> Self {
        Self { node: None, item: Some(text.into()), ..self.clone() }
    }

    /// `queues.cqin.topic`
    pub(super) fn dotted(&self) -> String {
        self.keys.join(".")
    }

    /// Keeps the value, and all within it, out of errors.
    pub fn hidden(self) -> Self {
        Self { hidden: true, ..self }
    }

    /// Keeps `secret` out of logs and replies for as long as the service runs.
    pub fn note_secret(&self, secret: &str) {
        self.context.notes.borrow_mut().secrets.add(secret);
    }

    pub fn is_set(&self) -> bool {
        self.node.is_some()
    }

    fn place(&self) -> Place {
        self.node.map(|node| node.place).unwrap_or_default()
    }

    /// Whether a later file than `other`'s set this value.
    pub fn overrides(&self, other: &Self) -> bool {
        self.layer() > other.layer()
    }

    fn layer(&self) -> usize {
        self.context.document.files[self.place().file].layer
    }

    /// The file and line of another value that an earlier file gave this key.
    pub fn replaces(&self) -> Option<String> {
        let (document, own) = (&self.context.document, self.node?);
        let earlier = document.layers[..self.layer()].iter().rev().find_map(|layer| layer.find(&self.keys))?;
        let is_same = matches!((&earlier.content, &own.content), (Content::Text(a), Content::Text(b)) if a == b);
        (!is_same).then(|| document.locate(earlier.key))
    }

    /// The folder of the file that set this value, or of the first file.
    pub fn folder(&self) -> &Path {
        &self.context.document.files[self.place().file].folder
    }

    /// A path that this value gives, made absolute.
    pub fn resolve(&self, path: &str) -> PathBuf {
        let path = self.folder().join(path);
        self.record(|reading| reading.on_node.extend(path.as_os_str().as_encoded_bytes()));
        path
    }

    fn record(&self, change: impl FnOnce(&mut Reading)) {
        if self.is_set() {
            change(self.context.notes.borrow_mut().readings.entry(self.place()).or_default());
        }
    }

    /// `fault` continues a sentence that starts with the key. Neither text may repeat the value.
    pub fn reject(&self, fault: impl Display, hint: impl Into<String>) {
        self.context.notes.borrow_mut().problems.push(self.problem(self.place(), fault, hint.into()));
    }

    pub fn reject_key(&self, fault: impl Display, hint: impl Into<String>) {
        self.context.notes.borrow_mut().problems.push(self.problem(self.key_place(), fault, hint.into()));
    }

    /// For what is accepted, but unlikely to do what was meant.
    pub fn warn(&self, fault: impl Display, hint: impl Into<String>) {
        self.context.notes.borrow_mut().warnings.push(self.problem(self.key_place(), fault, hint.into()));
    }

    fn key_place(&self) -> Place {
        self.node.map(|node| node.key).unwrap_or_default()
    }

    fn problem(&self, place: Place, fault: impl Display, hint: String) -> Problem {
        let subject = if self.keys.is_empty() { "the configuration".into() } else { format!("`{}`", self.dotted()) };
        Problem { place, title: format!("{subject} {fault}"), hint }
    }

    /// Expanded, without spaces around it, and possibly empty.
    pub fn text(&self) -> Option<String> {
        self.expanded(str::trim)
    }

    /// Expanded, with any spaces that it has around it.
    pub fn verbatim(&self) -> Option<String> {
        self.expanded(|text| text)
    }

    /// False for a number, a boolean or a date that is written without quotes.
    pub fn is_string(&self) -> bool {
        let Place { file, start, .. } = self.place();
        self.context.document.files[file].text[start..].starts_with(['"', '\''])
    }

    fn expanded(&self, trim: fn(&str) -> &str) -> Option<String> {
        if self.item.is_some() {
            return self.item.clone();
        }
        let Content::Text(written) = &self.node?.content else {
            self.reject("must be a single value", "write it without brackets or braces");
            return None;
        };
        let mut expansion = Expansion::new(self.context.environment, self.context.disk, self.folder());
        expansion.stand_in = self.context.disk.may_lack_secrets.then(|| self.stand_in()).flatten();
        let expanded = expansion.expand(written, 0).map_err(|(fault, hint)| self.reject(fault, hint)).ok();

        expansion.from_files.iter().for_each(|secret| self.note_secret(secret));
        if self.hidden {
            expansion.from_secret_variables.iter().for_each(|secret| self.note_secret(secret));
        } else {
            let is_public = expansion.from_files.is_empty() && expansion.from_secret_variables.is_empty();
            let label = expanded.clone().filter(|text| is_public && text != written && is_harmless(text));
            self.context.notes.borrow_mut().shown.insert(self.place(), label);
        }
        let text = trim(&expanded?).to_owned();
        self.record(|reading| reading.text.clone_from(&text));
        Some(text)
    }

    fn stand_in(&self) -> Option<&'static str> {
        let (key, table) = self.keys.split_last()?;
        let kind = self.context.document.layers.iter().rev().find_map(|layer| layer.find(&[table, &["type"]].concat()));
        let kind = kind
            .and_then(|node| if let Content::Text(text) = &node.content { Some(text.to_lowercase()) } else { None });
        stand_ins::for_key(key, kind.as_deref())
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
        let mistake = |hint: String| match self.node.map(|node| &node.content) {
            // As it is written, and so without what its variables give.
            Some(Content::Text(written)) if syntax == Syntax::Template => {
                if !hints::looks_secret(written) {
                    self.context.notes.borrow_mut().shown.insert(self.place(), None);
                }
                self.reject("is not valid", hints::with_its_line(hint, written));
            }
            _ => self.reject("is not valid", hint),
        };
        checked.map(|()| text).map_err(mistake).ok()
    }

    /// For a source that is read in some other way than by [`Self::source`].
    pub fn check(&self, syntax: Syntax, source: &str) -> Result<(), String> {
        (self.context.check)(syntax, source)
    }

    pub fn secret(&self) -> Option<String> {
        self.clone().hidden().line().inspect(|secret| self.note_secret(secret))
    }

    pub fn name(&self) -> Option<String> {
        self.parse(|text| hints::check_name(text).map(|()| text.into()))
    }

    pub fn path(&self) -> Option<PathBuf> {
        self.line().map(|path| self.resolve(&path))
    }

    /// The text of the file that this value names, which compiles as `syntax`.
    pub fn source_in_file(&self, syntax: Syntax) -> Option<String> {
        let text = self.context.disk.text(FileSet::Configuration, &self.path()?);
        let text = text.map_err(|cause| self.reject_unreadable(&cause)).ok()?.trim().to_owned();
        self.record(|reading| reading.file.clone_from(&text));
        let checked = if text.is_empty() { Err("it is empty".into()) } else { self.check(syntax, &text) };
        let checked = checked.map_err(|hint| hints::with_its_line(hint, &text));
        checked.map(|()| text).map_err(|hint| self.reject("names a file with a mistake in it", hint)).ok()
    }

    /// The path and the content of the certificate or key that this value names.
    pub fn secret_file(&self) -> Option<(PathBuf, Arc<[u8]>)> {
        let path = self.path()?;
        let bytes = self.context.disk.bytes(FileSet::Secrets, &path);
        if bytes.is_err() && self.context.disk.may_lack_secrets {
            return None;
        }
        let bytes = bytes.map_err(|cause| self.reject_unreadable(&cause)).ok()?;
        self.record(|reading| reading.on_node.extend(openssl::sha::sha256(&bytes)));
        Some((path, bytes))
    }

    fn reject_unreadable(&self, cause: &str) {
        let start = format!("a relative path starts at {}", self.folder().display());
        self.reject(format_args!("cannot be read: {cause}"), start);
    }

    /// One of a few words, in any letter case.
    pub fn choice<T: Clone>(&self, choices: &[(&str, T)]) -> Option<T> {
        let words: Vec<&str> = choices.iter().map(|(word, _)| *word).collect();
        self.parse(|text| {
            let chosen = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text));
            chosen.map(|(_, meaning)| meaning.clone()).ok_or_else(|| {
                hints::did_you_mean(text, &words).unwrap_or_else(|| format!("the choices are {}", words.join(", ")))
            })
        })
    }

    /// The name of one of the tables `[section.NAME]`, as it is spelt there.
    pub fn reference<'n>(&self, section: &str, names: &[&'n str]) -> Option<&'n str> {
        let text = self.text()?;
        let found = names.iter().find(|name| name.eq_ignore_ascii_case(&text));
        if found.is_none() {
            let guess = hints::for_maximo_class(&text).map(String::from).or_else(|| hints::did_you_mean(&text, names));
            let hint = guess.unwrap_or_else(|| match names {
                [] if section == "rules" => "add a table [[rules]] with that `name`".into(),
                [] => format!("add a table [{section}.NAME]"),
                _ => format!("they are {}", names.join(", ")),
            });
            self.reject(format_args!("names none of the {section}"), hint);
        }
        found.copied()
    }

    /// The items of a list, or of a comma-separated string, which is how a variable can hold a list.
    pub fn items(&self) -> Option<Vec<Self>> {
        match self.node.map(|node| &node.content) {
            Some(Content::List(items)) => {
                Some(items.iter().map(|item| Self { node: Some(item), ..self.clone() }).collect())
            }
            Some(Content::Text(_)) | None => {
                let text = self.text()?;
                let items =
                    text.split(',').map(|item| item.trim_matches(|c: char| c.is_whitespace() || "\"'".contains(c)));
                let items = items.filter(|item| !item.is_empty());
                Some(items.map(|item| Self { item: Some(item.into()), ..self.clone() }).collect())
            }
            Some(Content::Table(_)) => {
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
