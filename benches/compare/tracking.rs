//! The workloads with tracking on: what it costs, and how soon one of a million messages is found.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::{
    contender::Siding,
    parked::Api,
    race::reach,
    report::Goal::{AtLeast, AtMost},
    rounds::{Bench, RATE},
    spread::Spread,
    target::Target,
    topic::Body,
    workloads::{plain, with_queue},
};

const TRACKED: u64 = 1_000_000;
/// Every payload has a value of its own there.
const KEYS: &str = "mode = 'continuous'\nconcurrency = 64\ntracking.search.json = '$.n'";

impl Bench {
    pub async fn tracking(&mut self) -> Result<()> {
        let topic = self.backlog().await?;
        let pair = |database| [plain(database, &topic).with("off"), with_queue(KEYS, database, &topic).with("on")];
        self.race_pairs("tracking", pair, &[("rate against tracking off", RATE, AtLeast(0.85))]).await
    }

    pub async fn tracked_search(&mut self) -> Result<()> {
        for database in self.databases.clone() {
            self.tracked_search_on(Siding { endpoint: "batch.max_messages = 500".into(), ..Siding::on(database) })
                .await?;
        }
        Ok(())
    }

    async fn tracked_search_on(&mut self, siding: Siding) -> Result<()> {
        let (topic, target) = (self.topic(Body::Json, 3, TRACKED).await?, Target::start(Duration::ZERO)?);
        let process = siding.start(&[(&topic, KEYS)], &target.url).await?;
        reach(&process, &target, TRACKED).await?;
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
        let what = format!("a million tracked, on {}: a search, ms", siding.database);
        self.report.find(&what, Spread::from_iter(times), AtMost(100.0));
        Ok(())
    }
}
