//! Finds the service and talks to its API. When it cannot, it says where it looked and why there.

use std::{
    env,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, anyhow};
use reqwest::{
    Method, RequestBuilder, Response, Url,
    header::{AUTHORIZATION, HeaderMap, HeaderValue},
};
use serde::{Serialize, de::DeserializeOwned};

use super::{DEFAULT_CONFIG, Usage, arguments::Paging, output};
use crate::{
    api::{Problem, USER_HEADER},
    config,
    model::is_loopback_host,
    ops::{self, PAGE_LIMIT, Page},
};

const DEFAULT_URL: &str = "http://127.0.0.1:8480";
const CONNECT_LIMIT: Duration = Duration::from_secs(5);
/// Longer than the service lets a search take.
const SILENCE_LIMIT: Duration = Duration::from_secs(90);
const SLOW_LIMIT: Duration = Duration::from_hours(2);

/// The service's own answer that it will not or cannot.
#[derive(Debug, thiserror::Error)]
#[error("{detail}")]
pub struct Refusal {
    pub status: u16,
    pub detail: String,
}

pub struct Client {
    http: reqwest::Client,
    base: Url,
    /// Why this address.
    origin: String,
    pub json: bool,
}

/// The address, and why that one.
fn address(url: Option<&str>, files: &[PathBuf]) -> Result<(String, String)> {
    let configured = |(mut listen, has_tls): (SocketAddr, bool), files: &[PathBuf]| {
        if listen.ip().is_unspecified() {
            listen.set_ip(if listen.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
        }
        let names: Vec<_> = files.iter().map(|file| file.display().to_string()).collect();
        let scheme = if has_tls { "https" } else { "http" };
        (format!("{scheme}://{listen}"), format!("service.listen according to {}", names.join(" and ")))
    };
    let default = [PathBuf::from(DEFAULT_CONFIG)];
    Ok(match url.filter(|url| !url.is_empty()) {
        Some(url) if url.contains("://") => (url.into(), "from --url or SIDING_URL".into()),
        Some(url) => (format!("http://{url}"), "from --url or SIDING_URL".into()),
        // A file that was asked for must be read: another service may be listening at the default.
        None if !files.is_empty() => configured(config::load_listen(files)?, files),
        None if !Path::new(DEFAULT_CONFIG).exists() => {
            (DEFAULT_URL.into(), format!("the default, since there is no {DEFAULT_CONFIG} here"))
        }
        None => config::load_listen(&default).map_or_else(
            |problems| {
                let why = problems.lines().join("; ");
                (
                    DEFAULT_URL.into(),
                    format!("the default, since service.listen in {DEFAULT_CONFIG} cannot be read: {why}"),
                )
            },
            |listen| configured(listen, &default),
        ),
    })
}

fn credentials() -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    if let Some(token) = env::var("SIDING_TOKEN").ok().filter(|token| !token.trim().is_empty()) {
        let value = HeaderValue::try_from(format!("Bearer {}", token.trim()));
        let mut value = value.map_err(|_| Usage("SIDING_TOKEN holds a control character".into()))?;
        value.set_sensitive(true);
        headers.insert(AUTHORIZATION, value);
    } else if let Some(user) = ["SUDO_USER", "USER"].into_iter().find_map(|name| env::var(name).ok()?.parse().ok()) {
        headers.insert(USER_HEADER, user);
    }
    Ok(headers)
}

