//! How things stand and what has happened, cut down to the caller's queues.

use super::{Page, Paging, Result, Session};
use crate::{
    auth::Permission::View,
    model::{Alert, AuditEntry, EndpointStatus, QueueRates, QueueStatus, RunSummary},
};

impl Session {
    pub async fn queues(&self, paging: &Paging) -> Result<Page<QueueStatus>> {
        self.caller.may(View)?;
        paging.slice(self.node.status().await?.into_iter().filter(|queue| self.caller.sees(&queue.name)).collect())
    }

    pub async fn queue_status(&self, name: &str) -> Result<QueueStatus> {
        self.queue(View, name)?;
        self.node.status().await?.into_iter().find(|queue| &*queue.name == name).ok_or_else(|| self.no_such_queue(name))
    }

    pub async fn rates(&self, paging: &Paging) -> Result<Page<QueueRates>> {
        self.caller.may(View)?;
        paging.slice(self.node.store.rates(self.configured_queues()).await?)
    }

    pub async fn runs(&self, queue: &str, paging: &Paging) -> Result<Page<RunSummary>> {
        let queue = self.queue(View, queue)?;
        let (skip, limit) = (paging.skip()?, paging.limit()?);
        Ok(Page::counted(self.node.store.runs(&queue.name, skip, limit + 1).await?, skip, limit))
    }

    pub async fn endpoints(&self, paging: &Paging) -> Result<Page<EndpointStatus>> {
        self.caller.may(View)?;
        let mut endpoints = self.node.endpoints().await?;
        endpoints.retain_mut(|endpoint| {
            endpoint.queues.retain(|queue| self.caller.sees(queue));
            self.sees_endpoint(&endpoint.name)
        });
        paging.slice(endpoints)
    }

    fn sees_endpoint(&self, name: &str) -> bool {
        self.caller.queues().is_none() || self.queues_of(name).any(|queue| self.caller.sees(queue))
    }

    /// The queues that deliver to an end point.
    pub(super) fn queues_of(&self, endpoint: &str) -> impl Iterator<Item = &str> {
        self.node
            .settings
            .queues
            .iter()
            .filter(move |queue| queue.processor.endpoints().iter().any(|name| &**name == endpoint))
            .map(|queue| &*queue.name)
    }

    pub async fn alerts(&self, with_cleared: bool, paging: &Paging) -> Result<Page<Alert>> {
        self.caller.may(View)?;
        let limit = paging.limit()?;
        let found = self.node.store.alerts(with_cleared, paging.after()?, limit + 1).await?;
        let mut page = Page::of(found, limit, |alert| alert.id);
        page.items.retain(|alert| match &alert.queue {
            Some(queue) => self.caller.sees(queue),
            None => self.sees_endpoint(&alert.subject),
        });
        Ok(page)
    }

    pub async fn audit(&self, queue: Option<&str>, paging: &Paging) -> Result<Page<AuditEntry>> {
        self.caller.may(View)?;
        let named = if queue.is_some() { Some(self.readable_queues(queue).await?) } else { None };
        let (queues, limit) = (named.as_deref().or(self.caller.queues()), paging.limit()?);
        let _turn = self.ops.searches.take().await?;
        Ok(Page::of(self.node.store.audit_trail(queues, paging.after()?, limit + 1).await?, limit, |entry| entry.id))
    }

    pub async fn metrics(&self) -> Result<String> {
        self.caller.may_everywhere(View)?;
        Ok(self.node.metrics().await)
    }
}
