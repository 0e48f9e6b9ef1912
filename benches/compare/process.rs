//! A contender's process, and what it costs, read from /proc.

use std::{
    fs::{self, File},
    process::{Child, Command},
    time::Duration,
};

use anyhow::Context as _;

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
