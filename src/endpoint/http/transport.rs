//! One exchange with a server, ended by a deadline, and what a failure to have it means.

use std::{error::Error as _, time::Duration};

use reqwest::{Request, StatusCode, Url, header::HeaderMap};
use secrecy::ExposeSecret;
use tokio::time::{Instant, timeout_at};

use crate::{
    config::Http,
    endpoint::TryResult,
    expr,
    http::{Clients, Roots, fill},
    model::WHOLE_REPLY_LIMIT,
};

/// Reading a reply to its end lets the connection be used again. A longer or slower one is cut off.
const GLANCE_LIMIT: usize = WHOLE_REPLY_LIMIT;
const GLANCE_WAIT: Duration = Duration::from_secs(2);

pub struct Transport {
    http: reqwest::Client,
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
        let builder = if settings.http2 { Clients::http2_builder } else { Clients::builder };
        let builder = builder(clients, &settings.tls, settings.proxy.as_ref(), roots)?
            // Within the whole timeout, so that a target that was never reached is not taken to have the message.
            .connect_timeout((timeout * 3 / 4).min(Duration::from_secs(10)));
        Ok(Self { http: builder.build()?, peer, timeout })
    }

    pub async fn exchange(&self, request: Request, read: Read, deadline: Instant) -> Result<Reply, TryResult> {
        let mut response = match timeout_at(deadline, self.http.execute(request)).await {
            Ok(response) => response.map_err(|error| self.lost(error))?,
            Err(_) => return Err(TryResult::timed_out(self.timeout)),
        };
        let (status, mut body) = (response.status(), Vec::new());
        let whole = match read {
            _ if response.content_length() == Some(0) => true,
            Read::Whole { limit } if status.is_success() => {
                let filled = timeout_at(deadline, fill(&mut body, &mut response, limit)).await;
                filled.map_err(|_| TryResult::timed_out(self.timeout))?.map_err(|error| self.lost(error))?
            }
            _ => {
                let deadline = deadline.min(Instant::now() + GLANCE_WAIT);
                matches!(timeout_at(deadline, fill(&mut body, &mut response, GLANCE_LIMIT)).await, Ok(Ok(true)))
            }
        };
        Ok(Reply { status, headers: std::mem::take(response.headers_mut()), body, whole })
    }

    /// reqwest's own text holds the whole URL and hides the cause.
    fn lost(&self, error: reqwest::Error) -> TryResult {
        let error = error.without_url();
        let cause = std::iter::successors(error.source(), |cause| (*cause).source()).last();
        let cause = cause.map_or_else(|| error.to_string(), ToString::to_string);
        // Under TLS 1.3 a server refuses a client's certificate only after the connection seems to be made.
        if error.is_connect() || cause.contains("SSL alert number") {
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
