//! What a bulk action is asked to do, and what it answers.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Error, Result, correcting::Difference};
use crate::model::{
    Action, ActionId, Change, Filter, ParkedId, ParkedMessage, SheetReport, Status, Timestamp, is_unsafe,
};

pub const NAMED_LIMIT: usize = 1000;
const ASSIGNEE_LIMIT: usize = 200;
/// Clocks differ a little, and a person takes a moment to confirm.
const LATENESS: Duration = Duration::from_secs(60);
const FURTHEST_RETRY: Duration = Duration::from_secs(366 * 86_400);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = Action)]
pub enum BulkAction {
    #[default]
    Retry,
    Hold,
    Delete,
    Reopen,
    Edit,
    Undo,
    Note,
    Assign,
}

impl BulkAction {
    pub fn of_status(self) -> Option<Action> {
        match self {
            Self::Retry => Some(Action::Retry),
            Self::Hold => Some(Action::Hold),
            Self::Delete => Some(Action::Delete),
            Self::Reopen => Some(Action::Reopen),
            Self::Edit | Self::Undo | Self::Note | Self::Assign => None,
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Retry => "retry",
            Self::Hold => "hold",
            Self::Delete => "delete",
            Self::Reopen => "reopen",
            Self::Edit => "edit",
            Self::Undo => "undo",
            Self::Note => "note",
            Self::Assign => "assign",
        }
    }

    pub(super) fn applies_to(self) -> &'static [Status] {
        let others = if self == Self::Edit { &Status::OPEN[..] } else { &Status::ALL };
        self.of_status().map_or(others, Action::applies_to)
    }
}

/// A message by its id. With a revision, it is left alone if it is at another.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NamedMessage {
    pub id: ParkedId,
    pub revision: Option<u32>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct BulkRequest {
    pub action: BulkAction,
    /// It must have a condition. Without `status`, it takes the open messages that the action applies to, or for `reopen`
    /// the deleted ones; `delete` then leaves `waiting`.
    #[serde(default)]
    pub filter: Filter,
    /// In place of `filter`.
    #[serde(default)]
    #[schema(max_items = 1000)]
    pub messages: Vec<NamedMessage>,
    /// For `undo`, in place of `filter`: the edit, hold or deletion to take back.
    pub action_id: Option<ActionId>,
    /// Only the oldest this many. For `edit`, of those that would change.
    #[schema(minimum = 1)]
    pub limit: Option<u64>,
    /// For `edit`: also the open messages that wait behind the chosen ones in their lanes.
    #[serde(default)]
    pub behind: bool,
    /// For `edit`.
    #[serde(default)]
    pub changes: Vec<Change>,
    /// For `edit`: retry those that it changes.
    #[serde(default)]
    pub retry: bool,
    /// For a retry: then, and not now.
    pub at: Option<Timestamp>,
    /// For `assign`. `me` is the caller, and an empty text nobody.
    pub assignee: Option<String>,
    /// Preview, and change nothing.
    #[serde(default)]
    pub dry_run: bool,
    /// From a preview of the same request: act on just those messages, where they have not changed since. `retry`, `at`,
    /// `assignee` and `note` may differ from the preview's, and the other fields but `action` may be left out.
    pub selection: Option<String>,
    /// Why; for `note`, the note itself.
    pub note: Option<String>,
}

pub(super) fn either(statuses: &[Status]) -> String {
    statuses.iter().map(|status| status.as_str()).collect::<Vec<_>>().join(" or ")
}

/// A time that an operator gives for a retry.
pub(super) fn check_retry_time(at: Timestamp) -> Result<()> {
    let now = Timestamp::now();
    if at < now - LATENESS {
        Err(Error::Invalid("the time for the retry has passed; name a later one, or none to retry now".into()))
    } else if at > now + FURTHEST_RETRY {
        Err(Error::Invalid("the time for the retry is more than a year away".into()))
    } else {
        Ok(())
    }
}

