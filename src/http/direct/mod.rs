//! HTTP/1.1 straight to a server, with each connection's I/O done by the request that is using it.
//!
//! reqwest, and hyper's own pool, give each connection a task. A request and its reply then cross between cores, which
//! took a third of the CPU time of a delivery. So end points use this, unless they have a proxy or HTTP/2.

#[cfg(test)]
mod tests;
mod watched_stream;

use std::{
    collections::HashMap,
    error::Error,
    future::poll_fn,
    pin::{Pin, pin},
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::Poll,
    time::Duration,
};

use futures_util::{
    FutureExt as _,
    future::{Either, poll_immediate, select},
};
use hyper::{
    Request, Response, Uri,
    body::Incoming,
    client::conn::http1::{self, SendRequest},
    header::{ACCEPT, HOST, HeaderValue, USER_AGENT},
};
use hyper_tls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::{client::legacy::connect::HttpConnector, rt::TokioIo};
use parking_lot::Mutex;
use reqwest::Body;
use tokio::{
    net::TcpStream,
    time::{Instant, sleep, timeout},
};
use tokio_native_tls::native_tls::TlsConnector;
use tower_service::Service as _;
use url::{Position, Url};

use self::watched_stream::WatchedStream;
use super::clients::{AGENT, IDLE_LIMIT};

/// These three are reqwest's, so that a connection that has died is noticed alike with and without a proxy.
const KEEPALIVE: Duration = Duration::from_secs(15);
const KEEPALIVE_PROBES: u32 = 3;
#[cfg(target_os = "linux")]
const UNACKNOWLEDGED_LIMIT: Duration = Duration::from_secs(30);
/// How long a request goes on being written after its reply has come.
const UPLOAD_LIMIT: Duration = Duration::from_secs(60);
const CLOSE_LIMIT: Duration = Duration::from_secs(1);

pub type Cause = Box<dyn Error + Send + Sync>;

pub enum Failure {
    /// Nothing of the request has been sent.
    NotConnected(Cause),
    Broken(Cause),
}

struct Connection {
    sender: SendRequest<Body>,
    io: Pin<Box<http1::Connection<WatchedStream<MaybeHttpsStream<TokioIo<TcpStream>>>, Body>>>,
    has_unwritten: Arc<AtomicBool>,
    host: HeaderValue,
    idle_since: Instant,
}

#[derive(Default)]
struct Idle {
    /// By scheme, host and port, since a route may have a URL of its own. The latest is last.
    by_server: HashMap<String, Vec<Connection>>,
    is_watched: bool,
}

pub struct Direct {
    connector: HttpsConnector<HttpConnector>,
    connect_limit: Duration,
    idle: Arc<Mutex<Idle>>,
}

impl Direct {
    /// `connect_limit` includes the TLS handshake.
    pub fn new(tls: TlsConnector, connect_limit: Duration) -> Self {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        // It is divided among the host's addresses, so that one that is silent leaves time for the next.
        tcp.set_connect_timeout(Some(connect_limit));
        tcp.set_keepalive(Some(KEEPALIVE));
        tcp.set_keepalive_interval(Some(KEEPALIVE));
        tcp.set_keepalive_retries(Some(KEEPALIVE_PROBES));
        #[cfg(target_os = "linux")]
        tcp.set_tcp_user_timeout(Some(UNACKNOWLEDGED_LIMIT));
        Self { connector: (tcp, tls.into()).into(), connect_limit, idle: Arc::default() }
    }

