//! Carries out one action on a selection, a chunk to a transaction.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use tokio::sync::OwnedSemaphorePermit;

use super::{
    Error, Result, Session,
    bulk_request::{BulkAction, BulkChunk, BulkRequest, BulkResult},
    correcting::{Corrected, compile},
    selection::{Entry, Plan, Selection},
};
use crate::{
    auth::Permission::Operate,
    correction::Correction,
    model::{Action, ActionId, ParkedId, QueueName, Timestamp, roughly},
    store::{Acted, Audit, Chosen, Effect, Refusal, SELECTION_LIFE, SELECTIONS_KEPT},
};

/// A bulk action under way. Dropping it stops it, and leaves the remaining messages as they are.
pub struct Bulk {
    session: Session,
    selection: String,
    plan: Plan,
    /// In the order in which they are taken.
    chunks: VecDeque<usize>,
    correction: Option<Arc<Correction>>,
    retry: bool,
    at: Option<Timestamp>,
    assignee: Option<String>,
    audit: Audit,
    /// Each queue has its own entry in the audit trail.
    entries: HashMap<QueueName, Audit>,
    so_far: BulkResult,
    _turn: OwnedSemaphorePermit,
}

fn no_such_selection() -> Error {
    Error::Conflict(format!(
        "that selection is unknown or has expired, so nothing more was changed; preview again. A preview lasts {}, and \
         each caller's latest {SELECTIONS_KEPT} are kept",
        roughly(SELECTION_LIFE)
    ))
}

fn confirmed_before(action: Option<ActionId>) -> Error {
    action.map_or_else(no_such_selection, |id| {
        Error::Conflict(format!("that selection was already confirmed, as action {id}; preview again for what is left"))
    })
}

fn parse<'a, T: serde::Deserialize<'a>>(json: &'a str) -> Result<T> {
    serde_json::from_str(json).map_err(|_| no_such_selection())
}

impl Bulk {
    fn total(&self) -> u64 {
        self.plan.count + self.plan.changed
    }

    /// The first has the preview, if there is one.
    pub fn progress(&mut self, ids: Vec<ParkedId>) -> BulkChunk {
        let preview = self.so_far.preview.take();
        BulkChunk { so_far: BulkResult { preview, ..self.so_far.clone() }, total: self.total(), ids }
    }

    /// `None` once it is complete or has been stopped.
    pub async fn step(&mut self) -> Result<Option<BulkChunk>> {
        let (Some(&chunk), Some(action)) = (self.chunks.front(), self.so_far.action_id) else { return Ok(None) };
        let acted = self.perform(action, chunk).await.map_err(|error| {
            Error::Unavailable(format!("stopped after {} of {} messages: {error}", self.so_far.count, self.total()))
        })?;
        let Some(Acted { done, refused }) = acted else {
            self.chunks.clear();
            self.so_far.stopped = true;
            return Ok(Some(self.progress(Vec::new())));
        };
        self.chunks.pop_front();
        let being_sent = refused.iter().filter(|(_, refusal)| *refusal == Refusal::Claimed).count() as u64;
        self.so_far.count += done.len() as u64;
        self.so_far.skipped += refused.len() as u64;
        self.so_far.left.being_sent += being_sent;
        self.so_far.left.changed += refused.len() as u64 - being_sent;
        Ok(Some(self.progress(done)))
    }

    async fn perform(&mut self, action: ActionId, chunk: usize) -> Result<Option<Acted>> {
        let store = &self.session.parts.store;
        let (queue, entries) = store.selected(&self.selection, chunk).await?.ok_or_else(no_such_selection)?;
        let entries: Vec<Entry> = parse(&entries)?;
        let chosen = |entry: &Entry| Chosen { stamp: Some(entry.stamp), ..entry.id.into() };
        let mut chosen = Vec::from_iter(entries.iter().map(chosen));
        let effect = match (self.plan.action, self.at, self.plan.undoes) {
            (BulkAction::Retry, Some(at), _) => Effect::RetryAt(at),
            (BulkAction::Retry, None, _) => Effect::Status(Action::Retry),
            (BulkAction::Hold, ..) => Effect::Status(Action::Hold),
            (BulkAction::Delete, ..) => Effect::Status(Action::Delete),
            (BulkAction::Reopen, ..) => Effect::Status(Action::Reopen),
            (BulkAction::Note, ..) => Effect::Note,
            (BulkAction::Assign, ..) => Effect::Assign(self.assignee.clone()),
            (BulkAction::Undo, _, undoes) => {
                undoes.map(|(id, kind)| Effect::Undo(id, kind)).ok_or_else(no_such_selection)?
            }
            (BulkAction::Edit, at, _) => {
                let work = entries.iter().map(|entry| Ok((entry.id, entry.correction(self.correction.as_ref())?)));
                let work = work.collect::<Result<_>>()?;
                let (mut answers, mut revisions) = (self.session.correct(&queue, work, 0).await?, HashMap::new());
                for one in &mut chosen {
                    if let Some((revision, Corrected::Changed(new, _))) = answers.remove(&one.id) {
                        one.revision = Some(revision);
                        revisions.insert(one.id, new);
                    }
                }
                Effect::Revise { revisions, retry: self.retry, at }
            }
        };
        let alone = chosen.first().map(|one| one.id).filter(|_| self.plan.count == 1);
        let audit = self.entries.entry(queue.clone()).or_insert_with(|| self.audit.part_of(action, &queue, alone));
        Ok(store.perform(&effect, &chosen, &self.plan.only, audit).await?)
    }
}

