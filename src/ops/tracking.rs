//! What happened to a business record.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

use super::{Error, Page, Paging, Result, Session, audit::check_period, compute};
use crate::{
    auth::Permission::Read,
    health::status,
    model::{
        AuditEntry, AuditFilter, MASKED, MessageId, QueueName, SEARCH_LIMIT, Timestamp, TrackedEntry, TrackedMessage,
        TrackedPage, TrackedStatus, format_duration, storable_text,
    },
    store::{Period, TrackedScope},
};

const QUEUES_NAMED: usize = 5;
const EVENTS_NAMED: usize = 20;

/// A period, by when Siding read the messages.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct PeriodQuery {
    /// Only in this queue.
    pub queue: Option<String>,
    /// Read at or after this time.
    pub since: Option<Timestamp>,
    /// Read before this time.
    pub until: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct TrackedFilter {
    pub queue: Option<String>,
    /// Read at or after this time.
    pub since: Option<Timestamp>,
    /// Read before this time.
    pub until: Option<Timestamp>,
    /// In any letter case, as `interface` is.
    pub system: Option<String>,
    pub interface: Option<String>,
    #[param(inline)]
    pub status: Option<TrackedStatus>,
}

pub(super) fn named(names: &[&str]) -> String {
    let (named, others) = names.split_at(names.len().min(QUEUES_NAMED));
    named.join(", ") + &if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) }
}

impl Session {
    /// The queues with `tracking` that the caller may see.
    fn tracked_queues(&self) -> Vec<QueueName> {
        let tracked = self.parts.settings.queues.iter().filter(|queue| queue.tracking.is_some());
        tracked.map(|queue| queue.name.clone()).filter(|name| self.caller.sees(name)).collect()
    }

    pub(super) async fn tracked_scope(&self, queue: Option<&str>) -> Result<TrackedScope> {
        self.caller.may(Read)?;
        let queues = self.readable_queues(queue).await?;
        let masked = Vec::from_iter(queues.iter().filter(|queue| self.masks_of(queue).is_some()).cloned());
        let is_whole =
            |name: &&QueueName| self.parts.settings.queue(name).is_some_and(|it| it.searches_by_masked_field());
        let wholly_masked = masked.iter().filter(is_whole).cloned().collect();
        Ok(TrackedScope { queues, systems: self.caller.systems().map(Vec::from), masked, wholly_masked })
    }

    /// An empty answer would say that nothing came.
    pub(super) fn require_tracking(&self, scope: &TrackedScope, queue: Option<&str>) -> Result<()> {
        if self.tracked_queues().iter().any(|tracked| scope.queues.contains(tracked)) {
            return Ok(());
        }
        let subject = queue.map_or_else(|| "no queue is".into(), |name| format!("queue {name} is not"));
        Err(Error::Conflict(format!("{subject} tracked; add `tracking` to its [queues.NAME] table")))
    }

    pub(super) fn shown_tracked(&self, scope: &TrackedScope, mut message: TrackedMessage) -> TrackedMessage {
        let Some(masks) = self.masks_of(&message.queue) else { return message };
        // With the rest of the payload at hand, a hash would let someone try values until one fits.
        if masks.of(message.system.as_deref(), message.interface.as_deref()).has_paths() {
            message.sha256 = None;
        }
        if message.is_masked || scope.wholly_masked.contains(&message.queue) {
            (message.search, message.other_values) = (message.search.map(|_| MASKED.into()), Vec::new());
        }
        message
    }

    /// Oldest first. A page may be empty and yet have a next one.
    pub async fn tracked_entries(&self, filter: TrackedFilter, paging: &Paging) -> Result<Page<TrackedEntry>> {
        let TrackedFilter { queue, since, until, system, interface, status } = filter;
        let (scope, after) = (self.tracked_scope(queue.as_deref()).await?, paging.after()?);
        check_period(since, until)?;
        let (period, _turn) = (Period { since, until, system, interface }, self.ops.searches.take().await?);
        let (found, next) =
            self.parts.store.tracked_in((&scope, &period), None, after.unwrap_or(0), paging.limit()?).await?;
        if found.is_empty() && after.is_none() {
            self.require_tracking(&scope, queue.as_deref())?;
        }
        let entries = found.into_iter().map(|message| TrackedEntry::from(self.shown_tracked(&scope, message)));
        let items = entries.filter(|entry| status.is_none_or(|status| status == entry.status)).collect();
        Ok(Page { items, next: next.map(|next| next.to_string()) })
    }

