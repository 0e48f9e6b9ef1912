//! Wakes an instance at a time on the wall clock, which its own timer cannot see jump or pass during a suspend.
//!
//! An alarm is only a nudge: the engine's deadline decides whether anything fires, so a lost one stops nothing.

use std::{task::Waker, time::Duration};

use tokio_cron_scheduler::{Job, JobScheduler};

use crate::model::Timestamp;

/// The scheduler counts in whole seconds, so nearer firings are left to the timer alone.
const NEAREST: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Alarms(JobScheduler);

/// Dropping it cancels the wake-up.
pub struct Alarm(Alarms, Job);

impl Alarms {
    pub async fn start() -> anyhow::Result<Self> {
        let scheduler = JobScheduler::new().await?;
        scheduler.start().await?;
        Ok(Self(scheduler))
    }

    pub fn set(&self, at: Timestamp, waker: Waker) -> Option<Alarm> {
        let wait = Some(at.since(Timestamp::now())).filter(|wait| *wait >= NEAREST)?;
        // Rounded up, since a wake-up before the time would be for nothing.
        let job = Job::new_one_shot(wait + Duration::from_secs(1), move |_, _| waker.wake_by_ref()).ok()?;
        let (scheduler, added) = (self.0.clone(), job.clone());
        tokio::spawn(async move { scheduler.add(added).await });
        Some(Alarm(self.clone(), job))
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        let (scheduler, id) = (self.0.0.clone(), self.1.guid());
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move { scheduler.remove(&id).await });
        }
    }
}