    /// Gives what `read` makes of the reply. The connection is used again only if `read` takes the whole body.
    pub async fn exchange<T, Reading: Future<Output = T>>(
        &self,
        mut request: reqwest::Request,
        read: impl Fn(Response<Incoming>) -> Reading,
    ) -> Result<T, Failure> {
        let mut unsent = on_the_wire(&mut request).map_err(Failure::NotConnected)?;
        let url = request.url();
        loop {
            let reused = self.take(url);
            let is_reused = reused.is_some();
            let mut connection = match reused {
                Some(connection) => connection,
                None => Box::pin(self.connect(url)).await.map_err(Failure::NotConnected)?,
            };
            unsent.headers_mut().entry(HOST).or_insert_with(|| connection.host.clone());
            let sent = connection.sender.try_send_request(unsent);
            let reading = pin!(async { Ok::<_, hyper::client::conn::TrySendError<_>>(read(sent.await?).await) });
            let answer = match select(connection.io.as_mut(), reading).await {
                Either::Right((answer, _)) => {
                    self.keep(url, connection).await;
                    answer
                }
                // The request hears of the connection's end, at the latest, when that is dropped.
                Either::Left((_, reading)) => {
                    drop(connection);
                    reading.await
                }
            };
            let mut error = match answer {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            // A request that comes back was not begun: the server had closed the connection while that was idle.
            match error.take_message() {
                Some(request) if is_reused => unsent = request,
                Some(_) => return Err(Failure::NotConnected(error.into_error().into())),
                None => return Err(Failure::Broken(error.into_error().into())),
            }
        }
    }

    async fn connect(&self, url: &Url) -> Result<Connection, Cause> {
        let host = &url[Position::BeforeHost..Position::AfterPort];
        let connecting = self.connector.clone().call(format!("{}://{host}", url.scheme()).parse()?);
        let stream = timeout(self.connect_limit, connecting).await.map_err(|_| "operation timed out")??;
        let has_unwritten = Arc::<AtomicBool>::default();
        let (sender, io) = http1::handshake(WatchedStream { stream, has_unwritten: has_unwritten.clone() }).await?;
        Ok(Connection { sender, io: Box::pin(io), has_unwritten, host: host.parse()?, idle_since: Instant::now() })
    }

    fn take(&self, url: &Url) -> Option<Connection> {
        let mut idle = self.idle.lock();
        idle.by_server.get_mut(server(url))?.pop_if(|connection| connection.idle_since.elapsed() < IDLE_LIMIT)
    }

    /// Keeps a connection that has come to the end of a reply and is still open.
    async fn keep(&self, url: &Url, mut connection: Connection) {
        if connection.has_unwritten.load(Relaxed) {
            return drop(tokio::spawn(timeout(UPLOAD_LIMIT, finish_writing(connection))));
        }
        // The task's budget must not make a connection that is ready look as if it were not.
        let finish = tokio::task::coop::unconstrained(poll_immediate(connection.io.as_mut()));
        if !connection.sender.is_ready() && (finish.await.is_some() || !connection.sender.is_ready()) {
            return;
        }
        let mut idle = self.idle.lock();
        connection.idle_since = Instant::now();
        match idle.by_server.get_mut(server(url)) {
            Some(connections) => connections.push(connection),
            None => drop(idle.by_server.insert(server(url).into(), vec![connection])),
        }
        if !std::mem::replace(&mut idle.is_watched, true) {
            tokio::spawn(close_unused(Arc::downgrade(&self.idle)));
        }
    }
}

/// A server may accept a request by its head, and read its body afterwards.
async fn finish_writing(mut connection: Connection) {
    poll_fn(|cx| match connection.io.as_mut().poll(cx) {
        Poll::Pending if connection.has_unwritten.load(Relaxed) => Poll::Pending,
        _ => Poll::Ready(()),
    })
    .await;
}

fn server(url: &Url) -> &str {
    &url[..Position::AfterPort]
}

/// Takes the headers and the body out of `request`.
fn on_the_wire(request: &mut reqwest::Request) -> Result<Request<Body>, Cause> {
    let mut sent = Request::new(request.body_mut().take().unwrap_or_default());
    *sent.uri_mut() = Uri::try_from(&request.url()[Position::BeforePath..Position::AfterQuery])?;
    (*sent.method_mut(), *sent.headers_mut()) = (request.method().clone(), std::mem::take(request.headers_mut()));
    sent.headers_mut().entry(ACCEPT).or_insert(const { HeaderValue::from_static("*/*") });
    sent.headers_mut().entry(USER_AGENT).or_insert(const { HeaderValue::from_static(AGENT) });
    Ok(sent)
}

/// Runs for as long as any connection is idle.
async fn close_unused(idle: Weak<Mutex<Idle>>) {
    loop {
        sleep(IDLE_LIMIT / 4).await;
        let Some(idle) = idle.upgrade() else { return };
        let mut idle = idle.lock();
        idle.by_server.retain(|_, connections| {
            // Without its sender, a connection says goodbye as TLS asks.
            for Connection { io, .. } in connections.extract_if(.., |it| it.idle_since.elapsed() >= IDLE_LIMIT) {
                tokio::spawn(timeout(CLOSE_LIMIT, io).map(drop));
            }
            !connections.is_empty()
        });
        if idle.by_server.is_empty() {
            idle.is_watched = false;
            return;
        }
    }
}
