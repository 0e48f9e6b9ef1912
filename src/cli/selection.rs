//! What `siding status` shows, cut down to some names or to what has a problem.

use std::collections::BTreeSet;

use serde::Serialize;

use super::Usage;
use crate::model::{
    Alert, AlertKind, Cause, EndpointStatus, Glob, ParkedCounts, QueueName, QueueStatus, SourceState, SourceStatus,
};

#[derive(Serialize)]
pub struct Status {
    pub queues: Vec<QueueStatus>,
    pub endpoints: Vec<EndpointStatus>,
    pub sources: Vec<SourceStatus>,
    pub alerts: Vec<Alert>,
}

impl Status {
    /// Of each queue and source.
    pub fn parked(&self) -> impl Iterator<Item = (&QueueName, ParkedCounts)> {
        let queues = self.queues.iter().map(|queue| (&queue.name, queue.parked));
        queues.chain(self.sources.iter().map(|source| (&source.name, source.parked)))
    }

    /// With their end points and alerts. A pattern that matches nothing is a mistake, or it would pass for good news.
    pub fn keep_matching(&mut self, patterns: &[String]) -> Result<(), Usage> {
        if patterns.is_empty() {
            return Ok(());
        }
        let mut names = BTreeSet::new();
        for (pattern, glob) in patterns.iter().map(|pattern| (pattern, Glob::new(pattern.trim()))) {
            let found = Vec::from_iter(self.parked().map(|(name, _)| name.clone()).filter(|name| glob.matches(name)));
            if found.is_empty() {
                let advice = "a pattern is a whole name, in which * stands for any text, as in 'sap-*'";
                return Err(Usage(format!("no queue or source matches {pattern:?}; {advice}")));
            }
            names.extend(found);
        }
        self.queues.retain(|queue| names.contains(&queue.name));
        self.sources.retain(|source| names.contains(&source.name));
        self.endpoints.retain(|endpoint| endpoint.queues.iter().any(|queue| names.contains(queue)));
        self.alerts.retain(|alert| match (&alert.queue, alert.kind) {
            (Some(queue), _) => names.contains(queue),
            (None, AlertKind::EndpointDown) => self.endpoints.iter().any(|endpoint| *endpoint.name == alert.subject),
            (None, _) => true,
        });
        Ok(())
    }

    /// What the configuration has made inactive has no problem by that.
    pub fn keep_problems(&mut self) {
        let alerted = BTreeSet::from_iter(self.alerts.iter().filter_map(|alert| alert.queue.as_ref()));
        let needs_a_look = |name, parked: ParkedCounts| parked.hold + parked.retry > 0 || alerted.contains(&name);
        self.queues.retain(|queue| {
            let is_stopped =
                queue.partitions.iter().any(|partition| partition.cause.is_some_and(|cause| cause != Cause::Inactive));
            is_stopped
                || queue.error.is_some()
                || queue.warning.is_some()
                || needs_a_look(queue.name.clone(), queue.parked)
        });
        self.sources.retain(|source| {
            let is_stopped = source.reason.is_some() && source.state != SourceState::Inactive;
            is_stopped || needs_a_look(source.name.clone(), source.parked)
        });
        self.endpoints.retain(|endpoint| endpoint.state.is_closed());
    }
}
