//! The `http` end point.

mod classify;
mod headers;

use std::{error::Error as _, time::Duration};

use anyhow::Context as _;
use reqwest::{
    Method, Response, Url,
    header::{HeaderMap, HeaderName, HeaderValue},
};
use secrecy::ExposeSecret;
use tokio::time::{Instant, timeout_at};

use super::{Delivery, Finding};
use crate::{
    config::{Http, Tls},
    model::Outcome,
};

/// Reading a reply to its end lets the connection be used again. A longer or slower one is cut off.
const BODY_LIMIT: usize = 64 << 10;
const BODY_WAIT: Duration = Duration::from_secs(2);
/// Shorter than the five seconds after which the least patient servers close an idle connection.
const IDLE_LIMIT: Duration = Duration::from_secs(4);

pub struct Client {
    http: reqwest::Client,
    url: Url,
    method: Method,
    headers: HeaderMap,
    forwarded: Vec<HeaderName>,
    statuses: classify::Statuses,
    timeout: Duration,
}

impl Client {
    pub fn new(settings: &Http, timeout: Duration) -> anyhow::Result<Self> {
        let mut headers = HeaderMap::new();
        for (name, value) in &settings.headers {
            let mut value = HeaderValue::from_str(value.expose_secret())?;
            value.set_sensitive(true);
            headers.append(HeaderName::try_from(name)?, value);
        }
        let builder = reqwest::Client::builder()
            .user_agent(concat!("siding/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .no_proxy()
            // Within the whole timeout, so that a target that was never reached is not taken to have the message.
            .connect_timeout((timeout * 3 / 4).min(Duration::from_secs(10)))
            .pool_idle_timeout(IDLE_LIMIT);
        Ok(Self {
            http: with_tls(builder, &settings.tls)?.build()?,
            url: settings.url.expose_secret().parse()?,
            method: settings.method.parse()?,
            headers,
            forwarded: settings.forward_headers.iter().map(HeaderName::try_from).collect::<Result<_, _>>()?,
            statuses: classify::Statuses::of(settings),
            timeout,
        })
    }

    pub async fn deliver(&self, delivery: &Delivery, deadline: Instant) -> Finding {
        let headers = match headers::for_delivery(self.headers.clone(), &self.forwarded, delivery) {
            Ok(headers) => headers,
            Err(reason) => return Finding::invalid(reason),
        };
        let body = delivery.record.value.clone().unwrap_or_default();
        let request = self.http.request(self.method.clone(), self.url.clone()).headers(headers).body(body);
        let response = match timeout_at(deadline, request.send()).await {
            Ok(Ok(response)) => response,
            Ok(Err(error)) => return self.unreachable(error),
            Err(_) => return Finding::unavailable(true, format!("no reply within {:?}", self.timeout)),
        };
        let status = response.status();
        let outcome = self.statuses.classify(status.as_u16(), response.headers());
        let body = start_of_body(response, deadline.min(Instant::now() + BODY_WAIT)).await;
        let reply = (!body.is_empty()).then(|| String::from_utf8_lossy(&body).into_owned());
        let error = (outcome != Outcome::Delivered).then(|| {
            let text = reply.as_deref().or(status.canonical_reason()).unwrap_or("no text");
            format!("HTTP {}: {text}", status.as_u16())
        });
        Finding { outcome, error, reply }
    }

    /// reqwest's own text holds the whole URL and hides the cause.
    fn unreachable(&self, error: reqwest::Error) -> Finding {
        let error = error.without_url();
        let cause = std::iter::successors(error.source(), |cause| (*cause).source()).last();
        let cause = cause.map_or_else(|| error.to_string(), ToString::to_string);
        let host =
            format!("{}:{}", self.url.host_str().unwrap_or_default(), self.url.port_or_known_default().unwrap_or(0));
        if error.is_connect() {
            Finding::unavailable(false, format!("cannot connect to {host}: {cause}"))
        } else {
            Finding::unavailable(true, format!("the reply from {host} was lost: {cause}"))
        }
    }
}

/// The status has decided the outcome, so a body that breaks off is only shorter.
async fn start_of_body(mut response: Response, deadline: Instant) -> Vec<u8> {
    let mut body = Vec::new();
    while body.len() < BODY_LIMIT {
        let Ok(Ok(Some(chunk))) = timeout_at(deadline, response.chunk()).await else { break };
        body.extend_from_slice(&chunk[..chunk.len().min(BODY_LIMIT - body.len())]);
    }
    body
}

fn with_tls(mut builder: reqwest::ClientBuilder, tls: &Tls) -> anyhow::Result<reqwest::ClientBuilder> {
    let read = |path: &std::path::Path| std::fs::read(path).with_context(|| format!("cannot read {}", path.display()));
    if let Some(ca) = &tls.ca {
        builder = builder.tls_certs_only(reqwest::Certificate::from_pem_bundle(&read(ca)?)?);
    }
    if let Some(identity) = &tls.identity {
        // reqwest takes only PKCS#8, and keys often come in the older RSA or EC form.
        let key = openssl::pkey::PKey::private_key_from_pem(&read(&identity.key)?)?.private_key_to_pem_pkcs8()?;
        builder = builder.identity(reqwest::Identity::from_pkcs8_pem(&read(&identity.cert)?, &key)?);
    }
    Ok(builder)
}
