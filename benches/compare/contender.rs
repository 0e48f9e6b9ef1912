//! Starts a contender as a process of its own, and reads what it costs from /proc.

use std::{
    fs::{self, File},
    process::{Child, Command},
    time::Duration,
};

use anyhow::Context as _;

use crate::topic::{Topic, unique};

/// Requests in flight for each partition.
pub const CONCURRENCY: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub enum Contender {
    Bare,
    OneAtATime,
    Durable,
    Spring,
    Parallel,
    /// With these keys for its queue, and for its end point.
    Siding(&'static str, &'static str),
}

impl Contender {
    pub fn name(self) -> &'static str {
        match self {
            Self::Bare => "bare loop",
            Self::OneAtATime => "one at a time",
            Self::Durable => "bare loop, one commit each",
            Self::Spring => "Spring Kafka",
            Self::Parallel => "Parallel Consumer",
            Self::Siding(..) => "Siding",
        }
    }

    pub fn start(self, topic: &Topic, url: &str) -> anyhow::Result<Process> {
        let numbers = [topic.partitions.to_string(), CONCURRENCY.to_string()];
        let shared =
            [[&topic.brokers, &topic.name, &unique("group"), url].map(String::from).to_vec(), numbers.to_vec()]
                .concat();
        let own_loop =
            |kind| Process::start(Command::new(std::env::current_exe()?).args(["loop", kind]).args(&shared), "");
        let peer = |name| {
            let folder = format!("{}/{name}", std::env::var("SIDING_BENCH_PEERS")?);
            let mut java = Command::new("java");
            java.args(["-Xmx256m", "-XX:+UseParallelGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp"]);
            Process::start(java.arg(format!("{folder}:{folder}/*")).arg(format!("{name}Peer")).args(&shared), "")
        };
        match self {
            Self::Bare => own_loop("bare"),
            Self::OneAtATime => own_loop("single"),
            Self::Durable => own_loop("durable"),
            Self::Spring => peer("Spring"),
            Self::Parallel => peer("Parallel"),
            Self::Siding(queue, endpoint) => siding(&[(topic, queue)], url, endpoint),
        }
    }
}

/// The queues are named `q0`, `q1` and so on. Everything that is not given has its default.
pub fn siding(queues: &[(&Topic, &str)], url: &str, endpoint: &str) -> anyhow::Result<Process> {
    siding_on("sqlite://siding.db", queues, url, endpoint)
}

pub fn siding_on(database: &str, queues: &[(&Topic, &str)], url: &str, endpoint: &str) -> anyhow::Result<Process> {
    let mut config = format!(
        "service = {{ name = '{}', database = '{database}', listen = '127.0.0.1:0' }}\nproviders.kafka.bootstrap_servers = '{}'\n\
         [endpoints.target]\ntype = 'http'\nurl = '{url}'\n{endpoint}\n",
        unique("bench"),
        queues[0].0.brokers
    );
    for (index, (topic, keys)) in queues.iter().enumerate() {
        config += &format!("[queues.q{index}]\ntopic = '{}'\nendpoint = 'target'\n{keys}\n", topic.name);
    }
    let binary = std::env::var_os("SIDING_BINARY").unwrap_or(env!("CARGO_BIN_EXE_siding").into());
    Process::start(Command::new(binary).arg("serve"), &config)
}

/// Killed when dropped.
pub struct Process {
    child: Child,
    folder: tempfile::TempDir,
}

impl Process {
    pub fn start(command: &mut Command, config: &str) -> anyhow::Result<Self> {
        // Not the system's temporary folder, which may be in memory and so make a commit free.
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
        fs::write(folder.path().join("queues.toml"), config)?;
        let log = File::create(folder.path().join("log"))?;
        Ok(Self { child: command.current_dir(&folder).stdout(log.try_clone()?).stderr(log).spawn()?, folder })
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
    }

    /// The address of Siding's API.
    pub fn api(&self) -> anyhow::Result<String> {
        let log = self.log();
        let url = log.split_whitespace().find(|word| word.starts_with("http://")).context("Siding is not listening")?;
        Ok(format!("{url}/api/v1"))
    }

    /// User and system time of all its threads, ended ones included, to a hundredth of a second.
    pub fn cpu_seconds(&self) -> anyhow::Result<f64> {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.child.id()))?;
        let fields = stat.rsplit_once(')').context("no name in stat")?.1.split_whitespace();
        Ok(fields.skip(11).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()? / 100.0)
    }

    pub fn threads(&self) -> anyhow::Result<usize> {
        Ok(fs::read_dir(format!("/proc/{}/task", self.child.id()))?.count())
    }

    /// Its open TCP connections to a port.
    pub fn connections_to(&self, port: u16) -> anyhow::Result<usize> {
        let files = fs::read_dir(format!("/proc/{}/fd", self.child.id()))?.flatten();
        let own: Vec<_> = files.filter_map(|file| fs::read_link(file.path()).ok()).collect();
        let is_counted = |line: &&str| match Vec::from_iter(line.split_whitespace())[..] {
            [_, _, remote, _, _, _, _, _, _, inode, ..] => {
                remote.ends_with(&format!(":{port:04X}")) && own.contains(&format!("socket:[{inode}]").into())
            }
            _ => false,
        };
        Ok(fs::read_to_string("/proc/net/tcp")?.lines().filter(is_counted).count())
    }

    /// Over the next `span`, in percent of a core.
    pub async fn cpu_percent(&self, span: Duration) -> anyhow::Result<f64> {
        let before = self.cpu_seconds()?;
        tokio::time::sleep(span).await;
        Ok((self.cpu_seconds()? - before) / span.as_secs_f64() * 100.0)
    }

    /// The peak starts again from what it uses now.
    pub fn forget_peak(&self) -> anyhow::Result<()> {
        Ok(fs::write(format!("/proc/{}/clear_refs", self.child.id()), "5")?)
    }

    pub fn peak_megabytes(&self) -> anyhow::Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no VmHWM")?;
        Ok(line.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0 / 1e6)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
