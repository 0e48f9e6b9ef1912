//! Reads how all partitions stand, once a second, for the queues' supervisors and for the alerts.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};

use super::failures::Failures;
use crate::{
    health::{self, alerts},
    node::shared::Shared,
    parts::Parts,
    queue::InStore,
    store::{self, PartitionRow},
    tasks,
};

const SURVEY_EVERY: Duration = Duration::from_secs(1);
/// Finding whose messages an alert is about reads them all, so it rests this many times as long as it took.
const SHARES_REST: u32 = 10;
const LONGEST_SHARES_REST: Duration = Duration::from_secs(60);

pub async fn run(shared: Arc<Shared>) {
    let (store, latest, mut news) = (&shared.store, &shared.surveyed, shared.surveyed.subscribe());
    let read = async {
        let mut failures = Failures::of("read the partitions");
        loop {
            failures.note(store, tell_queues(&shared.parts()).await).map(|rows| latest.send(Arc::new(rows)));
            tasks::tick(SURVEY_EVERY).await;
        }
    };
    // Many parked messages can make the alerts slow, and the supervisors must not wait for that.
    let alert = async {
        let mut failures = Failures::of("update the alerts");
        while news.changed().await.is_ok() {
            let rows: Arc<Vec<_>> = news.borrow_and_update().clone();
            failures.note(store, alerts::update(&shared.parts(), &rows, shared.conditions()).await);
        }
    };
    let share = async {
        let mut failures = Failures::of("find the recipients of alerts");
        loop {
            let began = Instant::now();
            failures.note(store, alerts::shares::update(&shared.parts()).await);
            let rest = (began.elapsed() * SHARES_REST).min(LONGEST_SHARES_REST);
            if rest > SURVEY_EVERY { sleep(rest).await } else { tasks::tick(SURVEY_EVERY).await }
        }
    };
    tokio::join!(read, alert, share);
}

async fn tell_queues(parts: &Parts) -> store::Result<Vec<PartitionRow>> {
    let rows = parts.store.partitions(None).await?;
    let mut fingerprints = if parts.store.is_shared() { parts.store.fingerprints().await? } else { [].into() };
    for (name, queue) in &parts.queues {
        let rows = health::rows_of(&rows, name);
        let those = |test: &dyn Fn(&PartitionRow) -> bool| {
            rows.iter().filter(|row| test(row)).map(|row| row.instance.partition).collect()
        };
        let partitions = queue.topic_state().partitions();
        let can_be_taken =
            |row: &PartitionRow| row.cursor.is_some() && row.refusal.is_none() && row.instance.partition < partitions;
        let stored = InStore {
            with_open_rows: those(&|row| row.parked.total() > 0),
            unowned: those(&|row| row.owner.is_none() && can_be_taken(row)),
            has_owners: rows.iter().any(|row| row.owner.is_some()),
            superseded_by: fingerprints.remove(name).filter(|stored| *stored != *queue.fingerprint),
        };
        queue.in_store.send_if_modified(|known| std::mem::replace(known, stored) != *known);
    }
    Ok(rows)
}

/// A single run may be over before the first look at its alerts, and no later one is near.
pub async fn update_alerts_now(shared: &Shared) {
    let update = async {
        alerts::update(&shared.parts(), &shared.store.partitions(None).await?, Vec::new()).await?;
        alerts::shares::update(&shared.parts()).await
    };
    Failures::of("update the alerts").note(&shared.store, update.await);
}
