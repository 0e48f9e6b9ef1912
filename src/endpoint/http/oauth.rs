//! OAuth 2 client credentials. However many tries need a token at once, one request fetches it.

use std::{collections::VecDeque, time::Duration};

use parking_lot::Mutex;
use reqwest::{
    Method, Request, Url,
    header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue},
};
use secrecy::ExposeSecret;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};
use url::form_urlencoded::{Serializer, byte_serialize};

use super::{
    classify::retry_after,
    headers,
    transport::{Read, Reply, Transport},
};
use crate::{
    config::{Http, OAuth2, Secrets},
    endpoint::TryResult,
    http::{Clients, Roots},
    model::Outcome,
};

const REPLY_LIMIT: usize = 256 << 10;
/// A token is replaced this long before it expires, or at nine tenths of a shorter life.
const MARGIN: Duration = Duration::from_secs(30);
const LONGEST_LIFE: Duration = Duration::from_hours(24);
/// A reply may echo a token that has been replaced since its request left.
const TOKENS_REMEMBERED: usize = 16;

pub struct Tokens {
    transport: Transport,
    url: Url,
    headers: HeaderMap,
    form: bytes::Bytes,
    current: Mutex<Option<Token>>,
    /// Held during a fetch. It keeps the last failure, and when it came, for those who were waiting.
    fetching: tokio::sync::Mutex<Option<(Instant, TryResult)>>,
    issued: Mutex<VecDeque<Secrets>>,
}

#[derive(Clone)]
pub struct Token {
    pub header: HeaderValue,
    fetched_at: Instant,
    stale_at: Instant,
}

impl Tokens {
    pub fn new(http: &Http, settings: &OAuth2, timeout: Duration, clients: &Clients) -> anyhow::Result<Self> {
        let url: Url = settings.token_url.expose_secret().parse()?;
        let (id, secret) = (&settings.client_id, settings.client_secret.expose_secret());
        let mut headers = HeaderMap::from_iter([
            (CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded")),
            (ACCEPT, HeaderValue::from_static("application/json")),
        ]);
        let mut form = Serializer::new(String::new());
        form.append_pair("grant_type", "client_credentials");
        form.extend_pairs((!settings.scopes.is_empty()).then(|| ("scope", settings.scopes.join(" "))));
        form.extend_pairs(settings.audience.iter().map(|audience| ("audience", audience)));
        if settings.credentials_in_form {
            form.append_pair("client_id", id).append_pair("client_secret", secret);
        } else {
            headers.insert(AUTHORIZATION, headers::basic(&form_encoded(id), &form_encoded(secret))?);
        }
        Ok(Self {
            // The target often has a private authority while its identity provider has a public one.
            transport: Transport::new(http, &url, Roots::OwnAndSystem, timeout, clients)?,
            url,
            headers,
            form: form.finish().into(),
            current: Mutex::default(),
            fetching: tokio::sync::Mutex::default(),
            issued: Mutex::default(),
        })
    }

    /// A token that has not expired, and is newer than the one that the target `refused`.
    pub async fn get(&self, refused: Option<&Token>, deadline: Instant) -> Result<Token, TryResult> {
        let asked_at = Instant::now();
        let usable = |token: &Token| {
            token.stale_at >= asked_at && refused.is_none_or(|refused| token.fetched_at > refused.fetched_at)
        };
        let current = || self.current.lock().clone().filter(usable);
        if let Some(token) = current() {
            return Ok(token);
        }
        let turn = timeout_at(deadline, self.fetching.lock()).await;
        let mut failure = turn.map_err(|_| no_token("the token server did not answer in time", None))?;
        if let Some(token) = current() {
            return Ok(token);
        }
        if let Some((_, try_result)) = failure.as_ref().filter(|(failed_at, _)| *failed_at >= asked_at) {
            return Err(try_result.clone());
        }
        let fetched = self.fetch(deadline).await;
        match &fetched {
            Ok(token) => *self.current.lock() = Some(token.clone()),
            Err(try_result) => *failure = Some((Instant::now(), try_result.clone())),
        }
        fetched
    }

    pub fn redact(&self, text: String) -> String {
        self.issued.lock().iter().fold(text, |text, spellings| spellings.redact(text))
    }

    async fn fetch(&self, deadline: Instant) -> Result<Token, TryResult> {
        let mut request = Request::new(Method::POST, self.url.clone());
        (*request.headers_mut(), *request.body_mut()) = (self.headers.clone(), Some(self.form.clone().into()));
        let reply = self.transport.exchange(request, Read::Whole { limit: REPLY_LIMIT }, deadline).await;
        let reply = reply.map_err(|lost| no_token(&lost.error.unwrap_or_default(), None))?;
        let (token, life) = read(&reply).map_err(|text| no_token(&reply.error(Some(text)), Some(&reply)))?;

        let mut spellings = Secrets::default();
        [token.clone(), token.replace('/', "\\/"), form_encoded(&token)].iter().for_each(|text| spellings.add(text));
        let mut issued = self.issued.lock();
        issued.push_front(spellings);
        issued.truncate(TOKENS_REMEMBERED);

        let header = headers::secret(&format!("Bearer {token}"));
        let header = header.map_err(|_| no_token("the token has characters that a header cannot carry", None))?;
        let fetched_at = Instant::now();
        Ok(Token { header, fetched_at, stale_at: fetched_at + life - MARGIN.min(life / 10) })
    }
}

/// The token and its life. An error quotes only the fields meant for it, since any other may hold a token.
fn read(reply: &Reply) -> Result<(String, Duration), String> {
    let fields: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
    if let Some(token) = fields["access_token"].as_str().filter(|token| reply.status.is_success() && !token.is_empty())
    {
        let life = &fields["expires_in"];
        let life = life.as_f64().or_else(|| life.as_str()?.parse().ok());
        let life = life.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).filter(|life| !life.is_zero());
        return Ok((token.into(), life.unwrap_or(LONGEST_LIFE).min(LONGEST_LIFE)));
    }
    let said: Vec<_> = ["error", "error_description"].iter().filter_map(|name| fields[name].as_str()).collect();
    let said = if said.is_empty() { "the reply has no access_token".into() } else { said.join(": ") };
    Err(format!("{said}; check the end point's `auth`"))
}

fn no_token(cause: &str, reply: Option<&Reply>) -> TryResult {
    let outcome =
        Outcome::Unavailable { broke: false, retry_after: reply.and_then(|reply| retry_after(&reply.headers)) };
    TryResult { outcome, error: Some(format!("cannot get an OAuth token: {cause}")), reply: None }
}

fn form_encoded(text: &str) -> String {
    byte_serialize(text.as_bytes()).collect()
}
