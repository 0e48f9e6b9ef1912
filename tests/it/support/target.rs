//! An HTTP target that answers as a test scripts it, records every request, and feeds the promise checkers.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    io,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::body::Body;
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::{HeaderMap, Response, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;

use super::{
    Key, PATIENCE,
    listener::Listener,
    promises::{Answer, Ledger},
    within,
};

const NEVER: Duration = PATIENCE.saturating_mul(100);

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// With the query.
    pub path: String,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub began: Instant,
    /// When it began, to compare with the times that Siding reports.
    pub epoch_millis: i64,
    /// `None` while the answer is awaited.
    pub ended: Option<Instant>,
    /// `None` if no answer was sent.
    pub status: Option<u16>,
    pub accepted: bool,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    /// Which record it carries, if it names one.
    pub fn position(&self) -> Option<Key> {
        let (partition, offset) = (self.header("siding-partition")?, self.header("siding-offset")?);
        Some(Key { partition: partition.parse().ok()?, offset: offset.parse().ok()? })
    }
}

pub struct Reply {
    /// `None` closes the connection instead.
    status: Option<u16>,
    headers: Vec<(String, String)>,
    body: Body,
    delay: Duration,
    answer: Answer,
}

impl Reply {
    pub fn status(status: u16) -> Self {
        let answer = if (200..300).contains(&status) { Answer::Accepted } else { Answer::Refused };
        Self { status: Some(status), headers: Vec::new(), body: Body::empty(), delay: Duration::ZERO, answer }
    }

    pub fn ok() -> Self {
        Self::status(200)
    }

    /// Closes the connection without an answer.
    pub fn hang_up() -> Self {
        Self { status: None, answer: Answer::Unavailable, ..Self::ok() }
    }

    /// Outlasts any timeout.
    pub fn never() -> Self {
        Self::hang_up().after(NEVER)
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn body(self, body: impl Into<Body>) -> Self {
        Self { body: body.into(), ..self }
    }

    pub fn endless_body(self) -> Self {
        let chunk = Ok::<_, Infallible>(Bytes::from_static(&[b'x'; 8192]));
        self.body(Body::from_stream(futures_util::stream::repeat(chunk)))
    }

    /// If the client leaves meanwhile, the message counts as not accepted.
    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Whether the target took the message, where the status alone would say otherwise.
    pub fn accepting(self, accepted: bool) -> Self {
        Self { answer: if accepted { Answer::Accepted } else { Answer::Refused }, ..self }
    }
}

/// What the checkers know of one queue.
#[derive(Default)]
pub struct Books {
    pub ledger: Ledger,
    pub produced: BTreeSet<Key>,
    /// Accepted by the target, or excused by the test.
    pub settled: BTreeSet<Key>,
}

type Script = Box<dyn FnMut(&Request) -> Reply + Send>;
type Filter = Box<dyn FnMut(&Request) -> bool + Send>;

struct State {
    script: Script,
    turn_away: Option<Filter>,
    requests: Vec<Request>,
    recording: bool,
    accepted: usize,
    books: BTreeMap<String, Books>,
}

pub struct Target {
    pub listener: Listener,
    state: Arc<Mutex<State>>,
}

impl Target {
    /// It accepts everything until [`Target::answer`] says otherwise.
    pub fn start() -> Self {
        let script = Box::new(|_: &Request| Reply::ok());
        let state = State {
            script,
            turn_away: None,
            requests: Vec::new(),
            recording: true,
            accepted: 0,
            books: BTreeMap::new(),
        };
        let state = Arc::new(Mutex::new(state));
        let shared = state.clone();
        let listener = Listener::start(0, move |stream| {
            let state = shared.clone();
            let service = service_fn(move |request| serve(state.clone(), request));
            Box::pin(async move { drop(http1::Builder::new().serve_connection(TokioIo::new(stream), service).await) })
        });
        Self { listener, state }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.listener.address)
    }

    /// The script runs under the target's lock, so it must not call the target.
    pub fn answer(&self, script: impl FnMut(&Request) -> Reply + Send + 'static) {
        self.state.lock().script = Box::new(script);
    }

    /// Answers 400 to a body that holds `word`, and accepts the rest.
    pub fn reject(&self, word: &'static str) {
        self.answer(move |request| match request.text().contains(word) {
            true => Reply::status(400).body(format!("it is {word}")),
            false => Reply::ok(),
        });
    }

