//! Chooses the messages of a bulk action, and stores each with the state in which it was seen.
//!
//! They are all chosen before the first is touched. Otherwise a delete would free a lane, the next message would fail in
//! the same way, and it would be deleted too without anyone having counted it.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::{
    Error, Result, Session,
    bulk_request::{BulkAction, BulkRequest, BulkResult, NamedMessage, Preview, Sampled, Unreadable},
    correcting::{Corrected, Difference, compile},
};
use crate::{
    auth::Permission::Operate,
    correction::Correction,
    model::{ActionId, Change, Filter, ParkedId, QueueName, Status, Undoable},
    store::Seen,
};

/// One transaction. Checkpoints pass between chunks.
const CHUNK: usize = 1000;
/// A chunk whose payloads are read or copied ends with the message that crosses this.
const CHUNK_BYTES: u64 = 4 << 20;
const SAMPLE: usize = 5;
/// How much of the changes an audit entry spells out, in bytes.
const TARGET_LIMIT: usize = 2000;

/// What confirming a selection does.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Plan {
    pub action: BulkAction,
    /// Of the request that made it.
    pub digest: Option<String>,
    /// For the audit trail.
    pub target: String,
    pub only: Vec<Status>,
    /// For the entries that have none of their own.
    pub changes: Vec<Change>,
    pub undoes: Option<(ActionId, Undoable)>,
    /// The error group, if it was chosen whole.
    pub group: Option<String>,
    pub queues: BTreeSet<QueueName>,
    pub chunks: usize,
    pub count: u64,
    /// Named messages that were no longer as the caller had seen them.
    pub changed: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    pub id: ParkedId,
    pub stamp: i64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Change>,
}

impl Entry {
    pub fn correction(&self, common: Option<&Arc<Correction>>) -> Result<Arc<Correction>> {
        common.filter(|_| self.changes.is_empty()).map_or_else(|| compile(&self.changes), |common| Ok(common.clone()))
    }
}

/// A message as the caller saw it, with changes of its own.
pub(super) struct Individual {
    pub id: ParkedId,
    pub revision: Option<u32>,
    pub changes: Vec<Change>,
}

pub(super) struct Selection {
    /// `None` if it has no messages.
    pub id: Option<String>,
    pub plan: Plan,
    pub preview: Preview,
}

impl From<Selection> for BulkResult {
    fn from(Selection { id, plan, preview }: Selection) -> Self {
        let mut result = Self { count: plan.count, selection: id, preview: Some(preview), ..Self::default() };
        (result.skipped, result.left.changed) = (plan.changed, plan.changed);
        result
    }
}

struct Chooser<'a> {
    session: &'a Session,
    selection: Selection,
    correction: Option<Arc<Correction>>,
    named: HashMap<ParkedId, Individual>,
}

impl<'a> Chooser<'a> {
    fn new(session: &'a Session, plan: Plan, named: Vec<Individual>) -> Result<Self> {
        let correction = (!plan.changes.is_empty()).then(|| compile(&plan.changes)).transpose()?;
        let named = named.into_iter().map(|one| (one.id, one)).collect();
        Ok(Self { session, selection: Selection { id: None, plan, preview: Preview::default() }, correction, named })
    }

    fn named_ids(&self) -> Vec<ParkedId> {
        Vec::from_iter(BTreeSet::from_iter(self.named.keys().copied()))
    }

    /// The rows of a chunk that the action applies to, in runs of one queue that fit in memory.
    async fn runs(&mut self, ids: &[ParkedId], only: &[Status]) -> Result<Vec<(QueueName, Vec<Seen>)>> {
        let (session, plan) = (self.session, &mut self.selection.plan);
        let has_payloads = matches!(plan.action, BulkAction::Edit | BulkAction::Undo);
        let (mut by_queue, mut fitting) = (BTreeMap::<QueueName, Vec<(u64, Vec<Seen>)>>::new(), 0);
        for row in session.parts.store.seen(ids).await? {
            if self.named.contains_key(&row.id) {
                session.caller.may_as(row.system.as_deref())?;
            } else if !session.caller.sees_system(row.system.as_deref()) {
                continue;
            }
            if !by_queue.contains_key(&row.queue) {
                session.caller.may_on(Operate, &row.queue)?;
                session.size_limit(&row.queue)?;
            }
            let runs = by_queue.entry(row.queue.clone()).or_default();
            let expected = self.named.get(&row.id).map(|one| one.revision);
            if !only.contains(&row.status) || expected.flatten().is_some_and(|revision| revision != row.revision) {
                continue;
            }
            fitting += u64::from(expected.is_some());
            match runs.last_mut().filter(|(bytes, _)| !has_payloads || *bytes < CHUNK_BYTES) {
                Some((bytes, run)) => {
                    *bytes += row.bytes;
                    run.push(row);
                }
                None => runs.push((row.bytes, vec![row])),
            }
        }
        plan.changed += ids.iter().filter(|id| self.named.contains_key(id)).count() as u64 - fitting;
        let runs =
            by_queue.into_iter().flat_map(|(queue, runs)| runs.into_iter().map(move |(_, run)| (queue.clone(), run)));
        let mut runs = Vec::from_iter(runs);
        runs.sort_by_key(|(_, run)| run[0].id);
        Ok(runs)
    }

