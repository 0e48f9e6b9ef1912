//! What happened to a business record.

use bytes::Bytes;

use super::{Error, Page, Paging, Result, Session};
use crate::{
    auth::Permission::View,
    model::{MessageId, QueueName, SEARCH_LIMIT, TrackedPage, format_duration, storable_text},
};

const QUEUES_NAMED: usize = 5;

impl Session {
    /// The queues with `tracking` that the caller may see.
    fn tracked_queues(&self) -> Vec<QueueName> {
        let tracked = self.parts.settings.queues.iter().filter(|queue| queue.tracking.is_some());
        tracked.map(|queue| queue.name.clone()).filter(|name| self.caller.sees(name)).collect()
    }

    pub async fn tracked(&self, search: &str, queue: Option<&str>, paging: &Paging) -> Result<TrackedPage> {
        let (queues, limit) = (self.readable_queues(queue).await?, paging.limit()?);
        let search = storable_text(search.trim().as_bytes(), SEARCH_LIMIT);
        if search.is_empty() {
            return Err(Error::Invalid("search is empty; give a queue's search value, or a message id".into()));
        }
        let _turn = self.ops.searches.take().await?;
        let found =
            self.parts.store.tracked((&queues, self.caller.systems()), &search, paging.after()?, limit + 1).await?;
        // An empty list would say that the message never came.
        if found.is_empty() && !self.tracked_queues().iter().any(|tracked| queues.contains(tracked)) {
            let subject = queue.map_or_else(|| "no queue is".into(), |name| format!("queue {name} is not"));
            return Err(Error::Conflict(format!("{subject} tracked; add `tracking` to its [queues.NAME] table")));
        }
        let Page { items, next } = Page::of(found, limit, |(cursor, _)| *cursor);
        let blind_spots = if items.is_empty() { self.blind_spots(&queues) } else { Vec::new() };
        Ok(TrackedPage { items: items.into_iter().map(|(_, message)| message).collect(), next, blind_spots })
    }

    /// Each completes "It may still have come, if".
    fn blind_spots(&self, searched: &[QueueName]) -> Vec<String> {
        let queues = searched.iter().filter_map(|name| self.parts.settings.queue(name));
        let untracked = Vec::from_iter(queues.clone().filter(|it| it.tracking.is_none()).map(|it| &*it.name));
        let (named, others) = untracked.split_at(untracked.len().min(QUEUES_NAMED));
        let others = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
        let keep = queues.filter_map(|queue| Some(queue.tracking.as_ref()?.keep)).min().map(format_duration);
        let spots = [
            (!named.is_empty())
                .then(|| format!("it went to a queue that is not tracked: {}{others}", named.join(", "))),
            Some("it is still unread in Kafka".into()),
            Some("a seek skipped it, or Kafka discarded it unread".into()),
            Some("it was read before tracking was turned on".into()),
            keep.map(|keep| format!("it was delivered, skipped or deleted more than {keep} ago")),
            Some("tracking's search found no value in it, or another; then its message id finds it".into()),
        ];
        spots.into_iter().flatten().collect()
    }

    /// As it was received, or else as it was last `edited`.
    pub async fn tracked_payload(&self, id: &str, edited: bool) -> Result<Bytes> {
        self.caller.may(View)?;
        let unknown = || Error::NotFound(format!("no tracked message has the id {id:?}"));
        let parsed = MessageId::parse(id).filter(|id| self.caller.sees(&id.instance.queue)).ok_or_else(unknown)?;
        let _turn = self.ops.searches.take().await?;
        self.parts.store.tracked_payload(&parsed, edited, self.caller.systems()).await?.ok_or_else(unknown)?.ok_or_else(
            || {
                let lack = if edited { "has no edited payload" } else { "had no payload" };
                Error::NotFound(format!("message {id} {lack}, or was tracked without `store_payload = true`"))
            },
        )
    }
}
