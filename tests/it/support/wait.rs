//! Waiting: for a condition, and for the async libraries that the harness is built on.

use std::{
    sync::LazyLock,
    thread::sleep,
    time::{Duration, Instant},
};

use tokio::runtime::{Builder, Runtime};

/// Only a failing test waits this long, so it is generous enough for a machine that is busy with much else.
pub const PATIENCE: Duration = Duration::from_secs(90);

pub static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap());

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    RUNTIME.block_on(future)
}

pub const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// Polls until `probe` gives `Ok`. The last `Err` says what was seen instead.
#[track_caller]
pub fn within<T>(limit: Duration, what: &str, mut probe: impl FnMut() -> Result<T, String>) -> T {
    let began = Instant::now();
    loop {
        match probe() {
            Ok(found) => return found,
            Err(seen) => assert!(began.elapsed() < limit, "waited {limit:?} in vain for: {what}\n{seen}"),
        }
        sleep((began.elapsed() / 10).clamp(millis(10), millis(200)));
    }
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    within(PATIENCE, what, || holds().then_some(()).ok_or_else(String::new));
}

/// Shows that something does not happen, which no condition can be waited for.
#[track_caller]
pub fn throughout(span: Duration, what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while began.elapsed() < span {
        sleep(millis(50));
        assert!(holds(), "after {:?} it was no longer true that {what}", began.elapsed());
    }
}
