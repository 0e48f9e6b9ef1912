//! Asks a token server for an access token, by OAuth 2's client credentials.

use std::time::Duration;

use base64::{Engine as _, prelude::BASE64_STANDARD};
use reqwest::{
    Method, Request, Url,
    header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue},
};
use secrecy::ExposeSecret as _;
use serde_json::Value;
use url::form_urlencoded::{Serializer, byte_serialize};

use super::{
    clients::{Clients, Roots},
    reply::fetch,
};
use crate::config::{OAuth2, TokenServer};

pub const TOKEN_REPLY_LIMIT: usize = 256 << 10;
/// Also the life of a token whose server does not say.
const LONGEST_LIFE: Duration = Duration::from_hours(24);
const TIME_LIMIT: Duration = Duration::from_secs(10);

pub struct TokenRequest {
    pub url: Url,
    headers: HeaderMap,
    form: bytes::Bytes,
}

pub fn form_encoded(text: &str) -> String {
    byte_serialize(text.as_bytes()).collect()
}

impl TokenRequest {
    pub fn new(settings: &OAuth2) -> anyhow::Result<Self> {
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
            let login = BASE64_STANDARD.encode(format!("{}:{}", form_encoded(id), form_encoded(secret)));
            let mut login = HeaderValue::try_from(format!("Basic {login}"))?;
            login.set_sensitive(true);
            headers.insert(AUTHORIZATION, login);
        }
        Ok(Self { url: settings.token_url.expose_secret().parse()?, headers, form: form.finish().into() })
    }

    pub fn build(&self) -> Request {
        let mut request = Request::new(Method::POST, self.url.clone());
        (*request.headers_mut(), *request.body_mut()) = (self.headers.clone(), Some(self.form.clone().into()));
        request
    }
}

/// The token and its life. An error quotes only the fields meant for it, since any other may hold a token.
pub fn read_token(is_success: bool, body: &[u8]) -> Result<(String, Duration), String> {
    let fields: Value = serde_json::from_slice(body).unwrap_or_default();
    if let Some(token) = fields["access_token"].as_str().filter(|token| is_success && !token.is_empty()) {
        let life = &fields["expires_in"];
        let life = life.as_f64().or_else(|| life.as_str()?.parse().ok());
        let life = life.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).filter(|life| !life.is_zero());
        return Ok((token.into(), life.unwrap_or(LONGEST_LIFE).min(LONGEST_LIFE)));
    }
    let said: Vec<_> = ["error", "error_description"].iter().filter_map(|name| fields[name].as_str()).collect();
    Err(if said.is_empty() { "the reply has no access_token".into() } else { said.join(": ") })
}

/// For those who need a token only now and then, since it makes a client each time.
pub async fn fetch_token(server: &TokenServer) -> Result<(String, Duration), String> {
    fetch_token_trusting(server, Roots::Own).await
}

pub async fn fetch_token_trusting(server: &TokenServer, roots: Roots) -> Result<(String, Duration), String> {
    let prepare = || {
        let http = Clients::default().builder(&server.tls, server.proxy.as_ref(), roots)?.timeout(TIME_LIMIT);
        anyhow::Ok((http.build()?, TokenRequest::new(&server.client)?))
    };
    let (http, request) = prepare().map_err(|error| format!("{error:#}"))?;
    let named = |what: String| format!("the token server at {} {what}", request.url.origin().ascii_serialization());
    let asked = reqwest::RequestBuilder::from_parts(http, request.build());
    let (status, body) = fetch(asked, TOKEN_REPLY_LIMIT).await.map_err(named)?;
    read_token(status.is_success(), &body).map_err(|said| {
        named(format!("answered {}: {}", status.as_u16(), crate::model::storable_text(said.as_bytes(), 300)))
    })
}
