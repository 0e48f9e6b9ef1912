//! Times one contender through a backlog: a warm-up, and then equal laps, of which the medians count.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use serde::Serialize;

use crate::{
    contender::{Contender, Process},
    target::Target,
    topic::Topic,
};

const LAPS: u64 = 5;
/// Tenths of the backlog. The last is left out, since partitions end at different times.
const WARM_UP: u64 = 4;
const STALL: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Serialize)]
pub struct Figures {
    pub messages_per_second: f64,
    pub messages_per_cpu_second: f64,
    pub peak_megabytes: f64,
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub async fn race(contender: Contender, topic: &Topic, delay: Duration) -> anyhow::Result<Figures> {
    let target = Target::start(delay)?;
    let figures = time(&contender.start(topic, &target.url)?, &target, 0..topic.messages).await?;
    let disordered = target.seen.lock().disordered;
    anyhow::ensure!(
        disordered == 0 || contender == Contender::Bare,
        "{} sent {disordered} out of order",
        contender.name()
    );
    Ok(figures)
}

/// Fails unless every message arrives.
pub async fn time(process: &Process, target: &Target, backlog: Range<u64>) -> anyhow::Result<Figures> {
    let mut marks = Vec::new();
    for tenth in WARM_UP..=WARM_UP + LAPS {
        let count = reach(process, target, backlog.start + (backlog.end - backlog.start) * tenth / 10).await?;
        marks.push((count as f64, Instant::now(), process.cpu_seconds()?));
    }
    reach(process, target, backlog.end).await?;
    let laps = || marks.iter().zip(&marks[1..]);
    Ok(Figures {
        messages_per_second: median(laps().map(|(from, to)| (to.0 - from.0) / (to.1 - from.1).as_secs_f64()).collect()),
        messages_per_cpu_second: median(laps().map(|(from, to)| (to.0 - from.0) / (to.2 - from.2)).collect()),
        peak_megabytes: process.peak_megabytes()?,
    })
}

/// Waits until the target has seen `count` messages, and returns how many it has.
pub async fn reach(process: &Process, target: &Target, count: u64) -> anyhow::Result<u64> {
    let mut moved = (target.count(), Instant::now());
    while moved.0 < count {
        tokio::time::sleep(Duration::from_millis(5)).await;
        if target.count() > moved.0 {
            moved = (target.count(), Instant::now());
        }
        anyhow::ensure!(moved.1.elapsed() < STALL, "only {} of {count} messages arrived:\n{}", moved.0, process.log());
    }
    Ok(moved.0)
}
