//! The workload with a million parked messages: live traffic beside them, queries over them, and bulk actions on them.

use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use serde_json::{Value, json};

use crate::{
    contender::Siding,
    database::Database,
    process::Process,
    race::{reach, time},
    report::Goal::{self, AtLeast, AtMost},
    rounds::{Bench, Series},
    spread::Spread,
    target::Target,
    topic::Topic,
    workloads::BACKLOG,
};

const PARKED: u64 = 1_000_000;
const BULK: u64 = 40_000;

pub struct Api(reqwest::Client, String);

impl Api {
    pub fn of(process: &Process) -> Result<Self> {
        Ok(Self(reqwest::Client::builder().no_proxy().build()?, process.api()?))
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        Ok(self.0.get(format!("{}{path}", self.1)).send().await?.error_for_status()?.json().await?)
    }

    /// Until so many of the queue's messages have this status.
    pub async fn wait_for(&self, status: &str, count: u64) -> Result<()> {
        let began = Instant::now();
        while self.get("/queues/q0").await?["parked"][status] != count {
            ensure!(began.elapsed() < Duration::from_secs(300), "the messages on {status} never came to {count}");
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Ok(())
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
        for database in self.databases.clone() {
            self.parked_on(database).await?;
            Database::drop_unused().await?;
        }
        Ok(())
    }

    async fn parked_on(&mut self, database: Database) -> Result<()> {
        let (mut topic, target) = (Topic::create(&self.brokers, 3).await?, Target::start(Duration::ZERO)?);
        topic.fill(PARKED, |_| true)?;
        let keys = "mode = 'continuous'\nconcurrency = 64\nmax_try_count = 1\nmax_parked = 2000000";
        let process = Siding::on(database).start(&[(&topic, keys)], &target.url).await?;
        let (name, parking) = (format!("Siding on {database}"), time(&process, &target, 0..PARKED).await?);
        self.report.race("every message fails", &name, &Series(vec![parking]));
        let api = Api::of(&process)?;
        api.wait_for("hold", PARKED).await?;

        let named = |what: &str| format!("a million parked, on {database}: {what}");
        for (what, path) in [
            ("a page of the list, ms", "/parked?queue=q0&limit=100"),
            ("the groups, ms", "/error-groups?queue=q0"),
            ("the counts, ms", "/queues"),
        ] {
            let mut times = Vec::new();
            for _ in 0..7 {
                let asked = Instant::now();
                api.get(path).await?;
                times.push(asked.elapsed().as_secs_f64() * 1000.0);
            }
            self.report.find(&named(what), Spread::from_iter(times), AtMost(100.0));
        }

        let mut backlog = async || {
            api.post("/queues/q0/pause", json!({})).await?;
            let numbers = topic.fill(BACKLOG, |_| false)?;
            api.post("/queues/q0/resume", json!({})).await.map(|_| numbers)
        };
        let live = time(&process, &target, backlog().await?).await?;
        self.report.race("beside a million parked", &name, &Series(vec![live]));
        self.report.find(&named("bulk delete alone, rows a second"), api.bulk("delete").await?, Goal::None);
        target.seen.lock().lenient = true;
        let mut actions = ["delete", "retry"].map(|action| (action, Vec::new(), Vec::new()));
        for _ in 0..self.rounds {
            for (action, rows, messages) in &mut actions {
                let numbers = backlog().await?;
                let (before, asked) = (reach(&process, &target, numbers.start + BACKLOG / 20).await?, Instant::now());
                rows.push(api.bulk(action).await?);
                messages.push((target.count() - before) as f64 / asked.elapsed().as_secs_f64());
                ensure!(target.count() < numbers.end, "the live backlog ended before the bulk {action} did");
                reach(&process, &target, numbers.end).await?;
                api.wait_for("retry", 0).await?;
            }
        }
        for (action, rows, messages) in actions {
            let (rows, messages) = (Spread::from_iter(rows), Spread::from_iter(messages));
            self.report.find(&named(&format!("bulk {action}, rows a second")), rows, AtLeast(30_000.0));
            self.report.find(&named(&format!("live messages a second during that {action}")), messages, Goal::None);
        }
        Ok(())
    }
}
