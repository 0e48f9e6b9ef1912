//! An HTTP target whose answers a workload decides, and which notes when it gave each.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use axum::{
    Router,
    http::{StatusCode, header::RETRY_AFTER},
    response::AppendHeaders,
    routing::post,
};
use parking_lot::Mutex;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

#[derive(Clone, Copy)]
pub struct Answer {
    pub status: u16,
    pub delay: Duration,
    pub has_retry_after: bool,
}

impl Answer {
    pub fn after(status: u16, millis: f64) -> Self {
        Self { status, delay: Duration::from_secs_f64(millis / 1000.0), has_retry_after: false }
    }
}

pub struct Scripted {
    pub url: String,
    answered: Arc<Mutex<Vec<(Instant, String, u16)>>>,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

impl Scripted {
    /// `script` gets the body, and how many requests are under way with this one.
    pub async fn start(script: impl FnMut(&str, usize) -> Answer + Send + 'static) -> anyhow::Result<Self> {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let (url, answered) = (format!("http://{}/", listener.local_addr()?), Arc::<Mutex<Vec<_>>>::default());
        let (shared, log) = (Arc::new((Mutex::new(script), AtomicUsize::new(0))), answered.clone());
        let receive = async move |body: String| {
            let answer = shared.0.lock()(&body, shared.1.fetch_add(1, Relaxed) + 1);
            if !answer.delay.is_zero() {
                sleep(answer.delay).await;
            }
            shared.1.fetch_sub(1, Relaxed);
            log.lock().push((Instant::now(), body, answer.status));
            let status = StatusCode::from_u16(answer.status).unwrap_or_default();
            (status, AppendHeaders(answer.has_retry_after.then_some((RETRY_AFTER, "1"))))
        };
        let server = tokio::spawn(axum::serve(listener, Router::new().route("/", post(receive))).into_future());
        Ok(Self { url, answered, _server: AbortOnDropHandle::new(server) })
    }

    /// The answers so far whose body and status pass the test.
    pub fn count(&self, test: impl Fn(&str, u16) -> bool) -> usize {
        self.answered.lock().iter().filter(|(_, body, status)| test(body, *status)).count()
    }

    /// Waits until it has accepted this many, and gives the seconds from its first answer to its latest.
    pub async fn accept(&self, count: usize) -> anyhow::Result<f64> {
        let began = Instant::now();
        while self.count(|_, status| status == 200) < count {
            anyhow::ensure!(began.elapsed() < Duration::from_secs(300), "the target did not get {count} messages");
            sleep(Duration::from_millis(50)).await;
        }
        let answered = self.answered.lock();
        Ok(answered.first().zip(answered.last()).map_or(0.0, |(first, last)| (last.0 - first.0).as_secs_f64()))
    }

    /// How many messages that pass the test it accepts a second, over the next seconds.
    pub async fn rate(&self, seconds: u64, test: impl Fn(&str) -> bool) -> f64 {
        let accepted = || self.count(|body, status| status == 200 && test(body));
        let (before, began) = (accepted(), Instant::now());
        sleep(Duration::from_secs(seconds)).await;
        (accepted() - before) as f64 / began.elapsed().as_secs_f64()
    }
}
