//! The HTTP target. It notes every message, and whether each key's came in order.

use std::{convert::Infallible, pin::Pin, sync::Arc, time::Duration};

use bytes::Bytes;
use http_body_util::{BodyExt, Empty};
use hyper::{
    Request, Response, StatusCode,
    body::Incoming,
    server::conn::{http1, http2},
    service::service_fn,
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use openssl::ssl::{AlpnError, Ssl, SslAcceptor, SslFiletype, SslMethod, select_next_proto};
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio_openssl::SslStream;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::topic::{KEYS, MARKER, SIZE, Stamp, micros_now};

#[derive(Default)]
pub struct Seen {
    /// Distinct messages, refused ones included.
    pub count: u64,
    pub disordered: u64,
    /// From produce to arrival, in microseconds.
    pub latencies: Vec<u64>,
    /// Bad messages are refused until this is set.
    pub lenient: bool,
    pub bad_accepted: u64,
    arrived: Vec<bool>,
    latest: Vec<u64>,
}

pub struct Target {
    pub url: String,
    pub seen: Arc<Mutex<Seen>>,
    _stop: DropGuard,
}

impl Target {
    pub fn start(delay: Duration) -> anyhow::Result<Self> {
        Self::listen(delay, None)
    }

    /// It offers HTTP/2 as well as HTTP/1.1.
    pub fn start_tls(delay: Duration) -> anyhow::Result<Self> {
        let (folder, mut tls) =
            (std::env::var("SIDING_TEST_TLS")?, SslAcceptor::mozilla_intermediate_v5(SslMethod::tls())?);
        tls.set_certificate_chain_file(format!("{folder}/server.pem"))?;
        tls.set_private_key_file(format!("{folder}/server.key"), SslFiletype::PEM)?;
        tls.set_alpn_select_callback(|_, asked| {
            select_next_proto(b"\x02h2\x08http/1.1", asked).ok_or(AlpnError::NOACK)
        });
        Self::listen(delay, Some(tls.build()))
    }

    /// It has one thread of its own, whoever the contender is.
    fn listen(delay: Duration, tls: Option<SslAcceptor>) -> anyhow::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let socket = tokio::net::TcpSocket::new_v4()?;
        socket.bind(([127, 0, 0, 1], 0).into())?;
        let url = format!("{}://{}/", if tls.is_some() { "https" } else { "http" }, socket.local_addr()?);
        let listener = {
            let _inside = runtime.enter();
            socket.listen(4096)?
        };
        let seen = Arc::new(Mutex::new(Seen { latest: vec![0; KEYS as usize], ..Seen::default() }));
        let (stop, shared) = (CancellationToken::new(), seen.clone());
        let serve = stop.clone().run_until_cancelled_owned(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(converse(stream, tls.clone(), shared.clone(), delay));
            }
        });
        std::thread::spawn(move || runtime.block_on(serve));
        Ok(Self { url, seen, _stop: stop.drop_guard() })
    }

    pub fn count(&self) -> u64 {
        self.seen.lock().count
    }
}

async fn converse(
    stream: TcpStream,
    tls: Option<SslAcceptor>,
    seen: Arc<Mutex<Seen>>,
    delay: Duration,
) -> anyhow::Result<()> {
    stream.set_nodelay(true)?;
    let service = service_fn(move |request| receive(request, seen.clone(), delay));
    let Some(tls) = tls else {
        return Ok(http1::Builder::new().serve_connection(TokioIo::new(stream), service).await?);
    };
    let mut stream = SslStream::new(Ssl::new(tls.context())?, stream)?;
    Pin::new(&mut stream).accept().await?;
    if stream.ssl().selected_alpn_protocol() == Some(b"h2") {
        return Ok(http2::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(stream), service).await?);
    }
    Ok(http1::Builder::new().serve_connection(TokioIo::new(stream), service).await?)
}

async fn receive(
    request: Request<Incoming>,
    seen: Arc<Mutex<Seen>>,
    delay: Duration,
) -> Result<Response<Empty<Bytes>>, Infallible> {
    let body = request.into_body().collect().await.map(|body| body.to_bytes()).unwrap_or_default();
    let accepted = seen.lock().note(str::from_utf8(&body).unwrap_or_default());
    if !delay.is_zero() {
        tokio::time::sleep(delay).await;
    }
    let mut response = Response::new(Empty::new());
    if !accepted {
        *response.status_mut() = StatusCode::UNPROCESSABLE_ENTITY;
    }
    Ok(response)
}

impl Seen {
    /// A body is one payload, or a batch with payloads in it.
    fn note(&mut self, mut body: &str) -> bool {
        let (mut accepted, now) = (true, micros_now());
        while let Some(at) = body.find(MARKER) {
            let Some(stamp) = Stamp::read(&body[at + MARKER.len()..]) else { return false };
            body = body.get(at + SIZE..).unwrap_or_default();
            accepted &= !stamp.bad || self.lenient;
            self.bad_accepted += u64::from(stamp.bad && self.lenient);
            let number = stamp.number as usize;
            if self.arrived.len() <= number {
                self.arrived.resize(2 * number + 1, false);
            }
            if !std::mem::replace(&mut self.arrived[number], true) {
                self.count += 1;
                self.latencies.push(now.saturating_sub(stamp.sent_micros));
            }
            if let Some(latest) = self.latest.get_mut(stamp.key() as usize) {
                self.disordered += u64::from(std::mem::replace(latest, stamp.number) > stamp.number);
            }
        }
        accepted
    }
}
