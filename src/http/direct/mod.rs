//! HTTP/1.1 straight to a server, with each connection's I/O done by the request that is using it.
//!
//! reqwest, and hyper's own pool, give each connection a task. A request and its reply then cross between cores, which
//! costs CPU time for every message. So end points use this, unless they have a proxy or HTTP/2.

mod connection;
mod pool;
#[cfg(test)]
mod tests;
mod watched_stream;

use std::{
    error::Error,
    future::poll_fn,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::Poll,
    time::Duration,
};

use futures_util::future::{Either, poll_immediate, select};
use hyper::{
    Request, Response, Uri,
    body::Incoming,
    client::conn::{TrySendError, http1},
    header::{ACCEPT, HOST, HeaderValue, USER_AGENT},
};
use hyper_tls::HttpsConnector;
use hyper_util::client::legacy::connect::HttpConnector;
use reqwest::Body;
use tokio::{sync::oneshot, task::coop::unconstrained, time::timeout};
use tokio_native_tls::native_tls::TlsConnector;
use tower_service::Service as _;
use url::{Position, Url};

use self::{connection::Connection, pool::Pool, watched_stream::WatchedStream};
use super::clients::AGENT;

/// These three are reqwest's, so that a connection that has died is noticed alike with and without a proxy.
const KEEPALIVE: Duration = Duration::from_secs(15);
const KEEPALIVE_PROBES: u32 = 3;
#[cfg(target_os = "linux")]
const UNACKNOWLEDGED_LIMIT: Duration = Duration::from_secs(30);

pub type Cause = Box<dyn Error + Send + Sync>;

pub enum Failure {
    /// Nothing of the request has been sent.
    NotConnected(Cause),
    Broken(Cause),
}

pub struct Direct {
    connector: HttpsConnector<HttpConnector>,
    connect_limit: Duration,
    pool: Pool,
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
        Self { connector: (tcp, tls.into()).into(), connect_limit, pool: Pool::default() }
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
            let mut connection = match self.pool.take(server(url)) {
                Ok(connection) => connection,
                Err(freed) => Box::pin(self.connect_or(freed, url)).await.map_err(Failure::NotConnected)?,
            };
            unsent.headers_mut().entry(HOST).or_insert_with(|| connection.host.clone());
            let (is_new, sent) = (std::mem::take(&mut connection.is_new), connection.sender.try_send_request(unsent));
            let reading = pin!(async {
                let response = sent.await?;
                Ok::<_, TrySendError<_>>((response.status().is_success(), read(response).await))
            });
            let (answer, is_written) = match select(connection.io.as_mut(), reading).await {
                Either::Right((answer, _)) => {
                    let is_written = self.finish(url, connection, matches!(answer, Ok((true, _)))).await;
                    (answer, is_written)
                }
                // The request hears of the connection's end, at the latest, when that is dropped.
                Either::Left((_, reading)) => {
                    let is_written = !connection.has_unwritten.load(Relaxed);
                    drop(connection);
                    (reading.await, is_written)
                }
            };
            let mut error = match answer {
                Ok((true, _)) if !is_written => {
                    return Err(Failure::Broken(
                        "the server closed the connection before it had the whole body".into(),
                    ));
                }
                Ok((_, answer)) => return Ok(answer),
                Err(error) => error,
            };
            // A request that comes back was not begun: the server had closed the connection while that was idle.
            match error.take_message() {
                Some(request) if !is_new => unsent = request,
                Some(_) => return Err(Failure::NotConnected(error.into_error().into())),
                None => return Err(Failure::Broken(error.into_error().into())),
            }
        }
    }

    /// A server may be slow to take more connections, so one that becomes free meanwhile is as good as a new one.
    async fn connect_or(&self, freed: oneshot::Receiver<Connection>, url: &Url) -> Result<Connection, Cause> {
        let host = &url[Position::BeforeHost..Position::AfterPort];
        let connecting = self.connector.clone().call(format!("{}://{host}", url.scheme()).parse()?);
        let (connecting, host) = (timeout(self.connect_limit, connecting), host.parse()?);
        let connecting = Box::pin(async move {
            let (stream, has_unwritten) =
                (connecting.await.map_err(|_| "operation timed out")??, Arc::<AtomicBool>::default());
            let (sender, io) = http1::handshake(WatchedStream { stream, has_unwritten: has_unwritten.clone() }).await?;
            Ok::<_, Cause>(Connection { sender, io: Box::pin(io), has_unwritten, host, is_new: true })
        });
        match select(connecting, freed).await {
            Either::Left((made, _)) => made,
            Either::Right((Err(_), connecting)) => connecting.await,
            Either::Right((Ok(freed), connecting)) => {
                let (pool, server) = (self.pool.clone(), server(url).to_owned());
                tokio::spawn(async move {
                    connecting.await.map(|it| pool.put(&server, Connection { is_new: false, ..it }))
                });
                Ok(freed)
            }
        }
    }

    /// Keeps a connection that has come to the end of a reply and is still open. Says whether the whole request has been
    /// written. A server may accept a request by its head and read its body afterwards, so that is waited for.
    async fn finish(&self, url: &Url, mut connection: Connection, is_accepted: bool) -> bool {
        if connection.has_unwritten.load(Relaxed) {
            poll_fn(|cx| match connection.io.as_mut().poll(cx) {
                Poll::Pending if is_accepted && connection.has_unwritten.load(Relaxed) => Poll::Pending,
                _ => Poll::Ready(()),
            })
            .await;
            return !connection.has_unwritten.load(Relaxed);
        }
        // The task's budget must not make a connection that is ready look as if it were not.
        let has_ended = unconstrained(poll_immediate(connection.io.as_mut()));
        if connection.sender.is_ready() || (has_ended.await.is_none() && connection.sender.is_ready()) {
            self.pool.put(server(url), connection);
        }
        true
    }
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