    /// Why a message of the period may have come and yet have no entry. Each is a sentence.
    pub async fn tracking_gaps(&self, PeriodQuery { queue, since, until }: PeriodQuery) -> Result<Vec<String>> {
        let (scope, now, mut gaps) = (self.tracked_scope(queue.as_deref()).await?, Timestamp::now(), Vec::new());
        check_period(since, until)?;
        let queues = Vec::from_iter(scope.queues.iter().filter_map(|name| self.parts.queues.get(name)).cloned());
        let untracked =
            Vec::from_iter(queues.iter().filter(|it| it.settings.tracking.is_none()).map(|it| &**it.name()));
        gaps.extend((!untracked.is_empty()).then(|| format!("Not tracked: {}.", named(&untracked))));
        let statuses = status::of_queues(&self.parts, &queues).await?;
        for (queue, status) in queues.iter().zip(statuses) {
            let (name, Some(tracking)) = (queue.name(), &queue.settings.tracking) else { continue };
            let (kept_from, keep) = (now - tracking.keep, format_duration(tracking.keep));
            let first = self.parts.store.tracked_from(name).await?;
            gaps.extend(match since {
                None => Some(format!("{name} keeps its entries for {keep}, so nothing is known of what was earlier.")),
                Some(since) if since < kept_from => Some(format!(
                    "The period is older than `keep`: {name} keeps its entries for {keep}, and has forgotten those before {kept_from}."
                )),
                Some(since) => first.filter(|first| *first > since).map(|first| {
                    format!("The oldest entry of {name} is from {first}; what it read before tracking was turned on has none.")
                }),
            });
            gaps.extend(match status.lag {
                None => Some(format!("Kafka does not say how many messages of {name} are still unread.")),
                Some(0) => None,
                Some(lag) => Some(format!("Unread in {name}, and so without an entry yet: {lag}.")),
            });
        }
        // One that came after the period may still have passed over its messages.
        let filter = AuditFilter { action: Some("seek,records_lost,erase".into()), since, ..AuditFilter::default() };
        let mut events = self.parts.store.audit_trail(None, None, &filter, None, 1000).await?;
        events.retain(|event| event.queue.as_ref().is_none_or(|queue| scope.queues.contains(queue)));
        // The latest erasure stands for all.
        let mut is_told = false;
        events.retain(|event| event.action != "erase" || !std::mem::replace(&mut is_told, true));
        let told = |AuditEntry { at, actor, action, target, .. }: &AuditEntry| match &**action {
            "seek" => format!("A seek by {actor} at {at} moved {target}; what it skipped has no entry."),
            "erase" => format!("Erasures may have removed entries; the latest was by {actor} at {at}."),
            _ => format!("Records were found to be lost at {at}: {target}."),
        };
        gaps.extend(events.iter().take(EVENTS_NAMED).map(told));
        gaps.extend((events.len() > EVENTS_NAMED).then(|| "The audit trail has more seeks and losses.".into()));
        gaps.extend(
            (!scope.masked.is_empty()).then(|| "A message is not found by a value that is masked for you.".into()),
        );
        gaps.extend(scope.systems.map(|systems| format!("You see only the messages of {}.", systems.join(", "))));
        Ok(gaps)
    }

    pub async fn tracked(&self, search: &str, queue: Option<&str>, paging: &Paging) -> Result<TrackedPage> {
        let (scope, limit) = (self.tracked_scope(queue).await?, paging.limit()?);
        let search = storable_text(search.trim().as_bytes(), SEARCH_LIMIT);
        if search.is_empty() {
            return Err(Error::Invalid("search is empty; give a queue's search value, or a message id".into()));
        }
        let _turn = self.ops.searches.take().await?;
        let found = self.parts.store.tracked(&scope, &search, paging.after()?, limit + 1).await?;
        if found.is_empty() {
            self.require_tracking(&scope, queue)?;
        }
        let Page { items, next } = Page::of(found, limit, |(cursor, _)| *cursor);
        let blind_spots = if items.is_empty() { self.blind_spots(&scope) } else { Vec::new() };
        let items = items.into_iter().map(|(_, message)| self.shown_tracked(&scope, message)).collect();
        Ok(TrackedPage { items, next, blind_spots })
    }

    /// Each completes "It may still have come, if".
    fn blind_spots(&self, scope: &TrackedScope) -> Vec<String> {
        let queues = scope.queues.iter().filter_map(|name| self.parts.settings.queue(name));
        let untracked = Vec::from_iter(queues.clone().filter(|it| it.tracking.is_none()).map(|it| &*it.name));
        let keep = queues.filter_map(|queue| Some(queue.tracking.as_ref()?.keep)).min().map(format_duration);
        let spots = [
            (!untracked.is_empty()).then(|| format!("it went to a queue that is not tracked: {}", named(&untracked))),
            Some("it is still unread in Kafka".into()),
            Some("a seek skipped it, or Kafka discarded it unread".into()),
            Some("it was read before tracking was turned on".into()),
            keep.map(|keep| format!("it was delivered, skipped or deleted more than {keep} ago")),
            Some("tracking's search found no value in it, or another; then its message id finds it".into()),
            (!scope.masked.is_empty()).then(|| "that value is masked for you".into()),
        ];
        spots.into_iter().flatten().collect()
    }

    /// As it was received, or else as it was last `edited`.
    pub async fn tracked_payload(&self, id: &str, edited: bool) -> Result<Bytes> {
        self.caller.may(Read)?;
        let unknown = || Error::NotFound(format!("no tracked message has the id {id:?}"));
        let parsed = MessageId::parse(id).filter(|id| self.caller.sees(&id.instance.queue)).ok_or_else(unknown)?;
        let _turn = self.ops.searches.take().await?;
        let found = self.parts.store.tracked_payload(&parsed, edited, self.caller.systems()).await?;
        let ((payload, [system, interface]), queue) = (found.ok_or_else(unknown)?, &parsed.instance.queue);
        let lack = if edited { "has no edited payload" } else { "had no payload" };
        let lacking = || Error::NotFound(format!("message {id} {lack}, or was tracked without `store_payload = true`"));
        let payload = payload.ok_or_else(lacking)?;
        self.audit_reading(queue, format!("tracked message {parsed}"), 1).await?;
        let Some(masks) = self.masks_of(queue).cloned() else { return Ok(payload) };
        compute(move || masks.of(system.as_deref(), interface.as_deref()).hide(payload, None)).await
    }
}
