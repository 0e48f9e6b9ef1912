//! Starts each contender as a process of its own.

use std::{ffi::OsString, fmt, process::Command};

use anyhow::Result;

use crate::{
    database::Database,
    process::Process,
    topic::{Topic, unique},
};

/// Requests in flight for each partition.
pub const CONCURRENCY: usize = 64;

#[derive(Clone)]
pub enum Contender {
    Bare,
    /// The bare loop, which also opens each envelope and parses its XML.
    Inflating,
    OneAtATime,
    Durable(Database),
    Spring,
    Parallel,
    Go,
    Siding(Siding),
}

/// Everything that is not given has its default.
#[derive(Clone)]
pub struct Siding {
    pub binary: OsString,
    pub database: Database,
    /// The keys of its queue, and of its end point.
    pub queue: &'static str,
    pub endpoint: String,
    pub uses_tls: bool,
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bare => write!(f, "bare loop"),
            Self::Inflating => write!(f, "bare loop that inflates and parses"),
            Self::OneAtATime => write!(f, "one at a time"),
            Self::Durable(database) => write!(f, "bare loop, one commit each, on {database}"),
            Self::Spring => write!(f, "Spring Kafka"),
            Self::Parallel => write!(f, "Parallel Consumer"),
            Self::Go => write!(f, "Go with franz-go"),
            Self::Siding(siding) => write!(f, "Siding on {}", siding.database),
        }
    }
}

impl Contender {
    pub fn keeps_order(&self) -> bool {
        !matches!(self, Self::Bare | Self::Inflating)
    }

    pub fn uses_tls(&self) -> bool {
        matches!(self, Self::Siding(Siding { uses_tls: true, .. }))
    }

    pub async fn start(&self, topic: &Topic, url: &str) -> Result<Process> {
        let (partitions, concurrency) = (topic.partitions.to_string(), CONCURRENCY.to_string());
        let shared = [&topic.brokers, &topic.name, &unique("group"), url, &partitions, &concurrency];
        let peers = std::env::var("SIDING_BENCH_PEERS");
        let own_loop =
            |kind: &str| Process::start(Command::new(std::env::current_exe()?).args(["loop", kind]).args(shared), "");
        let on_jvm = |name| {
            let (folder, mut java) = (format!("{}/{name}", peers.clone()?), Command::new("java"));
            java.args(["-Xmx256m", "-XX:+UseParallelGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp"]);
            Process::start(java.arg(format!("{folder}:{folder}/*")).arg(format!("{name}Peer")).args(shared), "")
        };
        match self {
            Self::Bare => own_loop("bare"),
            Self::Inflating => own_loop("inflating"),
            Self::OneAtATime => own_loop("single"),
            Self::Durable(database) => own_loop(&database.create().await?),
            Self::Spring => on_jvm("Spring"),
            Self::Parallel => on_jvm("Parallel"),
            Self::Go => Process::start(Command::new(format!("{}/go", peers.clone()?)).args(shared), ""),
            Self::Siding(siding) => siding.start(&[(topic, siding.queue)], url).await,
        }
    }
}

impl Siding {
    /// With a continuous queue that has as many requests in flight as the other contenders.
    pub fn on(database: Database) -> Self {
        let queue = "mode = 'continuous'\nconcurrency = 64";
        Self { binary: binary(), database, queue, endpoint: String::new(), uses_tls: false }
    }

    /// The queues, each with its keys, are named `q0`, `q1` and so on.
    pub async fn start(&self, queues: &[(&Topic, &str)], url: &str) -> Result<Process> {
        let (name, database, brokers) = (unique("bench"), self.database.create().await?, &queues[0].0.brokers);
        let mut config = format!(
            "service = {{ name = '{name}', database = '{database}', listen = '127.0.0.1:0' }}\n\
             providers.kafka.bootstrap_servers = '{brokers}'\n[endpoints.target]\ntype = 'http'\nurl = '{url}'\n{}\n",
            self.endpoint
        );
        if self.uses_tls {
            config += "tls.ca = '${SIDING_TEST_TLS}/ca.pem'\n";
        }
        for (index, (topic, keys)) in queues.iter().enumerate() {
            let endpoint = if keys.contains("processor =") { "" } else { "endpoint = 'target'" };
            config += &format!("[queues.q{index}]\ntopic = '{}'\n{endpoint}\n{keys}\n", topic.name);
        }
        Process::start(Command::new(&self.binary).arg("serve"), &config)
    }
}

pub fn binary() -> OsString {
    std::env::var_os("SIDING_BINARY").unwrap_or(env!("CARGO_BIN_EXE_siding").into())
}
