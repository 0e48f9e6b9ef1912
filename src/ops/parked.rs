//! Finding, reading, editing and acting on parked messages, one at a time.

use std::collections::HashMap;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    Error, Page, Paging, Result, Session,
    bulk_request::{check_retry_time, either},
    correcting::load,
    masking::unmaskable,
};
use crate::{
    auth::Permission::{self, Operate, Read, View},
    correction::MaskedValues,
    model::{
        Action, Content, ExportedMessage, Filter, Followers, Outcomes, ParkedDetail, ParkedId, ParkedMessage,
        QueueName, Record, Status, Timestamp,
    },
    store::{Audit, Chosen, Effect, NewRevision, REVISION_LIMIT, Refusal, Search},
};

pub const OUTCOMES_LIMIT: usize = 5000;
/// A page of an export ends with the message that crosses this.
const EXPORT_BYTES: u64 = 4 << 20;
const FOLLOWERS_SHOWN: usize = 10;
const TEXT_LIMIT: usize = 1024;

pub struct Payload {
    pub revision: u32,
    /// `None` for a tombstone.
    pub value: Option<Bytes>,
}

/// What goes with an action on one message.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ActionRequest {
    /// Why, for the audit trail.
    pub note: Option<String>,
    /// The one that the caller saw. If the message is at another, the answer is 412.
    pub revision: Option<u32>,
    /// For a retry: then, and not now.
    pub at: Option<Timestamp>,
}

fn not_found(id: ParkedId) -> Error {
    Error::NotFound(format!("there is no parked message {id}; a resolved one is removed after keep_resolved"))
}

fn no_longer_configured(queue: &str) -> Error {
    Error::Conflict(format!(
        "{queue} is no longer configured, so nothing would deliver its messages; put [queues.{queue}] or \
         [sources.{queue}] back first"
    ))
}

/// For a message whose status is not `hold`.
pub fn not_editable(id: ParkedId, status: Status) -> Error {
    let first = match status {
        Status::Retry | Status::Waiting => Some("hold"),
        Status::Deleted => Some("reopen"),
        Status::Hold | Status::Delivered => None,
    };
    let remedy = first.map(|action| format!("; {action} it first")).unwrap_or_default();
    let explanation =
        format!("message {id} has the status {}, and only a message on hold can be edited{remedy}", status.as_str());
    Error::advising(explanation, first.map(|action| format!("siding parked {action} {id}")))
}

fn wrong_status(id: ParkedId, status: Status, action: Action) -> Error {
    let (remedy, command) = match (status, action) {
        (Status::Waiting, Action::Retry) => ("; it goes by itself once its lane is free and its end point is up", None),
        (Status::Deleted, Action::Retry | Action::Hold) => {
            ("; reopen it first", Some(format!("siding parked reopen {id}")))
        }
        _ => ("", None),
    };
    let (status, applies, action) = (status.as_str(), either(action.applies_to()), action.as_str());
    Error::advising(format!("message {id} has the status {status}, and {action} needs {applies}{remedy}"), command)
}

fn refused(id: ParkedId, refusal: Refusal) -> Error {
    match refusal {
        Refusal::NotFound => not_found(id),
        Refusal::Status(status) => Error::Conflict(format!("message {id} now has the status {}", status.as_str())),
        Refusal::Claimed => {
            Error::Conflict(format!("message {id} is being sent right now; look again when that try has ended"))
        }
        Refusal::Changed(revision) => Error::Stale(format!(
            "message {id} has been edited, and is now at revision {revision}; nothing was done, so look at it again first"
        )),
        Refusal::TooManyRevisions => Error::Conflict(format!(
            "message {id} has been edited {REVISION_LIMIT} times, which is the limit; send a corrected copy and delete this one"
        )),
    }
}

fn stale(id: ParkedId, revision: u32) -> Error {
    Error::Stale(format!(
        "message {id} is at revision {revision}, which is not the one this edit started from; read it again and redo the edit"
    ))
}

