//! One running `siding` process: its life, its log, its API and the client commands that talk to it.

use std::{
    fs::File,
    process::{Command, ExitStatus, Stdio},
    sync::LazyLock,
};

use bytes::Bytes;
use parking_lot::Mutex;
use reqwest::{Client, header::HeaderMap};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::{Output, PATIENCE, Reaped, binary, block_on, run, within};

/// No connection is kept, so that none outlives a process that a test kills.
static CLIENT: LazyLock<Client> = LazyLock::new(|| {
    let client = Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    client.pool_max_idle_per_host(0).timeout(PATIENCE).build().unwrap()
});
const LOG_LINES_SHOWN: usize = 60;

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Response {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    #[track_caller]
    pub fn is(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}", self.text());
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|error| panic!("not JSON ({error}): {}", self.text()))
    }
}

/// Killed on drop. If the test has failed, its log is kept and the end of it printed.
pub struct Siding {
    command: Box<dyn Fn() -> Command + Send + Sync>,
    on_crash: Box<dyn Fn() + Send + Sync>,
    process: Mutex<Option<Reaped>>,
    log: NamedTempFile,
    url: Mutex<String>,
    token: Mutex<Option<String>>,
}

impl Siding {
    /// `command` is asked again at each restart. `on_crash` is told of each [`Siding::kill`].
    pub fn launch(
        command: impl Fn() -> Command + Send + Sync + 'static,
        on_crash: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        let log = NamedTempFile::with_suffix_in(".log", env!("CARGO_TARGET_TMPDIR")).unwrap();
        let (command, on_crash) = (Box::new(command), Box::new(on_crash));
        let siding =
            Self { command, on_crash, log, process: Mutex::default(), url: Mutex::default(), token: Mutex::default() };
        siding.start();
        siding
    }

    /// Starts it after a stop or a kill, and returns once it listens.
    pub fn start(&self) {
        assert!(!self.is_running(), "it is already running");
        let earlier = self.log().len();
        let log = || File::options().append(true).open(&self.log).unwrap();
        let child = (self.command)().stdin(Stdio::null()).stdout(log()).stderr(log()).spawn().unwrap();
        *self.process.lock() = Some(Reaped(child));
        *self.url.lock() = within(PATIENCE, "siding to listen", || {
            assert!(self.is_running(), "siding ended as it started");
            let log = self.log();
            let (_, rest) = log[earlier..]
                .split_once("listening on ")
                .or_else(|| log[earlier..].split_once("running at "))
                .ok_or_else(String::new)?;
            rest.split_once([' ', '"', '\n']).map(|(url, _)| url.to_owned()).ok_or_else(String::new)
        });
    }

    /// SIGTERM, which must end it with status 0.
    #[track_caller]
    pub fn stop(&self) {
        self.signal("TERM");
        let status = self.await_exit();
        assert!(status.success(), "a clean stop ended with {status}");
    }

    #[track_caller]
    pub fn restart(&self) {
        self.stop();
        self.start();
    }

    /// `kill -9`. The checkers then allow one crash's repeats.
    pub fn kill(&self) {
        assert!(self.is_running(), "it had already ended");
        *self.process.lock() = None;
        (self.on_crash)();
    }

    /// By its name without `SIG`: `"STOP"` freezes it and `"CONT"` wakes it.
    pub fn signal(&self, name: &str) {
        run(Command::new("sh").args(["-c", &format!("kill -s {name} {}", self.pid())]), b"").succeeds();
    }

    #[track_caller]
    pub fn await_exit(&self) -> ExitStatus {
        let ended = || self.process.lock().as_mut().unwrap().0.try_wait().unwrap().ok_or_else(String::new);
        within(PATIENCE, "siding to exit", ended)
    }

    pub fn is_running(&self) -> bool {
        self.process.lock().as_mut().is_some_and(|process| process.0.try_wait().unwrap().is_none())
    }

    pub fn pid(&self) -> u32 {
        assert!(self.is_running(), "it is not running");
        self.process.lock().as_ref().unwrap().0.id()
    }

    /// The most resident memory it has had, in bytes.
    pub fn peak_rss(&self) -> u64 {
        self.memory("VmHWM:")
    }

    /// The same without the program's own code, which is several times larger unoptimised.
    pub fn peak_data(&self) -> u64 {
        self.peak_rss() - self.memory("RssFile:")
    }

