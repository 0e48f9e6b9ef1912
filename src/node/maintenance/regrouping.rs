//! Finds the causes of the errors that an earlier release stored, so that old and new messages share their groups,
//! and hides masked values in the errors that were stored before their queue's mask.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::time::{sleep, timeout};

use super::failures::Failures;
use crate::{
    grouping::Words,
    model::{ErrorCause, ParkedId},
    node::shared::Shared,
    parts::Parts,
    processor::cause_of,
    store::{self, Unnamed},
    tasks,
};

/// During a rolling upgrade, nodes of the earlier release still park messages.
const LOOK_EVERY: Duration = Duration::from_secs(30);
const AFTER_FAILURE: Duration = Duration::from_secs(2);

pub async fn run(shared: Arc<Shared>) {
    let mut failures = Failures::of("group stored errors by their causes");
    let mut reloads = shared.parts.subscribe();
    loop {
        let done = failures.note(&shared.store, regroup_all(&shared).await);
        let _ = timeout(if done.is_some() { LOOK_EVERY } else { AFTER_FAILURE }, reloads.changed()).await;
    }
}

async fn regroup_all(shared: &Shared) -> store::Result<()> {
    for queue in &shared.parts().settings.queues {
        shared.store.note_masks(&queue.name, &queue.masks_as_text()).await?;
    }
    let mut after = ParkedId(0);
    loop {
        let rows = shared.store.unnamed(after).await?;
        let Some(last) = rows.last() else { return Ok(()) };
        after = last.id;
        let parts = shared.parts();
        let causes = move || rows.into_iter().filter_map(|row| cause(row, &parts)).collect::<Vec<_>>();
        let causes = tasks::blocking(causes).await;
        let began = Instant::now();
        shared.store.regroup(&causes).await?;
        // Checkpoints get at least half of the database's time.
        sleep(began.elapsed()).await;
    }
}

/// A panic leaves the row in the group that it has.
fn cause(row: Unnamed, parts: &Parts) -> Option<(Unnamed, String, ErrorCause)> {
    let find = || {
        let mask =
            parts.masks(&row.instance.queue).map(|masks| masks.of(row.system.as_deref(), row.interface.as_deref()));
        let masked = mask.unwrap_or_default().values(row.payload.as_deref().unwrap_or_default(), None, &row.headers);
        let (error, reply) = (masked.hide(row.error.clone()), row.reply.clone().map(|reply| masked.hide(reply)));
        let mut cause =
            cause_of(&Words::of(&error, reply.as_deref()), row.payload.as_deref(), None, row.key.as_deref());
        cause.redact(|text| masked.hide(parts.settings.secrets.redact(text)));
        (error, cause)
    };
    let (error, cause) = catch_unwind(AssertUnwindSafe(find)).ok()?;
    Some((row, error, cause))
}
