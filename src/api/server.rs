//! Accepts connections and bounds them: their number, their headers, and how long they may dawdle.

use std::{
    io,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use axum::{Router, http::StatusCode};
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt as _, ReadBuf},
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    time::{Sleep, sleep, timeout},
};
use tokio_native_tls::TlsAcceptor;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{Problem, problem::MEDIA_TYPE};

const CONNECTION_LIMIT: usize = 256;
/// Refusing takes a file descriptor too. Beyond this many at once, a connection is closed without a word.
const REFUSAL_LIMIT: usize = 64;
const HEAD_LIMIT: usize = 64 << 10;
/// For a request's head, for an idle connection, and for a body that stops moving in either direction.
pub(super) const STALL_LIMIT: Duration = Duration::from_secs(10);
const LINGER_LIMIT: Duration = Duration::from_secs(2);
const SHUTDOWN_LIMIT: Duration = Duration::from_secs(5);

/// Returns once `shutdown` is cancelled and the requests under way have had a few seconds to end. `tls` is asked
/// for each connection, so that a renewed certificate serves the next one.
pub async fn serve(
    listener: TcpListener,
    tls: impl Fn() -> Option<TlsAcceptor>,
    router: Router,
    shutdown: CancellationToken,
) {
    let (places, refusals) = (Arc::new(Semaphore::new(CONNECTION_LIMIT)), Arc::new(Semaphore::new(REFUSAL_LIMIT)));
    let connections = TaskTracker::new();
    while let Some(accepted) = shutdown.run_until_cancelled(listener.accept()).await {
        let Ok((mut stream, _)) = accepted.inspect_err(|error| tracing::debug!("cannot accept a connection: {error}"))
        else {
            // Usually the process is out of file descriptors, and trying again at once would spin.
            sleep(Duration::from_millis(50)).await;
            continue;
        };
        if let Ok(place) = places.clone().try_acquire_owned() {
            let (router, tls, shutdown) = (router.clone(), tls(), shutdown.clone());
            connections.spawn(async move {
                let _ = stream.set_nodelay(true);
                let link = Impatient { stream: &mut stream, stalled: None };
                match tls {
                    None => converse(link, router, &shutdown).await,
                    Some(tls) => {
                        if let Some(Ok(Ok(link))) =
                            shutdown.run_until_cancelled(timeout(STALL_LIMIT, tls.accept(link))).await
                        {
                            converse(link, router, &shutdown).await;
                        }
                    }
                }
                shutdown.run_until_cancelled(linger(&mut stream)).await;
                drop(place);
            });
        } else if tls().is_none()
            && let Ok(place) = refusals.clone().try_acquire_owned()
        {
            tokio::spawn(async move {
                let _ = timeout(LINGER_LIMIT, stream.write_all(refusal().as_bytes())).await;
                linger(&mut stream).await;
                drop(place);
            });
        }
    }
    drop(listener);
    connections.close();
    let _ = timeout(SHUTDOWN_LIMIT, connections.wait()).await;
}

async fn converse(link: impl AsyncRead + AsyncWrite + Unpin, router: Router, shutdown: &CancellationToken) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(STALL_LIMIT).max_buf_size(HEAD_LIMIT);
    let mut connection = pin!(http.serve_connection(TokioIo::new(link), TowerToHyperService::new(router)));
    // A connection's errors are its client's doing, and hyper has answered those that can be answered.
    if shutdown.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}

/// Closing with unread input resets the connection, and a client still sending its body would never see the refusal.
async fn linger(stream: &mut TcpStream) {
    let _ = stream.shutdown().await;
    let _ = timeout(LINGER_LIMIT, tokio::io::copy(stream, &mut tokio::io::sink())).await;
}

fn refusal() -> String {
    let detail = format!("the service has {CONNECTION_LIMIT} connections, which is its limit; try again shortly");
    let body = serde_json::to_string(&Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail)).unwrap_or_default();
    format!(
        "HTTP/1.1 503 Service Unavailable\r\ncontent-type: {MEDIA_TYPE}\r\ncontent-length: {}\r\nretry-after: 5\r\n\
         connection: close\r\n\r\n{body}",
        body.len()
    )
}

/// Gives up on a client that has stopped reading its answer.
struct Impatient<'a> {
    stream: &'a mut TcpStream,
    stalled: Option<Pin<Box<Sleep>>>,
}

impl AsyncRead for Impatient<'_> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Impatient<'_> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        if let Poll::Ready(written) = Pin::new(&mut *self.stream).poll_write(cx, bytes) {
            self.stalled = None;
            return Poll::Ready(written);
        }
        ready!(self.stalled.get_or_insert_with(|| Box::pin(sleep(STALL_LIMIT))).as_mut().poll(cx));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.stream).poll_shutdown(cx)
    }
}
