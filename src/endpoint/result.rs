//! What an end point made of a try.

use std::time::Duration;

use crate::model::{Blame, Outcome, REPLY_LIMIT};

/// How much of an error is kept. The reply beside it keeps more.
pub(super) const ERROR_LIMIT: usize = 500;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TryResult {
    pub outcome: Outcome,
    pub error: Option<String>,
    pub reply: Option<String>,
    /// Of an HTTP reply.
    pub status: Option<u16>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BatchResult {
    Whole(TryResult),
    /// One for each message, in their order.
    Each(Vec<TryResult>),
}

impl TryResult {
    pub(super) const DELIVERED: Self = Self { outcome: Outcome::Delivered, error: None, reply: None, status: None };
    pub const SKIPPED: Self = Self { outcome: Outcome::Skipped, error: None, reply: None, status: None };

    pub fn invalid(reason: String) -> Self {
        Self { outcome: Outcome::Invalid, ..Self::failed(reason) }
    }

    /// As much as is kept of it. Why a message is invalid is Siding's own text, and has its own limit.
    pub fn cut(mut self) -> Self {
        let error = self.error.as_mut().filter(|_| self.outcome != Outcome::Invalid);
        for (text, limit) in [(error, ERROR_LIMIT), (self.reply.as_mut(), REPLY_LIMIT)] {
            if let Some(text) = text.filter(|text| text.len() > limit) {
                *text = text[..text.floor_char_boundary(limit)].into();
            }
        }
        self
    }

    /// The message's own fault, which never counts against the target.
    pub fn failed(reason: String) -> Self {
        Self { outcome: Outcome::Failed(Blame::Message), error: Some(reason), reply: None, status: None }
    }

    /// `broke` if the target may have received it.
    pub(super) fn unavailable(broke: bool, reason: String) -> Self {
        Self { outcome: Outcome::Unavailable { broke, retry_after: None }, ..Self::failed(reason) }
    }

    pub(super) fn timed_out(timeout: Duration) -> Self {
        Self::unavailable(true, format!("no reply within {timeout:?}"))
    }

    pub(super) fn misrouted() -> Self {
        Self::invalid("it was prepared for an end point of another type".into())
    }
}
