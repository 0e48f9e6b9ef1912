//! The audit trail: reading it, and noting in it who has read or exported payloads.

use std::collections::BTreeMap;

use super::{Error, Page, Paging, Result, Session, masking::leave_the_facts};
use crate::{
    auth::Permission::View,
    model::{AuditEntry, AuditFilter, Filter, ParkedMessage, QueueName, Timestamp},
    store::Audit,
};

pub(super) fn check_period(since: Option<Timestamp>, until: Option<Timestamp>) -> Result<()> {
    match since.zip(until) {
        Some((since, until)) if since >= until => Err(Error::Invalid("since must be before until".into())),
        _ => Ok(()),
    }
}

impl Session {
    pub async fn audit(&self, filter: &AuditFilter, paging: &Paging) -> Result<Page<AuditEntry>> {
        self.caller.may(View)?;
        check_period(filter.since, filter.until)?;
        let queue = filter.queue.as_deref();
        let named = if queue.is_some() { Some(self.readable_queues(queue).await?) } else { None };
        let (scope, limit) = (named.as_deref().or(self.caller.queues()).map(|it| self.scope_of(it)), paging.limit()?);
        let filter = AuditFilter { actor: filter.actor.as_deref().map(|name| self.assignee(name)), ..filter.clone() };
        let _turn = self.ops.searches.take().await?;
        // The notes and filters of others may be about other systems' messages.
        let only_by = self.caller.systems().map(|_| self.caller.name());
        let mut found =
            self.parts.store.audit_trail(scope.as_ref(), only_by, &filter, paging.after()?, limit + 1).await?;
        for entry in found.iter_mut().filter(|_| !self.caller.reads()) {
            leave_the_facts(&mut entry.target, &mut entry.note);
        }
        Ok(Page::of(found, limit, |entry| entry.id))
    }

    /// Call it before the answer leaves, so that what cannot be audited is not shown.
    pub(super) async fn audit_reading(&self, queue: &QueueName, what: String, count: usize) -> Result<()> {
        let audit = Audit::new(&self.actor(None)?, "read", Some(queue), what);
        Ok(self.parts.store.record_reading(audit, count, false).await?)
    }

    pub(super) async fn audit_payload(&self, message: &ParkedMessage) -> Result<()> {
        let audit = Audit::of_message(&self.actor(None)?, "read", &message.queue, message.id);
        Ok(self.parts.store.record_reading(audit, 1, false).await?)
    }

    /// For one page of an export.
    pub(super) async fn audit_export(&self, filter: &Filter, queues: Vec<QueueName>) -> Result<()> {
        let mut counts = BTreeMap::<_, usize>::new();
        queues.into_iter().for_each(|queue| *counts.entry(queue).or_default() += 1);
        let target = Some(self.described(filter)).filter(|conditions| !conditions.is_empty());
        let target = target.map_or("all open parked messages".into(), |it| format!("parked messages with {it}"));
        for (queue, count) in counts {
            let audit = Audit::new(&self.actor(None)?, "export", Some(&queue), target.clone());
            self.parts.store.record_reading(audit, count, true).await?;
        }
        Ok(())
    }
}
