//! When a source with a schedule runs, and what it reports between its runs.

use std::time::Duration;

use tokio::time::sleep;

use super::session::{Halted, SourceSession};
use crate::{
    engine::Schedule,
    model::{Condition, Timestamp},
};

/// How often a source without a schedule looks, and how often one with a schedule reads the clock.
const LOOK_EVERY: Duration = Duration::from_secs(1);

pub struct Run {
    started_at: Timestamp,
    /// The operator's request that it answers.
    requested_at: Option<Timestamp>,
}

impl SourceSession<'_> {
    pub fn due_run(&self, schedule: &Schedule) -> Option<Run> {
        let (now, requested_at) = (Timestamp::now(), self.lease.borrow().run_requested_at);
        let pending = &mut *self.pending.lock();
        let next = pending.memo.instance.answered.and_then(|answered| schedule.next_after(answered));
        pending.report.next_firing_at = next;
        let is_asked = self.runner.once || requested_at != pending.memo.run_requested_at;
        (is_asked || next.is_none_or(|next| next <= now)).then_some(Run { started_at: now, requested_at })
    }

    pub fn finish_run(&self, Run { started_at, requested_at }: Run) {
        let memo = &mut self.pending.lock().memo;
        (memo.instance.answered, memo.instance.last_started_at) = (Some(started_at), Some(started_at));
        memo.run_requested_at = requested_at;
    }

    /// Reports how the last run ended, and waits until it is time to look again. False if there is only one run.
    pub async fn rest(&self, outcome: &Condition) -> Result<bool, Halted> {
        match outcome {
            Condition::Unreadable(reason) if self.runner.once => return Err(Halted::Fault(reason.clone())),
            _ if self.runner.once => return Ok(false),
            _ => self.report(outcome.clone()),
        }
        self.unless_told(sleep(LOOK_EVERY)).await.map(|()| true)
    }
}
