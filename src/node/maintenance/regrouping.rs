//! Finds the causes of the errors that an earlier release stored, so that old and new messages share their groups.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::time::sleep;

use super::failures::Failures;
use crate::{
    config::Secrets,
    grouping::Words,
    model::{ErrorCause, ParkedId},
    node::shared::Shared,
    processor::cause_of,
    store::{self, Unnamed},
    tasks,
};

/// During a rolling upgrade, nodes of the earlier release still park messages.
const LOOK_EVERY: Duration = Duration::from_secs(30);
const AFTER_FAILURE: Duration = Duration::from_secs(2);

pub async fn run(shared: Arc<Shared>) {
    let mut failures = Failures::of("group stored errors by their causes");
    loop {
        let done = failures.note(&shared.store, regroup_all(&shared).await);
        sleep(if done.is_some() { LOOK_EVERY } else { AFTER_FAILURE }).await;
    }
}

async fn regroup_all(shared: &Shared) -> store::Result<()> {
    let mut after = ParkedId(0);
    loop {
        let rows = shared.store.unnamed(after).await?;
        let Some(last) = rows.last() else { return Ok(()) };
        after = last.id;
        let secrets = shared.parts.borrow().settings.secrets.clone();
        let causes = move || rows.into_iter().filter_map(|row| cause(row, &secrets)).collect::<Vec<_>>();
        let causes = tasks::blocking(causes).await;
        let began = Instant::now();
        shared.store.regroup(&causes).await?;
        // Checkpoints get at least half of the database's time.
        sleep(began.elapsed()).await;
    }
}

/// A panic leaves the row in the group that it has.
fn cause(row: Unnamed, secrets: &Secrets) -> Option<(Unnamed, ErrorCause)> {
    let find =
        || cause_of(&Words::of(&row.error, row.reply.as_deref()), row.payload.as_deref(), None, row.key.as_deref());
    let mut cause = catch_unwind(AssertUnwindSafe(find)).ok()?;
    cause.redact(|text| secrets.redact(text));
    Some((row, cause))
}
