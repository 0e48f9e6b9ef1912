//! OAuth 2 client credentials. However many tries need a token at once, one request fetches it.

use std::{collections::VecDeque, time::Duration};

use parking_lot::Mutex;
use reqwest::header::HeaderValue;
use tokio::time::{Instant, timeout_at};

use super::{
    classify::retry_after,
    headers,
    transport::{Read, Reply, Transport},
};
use crate::{
    config::{Http, OAuth2, Secrets},
    endpoint::TryResult,
    http::{Clients, Roots, TOKEN_REPLY_LIMIT, TokenRequest, form_encoded, read_token},
    model::Outcome,
};

/// A token is replaced this long before it expires, or at nine tenths of a shorter life.
const MARGIN: Duration = Duration::from_secs(30);
/// A reply may echo a token that has been replaced since its request left.
const TOKENS_REMEMBERED: usize = 16;

pub struct Tokens {
    transport: Transport,
    request: TokenRequest,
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
        let request = TokenRequest::new(settings)?;
        Ok(Self {
            // The target often has a private authority while its identity provider has a public one.
            transport: Transport::new(http, &request.url, Roots::OwnAndSystem, timeout, clients)?,
            request,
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
        let reply =
            self.transport.exchange(self.request.build(), Read::Whole { limit: TOKEN_REPLY_LIMIT }, deadline).await;
        let reply = reply.map_err(|lost| no_token(&lost.error.unwrap_or_default(), None))?;
        let refused =
            |said| no_token(&reply.error(Some(format!("{said}; check the end point's `auth`"))), Some(&reply));
        let (token, life) = read_token(reply.status.is_success(), &reply.body).map_err(refused)?;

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

fn no_token(cause: &str, reply: Option<&Reply>) -> TryResult {
    let outcome =
        Outcome::Unavailable { broke: false, retry_after: reply.and_then(|reply| retry_after(&reply.headers)) };
    TryResult { outcome, ..TryResult::failed(format!("cannot get an OAuth token: {cause}")) }
}
