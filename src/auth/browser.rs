//! What a browser carries: its cookies, and the signs that a request comes from one of our own pages.

use std::time::Duration;

use axum::http::{HeaderMap, header};

use crate::config::Service;

/// For the cookies of all single sign-ons that a browser has under way. Proxies refuse a much longer header.
const OIDC_COOKIE_BYTES: usize = 4096;

#[derive(Clone, Copy, Debug)]
pub enum Jar<'a> {
    Session,
    /// While the browser is away at the OpenID provider. Each attempt has its own, by its `state`, so tabs do not clash.
    Oidc(&'a str),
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
            Jar::Oidc(state) => format!("{}-oidc-{state}", self.prefix),
        }
    }

    pub fn cookie<'a>(&self, headers: &'a HeaderMap, jar: Jar) -> Option<&'a str> {
        let start = self.name(jar) + "=";
        cookies(headers).find_map(|pair| pair.strip_prefix(&start))
    }

    /// The oldest single sign-ons, which must go to make room for a `Set-Cookie` value.
    pub fn crowded_out<'a>(&self, headers: &'a HeaderMap, added: &str) -> Vec<Jar<'a>> {
        let (start, mut bytes) = (self.name(Jar::Oidc("")), added.len());
        let attempt = |pair: &'a str| Some((pair.strip_prefix(&start)?.split_once('=')?.0, pair.len()));
        // Browsers list the oldest first.
        let newest_first = Vec::from_iter(cookies(headers).filter_map(attempt)).into_iter().rev();
        let surplus = newest_first.filter(|(_, length)| {
            bytes += length;
            bytes > OIDC_COOKIE_BYTES
        });
        surplus.map(|(state, _)| Jar::Oidc(state)).collect()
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
        text("origin").is_some_and(|origin| self.is_own_origin(origin, headers))
    }

    pub fn is_own_origin(&self, origin: &str, headers: &HeaderMap) -> bool {
        let own = headers.get(header::HOST).and_then(|value| value.to_str().ok());
        let is_host = |(_, host): (&str, &str)| own.is_some_and(|own| own.eq_ignore_ascii_case(host));
        self.public_origin.as_deref() == Some(origin) || origin.split_once("://").is_some_and(is_host)
    }
}

/// Each `NAME=VALUE`. They are split as bytes, since another application on this host may have set one that is not ASCII.
fn cookies(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    let pairs =
        headers.get_all(header::COOKIE).into_iter().flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    pairs.filter_map(|pair| Some(str::from_utf8(pair).ok()?.trim()))
}
