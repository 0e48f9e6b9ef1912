//! What a hundred idle queues cost, and whether they make one queue's status slower.

use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use serde_json::Value;

use crate::{
    contender::{Process, siding},
    race::median,
    report::Goal::{self, AtMost},
    target::Target,
    topic::Topic,
    workloads::{Bench, WATCH},
};

const PARTITIONS: i32 = 6;
/// Long enough for the readers to go back to their idle size, and for the clients that they left to close.
const SETTLE: Duration = Duration::from_secs(45);

impl Bench {
    pub async fn many(&mut self) -> Result<()> {
        let (mut topics, target) = (Vec::new(), Target::start(Duration::ZERO)?);
        for _ in 0..100 {
            topics.push(Topic::filled(&self.brokers, PARTITIONS, 60).await?);
        }
        let queues: Vec<_> = topics.iter().map(|topic| (topic, "mode = 'continuous'")).collect();
        let among_four = status_ms(&drained(siding(&queues[..4], &target.url, "")?).await?).await?;

        let process = drained(siding(&queues, &target.url, "")?).await?;
        tokio::time::sleep(SETTLE).await;
        let port = self.brokers.rsplit_once(':').context("no port")?.1.parse()?;
        let mut find = |what, value, goal| self.report.find(&format!("idle, 100 queues of 6: {what}"), value, goal);
        find("% of a core", process.cpu_percent(WATCH).await?, AtMost(5.0));
        find("threads", process.threads()? as f64, AtMost(650.0));
        find("Kafka connections", process.connections_to(port)? as f64, AtMost(220.0));
        find("peak MB", process.peak_megabytes()?, Goal::None);
        find("one queue's status, against four queues", status_ms(&process).await? / among_four, AtMost(1.5));
        Ok(())
    }
}

async fn drained(process: Process) -> Result<Process> {
    for _ in 0..120 {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let queues: Value = reqwest::get(format!("{}/queues?limit=1000", process.api()?)).await?.json().await?;
        if queues["items"].as_array().is_some_and(|queues| queues.iter().all(|queue| queue["lag"] == 0)) {
            return Ok(process);
        }
    }
    anyhow::bail!("the queues did not drain:\n{}", process.log())
}

/// The median of 101 requests.
async fn status_ms(process: &Process) -> Result<f64> {
    let (client, url, mut times) = (reqwest::Client::new(), format!("{}/queues/q0", process.api()?), Vec::new());
    for _ in 0..101 {
        let began = Instant::now();
        client.get(&url).send().await?.error_for_status()?.bytes().await?;
        times.push(began.elapsed().as_secs_f64() * 1000.0);
    }
    Ok(median(times))
}
