//! The report of a shadow, and its refusal to send.

use super::{Error, Result, Session};
use crate::{
    auth::Permission::View,
    grouping::general_cause,
    health::status,
    model::{MASKED, ShadowReport},
};

impl Session {
    pub(super) fn refuse_in_a_shadow(&self) -> Result<()> {
        let refusal = "this Siding runs with --shadow, so it sends nothing; the message was not accepted";
        self.parts.settings.service.shadow.as_ref().map_or(Ok(()), |_| Err(Error::Conflict(refusal.into())))
    }

    pub async fn shadow_report(&self) -> Result<ShadowReport> {
        self.caller.may(View)?;
        self.caller.may_as(None)?;
        if self.parts.settings.service.shadow.is_none() {
            return Err(Error::Conflict("this Siding is not a shadow; start one with `siding serve --shadow`".into()));
        }
        let mut report = status::of_shadow(&self.parts).await?;
        report.queues.retain(|queue| self.caller.sees(&queue.queue));
        for queue in report.queues.iter_mut().filter(|_| !self.caller.reads()) {
            queue.busiest_keys.iter_mut().for_each(|key| key.key = MASKED.into());
            for held in &mut queue.held {
                held.cause = general_cause(&held.cause);
                held.error.clone_from(&held.cause);
            }
        }
        Ok(report)
    }
}
