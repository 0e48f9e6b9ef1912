//! One exchange with a server, ended by a deadline, and what a failure to have it means.

use std::{
    pin::pin,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use bytes::Bytes;
use futures_util::future::{Either, select};
use hyper::{Response, body::Body, http::response::Parts};
use reqwest::{Request, StatusCode, Url, header::HeaderMap};
use secrecy::ExposeSecret;
use tokio::time::{Instant, sleep_until, timeout, timeout_at};

use crate::{
    config::Http,
    endpoint::TryResult,
    expr,
    http::{Cause, Clients, Direct, Failure, Roots, fill},
    model::WHOLE_REPLY_LIMIT,
};

/// Reading a reply to its end lets the connection be used again. A longer or slower one is cut off.
const GLANCE_LIMIT: usize = WHOLE_REPLY_LIMIT;
const GLANCE_WAIT: Duration = Duration::from_secs(2);
/// For the reading of a reply to notice the deadline, and give what it has.
const LAST_LOOK: Duration = Duration::from_millis(100);

enum Way {
    Direct(Direct),
    /// Through a proxy, or with HTTP/2.
    Reqwest(reqwest::Client),
}

pub struct Transport {
    way: Way,
    /// The server, as an error names it.
    peer: String,
    timeout: Duration,
}

/// How much of a reply's body is wanted.
#[derive(Clone, Copy)]
pub enum Read {
    /// The status decides, so a body that breaks off is only shorter.
    Start,
    /// The body of a success decides, so one that breaks off is a lost reply.
    Whole { limit: usize },
}

pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    /// False if the body went on.
    pub whole: bool,
}

impl Transport {
    pub fn new(
        settings: &Http,
        server: &Url,
        roots: Roots,
        timeout: Duration,
        clients: &Clients,
    ) -> anyhow::Result<Self> {
        let mut peer = host_and_port(server);
        if let Some(proxy) = &settings.proxy {
            peer += &format!(" through the proxy {}", host_and_port(&proxy.expose_secret().parse()?));
        }
        // Within the whole timeout, so that a target that was never reached is not taken to have the message.
        let connect_limit = (timeout * 3 / 4).min(Duration::from_secs(10));
        let way = if settings.http2 || settings.proxy.is_some() {
            let builder = if settings.http2 { Clients::http2_builder } else { Clients::builder };
            let builder = builder(clients, &settings.tls, settings.proxy.as_ref(), roots)?;
            Way::Reqwest(builder.connect_timeout(connect_limit).build()?)
        } else {
            Way::Direct(Direct::new(clients.tls(&settings.tls, roots)?, connect_limit))
        };
        Ok(Self { way, peer, timeout })
    }

    pub async fn exchange(&self, request: Request, read: Read, deadline: Instant) -> Result<Reply, TryResult> {
        // From the reply's head on, `take_reply` keeps the deadline, since a status alone may be an answer.
        let has_head = AtomicBool::new(false);
        let exchange = pin!(async {
            match &self.way {
                Way::Direct(direct) => {
                    let take = |response| self.take_reply(response, read, deadline, &has_head);
                    direct.exchange(request, take).await.map_err(|failure| self.lost(failure))?
                }
                Way::Reqwest(http) => Box::pin(self.by_reqwest(http, request, read, deadline, &has_head)).await,
            }
        });
        match select(exchange, pin!(sleep_until(deadline))).await {
            Either::Left((replied, _)) => replied,
            Either::Right(((), exchange)) if has_head.load(Relaxed) => {
                timeout(LAST_LOOK, exchange).await.unwrap_or_else(|_| Err(TryResult::timed_out(self.timeout)))
            }
            Either::Right(_) => Err(TryResult::timed_out(self.timeout)),
        }
    }

    async fn by_reqwest(
        &self,
        http: &reqwest::Client,
        request: Request,
        read: Read,
        deadline: Instant,
        has_head: &AtomicBool,
    ) -> Result<Reply, TryResult> {
        let response = http.execute(request).await.map_err(|error| {
            let failure = if error.is_connect() { Failure::NotConnected } else { Failure::Broken };
            self.lost(failure(error.without_url().into()))
        })?;
        self.take_reply(Response::<reqwest::Body>::from(response), read, deadline, has_head).await
    }

    async fn take_reply(
        &self,
        response: Response<impl Body<Data = Bytes, Error: Into<Cause>> + Unpin>,
        read: Read,
        deadline: Instant,
        has_head: &AtomicBool,
    ) -> Result<Reply, TryResult> {
        has_head.store(true, Relaxed);
        let ((Parts { status, headers, .. }, rest), mut body) = (response.into_parts(), Vec::new());
        let whole = match read {
            _ if rest.size_hint().exact() == Some(0) => true,
            Read::Whole { limit } if status.is_success() => {
                let filled = timeout_at(deadline, fill(&mut body, rest, limit)).await;
                let filled = filled.map_err(|_| TryResult::timed_out(self.timeout))?;
                filled.map_err(|error| self.lost(Failure::Broken(error.into())))?
            }
            _ => {
                let deadline = deadline.min(Instant::now() + GLANCE_WAIT);
                matches!(timeout_at(deadline, fill(&mut body, rest, GLANCE_LIMIT)).await, Ok(Ok(true)))
            }
        };
        Ok(Reply { status, headers, body, whole })
    }

    /// The libraries' own texts hide the cause.
    fn lost(&self, failure: Failure) -> TryResult {
        let (Failure::NotConnected(error) | Failure::Broken(error)) = &failure;
        let cause = std::iter::successors(error.source(), |cause| (*cause).source()).last();
        let cause = cause.map_or_else(|| error.to_string(), ToString::to_string);
        // Under TLS 1.3 a server refuses a client's certificate only after the connection seems to be made.
        if matches!(failure, Failure::NotConnected(_)) || cause.contains("SSL alert number") {
            TryResult::unavailable(false, format!("cannot connect to {}: {cause}", self.peer))
        } else {
            TryResult::unavailable(true, format!("the reply from {} was lost: {cause}", self.peer))
        }
    }
}

impl Reply {
    pub fn text(&self) -> Option<String> {
        let content_type = self.headers.get("content-type").and_then(|value| value.to_str().ok());
        (!self.body.is_empty()).then(|| expr::readable(&self.body, content_type).into_owned())
    }

    /// The status, and `text` or else the start of the reply.
    pub fn error(&self, text: Option<String>) -> String {
        let text = text.or_else(|| self.text());
        let text = text.as_deref().or(self.status.canonical_reason()).unwrap_or("no text");
        format!("HTTP {}: {text}", self.status.as_u16())
    }
}

fn host_and_port(url: &Url) -> String {
    format!("{}:{}", url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or(0))
}