impl Session {
    pub(super) async fn search(
        &self,
        queues: Vec<QueueName>,
        statuses: Vec<Status>,
        mut filter: Filter,
    ) -> Result<Search> {
        // An unset variable in a script must not turn a search into "everything".
        if filter.text.as_ref().is_some_and(|text| text.is_empty() || text.len() > TEXT_LIMIT || text.contains('\0')) {
            return Err(Error::Invalid(format!("text must have from 1 to {TEXT_LIMIT} bytes, none of them NUL")));
        }
        filter.assignee = filter.assignee.map(|name| self.assignee(&name));
        let systems = self.caller.systems().map(Vec::from);
        self.searched_as_shown(Search { queues, statuses, filter, systems, searched: None }).await
    }

    /// The one named, or all that the caller may see. A queue that has left the configuration can still be read.
    pub(super) async fn readable_queues(&self, named: Option<&str>) -> Result<Vec<QueueName>> {
        self.caller.may(View)?;
        let mut known = self.parts.store.known_queues().await?;
        known.retain(|queue| self.caller.sees(queue));
        let Some(name) = named else { return Ok(known) };
        self.caller.may_on(View, name)?;
        known.retain(|queue| &**queue == name);
        if known.is_empty() { Err(self.no_such_queue(name)) } else { Ok(known) }
    }

    pub(super) async fn readable(&self, filter: Filter) -> Result<Search> {
        let queues = self.readable_queues(filter.queue.as_deref()).await?;
        let open = || Status::ALL.into_iter().filter(|status| status.is_open()).collect();
        self.search(queues, filter.status.as_ref().map_or_else(open, |named| named.as_slice().to_vec()), filter).await
    }

    pub async fn parked(&self, filter: Filter, paging: &Paging) -> Result<Page<ParkedMessage>> {
        let Page { items, next } = self.listed(filter, paging).await?;
        Ok(Page { items: self.shown(items).await?, next })
    }

    /// With nothing hidden yet.
    async fn listed(&self, filter: Filter, paging: &Paging) -> Result<Page<ParkedMessage>> {
        let search = self.readable(filter).await?;
        let (after, limit) = (ParkedId(paging.after()?.unwrap_or(0)), paging.limit()?);
        let _turn = self.ops.searches.take().await?;
        Ok(Page::of(self.parts.store.parked(&search, after, limit + 1).await?, limit, |message| message.id))
    }

    pub async fn export(&self, filter: Filter, paging: &Paging) -> Result<Page<ExportedMessage>> {
        self.caller.may(Read)?;
        let listed = self.listed(filter.clone(), paging).await?;
        let all: Vec<_> = listed.items.iter().map(|message| message.id).collect();
        let (unwrapped, mut bytes) = (self.parts.store.unwrapped_sizes(&all).await?, 0);
        let has_room = |message: &&ParkedMessage| {
            let size = message.size.max(unwrapped.get(&message.id).copied().unwrap_or(0));
            bytes += size;
            bytes - size < EXPORT_BYTES
        };
        let ids: Vec<_> = listed.items.iter().take_while(has_room).map(|message| message.id).collect();
        let next = if ids.len() < listed.items.len() { ids.last().map(ParkedId::to_string) } else { listed.next };
        let _turn = self.ops.searches.take().await?;
        let exported = self.parts.store.exported(&ids).await?.into_iter();
        let (messages, contents): (Vec<_>, Vec<_>) = exported.map(|it| (it.message, it.content)).unzip();
        self.audit_export(&filter, messages.iter().map(|message| message.queue.clone()).collect()).await?;
        let masked = self.inspect(messages, |_, inspected| inspected.content()).await?;
        let shown = |((message, masked), whole): ((ParkedMessage, Option<Content>), Content)| {
            let content =
                if self.masks_of(&message.queue).is_some() { masked.ok_or(unmaskable(message.id))? } else { whole };
            Ok(ExportedMessage { message, content })
        };
        Ok(Page { items: masked.into_iter().zip(contents).map(shown).collect::<Result<_>>()?, next })
    }

    pub(super) async fn message(&self, permission: Permission, id: ParkedId) -> Result<ParkedMessage> {
        self.caller.may(permission)?;
        let message = self.parts.store.parked_message(id).await?.ok_or_else(|| not_found(id))?;
        self.caller.may_on(permission, &message.queue)?;
        self.caller.may_as(message.system.as_deref())?;
        Ok(message)
    }

