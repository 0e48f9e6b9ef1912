//! Says when a chore keeps failing for a reason that the store does not log itself.

use std::time::Instant;

use crate::{model::LogDebouncer, store};

pub struct Failures {
    /// Such as "purge old rows".
    chore: &'static str,
    log: LogDebouncer,
}

impl Failures {
    pub fn of(chore: &'static str) -> Self {
        Self { chore, log: LogDebouncer::default() }
    }

    pub fn note<T>(&mut self, store: &store::Store, result: store::Result<T>) -> Option<T> {
        match &result {
            Err(error) if error.is_away() || store.is_in_doubt() => tracing::debug!("cannot {}: {error}", self.chore),
            Err(error) if self.log.failed(Instant::now()) => tracing::warn!("cannot {}: {error}", self.chore),
            Ok(_) if self.log.succeeded(Instant::now()).is_some() => tracing::info!("can {} again", self.chore),
            _ => {}
        }
        result.ok()
    }
}
