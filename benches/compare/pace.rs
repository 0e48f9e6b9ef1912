//! The workloads in which a target, a customer or a key cannot keep up, each beside the best setting found by hand.
//! Queues have every default, and a message's body says whose it is.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};

use crate::{
    contender::Siding,
    database::Database,
    process::Process,
    report::Goal::{self, AtLeast, AtMost},
    rounds::Bench,
    scripted::{Answer, Scripted},
    topic::Topic,
};

async fn start(topic: &Topic, target: &Scripted, endpoint: &str) -> Result<Process> {
    let siding = Siding { endpoint: endpoint.into(), ..Siding::on(Database::Sqlite) };
    siding.start(&[(topic, "mode = 'continuous'")], &target.url).await
}

/// Takes 100 a second, with a bucket of 20.
async fn limited(has_retry_after: bool) -> Result<Scripted> {
    let (mut tokens, mut last) = (20.0_f64, Instant::now());
    Scripted::start(move |_, _| {
        let now = Instant::now();
        (tokens, last) = ((tokens + (now - last).as_secs_f64() * 100.0).min(20.0), now);
        if tokens < 1.0 {
            return Answer { has_retry_after, ..Answer::after(429, 0.0) };
        }
        tokens -= 1.0;
        Answer::after(200, 5.0)
    })
    .await
}

/// It gets the most done with `capacity` requests at once: 143 a second at 8.
async fn slowing(capacity: Arc<AtomicU32>) -> Result<Scripted> {
    let load = move |in_flight: usize| in_flight as f64 / f64::from(capacity.load(Relaxed));
    Scripted::start(move |_, in_flight| Answer::after(200, 28.0 * (1.0 + load(in_flight).powi(2)))).await
}

impl Bench {
    /// `message` gives the key and the body for each number.
    async fn topic_of(&self, partitions: i32, count: u64, message: impl Fn(u64) -> (u64, String)) -> Result<Topic> {
        let mut topic = Topic::create(&self.brokers, partitions).await?;
        (0..count).map(message).try_for_each(|(key, body)| topic.send_text(key, &body))?;
        topic.flush().map(|()| topic)
    }

    pub async fn throttled(&mut self) -> Result<()> {
        let topic = self.topic_of(3, 1500, |number| (number, "order".into())).await?;
        for (name, has_retry_after, keys) in [
            ("by hand, with rate_limit", false, "rate_limit = '100/s'"),
            ("429", false, ""),
            ("429 with Retry-After: 1", true, ""),
        ] {
            let target = limited(has_retry_after).await?;
            let _process = start(&topic, &target, keys).await?;
            let (rate, rejected) = (1500.0 / target.accept(1500).await?, target.count(|_, status| status == 429));
            let goals = if keys.is_empty() { (AtLeast(90.0), AtMost(149.0)) } else { (Goal::None, Goal::None) };
            self.report.find(&format!("hidden limit of 100, {name}: messages a second"), rate, goals.0);
            self.report.find(&format!("hidden limit of 100, {name}: rejections for 1,500"), rejected as f64, goals.1);
        }
        Ok(())
    }

    pub async fn auto(&mut self) -> Result<()> {
        let topic = self.topic_of(3, 30_000, |number| (number, "order".into())).await?;
        let fixed = async |capacity: u32, keys: String| {
            let target = slowing(Arc::new(capacity.into())).await?;
            let _process = start(&topic, &target, &keys).await?;
            target.accept(50).await?;
            anyhow::Ok(target.rate(5, |_| true).await)
        };
        self.report.find("slowing target, no limit: messages a second", fixed(8, String::new()).await?, Goal::None);
        let mut by_hand = Vec::new();
        for capacity in [8, 4, 8, 16] {
            by_hand.push((capacity, fixed(capacity, format!("max_in_flight = {capacity}")).await?));
        }
        let capacity = Arc::new(AtomicU32::new(8));
        let target = slowing(capacity.clone()).await?;
        let _process = start(&topic, &target, "max_in_flight = 'auto'").await?;
        target.accept(1).await?;
        for ((now, best), stage) in by_hand.into_iter().zip(["at first", "halved", "doubled", "doubled again"]) {
            capacity.store(now, Relaxed);
            let share = target.rate(20, |_| true).await / best;
            self.report.find(&format!("slowing target, {stage}: messages a second by hand"), best, Goal::None);
            self.report.find(&format!("slowing target, {stage}: auto against that"), share, AtLeast(0.9));
        }
        Ok(())
    }

