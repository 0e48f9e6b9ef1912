//! The body of an action that needs nothing but its reason.

use serde::Deserialize;
use utoipa::ToSchema;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Note {
    /// Why, for the audit trail.
    pub note: Option<String>,
}
