//! What happened to a business record.

use bytes::Bytes;

use super::{Error, Page, Paging, Result, Session};
use crate::{
    auth::Permission::View,
    model::{MessageId, QueueName, SEARCH_LIMIT, TrackedMessage, storable_text},
};

impl Session {
    /// The queues with `tracking` that the caller may see.
    fn tracked_queues(&self) -> Vec<QueueName> {
        let tracked = self.parts.settings.queues.iter().filter(|queue| queue.tracking.is_some());
        tracked.map(|queue| queue.name.clone()).filter(|name| self.caller.sees(name)).collect()
    }

    pub async fn tracked(&self, search: &str, queue: Option<&str>, paging: &Paging) -> Result<Page<TrackedMessage>> {
        let (queues, limit) = (self.readable_queues(queue).await?, paging.limit()?);
        let search = storable_text(search.trim().as_bytes(), SEARCH_LIMIT);
        if search.is_empty() {
            return Err(Error::Invalid("search is empty; give a queue's search value, or a message id".into()));
        }
        let _turn = self.ops.searches.take().await?;
        let found = self.parts.store.tracked(&queues, &search, paging.after()?, limit + 1).await?;
        // An empty list would say that the message never came.
        if found.is_empty() && !self.tracked_queues().iter().any(|tracked| queues.contains(tracked)) {
            let subject = queue.map_or_else(|| "no queue is".into(), |name| format!("queue {name} is not"));
            return Err(Error::Conflict(format!("{subject} tracked; add `tracking` to its [queues.NAME] table")));
        }
        let Page { items, next } = Page::of(found, limit, |(cursor, _)| *cursor);
        Ok(Page { items: items.into_iter().map(|(_, message)| message).collect(), next })
    }

    pub async fn tracked_payload(&self, id: &str) -> Result<Bytes> {
        self.caller.may(View)?;
        let unknown = || Error::NotFound(format!("no tracked message has the id {id:?}"));
        let parsed = MessageId::parse(id).filter(|id| self.caller.sees(&id.instance.queue)).ok_or_else(unknown)?;
        let _turn = self.ops.searches.take().await?;
        self.parts.store.tracked_payload(&parsed).await?.ok_or_else(unknown)?.ok_or_else(|| {
            Error::NotFound(format!("message {id} had no payload, or was tracked without `store_payload = true`"))
        })
    }
}
