//! Races contenders in turn, round after round. A ratio is taken within each round, so that a slow minute of the
//! machine's falls on both of its sides.

use std::{collections::HashMap, sync::Arc, time::Duration};

use anyhow::{Result, ensure};

use crate::{
    contender::Contender,
    database::Database,
    race::{Figures, time},
    report::{Goal, Report},
    spread::Spread,
    target::Target,
    topic::{Body, Topic},
};

pub type Figure = fn(&Figures) -> f64;
pub const RATE: Figure = |figures| figures.messages_per_second;
pub const PER_CPU: Figure = |figures| figures.messages_per_cpu_second;
pub const MEMORY: Figure = |figures| figures.peak_megabytes;

pub struct Bench {
    pub brokers: String,
    pub report: Report,
    pub rounds: usize,
    pub databases: Vec<Database>,
    /// By body, partitions and messages, so that contenders and workloads read the very same records.
    topics: HashMap<(Body, i32, u64), Arc<Topic>>,
}

/// A contender with the backlog that it drains.
pub struct Entrant {
    name: String,
    contender: Contender,
    topic: Arc<Topic>,
}

impl Contender {
    pub fn on(self, topic: &Arc<Topic>) -> Entrant {
        Entrant { name: self.to_string(), contender: self, topic: topic.clone() }
    }
}

impl Entrant {
    /// `detail` tells it from another entry of the same contender.
    pub fn with(self, detail: &str) -> Self {
        Self { name: format!("{}, {detail}", self.name), ..self }
    }

    async fn race(&self, delay: Duration) -> Result<Figures> {
        let target = if self.contender.uses_tls() { Target::start_tls(delay) } else { Target::start(delay) }?;
        let process = self.contender.start(&self.topic, &target.url).await?;
        let figures = time(&process, &target, 0..self.topic.messages).await?;
        drop(process);
        Database::drop_unused().await?;
        let disordered = target.seen.lock().disordered;
        ensure!(disordered == 0 || !self.contender.keeps_order(), "{} sent {disordered} out of order", self.name);
        Ok(figures)
    }
}

/// One entrant's figures, a round each.
pub struct Series(pub Vec<Figures>);

impl Series {
    pub fn spread(&self, figure: Figure) -> Spread {
        self.0.iter().map(figure).collect()
    }

    /// Of `figure`, against whichever of `others` has the most of it in each round.
    pub fn against(&self, others: &[&Self], figure: Figure) -> Spread {
        let best = |round: usize| others.iter().map(|other| figure(&other.0[round])).fold(f64::MIN, f64::max);
        self.0.iter().enumerate().map(|(round, own)| figure(own) / best(round)).collect()
    }
}

impl Bench {
    pub fn new(brokers: String) -> Result<Self> {
        let rounds = std::env::var("SIDING_BENCH_ROUNDS").map_or(Ok(5), |rounds| rounds.parse())?;
        ensure!(rounds > 0, "SIDING_BENCH_ROUNDS must be at least 1");
        Ok(Self { brokers, report: Report::default(), rounds, databases: Database::chosen()?, topics: HashMap::new() })
    }

    pub async fn topic(&mut self, body: Body, partitions: i32, messages: u64) -> Result<Arc<Topic>> {
        let key = (body, partitions, messages);
        if !self.topics.contains_key(&key) {
            let mut topic = Topic::create(&self.brokers, partitions).await?;
            topic.body = body;
            topic.fill(messages, |_| false)?;
            self.topics.insert(key, Arc::new(topic));
        }
        Ok(self.topics[&key].clone())
    }

    /// `delay` is the target's. Every other round goes in the opposite order.
    pub async fn race(&mut self, workload: &str, delay: Duration, entrants: &[Entrant]) -> Result<Vec<Series>> {
        let mut all = Vec::from_iter(entrants.iter().map(|_| Series(Vec::new())));
        for round in 0..self.rounds {
            let mut turns = Vec::from_iter(entrants.iter().zip(&mut all));
            if round % 2 == 1 {
                turns.reverse();
            }
            for (entrant, series) in turns {
                series.0.push(entrant.race(delay).await?);
            }
        }
        entrants.iter().zip(&all).for_each(|(entrant, series)| self.report.race(workload, &entrant.name, series));
        Ok(all)
    }

    /// Races Siding on each database among `others`, and gives their series and then Siding's.
    pub async fn race_among<const N: usize>(
        &mut self,
        (workload, delay): (&str, Duration),
        others: [Entrant; N],
        siding: impl Fn(Database) -> Entrant,
    ) -> Result<([Series; N], Vec<(Database, Series)>)> {
        let entrants = Vec::from_iter(self.databases.iter().copied().map(siding).chain(others));
        let mut ours = self.race(workload, delay, &entrants).await?;
        let theirs =
            ours.split_off(self.databases.len()).try_into().map_err(|_| anyhow::anyhow!("a series is lost"))?;
        Ok((theirs, self.databases.iter().copied().zip(ours).collect()))
    }

    /// On each database, races the second of `pair` against the first, and reports `figures` of the one to the other.
    pub async fn race_pairs(
        &mut self,
        workload: &str,
        pair: impl Fn(Database) -> [Entrant; 2],
        figures: &[(&str, Figure, Goal)],
    ) -> Result<()> {
        for database in self.databases.clone() {
            let both = self.race(workload, Duration::ZERO, &pair(database)).await?;
            for (what, figure, goal) in figures {
                let ratio = both[1].against(&[&both[0]], *figure);
                self.report.find(&format!("{workload}, on {database}: {what}"), ratio, *goal);
            }
        }
        Ok(())
    }
}
