//! One action on every message that matches a filter.
//!
//! The messages are chosen before the first is touched. Otherwise a delete would free a lane, the next message would
//! fail in the same way, and it would be deleted too without anyone having counted it.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use tokio::sync::OwnedSemaphorePermit;
use utoipa::ToSchema;

use super::{
    Error, Result, Session,
    parked::{either, search},
};
use crate::{
    auth::Permission::Operate,
    model::{Action, Filter, ParkedId, Status},
    store::{Audit, Search, Store},
};

/// One transaction. Checkpoints pass between chunks.
const CHUNK: usize = 1000;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct BulkRequest {
    pub action: Action,
    /// It must have a condition. Without `status`, it takes what the action applies to; `delete` then leaves `waiting`.
    pub filter: Filter,
    /// Only the oldest this many.
    #[schema(minimum = 1)]
    pub limit: Option<u64>,
    /// Count, and change nothing.
    #[serde(default)]
    pub dry_run: bool,
    pub note: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct BulkResult {
    /// The messages acted on; for a dry run, those that would be.
    pub count: u64,
    /// Those that matched, but were being sent or had changed status when their turn came.
    pub skipped: u64,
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

/// A bulk action under way. Dropping it leaves the remaining messages as they are.
pub struct Bulk {
    store: Store,
    action: Action,
    only: Vec<Status>,
    /// Each queue has its own audit entry.
    remaining: VecDeque<(Audit, VecDeque<ParkedId>)>,
    so_far: BulkResult,
    total: u64,
    _turn: OwnedSemaphorePermit,
}

impl Bulk {
    pub fn progress(&self, ids: Vec<ParkedId>) -> BulkChunk {
        BulkChunk { so_far: self.so_far, total: self.total, ids }
    }

    /// `None` once it is complete.
    pub async fn step(&mut self) -> Result<Option<BulkChunk>> {
        let Some((audit, ids)) = self.remaining.front_mut() else { return Ok(None) };
        let chunk: Vec<_> = ids.drain(..ids.len().min(CHUNK)).collect();
        let acted = self.store.act(self.action, &chunk, &self.only, audit).await.map_err(|error| {
            Error::Unavailable(format!("stopped after {} of {} messages: {error}", self.so_far.count, self.total))
        })?;
        if ids.is_empty() {
            self.remaining.pop_front();
        }
        self.so_far.count += acted.done.len() as u64;
        self.so_far.skipped += acted.refused.len() as u64;
        Ok(Some(self.progress(acted.done)))
    }
}

fn statuses(action: Action, filter: &Filter) -> Result<Vec<Status>> {
    let mut statuses = action.applies_to().to_vec();
    match &filter.status {
        Some(named) => statuses.retain(|status| named.as_slice().contains(status)),
        None => statuses.retain(|status| (action, *status) != (Action::Delete, Status::Waiting)),
    }
    if statuses.is_empty() {
        let applies = either(action.applies_to());
        return Err(Error::Invalid(format!("{} applies only to the status {applies}", action.as_str())));
    }
    Ok(statuses)
}

impl Session {
    async fn bulk_search(&self, request: &BulkRequest) -> Result<Search> {
        self.caller.may(Operate)?;
        let filter = &request.filter;
        if *filter == Filter::default() {
            return Err(Error::Invalid("the filter is empty; name a queue, a status or another condition".into()));
        } else if request.limit == Some(0) {
            return Err(Error::Invalid("limit must be at least 1; leave it out to take every match".into()));
        }
        let queues = match filter.queue.as_deref() {
            None => {
                let sources = self.parts.settings.sources.iter().map(|source| source.name.clone());
                self.configured_queues().into_iter().chain(sources.filter(|name| self.caller.sees(name))).collect()
            }
            Some(name) => {
                let known = self.readable_queues(Some(name)).await?;
                self.size_limit(name).map(|_| known)?
            }
        };
        search(queues, statuses(request.action, filter)?, filter.clone())
    }

    /// Chooses the messages, and changes none until the first step. It takes no notice of `dry_run`.
    pub async fn begin_bulk(&self, request: BulkRequest) -> Result<Bulk> {
        let search = self.bulk_search(&request).await?;
        let (action, actor) = (request.action, self.actor(request.note)?);
        let turn = self.ops.bulk_actions.take().await?;
        let _searching = self.ops.searches.take().await?;
        let limit = request.limit.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX);
        let chosen = self.parts.store.parked_ids(&search, limit).await?;
        let total = chosen.values().map(|ids| ids.len() as u64).sum();
        let target = format!("parked messages with {}", search.filter);
        let remaining = chosen
            .into_iter()
            .map(|(queue, ids)| (Audit::new(&actor, action.as_str(), Some(&queue), target.clone()), ids.into()))
            .collect();
        let (store, so_far) = (self.parts.store.clone(), BulkResult::default());
        Ok(Bulk { store, action, only: search.statuses, remaining, so_far, total, _turn: turn })
    }

    pub async fn bulk(&self, request: BulkRequest) -> Result<BulkResult> {
        if request.dry_run {
            let search = self.bulk_search(&request).await?;
            let _turn = self.ops.searches.take().await?;
            let count = self.parts.store.count_parked(&search).await?;
            return Ok(BulkResult { count: count.min(request.limit.unwrap_or(u64::MAX)), skipped: 0 });
        }
        let mut bulk = self.begin_bulk(request).await?;
        while bulk.step().await?.is_some() {}
        Ok(bulk.so_far)
    }
}
