//! A node's background chores, one to a file. Each tries again by itself.

mod controls;
mod evidence;
mod failures;
mod leases;
mod oldest_unread;
mod open_files;
mod outages;
mod purging;
mod rates;
mod regrouping;
mod survey;
mod timed_retries;
mod traffic;

use std::sync::Arc;

pub use self::{
    controls::apply_pauses, evidence::save_evidence_now, open_files::raise_open_files_limit, survey::update_alerts_now,
    traffic::save_traffic_now,
};
use super::shared::Shared;
use crate::tasks::{self, Task};

/// The chores stop when they are dropped.
pub fn spawn(shared: &Arc<Shared>) -> Vec<Task> {
    fn keep<Work: Future<Output = ()> + Send + 'static>(
        name: &'static str,
        shared: &Arc<Shared>,
        chore: fn(Arc<Shared>) -> Work,
    ) -> Task {
        let shared = shared.clone();
        tasks::keep(name, move || chore(shared.clone()))
    }
    vec![
        keep("leases", shared, leases::renew),
        keep("controls", shared, controls::follow),
        keep("survey", shared, survey::run),
        keep("outages", shared, outages::watch),
        keep("evidence", shared, evidence::save),
        keep("oldest unread", shared, oldest_unread::find),
        keep("rates", shared, rates::save),
        keep("traffic", shared, traffic::save),
        keep("timed retries", shared, timed_retries::release),
        keep("purge", shared, purging::resolved),
        keep("purge of tracking", shared, purging::tracked),
        keep("regrouping", shared, regrouping::run),
        keep("open files", shared, open_files::watch),
    ]
}
