//! What a browser carries: its cookies, and the signs that a request comes from one of our own pages.

use std::time::Duration;

use axum::http::{HeaderMap, header};

use crate::config::Service;

#[derive(Clone, Copy, Debug)]
pub enum Jar {
    Session,
    /// While the browser is away at the OpenID provider.
    Oidc,
}

pub struct Browser {
    /// Cookies ignore ports, so two installations on one host need different names.
    prefix: String,
    secure: bool,
    public_origin: Option<String>,
}

impl Browser {
    pub(super) fn new(service: &Service) -> Self {
        let secure = service.public_url.as_ref().map_or(service.tls.is_some(), |url| url.scheme() == "https");
        Self {
            prefix: format!("{}{}", if secure { "__Host-" } else { "" }, service.name),
            secure,
            public_origin: service.public_url.as_ref().map(|url| url.origin().ascii_serialization()),
        }
    }

    fn name(&self, jar: Jar) -> String {
        match jar {
            Jar::Session => format!("{}-session", self.prefix),
            Jar::Oidc => format!("{}-oidc", self.prefix),
        }
    }

    pub fn cookie<'a>(&self, headers: &'a HeaderMap, jar: Jar) -> Option<&'a str> {
        // As bytes, since another application on this host may have set a cookie that is not ASCII.
        let pairs =
            headers.get_all(header::COOKIE).into_iter().flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
        let start = self.name(jar) + "=";
        pairs.filter_map(|pair| str::from_utf8(pair).ok()).find_map(|pair| pair.trim().strip_prefix(&start))
    }

    /// A `Set-Cookie` value. `Lax`, so that a link in a mail arrives signed in.
    pub fn set_cookie(&self, jar: Jar, value: &str, life: Duration) -> String {
        let secure = if self.secure { "; Secure" } else { "" };
        format!("{}={value}; Path=/; Max-Age={}; HttpOnly; SameSite=Lax{secure}", self.name(jar), life.as_secs())
    }

    /// For a request that changes something. Browsers set both headers themselves, and a page cannot.
    pub fn is_same_origin(&self, headers: &HeaderMap) -> bool {
        let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
        if let Some(site) = text("sec-fetch-site") {
            return site == "same-origin";
        }
        let Some(origin) = text("origin") else { return false };
        let is_host = |(_, host): (&str, &str)| text("host").is_some_and(|own| own.eq_ignore_ascii_case(host));
        self.public_origin.as_deref() == Some(origin) || origin.split_once("://").is_some_and(is_host)
    }
}