    /// Those of a run that the action would change, each with its differences if it is to be in the sample.
    async fn examine(
        &mut self,
        queue: &QueueName,
        run: Vec<Seen>,
        room: usize,
    ) -> Result<Vec<(Seen, Entry, Vec<Difference>)>> {
        let entry = |row: &Seen| {
            let changes = self.named.get(&row.id).map(|one| one.changes.clone()).unwrap_or_default();
            Entry { id: row.id, stamp: row.stamp, changes }
        };
        let entries = Vec::from_iter(run.iter().map(entry));
        let (Selection { plan, preview, .. }, mut taken) = (&mut self.selection, Vec::new());
        if plan.action != BulkAction::Edit {
            return Ok(run.into_iter().zip(entries).map(|(row, entry)| (row, entry, Vec::new())).take(room).collect());
        }
        let work = entries.iter().map(|entry| Ok((entry.id, entry.correction(self.correction.as_ref())?)));
        let work = work.collect::<Result<_>>()?;
        let mut answers = self.session.correct(queue, work, SAMPLE.saturating_sub(preview.sample.len())).await?;
        for (row, entry) in run.into_iter().zip(entries) {
            match answers.remove(&row.id).filter(|(revision, _)| *revision == row.revision) {
                _ if taken.len() == room => break,
                Some((_, Corrected::Changed(_, differences))) => taken.push((row, entry, differences)),
                Some((_, Corrected::Unchanged)) | None => preview.unchanged += 1,
                Some((_, Corrected::Unreadable(problem))) => {
                    preview.unreadable += 1;
                    let has_room = preview.problems.len() < SAMPLE;
                    preview.problems.extend(has_room.then_some(Unreadable { id: row.id, problem }));
                }
            }
        }
        Ok(taken)
    }

    /// Adds the first `limit` of `ids`, which are in order, that the action would change. Gives their ids in order.
    async fn take(&mut self, ids: &[ParkedId], only: &[Status], limit: usize) -> Result<Vec<ParkedId>> {
        let (session, mut taken, mut rest) = (self.session, Vec::new(), ids);
        while !rest.is_empty() && taken.len() < limit {
            // No more than could be taken, so that the oldest are, whatever their queues.
            let (chunk, later) = rest.split_at(rest.len().min(CHUNK).min((limit - taken.len()).max(SAMPLE * 4)));
            rest = later;
            for (queue, run) in self.runs(chunk, only).await? {
                let found = self.examine(&queue, run, limit - taken.len()).await?;
                taken.extend(found.iter().map(|(row, ..)| row.id));
                let (Selection { id, plan, preview }, mut entries) = (&mut self.selection, Vec::new());
                for (row, entry, differences) in found {
                    *preview.statuses.entry(row.status).or_default() += 1;
                    if preview.sample.len() < SAMPLE {
                        let message = session.parts.store.parked_summary(row.id).await?;
                        preview.sample.extend(
                            session
                                .shown(Vec::from_iter(message))
                                .await?
                                .pop()
                                .map(|message| Sampled { message, differences }),
                        );
                    }
                    entries.push(entry);
                }
                if entries.is_empty() {
                    continue;
                }
                let id = match id {
                    Some(id) => id,
                    None => id.insert(session.parts.store.new_selection(session.caller.name()).await?),
                };
                session.parts.store.add_to_selection(id, plan.chunks, &queue, json(&entries)).await?;
                (plan.chunks, plan.count) = (plan.chunks + 1, plan.count + entries.len() as u64);
                plan.queues.insert(queue);
            }
        }
        taken.sort_unstable();
        Ok(taken)
    }

