//! Why a notice is sent, and what came of a test.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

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
}
