//! The workloads that drain a backlog, and their targets.

use std::{sync::Arc, time::Duration};

use anyhow::{Context as _, Result};

use crate::{
    contender::{Contender, Siding},
    database::Database,
    machine::core_round_trips,
    report::Goal::{self, AtLeast, AtMost},
    rounds::{Bench, Entrant, MEMORY, PER_CPU, RATE},
    topic::{Body, SIZE, Topic},
};

pub const BACKLOG: u64 = 200_000;
const INSTANT: Duration = Duration::ZERO;
const BATCHES: &str = "batch = { max_messages = 500 }";
const WORK_ORDERS: &str = "mode = 'continuous'\nconcurrency = 64\nformat = 'maximo'\ndirection = 'outbound'\nstart = 'earliest'\n\
    order_by = { xml = '//WORKORDER/WONUM' }\nprocessor = 'by_destination'\n\
    [[processors.by_destination.routes]]\nsystem = 'EXTSYS1'\ninterface = 'MXWO*'\nendpoint = 'target'";

pub fn plain(database: Database, topic: &Arc<Topic>) -> Entrant {
    Contender::Siding(Siding::on(database)).on(topic)
}

pub fn with_queue(queue: &'static str, database: Database, topic: &Arc<Topic>) -> Entrant {
    Contender::Siding(Siding { queue, ..Siding::on(database) }).on(topic)
}

fn batching(database: Database, topic: &Arc<Topic>) -> Entrant {
    Contender::Siding(Siding { endpoint: BATCHES.into(), ..Siding::on(database) }).on(topic)
}

impl Bench {
    pub async fn backlog(&mut self) -> Result<Arc<Topic>> {
        self.topic(Body::Json, 3, BACKLOG).await
    }

    pub async fn instant(&mut self) -> Result<()> {
        use Contender::{Bare, Go, Parallel, Spring};
        let topic = self.backlog().await?;
        // The JVMs take longer to warm up.
        let longer = self.topic(Body::Json, 3, 3 * BACKLOG / 2).await?;
        let others =
            [Bare.on(&topic), Go.on(&topic), Bare.on(&topic).with("again"), Spring.on(&longer), Parallel.on(&longer)];
        let ([bare, go, again, spring, parallel], ours) =
            self.race_among(("instant", INSTANT), others, |database| plain(database, &topic)).await?;
        self.report.find("instant: the bare loop's rate against its own", again.against(&[&bare], RATE), Goal::None);
        self.report.find("the machine: a value to the other core and back, ns", core_round_trips(), Goal::None);
        for (database, ours) in ours {
            for (what, others, figure, goal) in [
                ("rate against the bare loop", &[&bare][..], RATE, AtLeast(0.9)),
                ("rate against the best JVM peer", &[&spring, &parallel], RATE, AtLeast(1.0)),
                ("rate against the Go peer", &[&go], RATE, Goal::None),
                ("messages a CPU-second against the best JVM peer", &[&spring, &parallel], PER_CPU, AtLeast(2.5)),
                ("messages a CPU-second against the Go peer", &[&go], PER_CPU, AtLeast(1.0)),
            ] {
                self.report.find(&format!("instant, on {database}: {what}"), ours.against(others, figure), goal);
            }
        }
        Ok(())
    }

    pub async fn slow(&mut self) -> Result<()> {
        use Contender::{Bare, Go, OneAtATime, Parallel, Spring};
        let (topic, few) = (self.topic(Body::Json, 3, BACKLOG / 5).await?, self.topic(Body::Json, 3, 600).await?);
        let longer = self.topic(Body::Json, 3, BACKLOG / 2).await?;
        let others = [Bare.on(&topic), Go.on(&topic), Spring.on(&longer), Parallel.on(&longer), OneAtATime.on(&few)];
        let ([bare, go, spring, parallel, single], ours) =
            self.race_among(("20 ms", Duration::from_millis(20)), others, |database| plain(database, &topic)).await?;
        for (database, ours) in ours {
            for (whom, others, goal) in [
                ("the bare loop", &[&bare][..], 0.98),
                ("the best peer", &[&go, &spring, &parallel], 1.0),
                ("one at a time", &[&single], 50.0),
            ] {
                let what = format!("20 ms, on {database}: rate against {whom}");
                self.report.find(&what, ours.against(others, RATE), AtLeast(goal));
            }
        }
        Ok(())
    }

    pub async fn sequential(&mut self) -> Result<()> {
        // SQLite's log grows for the first 4,000 commits, which makes those slower.
        let (near, far) = (self.topic(Body::Json, 1, 14_000).await?, self.topic(Body::Json, 1, 1500).await?);
        let pair = |database| {
            let topic = if database == Database::Sqlite { &near } else { &far };
            [Contender::Durable(database).on(topic), with_queue("mode = 'sequential'", database, topic)]
        };
        self.race_pairs("sequential", pair, &[("rate against the bare loop", RATE, AtLeast(0.95))]).await
    }