impl Client {
    /// With `is_slow` it waits for a request that may read the whole database.
    pub fn locate(
        url: Option<&str>,
        ca_file: Option<&Path>,
        files: &[PathBuf],
        json: bool,
        is_slow: bool,
    ) -> Result<Self> {
        let (address, origin) = address(url, files)?;
        let is_plain = |url: &Url| ["http", "https"].contains(&url.scheme()) && !url.authority().contains('@');
        let base = Url::parse(&address).ok().filter(is_plain).ok_or_else(|| {
            Usage(format!(
                "--url or SIDING_URL must look like {DEFAULT_URL}, with no password; set SIDING_TOKEN for that"
            ))
        })?;
        let mut http = reqwest::Client::builder()
            .default_headers(credentials()?)
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_LIMIT)
            .read_timeout(if is_slow { SLOW_LIMIT } else { SILENCE_LIMIT })
            // Well within the time after which the service closes an idle connection.
            .pool_idle_timeout(Duration::from_secs(2));
        if base.host_str().is_some_and(is_loopback_host) {
            http = http.no_proxy();
        }
        if let Some(file) = ca_file {
            let wrong =
                |fault: String| Usage(format!("--ca-file or SIDING_CA_FILE names {}, which {fault}", file.display()));
            let bundle = std::fs::read(file).map_err(|error| wrong(format!("cannot be read: {error}")))?;
            let bundle = reqwest::Certificate::from_pem_bundle(&bundle).ok().filter(|bundle| !bundle.is_empty());
            http = http.tls_certs_merge(bundle.ok_or_else(|| wrong("holds no PEM certificate".into()))?);
        }
        Ok(Self { http: http.build()?, base, origin, json })
    }

    /// `path` is below `/api/v1`, and each of its parts is escaped.
    pub fn url(&self, path: &[&str]) -> Url {
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(["api", "v1"]).extend(path);
        }
        url
    }

    pub fn request(&self, method: Method, url: Url) -> RequestBuilder {
        self.http.request(method, url)
    }

    /// Any answer but a success is an error.
    pub async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let response = request.send().await.map_err(|error| self.explain(error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let Ok(Problem { status, mut detail, .. }) = response.json().await else {
            return Err(self.stranger(&format!("answered {status}")));
        };
        if status == 401 {
            detail = format!("the service at {} did not accept SIDING_TOKEN: {detail}", self.base);
        }
        Err(Refusal { status, detail }.into())
    }

    pub fn explain(&self, error: reqwest::Error) -> anyhow::Error {
        let (Self { base, origin, .. }, connecting) = (self, error.is_connect());
        let error = anyhow::Error::from(error.without_url());
        let cause = error.root_cause().to_string();
        if let Some(whole) =
            error.chain().map(ToString::to_string).find(|text| text.contains("certificate verify failed"))
        {
            // OpenSSL ends its own account with the reason in brackets.
            let reason = whole.rsplit_once(" (").map_or(&*whole, |(_, reason)| reason.trim_end_matches(')'));
            let help = if reason.contains("mismatch") {
                "use a name that the certificate has, with --url or SIDING_URL"
            } else {
                "if its authority is your own, name that one's PEM file with --ca-file or SIDING_CA_FILE"
            };
            return anyhow!("the certificate of {base} ({origin}) is not trusted: {reason}\n  = help: {help}");
        } else if connecting {
            let help = "start it with `siding serve`, or say where it is with --url or SIDING_URL";
            return anyhow!("cannot reach Siding at {base} ({origin}): {cause}\n  = help: {help}");
        }
        anyhow!(
            "Siding at {base} ({origin}) did not finish its answer: {cause}\n  = help: an action may have taken effect; `siding audit` shows"
        )
    }

    fn stranger(&self, did: &str) -> anyhow::Error {
        anyhow!("the server at {} ({}) {did}, and not as Siding would; check the address", self.base, self.origin)
    }

    pub async fn fetch<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let body = self.send(request).await?.bytes().await.map_err(|error| self.explain(error))?;
        serde_json::from_slice(&body).map_err(|error| self.stranger(&format!("answered ({error})")))
    }

    /// Prints a file as it comes. An answer that breaks off is an error.
    pub async fn download(&self, path: &[&str], query: &impl Serialize) -> Result<()> {
        let (mut response, mut rest) =
            (self.send(self.request(Method::GET, self.url(path)).query(query)).await?, Vec::new());
        while let Some(bytes) = response.chunk().await.map_err(|error| self.explain(error))? {
            rest.extend_from_slice(&bytes);
            let lines =
                Vec::from_iter(rest.drain(..rest.iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1)));
            let text = String::from_utf8_lossy(&lines);
            let safe = match path.last().is_some_and(|name| name.ends_with(".csv")) {
                true => output::printable_block(&text),
                false => text.lines().map(output::safe_json).collect(),
            };
            output::write(safe.as_bytes())?;
        }
        Ok(())
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T> {
        self.fetch(self.request(Method::GET, self.url(path))).await
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &[&str], body: &impl Serialize) -> Result<T> {
        self.fetch(self.request(Method::POST, self.url(path)).json(body)).await
    }

    /// Hands over a list page by page until it or `paging.limit` ends, and returns the cursor that would carry on.
    pub async fn pages<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &impl Serialize,
        paging: &Paging,
        mut take: impl FnMut(Vec<T>) -> Result<()>,
    ) -> Result<Option<String>> {
        let (mut wanted, mut after) = (paging.limit, paging.after.clone());
        loop {
            let paging = ops::Paging { limit: Some(wanted.min(PAGE_LIMIT as u64) as usize), after };
            let page: Page<T> =
                self.fetch(self.request(Method::GET, self.url(path)).query(query).query(&paging)).await?;
            (wanted, after) = (wanted.saturating_sub(page.items.len() as u64), page.next);
            take(page.items)?;
            if wanted == 0 || after.is_none() {
                return Ok(after);
            }
        }
    }

    pub async fn list<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &impl Serialize,
        paging: &Paging,
    ) -> Result<Page<T>> {
        let mut items = Vec::new();
        let keep = |page| {
            items.extend(page);
            Ok(())
        };
        let next = self.pages(path, query, paging, keep).await?;
        Ok(Page { items, next })
    }

    /// Prints `value` as JSON if that was asked for, and else the text for people.
    pub fn print(&self, value: &impl Serialize, text: impl std::fmt::Display) -> Result<()> {
        if self.json { output::json(value) } else { output::say(text) }
    }

    pub fn print_page<T: Serialize>(
        &self,
        page: &Page<T>,
        if_empty: &str,
        table: impl FnOnce(&[T]) -> String,
    ) -> Result<()> {
        if self.json {
            return output::json(page);
        }
        output::say(if page.items.is_empty() { if_empty.into() } else { table(&page.items) })?;
        if let Some(next) = &page.next {
            output::tell(format!("There are more: raise --limit, or add --after {}", output::printable(next)));
        }
        Ok(())
    }
}
