//! The `amqp` source beside a bare receiver: each drains a full, durable queue of the same Artemis.

use std::{
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result, ensure};
use fe2o3_amqp::{
    Connection, Receiver, Sender, Session,
    connection::ConnectionHandle,
    link::CreditMode,
    session::SessionHandle,
    types::{
        messaging::{Header, Message, Source, Target},
        primitives::Symbol,
    },
};
use rdkafka::{
    ClientConfig,
    consumer::{BaseConsumer, Consumer as _},
};

use crate::{
    contender::Process,
    race::median,
    report::Goal,
    topic::{SIZE, Topic, unique},
    workloads::Bench,
};

const ROUNDS: usize = 3;
/// The source's default `prefetch`.
const CREDIT: u32 = 1000;
const STALL: Duration = Duration::from_secs(300);

struct Broker {
    address: String,
    password: String,
    /// In each round. The first fifth is not timed.
    messages: u64,
}

impl Bench {
    pub async fn bridge(&mut self) -> Result<()> {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/services");
        let exports = String::from_utf8(Command::new(script).args(["start", "artemis"]).output()?.stdout)?;
        let broker = Broker {
            address: exports.trim().rsplit_once('=').context("scripts/services start artemis failed")?.1.into(),
            password: std::env::var("SIDING_TEST_PASSWORD")?,
            messages: std::env::var("SIDING_BENCH_BRIDGE_MESSAGES").map_or(Ok(100_000), |count| count.parse())?,
        };
        // The broker's JVM warms up, for both alike.
        broker.bare().await?;
        let (mut bare, mut ours) = (Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            bare.push(broker.bare().await?);
            ours.push(broker.siding(&self.brokers).await?);
        }
        ensure!(Command::new(script).args(["halt", "artemis"]).status()?.success(), "Artemis did not stop");
        let (bare, ours) = (median(bare), median(ours));
        self.report.find("bridge: a bare AMQP receiver's messages a second", bare, Goal::None);
        self.report.find("bridge: Siding's messages a second, into Kafka", ours, Goal::None);
        self.report.find("bridge: rate against the bare receiver", ours / bare, Goal::AtLeast(0.8));
        Ok(())
    }
}

impl Broker {
    async fn session(&self) -> Result<(ConnectionHandle<()>, SessionHandle<()>)> {
        let url = format!("amqp://siding:{}@{}", self.password, self.address);
        let mut connection = Connection::open(unique("bench"), &*url).await?;
        let session = Session::begin(&mut connection).await?;
        Ok((connection, session))
    }

    async fn filled_queue(&self) -> Result<String> {
        let (queue, (mut connection, mut session)) = (unique("bench"), self.session().await?);
        let target = Target::builder().address(&queue).capabilities(vec![Symbol::from("queue")]).build();
        let mut sender = Sender::builder().name("fill").target(target).attach(&mut session).await?;
        let mut outcomes = Vec::new();
        for number in 0..self.messages {
            let message = Message::builder().header(Header { durable: true, ..Header::default() });
            outcomes.push(sender.send_batchable(message.value(format!("{number:x<SIZE$}")).build()).await?);
        }
        for outcome in outcomes {
            ensure!(outcome.await?.is_accepted(), "Artemis refused a message");
        }
        connection.close().await?;
        Ok(queue)
    }

    /// Decodes and accepts each message, and writes it nowhere.
    async fn bare(&self) -> Result<f64> {
        let (queue, (mut connection, mut session)) = (self.filled_queue().await?, self.session().await?);
        let source = Source::builder().address(queue).capabilities(vec![Symbol::from("queue")]).build();
        let receiver = Receiver::builder().name("bare").source(source).credit_mode(CreditMode::Auto(CREDIT));
        let (mut receiver, mut began) = (receiver.attach(&mut session).await?, Instant::now());
        for count in 1..=self.messages {
            let delivery = tokio::time::timeout(STALL, receiver.recv::<String>()).await??;
            receiver.accept(&delivery).await?;
            if count == self.messages / 5 {
                began = Instant::now();
            }
        }
        let rate = (self.messages - self.messages / 5) as f64 / began.elapsed().as_secs_f64();
        receiver.close().await?;
        connection.close().await?;
        Ok(rate)
    }

    async fn siding(&self, kafka: &str) -> Result<f64> {
        let (queue, topic) = (self.filled_queue().await?, Topic::create(kafka, 1).await?);
        let Self { address, password, messages } = self;
        let config = format!(
            "service = {{ name = '{queue}', listen = '127.0.0.1:0' }}\nproviders.kafka.bootstrap_servers = '{kafka}'\n\
             sources.bridge = {{ type = 'amqp', address = '{queue}', topic = '{}' }}\n[providers.artemis]\ntype = 'amqp'\n\
             broker = 'artemis'\nurls = 'amqp://{address}'\nusername = 'siding'\npassword = '{password}'",
            topic.name
        );
        let watcher: BaseConsumer = ClientConfig::new().set("bootstrap.servers", kafka).create()?;
        let (process, began) =
            (Process::start(Command::new(env!("CARGO_BIN_EXE_siding")).arg("serve"), &config)?, Instant::now());
        let reach = async |count: u64| loop {
            let end = watcher.fetch_watermarks(&topic.name, 0, STALL).map_or(0, |(_, end)| end as u64);
            if end >= count {
                return Ok((end, Instant::now()));
            }
            ensure!(began.elapsed() < STALL, "only {end} of {count} messages arrived:\n{}", process.log());
            tokio::time::sleep(Duration::from_millis(20)).await;
        };
        let (from, to) = (reach(messages / 5).await?, reach(*messages).await?);
        ensure!(to.0 == *messages, "{} messages arrived of {messages}", to.0);
        Ok((to.0 - from.0) as f64 / (to.1 - from.1).as_secs_f64())
    }
}
