//! The cause of a message's error: the error's words, with the parts that vary from message to message masked.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// What stands around each variable part of a cause's name, and nowhere else in it.
pub const VARIABLE_MARKS: [char; 2] = ['‹', '›'];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ErrorCause {
    /// The id of the error group.
    pub group: String,
    /// Such as `HTTP 422 · Site ‹siteid› is not valid`.
    pub name: String,
    pub values: Vec<ErrorValue>,
}

impl ErrorCause {
    /// A secret that a reply spells with escapes comes to light only once the words are taken out of it.
    pub fn redact(&mut self, redact: impl Fn(String) -> String) {
        for text in self.values.iter_mut().map(|it| &mut it.value).chain([&mut self.name]) {
            *text = redact(std::mem::take(text));
        }
    }
}

/// What one error has in a variable part. It is stored as JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ErrorValue {
    /// Equal for the same part of the errors of a group. For a payload's value, the field's path without positions.
    pub part: String,
    pub value: String,
    /// Where the payload has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
}

/// A place in a payload, as a correction names it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum FieldSelector {
    Json(String),
    Xml(String),
}

impl FieldSelector {
    pub fn of(path: &str) -> Self {
        if path.starts_with('$') { Self::Json(path.into()) } else { Self::Xml(path.into()) }
    }

    pub fn path(&self) -> &str {
        let (Self::Json(path) | Self::Xml(path)) = self;
        path
    }
}

/// The names along a path, such as `lines` and `site` for `$.lines[2].site`.
pub fn names_in_path(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    let parts = path.split(['$', '.', '/', '[', ']', '@', '\'', '"', '*', ':']);
    parts.filter(|part| !part.bytes().all(|byte| byte.is_ascii_digit()))
}

/// A value of the payload that the error names.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ErrorField {
    pub field: FieldSelector,
    /// As the payload had it at the try that failed.
    pub value: String,
}

impl ErrorValue {
    /// Those of a stored list that are the payload's.
    pub fn fields(stored: &str) -> Vec<ErrorField> {
        let field = |Self { path, value, .. }| Some(ErrorField { field: FieldSelector::of(&path?), value });
        serde_json::from_str::<Vec<Self>>(stored).unwrap_or_default().into_iter().filter_map(field).collect()
    }
}

/// A part of a group's errors that varies.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ErrorVariable {
    /// The field's own name, as the group's `name` shows it. Null if the payloads do not have the values.
    pub name: Option<String>,
    /// Where the payloads have the values. It stands for every item of a list.
    pub field: Option<FieldSelector>,
    /// Up to ten, the most common first.
    pub values: Vec<ValueCount>,
    /// How many different values there are.
    pub distinct: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ValueCount {
    pub value: String,
    /// How many messages' errors name it.
    pub count: u64,
}
