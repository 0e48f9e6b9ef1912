//! The limit on open files, of which each queue and each try needs a few. At the limit, everything else that fails
//! blames a broker, a target or the database.

use std::{
    fs::File,
    sync::Arc,
    time::{Duration, Instant},
};

use crate::{
    model::{AlertKind, LogDebouncer},
    node::shared::Shared,
    tasks,
};

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// Fewer than a new Kafka client needs.
const SPARE: usize = 8;
const EMFILE: i32 = 24;

/// To the hard limit.
pub fn raise_open_files_limit() {
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }
}

pub async fn watch(shared: Arc<Shared>) {
    let mut log = LogDebouncer::default();
    loop {
        tasks::tick(LOOK_EVERY).await;
        let spare = (0..SPARE).map(|_| File::open("/dev/null")).collect::<Result<Vec<_>, _>>().map(drop);
        if spare.is_err_and(|error| error.raw_os_error() == Some(EMFILE)) {
            let limit = rlimit::Resource::NOFILE.get_soft().unwrap_or_default();
            let trouble = format!(
                "the process has reached its limit of {limit} open files, so new connections fail. Raise the hard limit \
                 (LimitNOFILE for systemd, ulimit -Hn in a shell) and restart"
            );
            if log.failed(Instant::now()) {
                tracing::error!("{trouble}");
            }
            shared.troubles.lock().insert(AlertKind::LimitReached, (trouble, None));
        } else if log.succeeded(Instant::now()).is_some() {
            tracing::info!("the process is below its limit on open files again");
            shared.troubles.lock().remove(&AlertKind::LimitReached);
        }
    }
}
