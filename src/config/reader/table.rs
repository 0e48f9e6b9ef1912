//! A table being read. A key that none of its declarations asks for is a mistake.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    fmt::Display,
};

use super::{
    document::{Content, Node},
    hints,
    value::Value,
};

pub struct Table<'a> {
    value: Value<'a>,
    asked: RefCell<Vec<&'static str>>,
    missing: RefCell<Vec<(&'static str, String)>>,
    abandoned: Cell<bool>,
}

impl<'a> Table<'a> {
    pub(super) fn get(&self, key: &'static str) -> Value<'a> {
        self.asked.borrow_mut().push(key);
        self.value.child(key, self.value.children().iter().find(|child| child.name == key))
    }

    /// `example` is a value as it would be written, for the hint.
    pub(super) fn note_missing(&self, key: &'static str, example: &str) {
        self.missing.borrow_mut().push((key, format!("add a line such as {key} = {example}")));
    }

    /// For a mistake that belongs to no one key.
    pub fn reject(&self, fault: impl Display, hint: impl Into<String>) {
        self.value.reject_key(fault, hint);
    }

    /// Leaves the remaining keys unjudged, when a mistake makes it unknown which ones belong here.
    pub fn abandon(&self) {
        self.abandoned.set(true);
    }

    /// Abandons a table whose `type` is missing or wrong.
    pub fn of_type<T>(&self, chosen: Option<T>) -> Option<T> {
        if chosen.is_none() {
            self.abandon();
        }
        chosen
    }

    fn finish(self) {
        let mut missing = self.missing.take();
        let mut known = self.asked.take();
        known.sort_unstable();
        known.dedup();
        let unknown = |child: &&Node| !self.abandoned.get() && !known.contains(&child.name.as_str());
        for child in self.value.children().iter().filter(unknown) {
            let intended = hints::intended_key(&child.name, &known);
            // A misspelt key is one mistake, not two.
            missing.retain(|(key, _)| Some(*key) != intended && (*key, intended) != ("endpoint", Some("processor")));
            let class = if let Content::Text(text) = &child.content { hints::for_maximo_class(text) } else { None };
            let hint = match (intended, class) {
                (Some(key), Some(advice)) => format!("did you mean `{key}`? And {advice}"),
                (Some(key), None) => format!("did you mean `{key}`?"),
                (None, _) => format!("the keys here are {}", known.join(", ")),
            };
            self.value.child(&child.name, Some(child)).reject_key("is not a known key", hint);
        }
        if self.value.is_table() {
            for (key, hint) in missing {
                self.value.reject_key(format_args!("has no `{key}`"), hint);
            }
        }
    }
}

impl<'a> Value<'a> {
    pub fn is_table(&self) -> bool {
        matches!(self.node, Some(Node { content: Content::Table(_), .. }))
    }

    pub fn is_list(&self) -> bool {
        matches!(self.node, Some(Node { content: Content::List(_), .. }))
    }

    fn children(&self) -> &'a [Node] {
        self.node.map_or(&[], Node::children)
    }

    fn expect_table(&self) {
        if self.is_set() && !self.is_table() {
            self.reject(
                "must be a table",
                format!("write it as [{}], with its keys on the lines below", self.dotted()),
            );
        }
    }

    /// Reads a table of fixed keys, an absent one as empty. Any key that `read` does not ask for is a mistake.
    pub fn table<T>(&self, read: impl FnOnce(&Table<'a>) -> T) -> T {
        self.expect_table();
        let (asked, missing, abandoned) = Default::default();
        let table = Table { value: self.clone(), asked, missing, abandoned };
        let result = read(&table);
        table.finish();
        result
    }

    /// The entries of a table whose keys the user chooses, in the order of the files.
    pub fn entries(&self) -> Vec<(&'a str, Value<'a>)> {
        self.expect_table();
        self.children().iter().map(|child| (child.name.as_str(), self.child(&child.name, Some(child)))).collect()
    }

    /// Reads each `[section.NAME]`. One that is broken keeps its name, so that references to it are not mistakes too.
    pub fn named<T>(&self, mut read: impl FnMut(&'a str, &Table<'a>) -> Option<T>) -> Named<'a, T> {
        let mut items: Vec<(&str, Option<T>)> = Vec::new();
        for (name, entry) in self.entries() {
            if !entry.is_table() {
                entry
                    .reject_key("is not inside a named table", format!("put it under a line [{}.NAME]", self.dotted()));
                continue;
            }
            if let Err(rule) = hints::check_name(name) {
                entry.reject_key("is not a valid name", rule);
            } else if let Some((other, _)) = items.iter().find(|(other, _)| other.eq_ignore_ascii_case(name)) {
                entry.reject_key(
                    format_args!("differs from `{other}` only in letter case"),
                    "spell them alike, or rename one",
                );
            }
            items.push((name, entry.table(|table| read(name, table))));
        }
        Named(items)
    }
}

/// The tables `[section.NAME]` in the order of the files, with `None` for those that have a mistake.
pub struct Named<'a, T>(pub Vec<(&'a str, Option<T>)>);

impl<'a, T> Named<'a, T> {
    pub fn names(&self) -> Vec<&'a str> {
        self.0.iter().map(|(name, _)| *name).collect()
    }

    pub fn get(&self, name: &str) -> Option<&T> {
        self.0.iter().find(|(known, _)| *known == name)?.1.as_ref()
    }

    pub fn contains(&self, name: &str) -> bool {
        self.0.iter().any(|(known, _)| known.eq_ignore_ascii_case(name))
    }

    /// `None` if any has a mistake.
    pub fn into_list(self) -> Option<Vec<T>> {
        self.0.into_iter().map(|(_, table)| table).collect()
    }

    /// `None` if any has a mistake.
    pub fn into_map<Name: From<&'a str> + Ord>(self) -> Option<BTreeMap<Name, T>> {
        self.0.into_iter().map(|(name, table)| Some((name.into(), table?))).collect()
    }
}
