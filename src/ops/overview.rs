//! How things stand and what has happened, cut down to the caller's queues.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use super::{Page, Paging, Result, Session};
use crate::{
    auth::Permission::View,
    health::{alerts, endpoints, sources, status},
    model::{Alert, AlertKind, AuditEntry, Cause, QueueName, QueueRates, QueueStatus, RunSummary, Timestamp},
    queue::Queue,
    store::Scope,
    telemetry::metrics,
};

const MOST_ALERTS: usize = 10_000;
/// A scrape still gets the counters while the database hangs.
const STORE_LIMIT: Duration = Duration::from_secs(4);

impl Session {
    pub async fn queues(&self, paging: &Paging) -> Result<Page<QueueStatus>> {
        self.caller.may(View)?;
        let visible = self.parts.queues.values().filter(|queue| self.caller.sees(queue.name()));
        let Page { items, next } = paging.slice(visible.cloned().collect())?;
        Ok(Page { items: self.statuses(&items).await?, next })
    }

    pub async fn queue_status(&self, name: &str) -> Result<QueueStatus> {
        let queue = self.parts.queue(self.queue(View, name)?);
        self.statuses(std::slice::from_ref(queue)).await?.pop().ok_or_else(|| self.no_such_queue(name))
    }

    /// An error may quote a message, so someone who is limited to some systems is told only that there is one.
    async fn statuses(&self, queues: &[Arc<Queue>]) -> Result<Vec<QueueStatus>> {
        let mut statuses = status::of_queues(&self.parts, queues).await?;
        for partition in
            statuses.iter_mut().flat_map(|it| &mut it.partitions).filter(|_| self.caller.systems().is_some())
        {
            let told = match partition.cause {
                Some(Cause::MessageFailed) => "a message has failed",
                Some(Cause::LaneStopped) => "a lane is stopped by a message that has failed",
                Some(Cause::EndpointDown) => "an end point is down",
                _ => continue,
            };
            (partition.reason, partition.explanation) = (Some(told.into()), Some(told.into()));
            (partition.remedy, partition.blocked_by) = (None, None);
        }
        Ok(statuses)
    }

    /// `only` has names with commas between them.
    pub async fn rates(&self, only: Option<&str>, paging: &Paging) -> Result<Page<QueueRates>> {
        self.caller.may(View)?;
        let mut queues = self.configured_queues();
        queues.retain(|queue| only.is_none_or(|names| names.split(',').any(|name| name == &**queue)));
        paging.slice(self.parts.store.rates(queues).await?)
    }

    pub async fn runs(&self, queue: &str, paging: &Paging) -> Result<Page<RunSummary>> {
        let queue = self.queue(View, queue)?;
        let (skip, limit) = (paging.skip()?, paging.limit()?);
        Ok(Page::counted(self.parts.store.runs(&queue.name, skip, limit + 1).await?, skip, limit))
    }

    /// `queues`, and the end points that they deliver to.
    fn scope_of(&self, queues: &[QueueName]) -> Scope {
        let configured = queues.iter().filter_map(|name| self.parts.queues.get(name));
        let endpoints = BTreeSet::from_iter(configured.flat_map(|queue| queue.processor.endpoints().iter().cloned()));
        Scope { queues: queues.to_vec(), endpoints: endpoints.into_iter().collect() }
    }

    pub async fn alerts(&self, with_cleared: bool, paging: &Paging) -> Result<Page<Alert>> {
        self.caller.may(View)?;
        let limit = paging.limit()?;
        let scope = self.caller.queues().map(|queues| self.scope_of(queues));
        let wanted = if self.caller.systems().is_some() { MOST_ALERTS } else { limit + 1 };
        let mut found = self.parts.store.alerts(scope.as_ref(), with_cleared, paging.after()?, wanted).await?;
        found.retain(|alert| {
            self.caller
                .sees_system(alert.subject.split('/').nth(1).filter(|_| alert.kind == AlertKind::InterfaceSilent))
        });
        found.truncate(limit + 1);
        let mut page = Page::of(found, limit, |alert| alert.id);
        if paging.after::<i64>()?.is_none() {
            page.items.splice(..0, self.database_alert());
        }
        Ok(page)
    }

    pub async fn audit(&self, queue: Option<&str>, paging: &Paging) -> Result<Page<AuditEntry>> {
        self.caller.may(View)?;
        let named = if queue.is_some() { Some(self.readable_queues(queue).await?) } else { None };
        let (scope, limit) = (named.as_deref().or(self.caller.queues()).map(|it| self.scope_of(it)), paging.limit()?);
        let _turn = self.ops.searches.take().await?;
        // The notes and filters of others may be about other systems' messages.
        let only_by = self.caller.systems().map(|_| self.caller.name());
        let found = self.parts.store.audit_trail(scope.as_ref(), only_by, paging.after()?, limit + 1).await?;
        Ok(Page::of(found, limit, |entry| entry.id))
    }

    pub async fn metrics(&self) -> Result<String> {
        self.caller.may_everywhere(View)?;
        let stored = tokio::time::timeout(STORE_LIMIT, self.gauges()).await.ok().transpose();
        // Gauges that are only late say nothing against a database that takes writes.
        let is_up = stored.is_ok() && self.parts.store.outage().is_none();
        Ok(metrics::encode(self.ops.node.meters(), stored.ok().flatten().as_ref(), is_up, Timestamp::now()))
    }

    async fn gauges(&self) -> Result<metrics::Stored> {
        let (parts, rows) = (&*self.parts, self.parts.store.partitions(None).await?);
        Ok(metrics::Stored {
            queues: status::as_last_known(parts, &Vec::from_iter(parts.queues.values().cloned()), &rows).await?,
            endpoints: endpoints::status(parts, &rows).await?,
            sources: sources::status(parts, &rows),
            alerts: parts
                .store
                .alerts(None, false, None, MOST_ALERTS)
                .await?
                .into_iter()
                .chain(self.database_alert())
                .collect(),
        })
    }

    fn database_alert(&self) -> Option<Alert> {
        alerts::of_database(&self.parts.store, &self.parts.settings.service.node)
    }
}
