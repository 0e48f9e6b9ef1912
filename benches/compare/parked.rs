//! The workload with a million parked messages: live traffic beside them, queries over them, and bulk actions on them.

use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use serde_json::{Value, json};

use crate::{
    contender::{Contender, Process},
    race::{median, reach, time},
    report::Goal::{self, AtLeast, AtMost},
    target::Target,
    topic::Topic,
    workloads::{BACKLOG, Bench, SIDING},
};

const PARKED: u64 = 1_000_000;
const BULK: u64 = 200_000;

pub struct Api(reqwest::Client, String);

impl Api {
    pub fn of(process: &Process) -> Result<Self> {
        Ok(Self(reqwest::Client::builder().no_proxy().build()?, process.api()?))
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        Ok(self.0.get(format!("{}{path}", self.1)).send().await?.error_for_status()?.json().await?)
    }

    /// Rows a second.
    async fn bulk(&self, action: &str) -> Result<f64> {
        let request = json!({"action": action, "filter": {"queue": "q0", "status": "hold"}, "limit": BULK});
        let asked = Instant::now();
        let count = self.post("/parked/bulk", request).await?["count"].as_f64().context("no count")?;
        Ok(count / asked.elapsed().as_secs_f64())
    }

    pub async fn post(&self, path: &str, body: Value) -> Result<Value> {
        Ok(self.0.post(format!("{}{path}", self.1)).json(&body).send().await?.error_for_status()?.json().await?)
    }
}

impl Bench {
    pub async fn parked(&mut self) -> Result<()> {
        let (clean, mut topic) = (self.baseline(SIDING).await?, Topic::create(&self.brokers, 3).await?);
        topic.fill(PARKED, |_| true)?;
        let target = Target::start(Duration::ZERO)?;
        let keys = "mode = 'continuous'\nconcurrency = 64\nmax_try_count = 1\nmax_parked = 2000000";
        let process = Contender::Siding(keys, "").start(&topic, &target.url)?;
        self.report.race("every message fails", "Siding", time(&process, &target, 0..PARKED).await?);
        let api = Api::of(&process)?;
        while api.get("/queues/q0").await?["parked"]["hold"] != PARKED {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }

        for (what, path) in [
            ("a page of the list", "/parked?queue=q0&limit=100"),
            ("the groups", "/error-groups?queue=q0"),
            ("the counts", "/queues"),
        ] {
            let mut times = Vec::new();
            for _ in 0..7 {
                let asked = Instant::now();
                api.get(path).await?;
                times.push(asked.elapsed().as_secs_f64() * 1000.0);
            }
            self.report.find(&format!("a million parked: {what}, ms"), median(times), AtMost(100.0));
        }

        let mut backlog = async || {
            api.post("/queues/q0/pause", json!({})).await?;
            let numbers = topic.fill(BACKLOG, |_| false)?;
            api.post("/queues/q0/resume", json!({})).await.map(|_| numbers)
        };
        let live = time(&process, &target, backlog().await?).await?;
        self.report.race("beside a million parked", "Siding", live);
        self.rate_ratio("a million parked: live rate", live, clean, AtLeast(0.9));

        let what = "a million parked: bulk delete with no live traffic, rows a second";
        self.report.find(what, api.bulk("delete").await?, Goal::None);
        target.seen.lock().lenient = true;
        for action in ["delete", "retry"] {
            let numbers = backlog().await?;
            let (before, asked) = (reach(&process, &target, numbers.start + 1).await?, Instant::now());
            let rate = api.bulk(action).await?;
            let (seconds, delivered) = (asked.elapsed().as_secs_f64(), target.count() - before);
            self.report.find(&format!("a million parked: bulk {action}, rows a second"), rate, AtLeast(20_000.0));
            self.report.find(
                &format!("a million parked: live messages a second during that {action}"),
                delivered as f64 / seconds,
                Goal::None,
            );
            reach(&process, &target, numbers.end).await?;
        }
        Ok(())
    }
}
