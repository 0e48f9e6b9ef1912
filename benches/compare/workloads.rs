//! The workloads and their targets.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;

use crate::{
    contender::{Contender, siding},
    race::{Figures, median, race, reach},
    report::{
        Goal::{self, AtLeast, AtMost},
        Report,
    },
    target::Target,
    topic::Topic,
};

pub const BACKLOG: u64 = 300_000;
pub const SIDING: Contender = Contender::Siding("mode = 'continuous'\nconcurrency = 64", "");
/// How long an idle process is watched.
pub const WATCH: Duration = Duration::from_secs(20);
const INSTANT: Duration = Duration::ZERO;
const SLOW: Duration = Duration::from_millis(20);

pub struct Bench {
    pub brokers: String,
    pub report: Report,
    /// By partitions and messages, so that contenders and workloads read the very same records.
    topics: HashMap<(i32, u64), Arc<Topic>>,
    raced: HashMap<(&'static str, &'static str), Figures>,
}

impl Bench {
    pub fn new(brokers: String) -> Self {
        Self { brokers, report: Report::default(), topics: HashMap::new(), raced: HashMap::new() }
    }

    async fn race(
        &mut self,
        workload: &'static str,
        contender: Contender,
        size: (i32, u64),
        delay: Duration,
    ) -> Result<Figures> {
        if let Some(figures) = self.raced.get(&(workload, contender.name())) {
            return Ok(*figures);
        }
        if !self.topics.contains_key(&size) {
            self.topics.insert(size, Arc::new(Topic::filled(&self.brokers, size.0, size.1).await?));
        }
        let figures = race(contender, &self.topics[&size], delay).await?;
        self.report.race(workload, contender.name(), figures);
        self.raced.insert((workload, contender.name()), figures);
        Ok(figures)
    }

    /// What the other workloads are compared with.
    pub async fn baseline(&mut self, contender: Contender) -> Result<Figures> {
        self.race("instant", contender, (3, BACKLOG), INSTANT).await
    }

    pub fn rate_ratio(&mut self, what: &str, ours: Figures, theirs: Figures, goal: Goal) {
        self.report.find(what, ours.messages_per_second / theirs.messages_per_second, goal);
    }

    pub async fn instant(&mut self) -> Result<()> {
        let (bare, ours) = (self.baseline(Contender::Bare).await?, self.baseline(SIDING).await?);
        self.baseline(Contender::OneAtATime).await?;
        let peers = [self.baseline(Contender::Spring).await?, self.baseline(Contender::Parallel).await?];
        let best = |figure: fn(&Figures) -> f64| figure(&peers[0]).max(figure(&peers[1]));
        self.rate_ratio("instant: rate against the bare loop", ours, bare, AtLeast(0.85));
        let (rate, per_cpu) = (best(|peer| peer.messages_per_second), best(|peer| peer.messages_per_cpu_second));
        self.report.find("instant: rate against the best peer", ours.messages_per_second / rate, AtLeast(1.0));
        self.report.find(
            "instant: messages a CPU-second against the best peer",
            ours.messages_per_cpu_second / per_cpu,
            AtLeast(2.0),
        );
        self.report.find(
            "instant: memory against the smallest peer",
            ours.peak_megabytes / -best(|peer| -peer.peak_megabytes),
            AtMost(0.2),
        );
        Ok(())
    }

    pub async fn slow(&mut self) -> Result<()> {
        let size = (3, BACKLOG / 3);
        let (bare, ours) =
            (self.race("20 ms", Contender::Bare, size, SLOW).await?, self.race("20 ms", SIDING, size, SLOW).await?);
        let single = self.race("20 ms", Contender::OneAtATime, (3, 900), SLOW).await?;
        self.rate_ratio("20 ms: rate against the bare loop", ours, bare, AtLeast(0.95));
        self.rate_ratio("20 ms: rate against one at a time", ours, single, AtLeast(50.0));
        for peer in [Contender::Spring, Contender::Parallel] {
            let theirs = self.race("20 ms", peer, size, SLOW).await?;
            self.rate_ratio(&format!("20 ms: rate against {}", peer.name()), ours, theirs, AtLeast(1.0));
        }
        Ok(())
    }

    pub async fn sequential(&mut self) -> Result<()> {
        let bare = self.race("sequential", Contender::Durable, (1, 10_000), INSTANT).await?;
        let ours = self.race("sequential", Contender::Siding("mode = 'sequential'", ""), (1, 10_000), INSTANT).await?;
        self.rate_ratio("sequential: rate against the bare loop", ours, bare, AtLeast(0.8));
        Ok(())
    }