    async fn finish(self) -> Result<Selection> {
        if let Some(id) = &self.selection.id {
            self.session.parts.store.finish_selection(id, json(&self.selection.plan)).await?;
        }
        Ok(self.selection)
    }
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

fn listed(ids: &[ParkedId]) -> String {
    match ids {
        [id] => format!("parked message {id}"),
        _ => format!("{} parked messages, by their ids", ids.len()),
    }
}

impl Session {
    /// The oldest matches, in order.
    async fn matching(&self, request: &BulkRequest, limit: usize) -> Result<Vec<ParkedId>> {
        let queues = match request.filter.queue.as_deref() {
            None => {
                let sources = self.parts.settings.sources.iter().map(|source| source.name.clone());
                self.configured_queues().into_iter().chain(sources.filter(|name| self.caller.sees(name))).collect()
            }
            Some(name) => {
                let known = self.readable_queues(Some(name)).await?;
                self.size_limit(name).map(|_| known)?
            }
        };
        let search = self.search(queues, request.statuses()?, request.filter.clone()).await?;
        let _turn = self.ops.searches.take().await?;
        let mut ids = Vec::from_iter(self.parts.store.parked_ids(&search, limit).await?.into_values().flatten());
        ids.sort_unstable();
        Ok(ids)
    }

    /// The request has been checked.
    pub(super) async fn select(&self, request: &BulkRequest) -> Result<Selection> {
        let (action, filter) = (request.action, &request.filter);
        let limit = request.limit.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX);
        let whole =
            Filter { queue: filter.queue.clone(), error_group: filter.error_group.clone(), ..Filter::default() };
        let plan = Plan {
            action,
            digest: request.digest(),
            only: action.applies_to().to_vec(),
            changes: request.changes.clone(),
            group: filter.error_group.clone().filter(|_| *filter == whole && request.limit.is_none()),
            ..Plan::default()
        };
        let individual = |one: &NamedMessage| Individual { id: one.id, revision: one.revision, changes: Vec::new() };
        let mut chooser = Chooser::new(self, plan, request.messages.iter().map(individual).collect())?;
        let mut only = action.applies_to().to_vec();
        let (ids, mut target) = if let Some(id) = request.action_id {
            let record = self.action_for(Operate, id).await?;
            let refusal = || {
                Error::Conflict(format!("action {id} is {:?}; only edit, hold and delete can be undone", record.action))
            };
            let kind = Undoable::of(&record.action).ok_or_else(refusal)?;
            let ids = self.parts.store.undoable(id, kind).await?;
            chooser.selection.plan.undoes = Some((id, kind));
            chooser.selection.preview.unchanged = record.progress.count.saturating_sub(ids.len() as u64);
            (ids, format!("action {id}, the {} of {}", record.action, record.target))
        } else if request.messages.is_empty() {
            only = request.statuses()?;
            // An edit may have to look past many that it would not change.
            let wanted = if action == BulkAction::Edit { usize::MAX } else { limit };
            (self.matching(request, wanted).await?, format!("parked messages with {}", self.described(filter)))
        } else {
            (chooser.named_ids(), listed(&chooser.named_ids()))
        };
        let taken = chooser.take(&ids, &only, limit).await?;
        if request.behind {
            let examined = if request.limit.is_some() { &taken } else { &ids };
            let mut behind = self.parts.store.behind(examined).await?;
            behind.retain(|id| examined.binary_search(id).is_err() && !chooser.named.contains_key(id));
            behind.sort_unstable();
            chooser.selection.preview.behind = chooser.take(&behind, &Status::OPEN, usize::MAX).await?.len() as u64;
            target += ", and those behind them";
        } else {
            chooser.selection.plan.only = only;
        }
        for (change, separator) in request.changes.iter().zip(std::iter::once(": ").chain(std::iter::repeat("; "))) {
            target += &match (change, self.may_type_masked_values()) {
                (_, false) => format!("{separator}{change}"),
                (Change::Json { path, .. } | Change::Xml { path, .. }, _) => format!("{separator}set {path}"),
                (Change::Replace { .. }, _) => format!("{separator}replace a text"),
            };
        }
        chooser.selection.plan.target = crate::model::storable_text(target.as_bytes(), TARGET_LIMIT);
        chooser.finish().await
    }

    /// Previews an edit in which each message has changes of its own. `target` says where they came from, for the audit
    /// trail. It is confirmed as any other edit is, with its selection.
    pub(super) async fn preview_each(&self, messages: Vec<Individual>, target: String) -> Result<BulkResult> {
        self.caller.may(Operate)?;
        let _turn = self.ops.previews.take().await?;
        let plan = Plan { action: BulkAction::Edit, only: Status::OPEN.to_vec(), target, ..Plan::default() };
        let mut chooser = Chooser::new(self, plan, messages)?;
        chooser.take(&chooser.named_ids(), &Status::OPEN, usize::MAX).await?;
        Ok(chooser.finish().await?.into())
    }
}