    /// Answers these with 503 and keeps them from the checkers: tries that Siding has abandoned are outside the order.
    pub fn turn_away(&self, filter: impl FnMut(&Request) -> bool + Send + 'static) {
        self.state.lock().turn_away = Some(Box::new(filter));
    }

    /// For loads too large to keep. The checkers and [`Target::accepted_count`] still see everything.
    pub fn stop_recording(&self) {
        self.state.lock().recording = false;
    }

    /// In order of arrival.
    pub fn requests(&self) -> Vec<Request> {
        self.state.lock().requests.clone()
    }

    pub fn tries_of(&self, body: &str) -> Vec<Request> {
        self.state.lock().requests.iter().filter(|request| request.body == body).cloned().collect()
    }

    /// The bodies of the accepted requests, in order of arrival.
    pub fn accepted(&self) -> Vec<String> {
        self.state.lock().requests.iter().filter(|request| request.accepted).map(Request::text).collect()
    }

    /// Repeats included.
    pub fn accepted_count(&self) -> usize {
        self.state.lock().accepted
    }

    /// Waits for as long as the count keeps rising.
    #[track_caller]
    pub fn await_accepted(&self, count: usize) {
        let mut seen = self.accepted_count();
        while seen < count {
            let more = || Some(self.accepted_count()).filter(|now| *now > seen).ok_or_else(|| format!("it has {seen}"));
            seen = within(PATIENCE, &format!("the target to accept {count} messages"), more);
        }
    }

    pub fn books<T>(&self, queue: &str, with: impl FnOnce(&mut Books) -> T) -> T {
        with(self.state.lock().books.entry(queue.to_owned()).or_default())
    }
}

/// A request under way. Dropping it records its end, which also happens when the client leaves first.
struct Exchange {
    state: Arc<Mutex<State>>,
    index: Option<usize>,
    message: Option<(String, Key)>,
    status: Option<u16>,
    answer: Answer,
}

impl Drop for Exchange {
    fn drop(&mut self) {
        let (mut state, accepted) = (self.state.lock(), self.answer == Answer::Accepted);
        state.accepted += usize::from(accepted);
        if let Some(index) = self.index {
            let request = &mut state.requests[index];
            (request.ended, request.status, request.accepted) = (Some(Instant::now()), self.status, accepted);
        }
        if let Some((queue, key)) = self.message.take() {
            let books = state.books.entry(queue).or_default();
            books.ledger.ended(key, self.answer);
            books.settled.extend(accepted.then_some(key));
        }
    }
}

async fn serve(state: Arc<Mutex<State>>, request: hyper::Request<Incoming>) -> io::Result<Response<Body>> {
    let (head, body) = request.into_parts();
    let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
    let (method, path, began) = (head.method.to_string(), head.uri.to_string(), Instant::now());
    let epoch_millis = chrono::Utc::now().timestamp_millis();
    let request = Request {
        method,
        path,
        headers: head.headers,
        body,
        began,
        epoch_millis,
        ended: None,
        status: None,
        accepted: false,
    };
    let message = request.header("siding-queue").map(str::to_owned).zip(request.position());
    let (reply, index) = {
        let mut state = state.lock();
        if state.turn_away.as_mut().is_some_and(|filter| filter(&request)) {
            return Response::builder().status(503).body(Body::empty()).map_err(io::Error::other);
        }
        if let Some((queue, key)) = message.clone() {
            let id = request.header("idempotency-key").unwrap_or_default();
            state.books.entry(queue).or_default().ledger.began(key, id);
        }
        let (reply, index) = ((state.script)(&request), state.recording.then_some(state.requests.len()));
        state.requests.extend(index.map(|_| request));
        (reply, index)
    };
    let mut exchange = Exchange { state, index, message, status: None, answer: Answer::Unavailable };
    // Siding will abandon this try, and its next may arrive before the hang-up does. The lane still may not move on.
    if reply.delay == NEVER
        && let Some((queue, key)) = exchange.message.take()
    {
        exchange.state.lock().books.entry(queue).or_default().ledger.ended(key, Answer::Unavailable);
    }
    if !reply.delay.is_zero() {
        tokio::time::sleep(reply.delay).await;
    }
    (exchange.status, exchange.answer) = (reply.status, reply.answer);
    let response = Response::builder().status(reply.status.ok_or(io::ErrorKind::ConnectionAborted)?);
    let response = reply.headers.iter().fold(response, |response, (name, value)| response.header(name, value));
    response.body(reply.body).map_err(io::Error::other)
}
