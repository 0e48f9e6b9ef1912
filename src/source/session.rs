//! One node's turn at a source, as its reader sees it: whether it may send, and where its news goes.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::{
    sync::{Notify, oneshot, watch},
    time::{Instant, sleep, sleep_until},
};
use tokio_util::sync::CancellationToken;

use super::{Runner, message::SourceMessage};
use crate::{
    exactly_once::Writer,
    model::{Condition, Offset, OwnerState, Report, Timestamp, storable_text},
    store::Store,
};

const REASON_LIMIT: usize = 1000;
/// A node that has been without its lease for this long lets go of the broker, so that the next one can connect.
const LAPSE_LIMIT: Duration = Duration::from_secs(5);
const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const LAST_BACKOFF: Duration = Duration::from_secs(10);

/// What the store last said.
#[derive(Clone, Copy)]
pub struct Lease {
    pub lease_until: Instant,
    pub paused: bool,
    pub full: bool,
    pub run_requested_at: Option<Timestamp>,
}

/// What the next checkpoint will write.
#[derive(Default)]
pub struct PendingCheckpoint {
    /// How many messages the source has ever taken. A parked one has its number as its offset.
    pub taken: Offset,
    pub memo: OwnerState,
    pub report: Report,
    pub parks: Vec<SourceMessage>,
    pub committed: Option<oneshot::Sender<()>>,
}

pub struct SourceSession<'a> {
    pub runner: &'a Runner,
    pub store: &'a Store,
    pub stop: &'a CancellationToken,
    pub lease: watch::Sender<Lease>,
    pub pending: Mutex<PendingCheckpoint>,
    /// Asks for a checkpoint now.
    pub written: Notify,
    /// With `exactly_once`, for parked messages. The others would push their marks out of a shared one.
    pub retry_writer: tokio::sync::Mutex<Option<Writer>>,
}

/// Why a reader ended before it was done.
pub enum Halted {
    /// By a pause, a limit, a lost lease or the node's stop.
    Told,
    Fault(String),
}

impl SourceSession<'_> {
    /// Runs `read` whenever the source may send, and again after each fault. Ends at a stop, or when `read` is done.
    pub async fn keep<Reading>(&self, read: impl Fn() -> Reading) -> Result<(), String>
    where
        Reading: Future<Output = Result<(), Halted>>,
    {
        let (mut lease, mut backoff) = (self.lease.subscribe(), FIRST_BACKOFF);
        while !self.stop.is_cancelled() {
            let Lease { lease_until, paused, full, .. } = *lease.borrow_and_update();
            if paused || full {
                self.report(if paused { Condition::Paused } else { Condition::Full });
                if self.runner.once {
                    break;
                }
            }
            if paused || full || lease_until <= Instant::now() {
                self.stop.run_until_cancelled(lease.changed()).await;
                continue;
            }
            let began = Instant::now();
            match read().await {
                Ok(()) => break,
                Err(Halted::Told) => {}
                Err(Halted::Fault(reason)) => {
                    let reason = self.trouble(reason);
                    if self.runner.once {
                        return Err(reason);
                    }
                    backoff = if began.elapsed() > 3 * LAST_BACKOFF { FIRST_BACKOFF } else { backoff };
                    let _ = self.unless_told(sleep(backoff.mul_f64(1.0 - fastrand::f64() / 5.0))).await;
                    backoff = LAST_BACKOFF.min(backoff * 2);
                }
            }
        }
        Ok(())
    }

    /// Gives up `work` if the reader must end.
    pub async fn unless_told<T>(&self, work: impl Future<Output = T>) -> Result<T, Halted> {
        let told = async {
            let mut lease = self.lease.subscribe();
            loop {
                let Lease { lease_until, paused, full, .. } = *lease.borrow_and_update();
                tokio::select! {
                    biased;
                    () = std::future::ready(()), if paused || full => return,
                    () = self.stop.cancelled() => return,
                    () = sleep_until(lease_until + LAPSE_LIMIT) => return,
                    _ = lease.changed() => {}
                }
            }
        };
        tokio::select! {
            biased;
            () = told => Err(Halted::Told),
            done = work => Ok(done),
        }
    }

    /// Returns once all that is pending now has been committed.
    pub async fn save(&self) -> Result<(), Halted> {
        let (sender, committed) = oneshot::channel();
        self.pending.lock().committed = Some(sender);
        self.written.notify_one();
        committed.await.map_err(|_| Halted::Told)
    }

    pub fn fit_to_show(&self, text: String) -> String {
        storable_text(self.runner.secrets.redact(text).as_bytes(), REASON_LIMIT)
    }

    pub fn trouble(&self, reason: String) -> String {
        let reason = self.fit_to_show(reason);
        self.report(Condition::Unreadable(reason.clone()));
        reason
    }

    /// A fault is logged when it starts and when it ends, however often it is met.
    pub fn report(&self, condition: Condition) {
        let (source, report) = (&self.runner.settings.name, &mut self.pending.lock().report);
        if report.condition == condition {
            return;
        }
        if std::mem::discriminant(&report.condition) != std::mem::discriminant(&condition) {
            report.since = Timestamp::now();
            match (&report.condition, &condition) {
                (_, Condition::Unreadable(reason)) => tracing::warn!(%source, reason, "the source has a fault"),
                (Condition::Unreadable(_), Condition::Running | Condition::Idle) => {
                    tracing::info!(%source, "the source works again");
                }
                (_, Condition::Paused) => tracing::info!(%source, "the source is paused"),
                _ => {}
            }
        }
        report.condition = condition;
        self.written.notify_one();
    }
}
