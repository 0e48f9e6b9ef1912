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
        messaging::{Header, Message, Properties, Source, Target},
        primitives::Symbol,
    },
};

use crate::{
    inflow::rate_into_kafka,
    report::Goal,
    rounds::Bench,
    spread::median,
    topic::{SIZE, unique},
};

const SERVICES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/services");
const ROUNDS: usize = 3;
/// The source's default `prefetch`.
const CREDIT: u32 = 1000;
const STALL: Duration = Duration::from_secs(300);

pub struct Broker {
    address: String,
    password: String,
    /// In each round. The first fifth is not timed.
    messages: u64,
}

impl Bench {
    pub async fn bridge(&mut self) -> Result<()> {
        let broker = Broker::start()?;
        // The broker's JVM warms up, for both alike.
        broker.bare().await?;
        let (mut bare, mut ours) = (Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            bare.push(broker.bare().await?);
            ours.push(broker.siding(&self.brokers, false).await?);
        }
        broker.halt()?;
        let (bare, ours) = (median(bare), median(ours));
        self.report.find("bridge: a bare AMQP receiver's messages a second", bare, Goal::None);
        self.report.find("bridge: Siding's messages a second, into Kafka", ours, Goal::None);
        self.report.find("bridge: rate against the bare receiver", ours / bare, Goal::AtLeast(0.8));
        Ok(())
    }
}

impl Broker {
    pub fn start() -> Result<Self> {
        let exports = String::from_utf8(Command::new(SERVICES).args(["start", "artemis"]).output()?.stdout)?;
        Ok(Self {
            address: exports.trim().rsplit_once('=').context("scripts/services start artemis failed")?.1.into(),
            password: std::env::var("SIDING_TEST_PASSWORD")?,
            messages: std::env::var("SIDING_BENCH_BRIDGE_MESSAGES").map_or(Ok(100_000), |count| count.parse())?,
        })
    }

    pub fn halt(self) -> Result<()> {
        ensure!(Command::new(SERVICES).args(["halt", "artemis"]).status()?.success(), "Artemis did not stop");
        Ok(())
    }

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
            let message = message.properties(Properties::builder().message_id(format!("ID:{queue}:{number}")).build());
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

    pub async fn siding(&self, kafka: &str, exactly_once: bool) -> Result<f64> {
        let (queue, Self { address, password, messages }) = (self.filled_queue().await?, self);
        let config = format!(
            "[providers.artemis]\ntype = 'amqp'\nbroker = 'artemis'\nurls = 'amqp://{address}'\nusername = 'siding'\n\
             password = '{password}'\n[sources.bridge]\ntype = 'amqp'\naddress = '{queue}'\nexactly_once = {exactly_once}"
        );
        Ok(rate_into_kafka(kafka, &config, *messages).await?.rate)
    }
}