impl BulkRequest {
    /// A field that the action would ignore is refused, since the caller expects something of it.
    pub(super) fn check(&self) -> Result<()> {
        use BulkAction::{Assign, Edit, Note, Retry, Undo};
        let (action, has_filter) = (self.action, self.filter != Filter::default());
        let misplaced = [
            ("changes", !self.changes.is_empty() && action != Edit),
            ("retry", self.retry && action != Edit),
            ("behind", self.behind && action != Edit),
            ("at", self.at.is_some() && action != Retry && action != Edit),
            ("assignee", self.assignee.is_some() && action != Assign),
            ("action_id", self.action_id.is_some() && action != Undo),
            ("filter", has_filter && action == Undo),
            ("messages", !self.messages.is_empty() && action == Undo),
        ];
        if let Some((field, _)) = misplaced.into_iter().find(|(_, is_misplaced)| *is_misplaced) {
            return Err(Error::Invalid(format!("{field} does not go with the action {}", action.as_str())));
        }
        let is_odd = |name: &String| name.chars().count() > ASSIGNEE_LIMIT || name.chars().any(is_unsafe);
        let (chooses, acts) = (self.selection.is_none(), !self.dry_run);
        let fault = if self.limit == Some(0) {
            "limit must be at least 1; leave it out to take every match".into()
        } else if self.dry_run && !chooses {
            "a selection is already a preview; leave out dry_run to act on it".into()
        } else if has_filter && !self.messages.is_empty() {
            "give a filter or messages, not both".into()
        } else if self.messages.len() > NAMED_LIMIT {
            format!("name at most {NAMED_LIMIT} messages, or give a filter")
        } else if chooses && action == Undo && self.action_id.is_none() {
            "undo needs the action_id of an edit, a hold or a deletion".into()
        } else if chooses && action != Undo && !has_filter && self.messages.is_empty() {
            "the filter is empty; name a queue, a status or another condition".into()
        } else if chooses && action == Edit && self.changes.is_empty() {
            "edit needs changes, each of which sets a value or replaces a text".into()
        } else if action == Edit && self.at.is_some() && !self.retry {
            "at is the time of a retry, so an edit needs retry with it".into()
        } else if acts && action == Note && self.note.as_ref().is_none_or(|note| note.trim().is_empty()) {
            "the action note needs a note".into()
        } else if acts && action == Assign && self.assignee.is_none() {
            "assign needs an assignee; an empty one is nobody".into()
        } else if self.assignee.as_ref().is_some_and(is_odd) {
            format!("an assignee is one line of at most {ASSIGNEE_LIMIT} characters")
        } else {
            return self.at.map_or(Ok(()), check_retry_time);
        };
        Err(Error::Invalid(fault))
    }

    /// Of all that decides which messages are chosen, and what becomes of their payloads. `None` if none of it is given.
    pub(super) fn digest(&self) -> Option<String> {
        let text = |it: &Self| {
            serde_json::to_string(&(&it.filter, &it.messages, it.action_id, it.limit, it.behind, &it.changes)).ok()
        };
        text(self).filter(|own| Some(own) != text(&Self::default()).as_ref()).map(|own| crate::auth::digest(&own))
    }

    /// Those that the filter takes for this action.
    pub(super) fn statuses(&self) -> Result<Vec<Status>> {
        let mut statuses = self.action.applies_to().to_vec();
        match (&self.filter.status, self.action) {
            (Some(named), _) => statuses.retain(|status| named.as_slice().contains(status)),
            (None, BulkAction::Reopen) => {}
            (None, BulkAction::Delete) => statuses.retain(|status| *status != Status::Waiting),
            (None, _) => statuses.retain(|status| status.is_open()),
        }
        if statuses.is_empty() {
            let applies = either(self.action.applies_to());
            return Err(Error::Invalid(format!("{} applies only to the status {applies}", self.action.as_str())));
        }
        Ok(statuses)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct BulkResult {
    /// The messages acted on; for a dry run, those that would be.
    pub count: u64,
    /// Those that were chosen, and then left alone.
    pub skipped: u64,
    /// Why they were.
    #[serde(default)]
    pub left: Left,
    /// Null for a dry run, and if no message was chosen.
    pub action_id: Option<ActionId>,
    /// Someone stopped the action before its end.
    #[serde(default)]
    pub stopped: bool,
    /// For a dry run that found messages. It can be confirmed once, within an hour.
    pub selection: Option<String>,
    /// Present if this request chose the messages.
    pub preview: Option<Preview>,
    /// Present in the preview of an import.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sheet: Option<SheetReport>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Left {
    /// Edited, acted on, delivered, purged or failed for another cause since they were chosen.
    pub changed: u64,
    pub being_sent: u64,
}

/// What was chosen.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Preview {
    /// `count`, by status.
    pub statuses: BTreeMap<Status, u64>,
    /// How many of `count` were chosen only because they wait behind others.
    pub behind: u64,
    /// Not in `count`: those that an edit would leave as they are, or for which an action cannot be undone.
    pub unchanged: u64,
    /// Not in `count`: those that an edit cannot read, or whose new value does not fit.
    pub unreadable: u64,
    /// The first five of `count`.
    pub sample: Vec<Sampled>,
    /// The first five of `unreadable`.
    pub problems: Vec<Unreadable>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Sampled {
    pub message: ParkedMessage,
    /// For an edit: up to five.
    pub differences: Vec<Difference>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Unreadable {
    pub id: ParkedId,
    pub problem: String,
}

/// Progress after one chunk. The action is complete when `count` and `skipped` add up to `total`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct BulkChunk {
    #[serde(flatten)]
    pub so_far: BulkResult,
    pub total: u64,
    /// The messages that this chunk acted on.
    pub ids: Vec<ParkedId>,
}