    /// The `max_message_size` of a queue or a source that is still configured.
    pub(super) fn size_limit(&self, name: &str) -> Result<u64> {
        let settings = &self.parts.settings;
        let of_source = settings.source(name).map(|source| source.max_message_size);
        settings.queue(name).map(|queue| queue.max_message_size).or(of_source).ok_or_else(|| no_longer_configured(name))
    }

    /// A message that the caller may change, with the most bytes that it may have.
    async fn workable(&self, id: ParkedId) -> Result<(ParkedMessage, u64)> {
        let message = self.message(Operate, id).await?;
        self.size_limit(&message.queue).map(|limit| (message, limit))
    }

    pub async fn detail(&self, id: ParkedId) -> Result<ParkedDetail> {
        self.message(View, id).await?;
        let detail = self.parts.store.parked_detail(id).await?.ok_or_else(|| not_found(id))?;
        let advice = detail.message.rule.as_deref().and_then(|rule| self.parts.settings.advice(rule));
        self.shown_detail(ParkedDetail { advice, ..detail }).await
    }

    pub async fn followers(&self, id: ParkedId) -> Result<Followers> {
        self.message(View, id).await?;
        let _turn = self.ops.searches.take().await?;
        let mut followers = self.parts.store.followers(id, FOLLOWERS_SHOWN).await?;
        followers.first.retain(|message| self.caller.sees_system(message.system.as_deref()));
        Ok(Followers { first: self.shown(followers.first).await?, ..followers })
    }

    /// Out of any envelope. The present revision unless one is named.
    pub async fn payload(&self, id: ParkedId, revision: Option<u32>) -> Result<Payload> {
        let message @ ParkedMessage { revision: latest, .. } = self.message(Read, id).await?;
        let (revision, queue) = (revision.unwrap_or(latest), &message.queue);
        let missing = || Error::NotFound(format!("message {id} has no revision {revision}; its latest is {latest}"));
        let (value, unwrapped) = self.parts.store.revision(id, revision).await?.ok_or_else(missing)?;
        self.audit_payload(&message).await?;
        if let Some(masks) = self.masks_of(queue).cloned() {
            let record = Record { headers: self.parts.store.headers(id).await?, ..Record::of(value) };
            let record = load(&*self.codec_of(queue)?, record).await?;
            return Ok(Payload { revision, value: super::compute(move || masks.over(&record).shown_payload()).await? });
        }
        // The format may have been corrected since it was parked, and an edit goes by the present one.
        let Some(processor) = self.parts.settings.queue(queue).map(|queue| self.parts.processor(queue).clone()) else {
            return Ok(Payload { revision, value: unwrapped.or(value) });
        };
        let record = match processor.codec().try_load(Record::of(value.clone())) {
            Ok(record) => record,
            // What was decoded once can be shown while the registry is away.
            Err(_) if unwrapped.is_some() => return Ok(Payload { revision, value: unwrapped }),
            Err(record) => processor.codec().load(record).await?,
        };
        let value = super::compute(move || record.decode().payload.unwrap_or(unwrapped.or(value))).await?;
        Ok(Payload { revision, value })
    }

    /// The most bytes that an edit of this message may have, so that a face can refuse more before reading them.
    pub async fn edit_limit(&self, id: ParkedId) -> Result<u64> {
        Ok(self.workable(id).await?.1)
    }

    /// The payload that operators will see, if it is not the value, and the value that `edit` makes of `current`.
    async fn wrap(&self, queue: &str, current: Record, mut edit: Bytes) -> Result<(Option<Bytes>, Bytes)> {
        let (codec, mut hidden) = (self.codec_of(queue)?, MaskedValues::default());
        let refused = |misfit| Error::Invalid(format!("the edit was not saved, since {misfit}"));
        // For those who see the values too, since they may have been handed a copy with marks.
        if let Some(masks) = self.parts.masks(queue).cloned() {
            let (record, caller) = (load(&*codec, current.clone()).await?, self.caller.clone());
            let restore = move || {
                let masked = masks.over(&record);
                if masked.is_hidden_whole() {
                    caller.may_unmask("its payload is masked whole")?;
                }
                Ok::<_, Error>((masked.restore(edit, false).map_err(refused)?, masked.values()))
            };
            (edit, hidden) = super::compute(restore).await??;
            super::send::check_limit(queue, self.size_limit(queue)?, "the payload", edit.len())?;
        }
        let revised = codec.revise(current, edit).await?.map_err(|misfit| refused(hidden.hide(misfit)))?;
        super::compute(move || (revised.unwrapped(), revised.into_record().value.unwrap_or_default())).await
    }

