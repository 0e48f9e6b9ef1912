//! How things stand and what has happened, cut down to the caller's queues.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use super::{Page, Paging, Result, Session};
use crate::{
    auth::Permission::View,
    health::{alerts, endpoints, sources, status},
    model::{Alert, AlertKind, Cause, QueueName, QueueRates, QueueStatus, RunSummary, Timestamp},
    queue::Queue,
    store::Scope,
    telemetry::metrics,
};

const MOST_ALERTS: usize = 10_000;
/// A scrape still gets the counters while the database hangs.
const STORE_LIMIT: Duration = Duration::from_secs(4);

fn leave_out_the_error(alert: &mut Alert) {
    let (subject, queue) = (&alert.subject, alert.queue.as_deref().unwrap_or_default());
    let told = match alert.kind {
        AlertKind::MessagesHeld => format!("{queue} has messages on hold"),
        AlertKind::MessagesFailing => format!("{queue} has messages that keep failing"),
        AlertKind::LaneStopped => format!("a lane of {queue} is stopped by a message that has failed"),
        AlertKind::PartitionBlocked => format!("{subject} is blocked by a message that has failed"),
        AlertKind::MessageUnavailable => format!("a message of {subject} keeps finding its end point unavailable"),
        AlertKind::EndpointDown => format!("end point {subject} is down"),
        _ => return,
    };
    (alert.message, alert.explanation) = (told.clone(), Some(told));
}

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

    /// An error may quote a message, so a monitor, or someone who is limited to some systems, is told only that there is one.
    async fn statuses(&self, queues: &[Arc<Queue>]) -> Result<Vec<QueueStatus>> {
        let mut statuses = status::of_queues(&self.parts, queues).await?;
        let is_limited = self.caller.systems().is_some();
        for partition in
            statuses.iter_mut().flat_map(|it| &mut it.partitions).filter(|_| is_limited || !self.caller.reads())
        {
            let told = match partition.cause {
                Some(Cause::MessageFailed) => "a message has failed",
                Some(Cause::LaneStopped) => "a lane is stopped by a message that has failed",
                Some(Cause::EndpointDown) => "an end point is down",
                _ => continue,
            };
            (partition.reason, partition.explanation) = (Some(told.into()), Some(told.into()));
            if is_limited {
                (partition.remedy, partition.blocked_by) = (None, None);
            }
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
    pub(super) fn scope_of(&self, queues: &[QueueName]) -> Scope {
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
        found.iter_mut().filter(|_| !self.caller.reads()).for_each(leave_out_the_error);
        let mut page = Page::of(found, limit, |alert| alert.id);
        if paging.after::<i64>()?.is_none() {
            page.items.splice(..0, self.database_alert());
        }
        Ok(page)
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