impl Drop for Bulk {
    fn drop(&mut self) {
        let Some(id) = self.so_far.action_id.filter(|_| !self.chunks.is_empty()) else { return };
        let store = self.session.parts.store.clone();
        // The database may be why it stopped, and the record must not say "running" once that is back.
        let stop = async move {
            while store.stop_action(id).await.is_err() {
                tokio::time::sleep(std::time::Duration::from_secs(1)).await;
            }
        };
        tokio::runtime::Handle::try_current().map(|runtime| runtime.spawn(stop)).ok();
    }
}

impl Session {
    async fn stored_plan(&self, id: &str, request: &BulkRequest) -> Result<Plan> {
        let stored = self.parts.store.selection(id).await?.ok_or_else(no_such_selection)?;
        if stored.actor != self.caller.name() {
            self.caller.may_as(None)?;
        }
        let plan: Plan = parse(&stored.plan)?;
        for queue in &plan.queues {
            self.caller.may_on(Operate, queue)?;
            self.size_limit(queue)?;
        }
        if plan.action != request.action || request.digest().is_some_and(|digest| Some(digest) != plan.digest) {
            let advice = "send it with the action, filter, limit and changes of its preview, or preview this one";
            return Err(Error::Invalid(format!("that selection was made for another request; {advice}")));
        }
        stored.confirmed_by.map_or(Ok(plan), |action| Err(confirmed_before(Some(action))))
    }

    /// Chooses the messages, unless the request has a selection, and changes none until the first step.
    pub async fn begin_bulk(&self, request: BulkRequest) -> Result<Bulk> {
        self.caller.may(Operate)?;
        request.check()?;
        let actor = self.actor(request.note.clone())?;
        let turn = self.ops.bulk_actions.take().await?;
        let (selection, plan, preview) = match &request.selection {
            Some(id) => (Some(id.clone()), self.stored_plan(id, &request).await?, None),
            None => self.select(&request).await.map(|Selection { id, plan, preview }| (id, plan, Some(preview)))?,
        };
        let mut first = Vec::new();
        if let Some(id) = selection.as_ref().filter(|_| actor.note.is_some() && self.may_type_masked_values()) {
            first = self.parts.store.selected(id, 0).await?.map_or(Ok(first), |(_, entries)| parse(&entries))?;
        }
        let actor = self.actor_on(&Vec::from_iter(first.iter().map(|entry: &Entry| entry.id)), actor.note).await?;
        let assignee = request.assignee.map(|name| self.assignee(&name)).filter(|name| !name.is_empty());
        let detail = match plan.action {
            BulkAction::Assign => format!(", to {}", assignee.as_deref().unwrap_or("nobody")),
            BulkAction::Edit if request.retry => "; then retry".into(),
            _ => String::new(),
        };
        let audit = Audit::new(&actor, plan.action.as_str(), None, format!("{}{detail}", plan.target)).due(request.at);
        let mut so_far = BulkResult { skipped: plan.changed, preview, ..BulkResult::default() };
        so_far.left.changed = plan.changed;
        if let Some(selection) = &selection {
            let (queues, counts) =
                (Vec::from_iter(plan.queues.iter().cloned()), (plan.count + plan.changed, plan.changed));
            let begun = self.parts.store.begin_action(selection, &audit, &queues, counts).await?;
            so_far.action_id = Some(begun.map_err(confirmed_before)?);
        }
        // These let the messages behind go, so those must have had their turn first.
        let is_newest_first = matches!(plan.action, BulkAction::Delete | BulkAction::Edit);
        let bulk = Bulk {
            session: self.clone(),
            selection: selection.unwrap_or_default(),
            chunks: if is_newest_first { (0..plan.chunks).rev().collect() } else { (0..plan.chunks).collect() },
            correction: (!plan.changes.is_empty()).then(|| compile(&plan.changes)).transpose()?,
            plan,
            retry: request.retry,
            at: request.at,
            assignee,
            audit,
            entries: HashMap::new(),
            so_far,
            _turn: turn,
        };
        let assignee = (request.action == BulkAction::Assign).then_some(bulk.assignee.as_deref());
        let note = bulk.so_far.action_id.filter(|_| actor.note.is_some());
        if let Some(group) = bulk
            .plan
            .group
            .as_deref()
            .filter(|_| (assignee.is_some() || note.is_some()) && self.caller.systems().is_none())
        {
            for queue in &bulk.plan.queues {
                self.parts.store.mark_group((queue, group), assignee, note).await?;
            }
        }
        Ok(bulk)
    }

    pub async fn bulk(&self, request: BulkRequest) -> Result<BulkResult> {
        if request.dry_run {
            self.caller.may(Operate)?;
            request.check()?;
            let _turn = self.ops.previews.take().await?;
            return Ok(self.select(&request).await?.into());
        }
        let mut bulk = self.begin_bulk(request).await?;
        let preview = bulk.so_far.preview.take();
        while bulk.step().await?.is_some() {}
        Ok(BulkResult { preview, ..bulk.so_far.clone() })
    }
}
