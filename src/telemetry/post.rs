//! Posts to a webhook or a collector. An error names the server and never the URL, whose path may be a password.

use reqwest::{
    Url,
    header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue},
};
use secrecy::{ExposeSecret, SecretString};

use crate::{
    config::Webhook,
    http::{Clients, Roots},
};

pub struct Post {
    http: reqwest::Client,
    url: Url,
    token: Option<SecretString>,
}

impl Post {
    pub fn new(
        Webhook { url, token, tls, proxy }: &Webhook,
        headers: &[(String, SecretString)],
    ) -> anyhow::Result<Self> {
        let header = |(name, value): &(String, SecretString)| {
            let mut value = HeaderValue::try_from(value.expose_secret())?;
            value.set_sensitive(true);
            anyhow::Ok((HeaderName::try_from(name)?, value))
        };
        let headers = headers.iter().map(header).collect::<anyhow::Result<HeaderMap>>()?;
        let http = Clients::default().builder(tls, proxy.as_ref(), Roots::Own)?.default_headers(headers).build()?;
        Ok(Self { http, url: url.expose_secret().parse()?, token: token.clone() })
    }

    /// The caller sets the time limit.
    pub async fn send(&self, content_type: &str, idempotency_key: Option<&str>, body: Vec<u8>) -> Result<(), String> {
        let mut request = self.http.post(self.url.clone()).header(CONTENT_TYPE, content_type).body(body);
        if let Some(key) = idempotency_key {
            request = request.header("idempotency-key", key);
        }
        if let Some(token) = &self.token {
            request = request.bearer_auth(token.expose_secret());
        }
        let server = self.url.origin().ascii_serialization();
        match request.send().await {
            Ok(response) if response.status().is_success() => Ok(()),
            // Its body is left out, since it may echo the path.
            Ok(response) => Err(format!("{server} answered {}", response.status())),
            Err(error) => Err(format!("{server}: {}", anyhow::Error::from(error.without_url()).root_cause())),
        }
    }
}
