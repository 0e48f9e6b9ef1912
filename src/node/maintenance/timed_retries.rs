//! Releases the retries that operators have set for a time.

use std::{sync::Arc, time::Duration};

use super::failures::Failures;
use crate::{node::shared::Shared, tasks};

const LOOK_EVERY: Duration = Duration::from_secs(1);

pub async fn release(shared: Arc<Shared>) {
    let (store, mut failures) = (&shared.store, Failures::of("release timed retries"));
    loop {
        if failures.note(store, store.hurry_timed_retries().await) != Some(true) {
            tasks::tick(LOOK_EVERY).await;
        }
    }
}
