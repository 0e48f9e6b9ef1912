//! The keys that say how columns make a message, which files and tables share.

use super::reader::{Kind, Shape, Table, Value, keys, kinds::*};

/// Each kind of child, with its columns.
pub type Children = Vec<(String, Vec<String>)>;

#[derive(Clone, Debug, Default)]
pub struct Grouping {
    /// Empty if each row is a message.
    pub group_by: Vec<String>,
    pub rows: Children,
}

keys! {
    pub struct GroupingKeys {
        /// Adjacent rows with the same values in these columns are one message.
        group_by: Option<Vec<String>> = names(),
        /// Each kind of child, with its columns. All other columns are the parent's.
        rows: Option<Children> = children(),
    }
}

impl GroupingKeys<'_> {
    /// `columns` are known to be the parent's.
    pub fn grouping(&self, table: &Table, columns: &[String]) -> Grouping {
        let (group_by, rows) =
            (self.group_by.value.clone().unwrap_or_default(), self.rows.value.clone().unwrap_or_default());
        check_distinct(table, &group_by, &rows);
        check_distinct(table, columns, &rows);
        Grouping { group_by, rows }
    }
}

pub fn names() -> Kind<Option<Vec<String>>> {
    non_empty_list(line())
}

pub fn children() -> Kind<Option<Children>> {
    Kind::new(Shape::Text.list().named(), |value| {
        let child = |(name, columns): (&str, Value)| Some((name.to_owned(), columns.non_empty_list(Value::line)?));
        value.is_set().then(|| Vec::from_iter(value.entries().into_iter().map(child)))?.into_iter().collect()
    })
}

pub fn separator() -> Kind<Option<u8>> {
    let read = |value: &Value| match value.verbatim()?.as_bytes() {
        [separator] if *separator == b'\t' || separator.is_ascii_punctuation() && *separator != b'"' => {
            Some(*separator)
        }
        word if word.eq_ignore_ascii_case(b"tab") || word == br"\t" => Some(b'\t'),
        _ => {
            value.reject("is not valid", "write one punctuation mark other than a quote, or \"tab\"");
            None
        }
    };
    text(read).like(&[",", ";", "|", "tab"])
}

pub fn check_distinct(table: &Table, parents: &[String], children: &Children) {
    let mut seen = std::collections::HashSet::new();
    let mut all = parents.iter().chain(children.iter().flat_map(|(_, columns)| columns));
    if let Some(name) = all.find(|name| !seen.insert(name.to_lowercase())) {
        table.reject(
            format_args!("names the column {name} twice"),
            "a column is the parent's or one child's; put the child's name and `_` before a name that both have",
        );
    }
}
