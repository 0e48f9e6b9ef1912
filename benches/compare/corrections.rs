//! The workload that corrects parked messages in bulk, on each database: alone, and beside live traffic.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;

use crate::{
    contender::Siding,
    database::Database,
    parked::Api,
    race::{reach, time},
    report::Goal::{self, AtLeast, AtMost},
    rounds::Bench,
    target::Target,
    topic::Topic,
};

const CORRECTED: u64 = 100_000;
/// Live messages for each corrected one, so that they outlast a correction that meets its target.
const LIVE: u64 = 6;

/// Previews and confirms, as an operator would. Gives the seconds that both took.
async fn correct(api: &Api, count: u64, round: u8) -> Result<f64> {
    let changes = json!([{ "json": "$.site", "set": format!("SITE-{round}") }]);
    let request = json!({ "action": "edit", "filter": { "status": "hold" }, "limit": count, "changes": changes, "dry_run": true });
    let asked = Instant::now();
    let selection = api.post("/parked/bulk", request).await?["selection"].take();
    let done = api.post("/parked/bulk", json!({ "action": "edit", "selection": selection })).await?;
    ensure!(done["count"] == count, "{count} were to be corrected: {done}");
    Ok(asked.elapsed().as_secs_f64())
}

impl Bench {
    pub async fn corrections(&mut self) -> Result<()> {
        let count = std::env::var("SIDING_BENCH_CORRECTED").map_or(Ok(CORRECTED), |count| count.parse())?;
        for database in self.databases.clone() {
            self.corrections_on(database, count).await?;
        }
        Ok(())
    }

    async fn corrections_on(&mut self, database: Database, count: u64) -> Result<()> {
        let (mut topic, target) = (Topic::create(&self.brokers, 3).await?, Target::start(Duration::ZERO)?);
        topic.fill(count, |_| true)?;
        let keys = "mode = 'continuous'\nconcurrency = 64\nmax_try_count = 1\nmax_parked = 2000000";
        let process = Siding::on(database).start(&[(&topic, keys)], &target.url).await?;
        reach(&process, &target, count).await?;
        let api = Api::of(&process)?;
        api.wait_for("hold", count).await?;
        let mut find = |what: &str, value: f64, goal| {
            self.report.find(&format!("correct {count} on {database}: {what}"), value, goal)
        };

        process.forget_peak()?;
        correct(&api, count / 10, 1).await?;
        let for_a_tenth = process.peak_megabytes()?;
        find("seconds", correct(&api, count, 2).await?, AtMost(20.0));
        find("peak MB", process.peak_megabytes()?, Goal::None);
        find("peak memory against correcting a tenth", process.peak_megabytes()? / for_a_tenth, AtMost(1.25));

        let mut backlog = async || {
            api.post("/queues/q0/pause", json!({})).await?;
            let numbers = topic.fill(LIVE * count, |_| false)?;
            api.post("/queues/q0/resume", json!({})).await.map(|_| numbers)
        };
        let alone = time(&process, &target, backlog().await?).await?.messages_per_second;
        let numbers = backlog().await?;
        let (before, asked) = (reach(&process, &target, numbers.start + 1).await?, Instant::now());
        // If the backlog ends first, the live rate is that up to its end.
        let mut correction = std::pin::pin!(correct(&api, count, 3));
        let seconds = tokio::select! {
            seconds = &mut correction => Some(seconds?),
            ended = reach(&process, &target, numbers.end) => ended.map(|_| None)?,
        };
        let beside = (target.count() - before) as f64 / asked.elapsed().as_secs_f64();
        let seconds = if let Some(seconds) = seconds { seconds } else { correction.await? };
        find("seconds beside live traffic", seconds, AtMost(20.0));
        find("live messages a second meanwhile", beside, Goal::None);
        find("share of its rate that live traffic keeps", beside / alone, AtLeast(0.7));
        reach(&process, &target, numbers.end).await?;
        ensure!(target.seen.lock().disordered == 0, "messages were sent out of order");
        Ok(())
    }
}
