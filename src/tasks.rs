//! The one policy for background tasks: one that ends or panics is logged, counted and started again.

use std::{any::Any, panic::AssertUnwindSafe, sync::LazyLock, time::Duration};

use futures_util::FutureExt as _;
use prometheus_client::metrics::{counter::Counter, family::Family};
use tokio::time::{Instant, sleep_until};
use tokio_util::task::AbortOnDropHandle;

const RESTART_AFTER: Duration = Duration::from_secs(1);

pub static RESTARTS: LazyLock<Family<[(&str, &str); 1], Counter>> = LazyLock::new(Family::default);

/// Stops the task when dropped.
pub type Task = AbortOnDropHandle<()>;

/// The next whole multiple of `period` on a clock that the process shares.
pub fn next_tick(period: Duration) -> Instant {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    let (start, period) = (*START, period.as_millis().max(1) as u64);
    start + Duration::from_millis((start.elapsed().as_millis() as u64 / period + 1) * period)
}

/// Waits for at most `period`. Chores that wait so wake together, and a wake-up costs more than most of them do.
pub async fn tick(period: Duration) {
    sleep_until(next_tick(period)).await;
}

/// Keeps running what `start` returns, which is not meant to end.
pub fn keep<Work: Future<Output = ()> + Send>(name: &'static str, start: impl Fn() -> Work + Send + 'static) -> Task {
    AbortOnDropHandle::new(tokio::spawn(async move {
        loop {
            let work = start();
            if finish(name, work).await.is_some() {
                restarted(name, "it ended");
            }
            tokio::time::sleep(RESTART_AFTER).await;
        }
    }))
}

/// Runs what `start` returns to its end, and again after a panic.
pub async fn complete<T, Work: Future<Output = T>>(name: &'static str, start: impl Fn() -> Work) -> T {
    loop {
        let work = start();
        if let Some(done) = finish(name, work).await {
            return done;
        }
        tokio::time::sleep(RESTART_AFTER).await;
    }
}

/// `None` after a panic, which is logged and counted.
pub async fn finish<T>(name: &'static str, work: impl Future<Output = T>) -> Option<T> {
    AssertUnwindSafe(work).catch_unwind().await.map_err(|panic| restarted(name, panic_text(&*panic))).ok()
}

/// Runs `work` where it holds up no task. Its panic is the caller's.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(done) => done,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down.
        Err(Err(_)) => std::future::pending().await,
    }
}

fn restarted(name: &'static str, reason: &str) {
    RESTARTS.get_or_create(&[("task", name)]).inc();
    tracing::error!(task = name, reason, "a task stopped and starts again; please report this fault of Siding's");
}

pub fn panic_text(panic: &(dyn Any + Send)) -> &str {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_task_that_panics_or_ends_is_counted_and_started_again() {
        let starts = tokio::sync::watch::Sender::new(0);
        let mut seen = starts.subscribe();
        let _task = keep("flaky", move || {
            starts.send_modify(|count| *count += 1);
            let number = *starts.borrow();
            async move {
                match number {
                    1 => panic!("on purpose"),
                    2 => {}
                    _ => std::future::pending().await,
                }
            }
        });
        seen.wait_for(|count| *count == 3).await.unwrap();
        assert_eq!(RESTARTS.get_or_create(&[("task", "flaky")]).get(), 2);
    }
}
