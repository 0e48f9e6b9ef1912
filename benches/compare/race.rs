//! Times one contender through a backlog.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};

use crate::{machine::machine_ticks, process::Process, target::Target};

/// In tenths of the backlog. What comes before warms the contender up, and after it partitions end at different times.
const TIMED: Range<u64> = 3..9;
const STALL: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub struct Figures {
    pub messages_per_second: f64,
    pub messages_per_cpu_second: f64,
    pub peak_megabytes: f64,
    /// How much of the time the machine's cores had nothing to do, which shows a contender that waits.
    pub idle_percent: f64,
}

/// Fails unless every message arrives.
pub async fn time(process: &Process, target: &Target, backlog: Range<u64>) -> Result<Figures> {
    let mark = async |tenths: u64| {
        let count = reach(process, target, backlog.start + (backlog.end - backlog.start) * tenths / 10).await?;
        anyhow::Ok((count as f64, Instant::now(), process.cpu_seconds()?, machine_ticks()?))
    };
    let (count_before, began, cpu_before, (idle_before, ticks_before)) = mark(TIMED.start).await?;
    let (count, ended, cpu, (idle, ticks)) = mark(TIMED.end).await?;
    reach(process, target, backlog.end).await?;
    Ok(Figures {
        messages_per_second: (count - count_before) / (ended - began).as_secs_f64(),
        messages_per_cpu_second: (count - count_before) / (cpu - cpu_before),
        peak_megabytes: process.peak_megabytes()?,
        idle_percent: (idle - idle_before) / (ticks - ticks_before) * 100.0,
    })
}

/// Waits until the target has seen `count` messages, and returns how many it has.
pub async fn reach(process: &Process, target: &Target, count: u64) -> Result<u64> {
    let mut moved = (target.count(), Instant::now());
    while moved.0 < count {
        tokio::time::sleep(Duration::from_millis(5)).await;
        if target.count() > moved.0 {
            moved = (target.count(), Instant::now());
        }
        ensure!(moved.1.elapsed() < STALL, "only {} of {count} messages arrived:\n{}", moved.0, process.log());
    }
    Ok(moved.0)
}