    pub async fn failing(&mut self) -> Result<()> {
        let (clean, mut topic) = (self.baseline(SIDING).await?, Topic::create(&self.brokers, 3).await?);
        topic.fill(BACKLOG, |number| number % 10 == 0)?;
        let ours =
            race(Contender::Siding("mode = 'continuous'\nconcurrency = 64\nmax_try_count = 1", ""), &topic, INSTANT)
                .await?;
        self.report.race("one in ten fails", "Siding", ours);
        self.rate_ratio("one in ten fails: rate against no failures", ours, clean, AtLeast(0.7));
        Ok(())
    }

    pub async fn batches(&mut self) -> Result<()> {
        let bare = self.baseline(Contender::Bare).await?;
        let batching = Contender::Siding("mode = 'continuous'\nconcurrency = 64", "batch = { max_messages = 500 }");
        let ours = self.race("batches of 500", batching, (3, 10 * BACKLOG / 3), INSTANT).await?;
        let ratio = ours.messages_per_cpu_second / bare.messages_per_cpu_second;
        self.report.find("batches of 500: messages a CPU-second against the bare loop", ratio, AtLeast(5.0));
        Ok(())
    }

    pub async fn scale(&mut self) -> Result<()> {
        let small = self.race("backlog of 100,000", SIDING, (3, BACKLOG / 3), INSTANT).await?;
        let large = self.race("backlog of 1,000,000", SIDING, (3, 10 * BACKLOG / 3), INSTANT).await?;
        self.rate_ratio("ten times the backlog: rate", large, small, AtLeast(0.9));
        self.report.find("ten times the backlog: memory", large.peak_megabytes / small.peak_megabytes, AtMost(1.1));
        // The same requests in flight, near enough, so that only the partitions differ.
        let spread = Contender::Siding("mode = 'continuous'\nconcurrency = 7", "");
        let (narrow, wide) =
            (self.baseline(SIDING).await?, self.race("30 partitions", spread, (30, BACKLOG), INSTANT).await?);
        self.rate_ratio("ten times the partitions: rate", wide, narrow, AtLeast(0.9));
        self.report.find(
            "ten times the partitions: peak MB, with max_buffered at 256MiB",
            wide.peak_megabytes,
            AtMost(268.0),
        );
        Ok(())
    }

    pub async fn latency(&mut self) -> Result<()> {
        let (bare, ours) = (self.p99(Contender::Bare).await?, self.p99(SIDING).await?);
        self.report.find("1,000 a second: the bare loop's p99, ms", bare, Goal::None);
        self.report.find("1,000 a second: Siding's p99 beyond that, ms", ours - bare, AtMost(2.0));
        Ok(())
    }

    /// The median p99 of five laps of 2,000 messages, after one to warm up.
    async fn p99(&self, contender: Contender) -> Result<f64> {
        const LAP: usize = 2000;
        let (mut topic, target) = (Topic::filled(&self.brokers, 3, LAP as u64).await?, Target::start(INSTANT)?);
        let process = contender.start(&topic, &target.url)?;
        reach(&process, &target, topic.messages).await?;
        let began = Instant::now();
        for sent in 0..6 * LAP {
            std::thread::sleep((began + Duration::from_millis(sent as u64)).saturating_duration_since(Instant::now()));
            topic.send(false)?;
        }
        reach(&process, &target, topic.messages).await?;
        let mut latencies = target.seen.lock().latencies.split_off(2 * LAP);
        Ok(median(
            latencies.chunks_mut(LAP).map(|lap| *lap.select_nth_unstable(LAP * 99 / 100).1 as f64 / 1000.0).collect(),
        ))
    }

    pub async fn idle(&mut self) -> Result<()> {
        let mut topics = Vec::new();
        for (partitions, mode) in [(3, "mode = 'continuous'"), (1, "mode = 'sequential'")].repeat(2) {
            topics.push((Topic::filled(&self.brokers, partitions, 100).await?, mode));
        }
        let target = Target::start(INSTANT)?;
        let process = siding(&topics.iter().map(|(topic, mode)| (topic, *mode)).collect::<Vec<_>>(), &target.url, "")?;
        reach(&process, &target, 100).await?;
        tokio::time::sleep(Duration::from_secs(5)).await;
        self.report.find("idle, four queues: % of a core", process.cpu_percent(WATCH).await?, AtMost(1.0));
        self.report.find("idle, four queues: peak MB", process.peak_megabytes()?, AtMost(50.0));
        Ok(())
    }
}
