//! The time from a producer's call to the target, at 1,000 messages a second.
//!
//! The contenders read the same records at the same time, so a pause of the broker's or the machine's delays them alike.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::{
    contender::{Contender, Siding},
    race::reach,
    report::Goal::{self, AtMost},
    rounds::Bench,
    spread::Spread,
    target::Target,
    topic::Topic,
};

const ROUND: usize = 4000;

/// In milliseconds, for each round.
fn percentiles(target: &Target, skipped: usize, percent: usize) -> Vec<f64> {
    let mut latencies = target.seen.lock().latencies[skipped..].to_vec();
    latencies.chunks_mut(ROUND).map(|round| *round.select_nth_unstable(ROUND * percent / 100).1 as f64 / 1e3).collect()
}

impl Bench {
    pub async fn latency(&mut self) -> Result<()> {
        let (mut topic, mut running) = (Topic::filled(&self.brokers, 3, 3).await?, Vec::new());
        let siding = self.databases.iter().map(|database| Contender::Siding(Siding::on(*database)));
        // The second bare loop shows how small a difference means anything.
        for contender in [Contender::Bare, Contender::Bare].into_iter().chain(siding) {
            let target = Target::start(Duration::ZERO)?;
            let process = contender.start(&topic, &target.url).await?;
            reach(&process, &target, topic.messages).await?;
            running.push((contender, process, target));
        }
        let (skipped, began) = (topic.messages as usize + ROUND, Instant::now());
        for sent in 0..(self.rounds + 1) * ROUND {
            std::thread::sleep((began + Duration::from_millis(sent as u64)).saturating_duration_since(Instant::now()));
            topic.send(false)?;
        }
        for (_, process, target) in &running {
            reach(process, target, topic.messages).await?;
        }
        for percent in [50, 99] {
            let bare = percentiles(&running[0].2, skipped, percent);
            let what = format!("1,000 a second, bare loop: p{percent}, ms");
            self.report.find(&what, Spread::from_iter(bare.clone()), Goal::None);
            for (contender, _, target) in &running[1..] {
                let beyond = percentiles(target, skipped, percent).into_iter().zip(&bare).map(|(own, bare)| own - bare);
                let goal = if contender.keeps_order() { AtMost(2.0) } else { Goal::None };
                let what = format!("1,000 a second, {contender}: p{percent} beyond that, ms");
                self.report.find(&what, Spread::from_iter(beyond), goal);
            }
        }
        Ok(())
    }
}
