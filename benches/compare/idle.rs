//! What idle queues cost, and whether a hundred of them make one queue's status slower.

use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use futures_util::future::try_join_all;
use serde_json::Value;

use crate::{
    contender::Siding,
    database::Database,
    process::Process,
    report::Goal::{self, AtMost},
    rounds::Bench,
    spread::{Spread, median},
    target::Target,
    topic::Topic,
};

const PARTITIONS: i32 = 6;
const WATCH: Duration = Duration::from_secs(20);
/// Long enough for the readers to go back to their idle size, and for the clients that they left to close.
const SETTLE: Duration = Duration::from_secs(45);

impl Bench {
    pub async fn idle(&mut self) -> Result<()> {
        let mut topics = Vec::new();
        for (partitions, mode) in [(3, "mode = 'continuous'"), (1, "mode = 'sequential'")].repeat(2) {
            topics.push((Topic::filled(&self.brokers, partitions, 100).await?, mode));
        }
        let (queues, target) = (Vec::from_iter(topics.iter().map(|it| (&it.0, it.1))), Target::start(Duration::ZERO)?);
        let mut processes = Vec::new();
        for database in &self.databases {
            processes.push(drained(Siding::on(*database).start(&queues, &target.url).await?).await?);
        }
        tokio::time::sleep(SETTLE).await;
        let watch = async |process: &Process| {
            let mut rounds = Vec::new();
            for _ in 0..self.rounds {
                rounds.push(process.cpu_percent(WATCH / 2).await?);
            }
            anyhow::Ok((Spread::from_iter(rounds), process.peak_megabytes()?))
        };
        for (database, (cpu, peak)) in self.databases.iter().zip(try_join_all(processes.iter().map(watch)).await?) {
            self.report.find(&format!("idle, four queues, on {database}: % of a core"), cpu, AtMost(0.5));
            self.report.find(&format!("idle, four queues, on {database}: peak MB"), peak, AtMost(50.0));
        }
        Ok(())
    }

    pub async fn many(&mut self) -> Result<()> {
        let (mut topics, target) = (Vec::new(), Target::start(Duration::ZERO)?);
        for _ in 0..100 {
            topics.push(Topic::filled(&self.brokers, PARTITIONS, 60).await?);
        }
        let queues: Vec<_> = topics.iter().map(|topic| (topic, "mode = 'continuous'")).collect();
        let siding = Siding::on(Database::Sqlite);
        let among_four = status_ms(&drained(siding.start(&queues[..4], &target.url).await?).await?).await?;

        let process = drained(siding.start(&queues, &target.url).await?).await?;
        tokio::time::sleep(SETTLE).await;
        let port = self.brokers.rsplit_once(':').context("no port")?.1.parse()?;
        let mut find =
            |what, value: f64, goal| self.report.find(&format!("idle, 100 queues of 6: {what}"), value, goal);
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
