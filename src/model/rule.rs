//! What rules do to a message, and what is known of each rule.

use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{ErrorCause, Timestamp};

/// What a rule takes an error to mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum RuleOutcome {
    Retry,
    Hold,
    /// The target is at fault, and the message uses no try.
    Unavailable,
    Delivered,
    Delete,
}

/// What a rule changes in how the engine treats one failed try.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ruling {
    pub outcome: Option<RuleOutcome>,
    pub retry_backoff: Option<Vec<Duration>>,
    /// `Some(None)` is unlimited.
    pub max_try_count: Option<Option<u32>>,
    /// The payload has been corrected, which earns the message one more try.
    pub is_corrected: bool,
}

/// The rule that matched a try's error.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct RuleMatch {
    pub name: String,
    /// Null if the rule left the outcome as it was.
    pub outcome: Option<RuleOutcome>,
    /// The revision that its `changes` made.
    pub revision: Option<u32>,
    /// Why its `changes` could not be made.
    pub fault: Option<String>,
}

impl RuleMatch {
    /// Such as `rule old-site corrected it, as revision 1`.
    pub fn told(&self) -> String {
        let effects = [
            self.revision.map(|revision| format!("corrected it, as revision {revision}")),
            self.fault.as_ref().map(|fault| format!("could not correct it ({fault})")),
            self.outcome.map(|outcome| outcome.told().into()),
        ];
        let effects = effects.into_iter().flatten().reduce(|all, next| format!("{all} and {next}"));
        format!("{} {}", rule_actor(&self.name), effects.as_deref().unwrap_or("matched"))
    }
}

impl RuleOutcome {
    fn told(self) -> &'static str {
        match self {
            Self::Retry => "took the error for one that passes",
            Self::Hold => "put it on hold",
            Self::Unavailable => "took the error for an outage",
            Self::Delivered => "counted it as delivered",
            Self::Delete => "deleted it",
        }
    }
}

/// A rule's name where an operator's would stand.
pub fn rule_actor(rule: &str) -> String {
    format!("rule {rule}")
}

/// What is made of a message's latest error before a checkpoint stores it.
#[derive(Clone, Debug, Default)]
pub struct Diagnosis {
    pub cause: ErrorCause,
    pub rule: Option<String>,
    pub assignee: Option<String>,
    pub correction: Option<CorrectedValue>,
}

/// The next revision of a message, as its rule made it.
#[derive(Clone, Debug)]
pub struct CorrectedValue {
    pub value: Bytes,
    /// The payload, if the value is an envelope.
    pub unwrapped: Option<Bytes>,
    /// How many bytes longer the value is than the one that failed.
    pub growth: i64,
    /// The changes, in words.
    pub note: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RuleStatus {
    pub name: String,
    pub built_in: bool,
    /// The text that it looks for in an error.
    pub error: Option<String>,
    pub outcome: Option<RuleOutcome>,
    /// Its `changes`, each in words.
    pub changes: Vec<String>,
    pub assign: Option<String>,
    pub advice: Option<String>,
    /// How many tries it has matched, on all nodes, since it first had this name.
    pub matches: u64,
    pub last_matched_at: Option<Timestamp>,
    /// The open messages whose present error it matched.
    pub open: u64,
}
