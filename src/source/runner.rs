//! Runs a source on whichever node holds its lease, and waits to take it over on the others.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

use super::{
    amqp, checkpoints, directory,
    session::{Lease, PendingCheckpoint, SourceSession},
    sql,
    state::Runner,
    writer::TopicWriter,
};
use crate::{
    config::{Origin, Settings, Source},
    kafka::Provider,
    model::{Condition, Ownership, Report, Timestamp},
    store::{Acquired, Bid, Fingerprint, Store},
};

const ACQUIRE_EVERY: Duration = Duration::from_millis(500);

/// Whether the source's folder or table, if it has one, and its topic are there.
pub async fn probe(all: &Settings, settings: &Arc<Source>) -> Result<String, String> {
    if let Origin::Directory(source) = &settings.origin {
        std::fs::read_dir(&source.directory).map_err(|error| format!("cannot list {}: {error}", settings.origin))?;
    } else if let Origin::Sql(source) = &settings.origin {
        sql::probe(source).await?;
    }
    let provider = all.providers.get(settings.destination.topic().0).ok_or("no such provider")?;
    let provider = Provider::new(provider, &all.secrets);
    TopicWriter::new(all, settings, &provider, None).map_err(|error| error.to_string())?.probe().await?;
    provider
        .check_writing(settings.destination.topic().1, settings.exactly_once)
        .await
        .map_err(|error| error.to_string())
}

impl Runner {
    /// Only a single run fails; otherwise a fault is reported and waited out.
    pub async fn run(&self, store: &Store, stop: &CancellationToken) -> Result<(), String> {
        let (source, began) = (&self.settings.name, Instant::now());
        let fingerprint = Arc::new(Fingerprint::Source);
        let bid =
            Arc::new(Bid { instance: self.instance(), fingerprint, endpoints: [].into(), patience: Duration::ZERO });
        while self.settings.active && !stop.is_cancelled() {
            // The store reports its own faults.
            if let Ok(Some(acquired)) = store.acquire(bid.clone()).await {
                tracing::info!(%source, epoch = acquired.ownership.epoch.0, "took the source");
                match Box::pin(self.work(store, stop, acquired)).await {
                    Some(ended) => return ended.map_err(|reason| format!("source {source}: {reason}")),
                    None => tracing::info!(%source, "another node has taken the source"),
                }
            } else if self.once && began.elapsed() > 3 * store.lease() {
                return Err(format!("source {source} is in use by another node"));
            }
            stop.run_until_cancelled(sleep(ACQUIRE_EVERY)).await;
        }
        Ok(())
    }

    /// `None` if it was fenced.
    async fn work(&self, store: &Store, stop: &CancellationToken, acquired: Acquired) -> Option<Result<(), String>> {
        let Ownership { epoch, clean, cursor, memo, .. } = acquired.ownership;
        let report = Report { condition: Condition::TakingOver, since: Timestamp::now(), ..Report::default() };
        let no_lease = Lease { lease_until: Instant::now(), paused: false, full: false, run_requested_at: None };
        let session = SourceSession {
            runner: self,
            store,
            stop,
            lease: watch::Sender::new(no_lease),
            pending: Mutex::new(PendingCheckpoint { taken: cursor.next, memo, report, ..PendingCheckpoint::default() }),
            written: Notify::new(),
            retry_writer: Default::default(),
        };
        let (done, mut ended) = (CancellationToken::new(), None);
        let read = async {
            if !clean && store.is_shared() {
                stop.run_until_cancelled(sleep(acquired.former_lease)).await;
            }
            ended = Some(match &self.settings.origin {
                Origin::Amqp(source) => session.keep(|| amqp::read(&session, source)).await,
                Origin::Directory(source) => session.keep(|| directory::read(&session, source)).await,
                Origin::Sql(source) => {
                    let progress = Mutex::default();
                    session.keep(|| sql::read(&session, source, &progress)).await
                }
            });
            done.cancel();
            std::future::pending().await
        };
        tokio::select! {
            () = checkpoints::keep(&session, store, epoch, &done) => {}
            () = read => {}
        }
        ended
    }
}
