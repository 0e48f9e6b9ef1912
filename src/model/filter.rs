//! Which parked messages a query or a bulk action is about.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{ActionId, Status, Timestamp};

/// A message must meet every condition that is given. A misspelt one is refused, since ignoring it would widen an action.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    pub queue: Option<String>,
    /// Comma-separated: `retry`, `hold`, `waiting`, `delivered`, `deleted`, `open` or `all`. The default is `open`.
    #[schema(value_type = Option<String>, example = "hold")]
    #[param(value_type = Option<String>, example = "hold")]
    pub status: Option<Statuses>,
    pub partition: Option<i32>,
    /// The whole Kafka key.
    pub key: Option<String>,
    pub system: Option<String>,
    pub interface: Option<String>,
    pub endpoint: Option<String>,
    pub error_group: Option<String>,
    /// Part of the key, the error or the present payload. Letter case, and space around it, are ignored.
    pub text: Option<String>,
    /// Parked at or after this time.
    pub since: Option<Timestamp>,
    /// Parked before this time.
    pub until: Option<Timestamp>,
    /// `me` is the caller.
    pub assignee: Option<String>,
    /// Whose error this rule matched.
    pub rule: Option<String>,
    /// Whether it has a revision besides the original.
    pub edited: Option<bool>,
    /// Taken by this action.
    pub action_id: Option<ActionId>,
}

impl Filter {
    /// Those that are given, by their names in the API.
    pub fn conditions(&self) -> impl Iterator<Item = (String, serde_json::Value)> {
        let fields = serde_json::to_value(self).ok().and_then(|fields| fields.as_object().cloned());
        fields.into_iter().flatten().filter(|(_, value)| !value.is_null())
    }
}

/// As the audit trail shows it: `queue="cqin" partition=2`.
impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let given = self.conditions().map(|(name, value)| format!("{name}={value}"));
        f.write_str(&given.collect::<Vec<_>>().join(" "))
    }
}

/// Never empty, and in the order of [`Status::ALL`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Spelling", into = "String")]
pub struct Statuses(Vec<Status>);

impl Statuses {
    pub fn as_slice(&self) -> &[Status] {
        &self.0
    }
}

impl FromStr for Statuses {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let words: Vec<_> = text.split(',').map(|word| word.trim().to_ascii_lowercase()).collect();
        let names = |word: &str, status: Status| {
            word == status.as_str() || word == "all" || (word == "open" && status.is_open())
        };
        if let Some(unknown) = words.iter().find(|word| !Status::ALL.into_iter().any(|status| names(word, status))) {
            return Err(format!(
                "{unknown:?} is not a status; use retry, hold, waiting, delivered, deleted, open or all"
            ));
        }
        Ok(Self(Status::ALL.into_iter().filter(|status| words.iter().any(|word| names(word, *status))).collect()))
    }
}

impl From<Statuses> for String {
    fn from(statuses: Statuses) -> Self {
        statuses.0.iter().map(|status| status.as_str()).collect::<Vec<_>>().join(",")
    }
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a status such as \"hold\", or a list of them")]
enum Spelling {
    Joined(String),
    List(Vec<String>),
}

impl TryFrom<Spelling> for Statuses {
    type Error = String;
    fn try_from(spelling: Spelling) -> Result<Self, String> {
        match spelling {
            Spelling::Joined(text) => text.parse(),
            Spelling::List(words) => words.join(",").parse(),
        }
    }
}

/// An entry of the audit trail must meet every condition that is given.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AuditFilter {
    /// Only the entries about this queue and its end points.
    pub queue: Option<String>,
    /// Who acted, in any letter case.
    pub actor: Option<String>,
    /// Such as `delete` or `read`, or several with commas between them.
    pub action: Option<String>,
    /// At or after this time.
    pub since: Option<Timestamp>,
    /// Before this time.
    pub until: Option<Timestamp>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statuses_are_read_in_any_order_case_and_spelling() {
        for json in [r#""hold,retry""#, r#"" Retry , HOLD,hold""#, r#"["hold", "retry"]"#] {
            assert_eq!(serde_json::from_str::<Statuses>(json).unwrap().0, [Status::Retry, Status::Hold], "{json}");
        }
        assert_eq!("open,delivered,deleted".parse::<Statuses>().unwrap().0, Status::ALL);
    }

    #[test]
    fn no_status_is_never_taken_for_every_status() {
        for json in [r#""""#, "[]", r#""hold,""#, r#""held""#] {
            assert!(serde_json::from_str::<Statuses>(json).is_err(), "{json}");
        }
    }
}
