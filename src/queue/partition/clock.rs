//! The real clocks, read in the form that the engine takes.

use std::sync::LazyLock;

use tokio::time::Instant;

use crate::model::{Now, Timestamp, Uptime};

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

pub fn now() -> Now {
    Now { wall: Timestamp::now(), uptime: START.elapsed() }
}

pub fn instant(uptime: Uptime) -> Instant {
    *START + uptime
}
