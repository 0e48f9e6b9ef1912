//! Which columns are a parent's and which its children's, and the JSON object that its rows make.

use base64::{Engine as _, prelude::BASE64_STANDARD};

use crate::{config::Grouping, expr::Scalar};

/// The most rows in one message.
pub const GROUP_ROWS: usize = 10_000;
/// Each child repeats its columns' names, so the JSON may be far larger than the rows.
const JSON_LIMIT: usize = 64 << 20;

pub struct Layout {
    group_by: Vec<usize>,
    parent: Vec<Field>,
    /// Each with its label.
    children: Vec<(String, Vec<Field>)>,
}

struct Field {
    column: usize,
    /// Its name as JSON.
    label: String,
}

/// Where the column of that name is, in any letter case.
pub fn column(names: &[String], name: &str) -> Result<usize, String> {
    let wanted = name.to_lowercase();
    let missing = || format!("there is no column {name}; the columns are {}", names.join(", "));
    names.iter().position(|own| own.to_lowercase() == wanted).ok_or_else(missing)
}

/// A child's column may start with the child's name and `_`, to tell it from the parent's.
pub fn field_name<'a>(child: &str, column: &'a str) -> &'a str {
    let own = column.split_at_checked(child.len()).filter(|(start, _)| start.eq_ignore_ascii_case(child));
    own.and_then(|(_, rest)| rest.strip_prefix('_')).filter(|name| !name.is_empty()).unwrap_or(column)
}

fn label(name: &str) -> String {
    serde_json::Value::from(name).to_string()
}

fn is_empty(cell: &Scalar) -> bool {
    matches!(cell, Scalar::Null) || matches!(cell, Scalar::Text(text) if text.is_empty())
}

impl Layout {
    /// Leaves out the columns in `omitted`, and those without a name.
    pub fn new(names: &[String], grouping: &Grouping, omitted: &[usize]) -> Result<Self, String> {
        let mut seen = std::collections::HashSet::new();
        if let Some(name) = names.iter().find(|name| !name.is_empty() && !seen.insert(name.to_lowercase())) {
            return Err(format!("two columns are named {name}; rename one"));
        }
        let find = |wanted: &[String]| wanted.iter().map(|name| column(names, name)).collect::<Result<Vec<_>, _>>();
        let (group_by, mut children, mut taken) = (find(&grouping.group_by)?, Vec::new(), omitted.to_vec());
        for (child, columns) in &grouping.rows {
            let columns = find(columns)?;
            let field = |column: &usize| Field { column: *column, label: label(field_name(child, &names[*column])) };
            children.push((label(child), Vec::from_iter(columns.iter().map(field))));
            taken.extend(columns);
        }
        let free = (0..names.len()).filter(|column| !names[*column].is_empty() && !taken.contains(column));
        let mut parent = Vec::from_iter(free.map(|column| Field { column, label: label(&names[column]) }));
        if children.is_empty() && !group_by.is_empty() {
            let others = parent.extract_if(.., |field| !group_by.contains(&field.column));
            children.push((label("rows"), others.collect()));
        }
        let own = parent.iter().map(|field| &field.label).chain(children.iter().map(|(label, _)| label));
        let of_children = children.iter().map(|(_, fields)| Vec::from_iter(fields.iter().map(|field| &field.label)));
        for labels in of_children.chain([own.collect()]) {
            seen.clear();
            if let Some(label) = labels.into_iter().find(|label| !seen.insert(label.to_lowercase())) {
                return Err(format!("a message would have two fields named {label}; rename a column, or the child"));
            }
        }
        Ok(Self { group_by, parent, children })
    }

    pub fn is_grouped(&self) -> bool {
        !self.group_by.is_empty()
    }

    /// Whether any column of `group_by` has a value.
    pub fn has_group(&self, row: &[Scalar]) -> bool {
        self.group_by.iter().any(|column| row.get(*column).is_some_and(|cell| !is_empty(cell)))
    }

    pub fn group_of<'a>(&self, row: &'a [Scalar]) -> impl Iterator<Item = Option<&'a Scalar>> {
        self.group_by.iter().map(|column| row.get(*column))
    }

    pub fn is_one_group(&self, row: &[Scalar], other: &[Scalar]) -> bool {
        self.is_grouped() && self.group_of(row).eq(self.group_of(other))
    }

    /// `rows` are a group, each with a cell for every column. An error has the index of the row at fault.
    pub fn json(&self, action: Option<&str>, rows: &[&[Scalar]]) -> Result<Vec<u8>, (usize, String)> {
        for (index, row) in rows.iter().enumerate().skip(1) {
            if let Some(Field { label, .. }) = self.parent.iter().find(|it| row[it.column] != rows[0][it.column]) {
                let remedy = "make them the same, or list the column under its child in `rows`";
                return Err((index, format!("its {label} is not that of its parent's first row; {remedy}")));
            }
        }
        let mut json = vec![b'{'];
        json.extend(action.map(|action| format!("\"_action\":{},", label(action))).unwrap_or_default().bytes());
        write_fields(&mut json, &self.parent, rows[0]);
        for (label, fields) in &self.children {
            json.extend(label.bytes().chain(*b":["));
            for row in rows.iter().filter(|row| !fields.iter().all(|field| is_empty(&row[field.column]))) {
                json.push(b'{');
                write_fields(&mut json, fields, row);
                close(&mut json, b"},");
                if json.len() > JSON_LIMIT {
                    return Err((0, "its rows come to over 64 MiB of JSON; send them in smaller groups".into()));
                }
            }
            close(&mut json, b"],");
        }
        close(&mut json, b"}");
        Ok(json)
    }
}

/// In place of the comma after the last member.
fn close(json: &mut Vec<u8>, ending: &[u8]) {
    json.pop_if(|last| *last == b',');
    json.extend_from_slice(ending);
}

fn write_fields(json: &mut Vec<u8>, fields: &[Field], row: &[Scalar]) {
    for Field { column, label } in fields {
        json.extend_from_slice(label.as_bytes());
        json.push(b':');
        // Writing to memory does not fail.
        let _ = match &row[*column] {
            Scalar::Null => serde_json::to_writer(&mut *json, &()),
            Scalar::Bool(truth) => serde_json::to_writer(&mut *json, truth),
            Scalar::Integer(number) => serde_json::to_writer(&mut *json, number),
            Scalar::Text(text) | Scalar::Binary { text, .. } => serde_json::to_writer(&mut *json, text),
            Scalar::Bytes(bytes) => serde_json::to_writer(&mut *json, &BASE64_STANDARD.encode(bytes)),
            Scalar::Decimal(text) | Scalar::List { json: text, .. } => {
                json.extend_from_slice(text.as_bytes());
                Ok(())
            }
        };
        json.push(b',');
    }
}