    /// With `based_on`, the edit is refused unless the present revision is one of those.
    pub async fn edit(
        &self,
        id: ParkedId,
        value: Bytes,
        based_on: Option<&[u32]>,
        note: Option<String>,
    ) -> Result<ParkedMessage> {
        let (message, limit) = self.workable(id).await?;
        super::send::check_limit(&message.queue, limit, "the payload", value.len())?;
        if based_on.is_some_and(|revisions| !revisions.contains(&message.revision)) {
            return Err(stale(id, message.revision));
        }
        let (current, _) = self.parts.store.revision(id, message.revision).await?.ok_or_else(|| not_found(id))?;
        let current = Record { headers: self.parts.store.headers(id).await?, ..Record::of(current) };
        let (unwrapped, value) = self.wrap(&message.queue, current, value).await?;
        let revisions = HashMap::from([(id, NewRevision { value, unwrapped })]);
        let chosen = Chosen { revision: based_on.map(|_| message.revision), ..id.into() };
        let mut audit = Audit::of_message(&self.actor_on(&[id], note).await?, "edit", &message.queue, id);
        let effect = Effect::Revise { revisions, retry: false, at: None };
        let acted = self.parts.store.perform(&effect, &[chosen], &[Status::Hold], &mut audit).await?;
        match acted.unwrap_or_default().refused.pop().map(|(_, refusal)| refusal) {
            None => self.shown_one(self.message(Operate, id).await?).await,
            Some(Refusal::Changed(revision)) => Err(stale(id, revision)),
            Some(Refusal::Status(status)) => Err(not_editable(id, status)),
            Some(refusal) => Err(refused(id, refusal)),
        }
    }

    /// Answers with the message as the action left it; its owner may have moved it on since.
    pub async fn act(&self, action: Action, id: ParkedId, request: ActionRequest) -> Result<ParkedMessage> {
        let ((message, _), actor) = (self.workable(id).await?, self.actor_on(&[id], request.note).await?);
        let effect = match (action, request.at) {
            (_, None) => Effect::Status(action),
            (Action::Retry, Some(at)) => check_retry_time(at).map(|()| Effect::RetryAt(at))?,
            _ => return Err(Error::Invalid(format!("at does not go with the action {}", action.as_str()))),
        };
        let chosen = Chosen { revision: request.revision, ..id.into() };
        let mut audit = Audit::of_message(&actor, action.as_str(), &message.queue, id).due(request.at);
        let acted = self.parts.store.perform(&effect, &[chosen], &Status::ALL, &mut audit).await?;
        match acted.unwrap_or_default().refused.pop().map(|(_, refusal)| refusal) {
            None => {
                self.shown_one(ParkedMessage {
                    status: action.result(),
                    tries: if action == Action::Retry { 0 } else { message.tries },
                    updated_at: Timestamp::now(),
                    retry_at: request.at,
                    action_id: audit.action_id(),
                    note: actor.note.or(message.note.clone()),
                    ..message
                })
                .await
            }
            Some(Refusal::Status(status)) => Err(wrong_status(id, status, action)),
            Some(refusal) => Err(refused(id, refusal)),
        }
    }

    pub async fn outcomes(&self, ids: &[ParkedId]) -> Result<Outcomes> {
        self.caller.may(View)?;
        if ids.len() > OUTCOMES_LIMIT {
            return Err(Error::Invalid(format!("ask about at most {OUTCOMES_LIMIT} ids at a time")));
        }
        let _turn = self.ops.searches.take().await?;
        Ok(self
            .parts
            .store
            .outcomes(ids, |queue, system| self.caller.sees(queue) && self.caller.sees_system(system))
            .await?)
    }
}
