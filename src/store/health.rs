//! Whether the database takes writes. One that answers reads and refuses writes is down.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::error::Error;
use crate::model::{Cause, LogDebouncer, Timestamp, Trouble, roughly};

/// A single failure, such as that of a connection that was closed while idle, is not yet an outage.
const LASTING: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub struct Outage {
    pub error: Error,
    pub since: Timestamp,
}

impl Outage {
    pub fn trouble(&self) -> Trouble {
        let cause = if matches!(self.error, Error::Slow { .. }) { Cause::DatabaseSlow } else { Cause::DatabaseDown };
        Trouble { cause, reason: self.error.to_string() }
    }
}

#[derive(Default)]
pub(super) struct Health(Mutex<(LogDebouncer, Option<Outage>)>);

impl Health {
    /// A write that began at `asked` has failed.
    pub fn failed(&self, asked: Instant, error: &Error) {
        if error.is_about_data() {
            return;
        }
        let (log, outage) = &mut *self.0.lock();
        if log.attempt_failed(asked, Instant::now()) {
            tracing::error!("{error}; delivery pauses until progress can be saved");
            *outage = Some(Outage { error: error.clone(), since: Timestamp::now() });
        } else if let Some(outage) = outage {
            outage.error = error.clone();
        }
    }

    pub fn wrote(&self) {
        let (log, outage) = &mut *self.0.lock();
        // Writes go through a slow database too. Only a quick renewal shows that it has mended.
        if !outage.as_ref().is_some_and(|outage| matches!(outage.error, Error::Slow { .. })) {
            end(log, outage);
        }
    }

    pub fn renewed_in_time(&self) {
        let (log, outage) = &mut *self.0.lock();
        end(log, outage);
    }

    pub fn is_slow(&self) -> bool {
        self.0.lock().1.as_ref().is_some_and(|outage| matches!(outage.error, Error::Slow { .. }))
    }

    /// Even if it has not lasted.
    pub fn latest(&self) -> Option<Outage> {
        self.0.lock().1.clone()
    }

    pub fn outage(&self) -> Option<Outage> {
        let (log, outage) = &*self.0.lock();
        outage.clone().filter(|_| log.has_lasted(LASTING, Instant::now()))
    }
}

fn end(log: &mut LogDebouncer, outage: &mut Option<Outage>) {
    if let Some(lasted) = log.succeeded(Instant::now()) {
        tracing::info!("the database works again after {}", roughly(lasted));
        *outage = None;
    }
}
