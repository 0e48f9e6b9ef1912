//! The workload with tracking on: what it costs, and how soon one of a million messages is found.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::{
    contender::Contender,
    parked::Api,
    race::{median, time},
    report::Goal::{AtLeast, AtMost},
    target::Target,
    topic::Topic,
    workloads::{Bench, SIDING},
};

const TRACKED: u64 = 1_000_000;
/// Every payload has a value of its own there.
const KEYS: &str = "mode = 'continuous'\nconcurrency = 64\ntracking.search.json = '$.n'";

impl Bench {
    pub async fn tracking(&mut self) -> Result<()> {
        let (untracked, topic) = (self.baseline(SIDING).await?, Topic::filled(&self.brokers, 3, TRACKED).await?);
        let target = Target::start(Duration::ZERO)?;
        let process = Contender::Siding(KEYS, "").start(&topic, &target.url)?;
        let tracked = time(&process, &target, 0..TRACKED).await?;
        self.report.race("tracking", "Siding", tracked);
        self.rate_ratio("tracking: rate against untracked", tracked, untracked, AtLeast(0.7));

        let (api, mut times) = (Api::of(&process)?, Vec::new());
        for offset in (0..7).map(|step| step * TRACKED / 3 / 7) {
            let browsed = api.get(&format!("/queues/q0/messages?partition=0&from={offset}&limit=1")).await?;
            let payload: serde_json::Value =
                serde_json::from_str(browsed["items"][0]["payload"].as_str().unwrap_or(""))?;
            let asked = Instant::now();
            let found = api.get(&format!("/tracking?search={}", payload["n"].as_str().unwrap_or(""))).await?;
            times.push(asked.elapsed().as_secs_f64() * 1000.0);
            ensure!(found["items"][0]["offset"] == offset && found["items"][1].is_null(), "it found {found}");
        }
        self.report.find("a million tracked: a search, ms", median(times), AtMost(100.0));
        Ok(())
    }
}