    pub async fn failing(&mut self) -> Result<()> {
        let (clean, mut topic) = (self.backlog().await?, Topic::create(&self.brokers, 3).await?);
        topic.fill(BACKLOG, |number| number % 10 == 0)?;
        let (topic, keys) = (Arc::new(topic), "mode = 'continuous'\nconcurrency = 64\nmax_try_count = 1");
        let pair = |database| [plain(database, &clean).with("none fails"), with_queue(keys, database, &topic)];
        self.race_pairs("one in ten fails", pair, &[("rate against no failures", RATE, AtLeast(0.7))]).await
    }

    pub async fn batches(&mut self) -> Result<()> {
        let (others, topic) =
            ([Contender::Bare.on(&self.backlog().await?)], self.topic(Body::Json, 3, 5 * BACKLOG).await?);
        let ([bare], ours) =
            self.race_among(("batches of 500", INSTANT), others, |database| batching(database, &topic)).await?;
        for (database, ours) in ours {
            let what = format!("batches of 500, on {database}: messages a CPU-second against the bare loop");
            self.report.find(&what, ours.against(&[&bare], PER_CPU), AtLeast(8.0));
        }
        Ok(())
    }

    /// In batches, so that reading is the limit.
    pub async fn busy_partition(&mut self) -> Result<()> {
        let mut topic = Topic::create(&self.brokers, 12).await?;
        topic.filled_partitions = 1;
        topic.fill(2 * BACKLOG, |_| false)?;
        let (topic, workload) = (Arc::new(topic), "one busy partition of 12");
        let ([], ours) = self.race_among((workload, INSTANT), [], |database| batching(database, &topic)).await?;
        for (database, ours) in ours {
            let megabytes = ours.spread(|figures| RATE(figures) * SIZE as f64 / 1e6);
            self.report.find(&format!("{workload}, on {database}: MB a second"), megabytes, AtLeast(40.0));
        }
        Ok(())
    }

    pub async fn partitions(&mut self) -> Result<()> {
        let (narrow, wide) = (self.backlog().await?, self.topic(Body::Json, 30, BACKLOG).await?);
        // Both have 210 requests in flight, so that only the partitions differ.
        let pair = |database| {
            let few = with_queue("mode = 'continuous'\nconcurrency = 70", database, &narrow).with("3 partitions");
            [few, with_queue("mode = 'continuous'\nconcurrency = 7", database, &wide).with("30 partitions")]
        };
        self.race_pairs("ten times the partitions", pair, &[("rate", RATE, AtLeast(0.95))]).await
    }

    pub async fn long_backlog(&mut self) -> Result<()> {
        let (short, long) =
            (self.topic(Body::Json, 3, BACKLOG / 2).await?, self.topic(Body::Json, 3, 5 * BACKLOG).await?);
        let pair = |database| [plain(database, &short).with("100,000"), plain(database, &long).with("1,000,000")];
        let figures = [("rate", RATE, AtLeast(0.9)), ("memory", MEMORY, AtMost(1.1))];
        self.race_pairs("ten times the backlog", pair, &figures).await
    }

    pub async fn envelopes(&mut self) -> Result<()> {
        let (topic, workload) = (self.topic(Body::Envelope, 3, BACKLOG / 2).await?, "Maximo's envelope");
        let siding = |database| with_queue(WORK_ORDERS, database, &topic);
        let ([bare], ours) = self.race_among((workload, INSTANT), [Contender::Inflating.on(&topic)], siding).await?;
        for (database, ours) in ours {
            let what = format!("{workload}, on {database}: rate against the bare loop");
            self.report.find(&what, ours.against(&[&bare], RATE), AtLeast(0.85));
        }
        Ok(())
    }

    pub async fn http2(&mut self) -> Result<()> {
        let topic = self.backlog().await?;
        let pair = |database| {
            let over_tls =
                |endpoint: &str| Siding { endpoint: endpoint.into(), uses_tls: true, ..Siding::on(database) };
            [("", "HTTP/1.1"), ("http2 = true", "HTTP/2")]
                .map(|(keys, name)| Contender::Siding(over_tls(keys)).on(&topic).with(name))
        };
        let figures = [("rate against HTTP/1.1", RATE, Goal::None), ("messages a CPU-second", PER_CPU, Goal::None)];
        self.race_pairs("HTTP/2 over TLS", pair, &figures).await
    }

    /// For judging a change to the code or to the compiler's settings.
    pub async fn other_build(&mut self) -> Result<()> {
        let other = std::env::var_os("SIDING_BENCH_OTHER").context("SIDING_BENCH_OTHER must name a siding binary")?;
        for (workload, endpoint, messages) in [("instant", "", BACKLOG), ("batches of 500", BATCHES, 5 * BACKLOG)] {
            let topic = self.topic(Body::Json, 3, messages).await?;
            let pair = |database| {
                let ours = Siding { endpoint: endpoint.into(), ..Siding::on(database) };
                let theirs = Siding { binary: other.clone(), ..ours.clone() };
                [Contender::Siding(theirs).on(&topic).with("the other build"), Contender::Siding(ours).on(&topic)]
            };
            let figures =
                [("rate against the other build", RATE, Goal::None), ("messages a CPU-second", PER_CPU, Goal::None)];
            self.race_pairs(workload, pair, &figures).await?;
        }
        Ok(())
    }
}
