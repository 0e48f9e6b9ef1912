//! The `http` end point, on which `maximo` is built too.

mod address;
pub mod batch;
mod classify;
mod headers;
mod oauth;
mod parts;
mod signature;
mod transport;

use std::{
    hash::{BuildHasher, RandomState},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use reqwest::{
    Method, Request, Url,
    header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, HeaderMap, HeaderValue},
};
use secrecy::ExposeSecret;
use tokio::time::Instant;

pub use self::{
    address::Address,
    classify::{Judge, soap_fault},
    parts::Parts,
    transport::{Read, Reply},
};
use self::{
    headers::Headers,
    oauth::{Token, Tokens},
    parts::{Rendered, Shape},
    signature::Signer,
    transport::Transport,
};
use super::{Delivery, TryResult, prepared::unpack, shown};
use crate::{
    config::{BatchFormat, Http, HttpAuth, RouteRequest, looks_secret},
    expr::Message,
    http::{Clients, Roots},
    model::Timestamp,
};

pub struct Client {
    transport: Transport,
    own: Variant,
    /// What a route's variant shares with the end point's own.
    authorization: Option<HeaderValue>,
    forward_headers: Vec<String>,
    tokens: Option<Tokens>,
    signer: Option<Signer>,
    pub judge: Judge,
    batch: Option<BatchFormat>,
    new_key_after_failure: bool,
    /// Keyed afresh in each process, so that no producer can make two requests collide.
    hasher: RandomState,
}

/// How requests are made: as the end point's settings say, or as a route varies that.
#[derive(Clone)]
pub struct Variant(Arc<Shape>);