    fn memory(&self, name: &str) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let kib = status.lines().find_map(|line| line.strip_prefix(name)?.trim().strip_suffix(" kB"));
        kib.unwrap().parse::<u64>().unwrap() * 1024
    }

    /// Its stdout and stderr, over all its starts.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log).unwrap()).into_owned()
    }

    /// It changes at each start.
    pub fn url(&self) -> String {
        self.url.lock().clone()
    }

    /// Later commands and calls carry this token, except those made with [`Siding::request`].
    pub fn use_token(&self, token: &str) {
        *self.token.lock() = Some(token.to_owned());
    }

    /// A client command, pointed at this process, to finish and give to [`run`].
    pub fn client(&self, arguments: &[&str]) -> Command {
        let mut command = binary();
        command.env("SIDING_URL", self.url()).envs(self.token.lock().iter().map(|token| ("SIDING_TOKEN", token)));
        command.args(arguments);
        command
    }

    #[track_caller]
    pub fn cli(&self, arguments: &[&str]) -> Output {
        run(&mut self.client(arguments), b"")
    }

    pub fn request(&self, method: &str, path: &str, headers: &[(&str, &str)], body: impl Into<Bytes>) -> Response {
        let request = CLIENT.request(method.parse().unwrap(), format!("{}{path}", self.url())).body(body.into());
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        block_on(async {
            let response = request.send().await.unwrap();
            let (status, headers) = (response.status().as_u16(), response.headers().clone());
            Response { status, headers, body: response.bytes().await.unwrap() }
        })
    }

    /// `path` follows `/api/v1`, here and in `get` and `post`.
    pub fn call(&self, method: &str, path: &str, content_type: Option<&str>, body: impl Into<Bytes>) -> Response {
        let bearer = self.token.lock().as_ref().map(|token| format!("Bearer {token}"));
        let headers = [("authorization", bearer.as_deref()), ("content-type", content_type)];
        let headers: Vec<_> = headers.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
        self.request(method, &format!("/api/v1{path}"), &headers, body)
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.call("GET", path, None, "").is(200).json()
    }

    /// `None` from a process that is away, frozen, or cannot say.
    pub fn try_get(&self, path: &str, limit: std::time::Duration) -> Option<Value> {
        let request = CLIENT.get(format!("{}/api/v1{path}", self.url())).timeout(limit);
        block_on(async { request.send().await.ok()?.error_for_status().ok()?.json().await.ok() })
    }

    pub fn post(&self, path: &str, body: Value) -> Response {
        self.call("POST", path, Some("application/json"), body.to_string())
    }

    /// The items of every page of a list. `query` may be empty.
    #[track_caller]
    pub fn list(&self, path: &str, query: &str) -> Vec<Value> {
        let (mut items, mut after) = (Vec::new(), String::new());
        loop {
            let mut page = self.get(&format!("{path}?limit=1000{after}&{query}"));
            items.append(page["items"].as_array_mut().unwrap());
            if page["next"].is_null() {
                return items;
            }
            after = format!("&after={}", page["next"].to_string().trim_matches('"'));
        }
    }

    /// The parked messages that match `query`, once there are exactly `count`, by partition and offset.
    #[track_caller]
    pub fn await_parked(&self, query: &str, count: usize) -> Vec<Value> {
        within(PATIENCE, &format!("{count} parked messages with {query}"), || {
            let mut parked = self.list("/parked", query);
            parked.sort_by_key(|row| (row["partition"].as_i64(), row["offset"].as_i64()));
            if parked.len() == count { Ok(parked) } else { Err(format!("there are {}", parked.len())) }
        })
    }

    /// What `path` answers, once it passes `test`.
    #[track_caller]
    pub fn await_api(&self, path: &str, test: impl Fn(&Value) -> bool) -> Value {
        within(PATIENCE, &format!("a change in {path}"), || {
            let response = self.call("GET", path, None, "");
            (response.status == 200).then(|| response.json()).filter(&test).ok_or_else(|| response.text())
        })
    }

    #[track_caller]
    pub fn await_no_lag(&self, queue: &str) {
        self.await_api(&format!("/queues/{queue}"), |queue| queue["lag"] == 0);
    }

    /// A partition's status, once it has this `state`.
    #[track_caller]
    pub fn await_state(&self, queue: &str, partition: usize, state: &str) -> Value {
        let has_state = |queue: &Value| queue["partitions"][partition]["state"] == state;
        self.await_api(&format!("/queues/{queue}"), has_state)["partitions"][partition].take()
    }
}

impl Drop for Siding {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.log.disable_cleanup(true);
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!(
                "--- the end of siding's log, which is kept as {}\n{}",
                self.log.path().display(),
                lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n")
            );
        }
    }
}