    pub async fn bad_path(&mut self) -> Result<()> {
        let mut topic =
            self.topic_of(3, 450, |number| (number, if number % 10 == 0 { "bad" } else { "good" }.into())).await?;
        let target = Scripted::start(|body, _| Answer::after(if body == "bad" { 503 } else { 200 }, 5.0)).await?;
        let _process = start(&topic, &target, "").await?;
        target.accept(1).await?;
        let mut ticks = tokio::time::interval(Duration::from_millis(50));
        for number in 450..450 + 1200 {
            ticks.tick().await;
            topic.send_text(number, "good")?;
        }
        let tries = target.count(|body, _| body == "bad");
        target.accept(405 + 1200).await?;
        self.report.find(
            "503 for 45 messages of a healthy target: their tries in a minute",
            tries as f64,
            AtMost(499.0),
        );
        Ok(())
    }

    pub async fn isolated(&mut self) -> Result<()> {
        const OTHERS: usize = 45_000;
        let topic = self.topic_of(3, 60_000, |number| (number, format!("customer {}", number % 4))).await?;
        let others_rate = async |first: Answer, keys: &str| {
            let script = move |body: &str, _| if body == "customer 0" { first } else { Answer::after(200, 20.0) };
            let target = Scripted::start(script).await?;
            let _process = start(&topic, &target, keys).await?;
            let is_others = |body: &str, status| body != "customer 0" && status == 200;
            let mut seconds = target.accept(OTHERS).await?;
            while target.count(is_others) < OTHERS {
                seconds = target.accept(target.count(|_, status| status == 200) + 1).await?;
            }
            anyhow::Ok(OTHERS as f64 / seconds)
        };
        let usual = others_rate(Answer::after(200, 20.0), "").await?;
        self.report.find("four customers, all well: messages a second of three", usual, Goal::None);
        for (trouble, answer) in [("hangs", Answer::after(200, 3.6e6)), ("answers 429", Answer::after(429, 0.0))] {
            let share = others_rate(answer, "isolate_by = 'body'").await? / usual;
            self.report.find(
                &format!("one of them {trouble}: the others get all, at this share of that"),
                share,
                AtLeast(0.9),
            );
        }

        let (topic, mut peaks) =
            (self.topic_of(3, 100_000, |number| (number, format!("customer {number}"))).await?, Vec::new());
        for keys in ["", "isolate_by = 'body'"] {
            let target = Scripted::start(|_, _| Answer::after(200, 0.0)).await?;
            let process = start(&topic, &target, keys).await?;
            target.accept(100_000).await?;
            peaks.push(process.peak_megabytes()?);
        }
        self.report.find("100,000 values of isolate_by: further peak MB", peaks[1] - peaks[0], AtMost(20.0));
        Ok(())
    }

    pub async fn hot_key(&mut self) -> Result<()> {
        let mut rates = Vec::new();
        for hot in [0, 3] {
            let message = |number: u64| if number % 10 < hot { (0, "hot".into()) } else { (number, "other".into()) };
            let topic = self.topic_of(1, 60_000, message).await?;
            let target = Scripted::start(|_, _| Answer::after(200, 20.0)).await?;
            let _process = start(&topic, &target, "").await?;
            // By then the key has filled the window.
            target.accept(12_000).await?;
            rates.push(target.rate(15, |body| body == "other").await);
            ensure!(hot == 0 || target.rate(2, |body| body == "hot").await > 20.0, "the busy key has stopped");
        }
        self.report.find("no busy key, 20 ms: messages a second", rates[0], Goal::None);
        self.report.find(
            "one key has 30% of the records: the others' share of that",
            rates[1] / rates[0],
            AtLeast(0.9),
        );
        Ok(())
    }
}