/// A request that lacks only its token and its signature.
#[derive(Clone)]
pub struct Draft {
    method: Method,
    url: Url,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Client {
    pub fn new(settings: &Http, timeout: Duration, batched: bool, clients: &Clients) -> anyhow::Result<Self> {
        let (address, login) = Address::new(settings.url.expose_secret())?;
        let (authorization, tokens) = match &settings.auth {
            None => (login.map(|(user, password)| headers::basic(&user, &password)), None),
            Some(HttpAuth::Basic { username, password }) => {
                (Some(headers::basic(username, password.expose_secret())), None)
            }
            Some(HttpAuth::Bearer(token)) => {
                (Some(headers::secret(&format!("Bearer {}", token.expose_secret()))), None)
            }
            Some(HttpAuth::OAuth2(oauth)) => (None, Some(Tokens::new(settings, oauth, timeout, clients)?)),
        };
        let (keys, authorization) = (&settings.signing_keys, authorization.transpose()?);
        let headers = Headers::new(&settings.headers, &settings.forward_headers, authorization.clone())?;
        Ok(Self {
            transport: Transport::new(settings, address.base(), Roots::Own, timeout, clients)?,
            own: Variant(Arc::new(Shape { method: settings.method.parse()?, address, headers })),
            authorization,
            forward_headers: settings.forward_headers.clone(),
            tokens,
            signer: (!keys.is_empty()).then(|| Signer::new(keys)).transpose()?,
            judge: Judge::new(settings)?,
            batch: batched.then_some(settings.batch_format),
            new_key_after_failure: settings.new_key_after_failure,
            hasher: RandomState::new(),
        })
    }

    pub fn vary(&self, request: &RouteRequest) -> anyhow::Result<Variant> {
        let headers = Headers::new(&request.headers, &self.forward_headers, self.authorization.clone())?;
        let (method, (address, _)) = (request.method.parse()?, Address::new(request.url.expose_secret())?);
        Ok(Variant(Arc::new(Shape { method, address, headers })))
    }

    pub fn prepare(&self, message: &Message, variant: Option<&Variant>) -> Result<Parts, String> {
        let shape = &variant.unwrap_or(&self.own).0;
        let url = shape.address.render(message)?;
        let (headers, forwarded) = (shape.headers.render(message)?, shape.headers.forward(message.record)?);
        let is_common = variant.is_none() && url.is_none() && headers.is_empty();
        let rendered = (!is_common || !forwarded.is_empty()).then(|| {
            let hash = if is_common { 0 } else { self.hasher.hash_one((Arc::as_ptr(shape).addr(), &url, &headers)) };
            Box::new(Rendered { shape: shape.clone(), url, headers, forwarded, hash })
        });
        Ok(Parts {
            key: message.record.key.clone(),
            content_type: headers::content_type(message),
            is_json: self.batch.is_some() && message.body().is_some_and(|body| batch::is_json(body)),
            rendered,
        })
    }

    /// The URL and the end point's headers, which the messages of a batch have in common.
    fn start(&self, parts: &Parts, content_type: &HeaderValue, body: Bytes) -> Draft {
        let rendered = parts.rendered.as_deref();
        let shape = rendered.map_or(&self.own.0, |rendered| &rendered.shape);
        let mut headers = shape.headers.fixed();
        headers.extend(rendered.iter().flat_map(|rendered| rendered.headers.iter().cloned()));
        headers.entry(CONTENT_TYPE).or_insert_with(|| content_type.clone());
        if body.is_empty() {
            // Some servers answer 411 to a POST that has no length.
            headers.insert(CONTENT_LENGTH, HeaderValue::from(0));
        }
        let url = rendered.and_then(|rendered| rendered.url.as_ref()).unwrap_or(shape.address.base());
        Draft { method: shape.method.clone(), url: url.clone(), headers, body }
    }

    fn idempotency_key(&self, Delivery { prepared, failures, .. }: &Delivery) -> String {
        let key = prepared.0.idempotency_key();
        if self.new_key_after_failure && *failures > 0 { format!("{key}-f{failures}") } else { key }
    }

    pub fn draft(&self, delivery: &Delivery) -> Result<Draft, TryResult> {
        let (prepared_message, parts) = unpack(delivery)?;
        let mut draft = self.start(parts, &parts.content_type, prepared_message.bytes());
        for (name, value) in parts.forwarded() {
            draft.headers.append(name, value.clone());
        }
        let id = self.idempotency_key(delivery);
        headers::name_message(
            &mut draft.headers,
            (&prepared_message.id, prepared_message.body.is_none()),
            &id,
            parts.key.as_deref(),
            delivery.number,
        );
        if let Some(trace) = &delivery.trace {
            headers::continue_trace(&mut draft.headers, trace);
        }
        Ok(draft)
    }

    /// `write` adds one message to the body.
    pub fn draft_batch(&self, batch: &[Delivery], write: batch::WriteItem) -> Result<Draft, TryResult> {
        let (format, first) = self.batch.zip(batch.first()).ok_or_else(TryResult::misrouted)?;
        let content_type = HeaderValue::from_static(batch::content_type(format));
        let mut draft = self.start(unpack(first)?.1, &content_type, batch::body(batch, format, write)?);
        let keys: Vec<_> = batch.iter().map(|delivery| self.idempotency_key(delivery)).collect();
        headers::name_batch(&mut draft.headers, &first.prepared.0.id, &keys);
        Ok(draft)
    }

    pub async fn deliver(&self, delivery: &Delivery, deadline: Instant) -> TryResult {
        self.settle(self.draft(delivery), deadline).await
    }

    pub async fn deliver_batch(&self, batch: &[Delivery], deadline: Instant) -> TryResult {
        self.settle(self.draft_batch(batch, batch::item), deadline).await
    }

    async fn settle(&self, draft: Result<Draft, TryResult>, deadline: Instant) -> TryResult {
        let replied = async { self.send(draft?, self.judge.reads(), deadline).await }.await;
        let mut try_result = replied.map_or_else(|try_result| try_result, |reply| self.judge.try_result(&reply));
        if let Some(tokens) = &self.tokens {
            try_result.error = try_result.error.map(|error| tokens.redact(error));
            try_result.reply = try_result.reply.map(|reply| tokens.redact(reply));
        }
        try_result
    }

    pub async fn send(&self, draft: Draft, read: Read, deadline: Instant) -> Result<Reply, TryResult> {
        match &self.tokens {
            None => self.transport.exchange(self.finish(draft, None)?, read, deadline).await,
            Some(tokens) => Box::pin(self.send_with(tokens, draft, read, deadline)).await,
        }
    }

    /// A server may revoke a token early, so a 401 earns one more request with a newer one.
    async fn send_with(
        &self,
        tokens: &Tokens,
        draft: Draft,
        read: Read,
        deadline: Instant,
    ) -> Result<Reply, TryResult> {
        let token = tokens.get(None, deadline).await?;
        let reply = self.transport.exchange(self.finish(draft.clone(), Some(&token))?, read, deadline).await?;
        if reply.status != 401 {
            return Ok(reply);
        }
        let token = tokens.get(Some(&token), deadline).await?;
        self.transport.exchange(self.finish(draft, Some(&token))?, read, deadline).await
    }

    fn finish(
        &self,
        Draft { method, url, mut headers, body }: Draft,
        token: Option<&Token>,
    ) -> Result<Request, TryResult> {
        if let Some(token) = token {
            headers.insert(AUTHORIZATION, token.header.clone());
        }
        if let Some(signer) = &self.signer {
            let id = String::from_utf8_lossy(headers[headers::IDEMPOTENCY_KEY].as_bytes()).into_owned();
            let signed = signer.sign(&mut headers, &id, Timestamp::now().0 / 1000, &body);
            signed.map_err(|error| TryResult::unavailable(false, format!("cannot sign the request: {error}")))?;
        }
        let mut request = Request::new(method, url);
        (*request.headers_mut(), *request.body_mut()) = (headers, Some(body.into()));
        Ok(request)
    }

    pub fn describe(&self, delivery: &Delivery) -> Result<String, TryResult> {
        let batch = std::slice::from_ref(delivery);
        self.show(if self.batch.is_some() { self.draft_batch(batch, batch::item) } else { self.draft(delivery) }?)
    }

    /// Hides by name too, since a secret can be too short to be recognised by its value.
    pub fn show(&self, draft: Draft) -> Result<String, TryResult> {
        let body = shown(&draft.body);
        let request = self.finish(draft, None)?;
        let mut text = format!("{} {}\n", request.method(), address::without_secrets(request.url()));
        if self.tokens.is_some() {
            text += "authorization: [secret]\n";
        }
        for (name, value) in request.headers() {
            let is_own = name == headers::IDEMPOTENCY_KEY || name.as_str().starts_with("siding-");
            let value = if !is_own && looks_secret(name.as_str()) { b"[secret]" } else { value.as_bytes() };
            text += &format!("{name}: {}\n", String::from_utf8_lossy(value));
        }
        Ok(format!("{text}\n{body}"))
    }
}
