//! Why a notice is sent, which messages it is about, and what came of a test.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::ParkedId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occasion {
    Opened,
    Reminder,
    Cleared,
    Test,
}

impl Occasion {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Opened => "opened",
            Self::Reminder => "reminder",
            Self::Cleared => "cleared",
            Self::Test => "test",
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct TestedRecipient {
    /// The NAME of its `[alerts.NAME]`.
    pub recipient: String,
    /// Null if its server accepted the notice.
    pub error: Option<String>,
    /// Why it may not be shown all the same.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub doubt: Option<String>,
}

/// The parked messages that a recipient wants to hear of. One must be in each list that is not empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Interest {
    pub assignees: Vec<String>,
    pub systems: Vec<String>,
    pub rules: Vec<String>,
}

/// Those of an alert's messages that a recipient wants to hear of. It is stored as JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share {
    pub count: i64,
    /// The oldest of them.
    pub example: ParkedId,
    pub error: Option<String>,
    /// The names and values of a filter that finds them.
    pub filter: Vec<(String, String)>,
}
