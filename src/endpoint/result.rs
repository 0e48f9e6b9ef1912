//! What an end point made of a try.

use std::time::Duration;

use crate::model::{Blame, Outcome};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TryResult {
    pub outcome: Outcome,
    pub error: Option<String>,
    pub reply: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BatchResult {
    Whole(TryResult),
    /// One for each message, in their order.
    Each(Vec<TryResult>),
}

impl TryResult {
    pub(super) const DELIVERED: Self = Self { outcome: Outcome::Delivered, error: None, reply: None };

    pub fn invalid(reason: String) -> Self {
        Self { outcome: Outcome::Invalid, error: Some(reason), reply: None }
    }

    /// The message's own fault, which never counts against the target.
    pub(super) fn failed(reason: String) -> Self {
        Self { outcome: Outcome::Failed(Blame::Message), error: Some(reason), reply: None }
    }

    /// `broke` if the target may have received it.
    pub(super) fn unavailable(broke: bool, reason: String) -> Self {
        Self { outcome: Outcome::Unavailable { broke, retry_after: None }, error: Some(reason), reply: None }
    }

    pub(super) fn timed_out(timeout: Duration) -> Self {
        Self::unavailable(true, format!("no reply within {timeout:?}"))
    }

    pub(super) fn misrouted() -> Self {
        Self::invalid("it was prepared for an end point of another type".into())
    }
}
