//! An end point with `type = "http"`.

use std::collections::BTreeMap;

use reqwest::header::{HeaderName, HeaderValue};
use secrecy::{ExposeSecret, SecretSlice, SecretString};
use url::Url;

use super::{
    batch::BatchFormat,
    http_auth::{self, HttpAuth},
};
use crate::config::{
    connection,
    credentials::{self, plain_url, template_start},
    reader::{Shape, Syntax, Table, Value, keys, kinds::*},
    tls::Tls,
};

pub const METHODS: &[&str] = &["POST", "PUT", "PATCH", "DELETE"];
const CONNECTION_HEADERS: &[&str] =
    &["connection", "content-length", "expect", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"];

#[derive(Debug, Default)]
pub struct Http {
    /// May hold a password or a token: never show it. Any placeholder comes after the host.
    pub url: SecretString,
    /// In upper case.
    pub method: String,
    pub headers: Vec<(String, SecretString)>,
    pub forward_headers: Vec<String>,
    pub tls: Tls,
    pub proxy: Option<SecretString>,
    pub http2: bool,
    pub auth: Option<HttpAuth>,
    pub signing_keys: Vec<SecretSlice<u8>>,
    /// No status is in two of these lists.
    pub delivered_on: Vec<u16>,
    pub failed_on: Vec<u16>,
    pub unavailable_on: Vec<u16>,
    pub new_key_after_failure: bool,
    pub failed_when: Option<String>,
    pub error_text: Option<String>,
    pub batch_format: BatchFormat,
}

impl Http {
    /// What sets the header `authorization`, in the configuration's words.
    pub fn login(&self) -> Option<&'static str> {
        let has_user = |url: Url| !url.username().is_empty() || url.password().is_some();
        let in_url = self.url.expose_secret().parse().is_ok_and(has_user);
        if in_url { Some("the user in `url`") } else { self.auth.as_ref().map(|_| "`auth`") }
    }

    /// Whether only Siding may set the header of this name, in lower case.
    pub fn sets_itself(name: &str) -> bool {
        name == "idempotency-key" || name.starts_with("siding-") || CONNECTION_HEADERS.contains(&name)
    }
}

keys! {
    pub struct Keys {
        /// The target. It is a template after the host.
        url: Option<(String, Url)> = text(url).hidden().required("\"https://erp.example.com/orders\""),
        /// The body is the payload, byte for byte.
        method: &'static str = word(METHODS).or("POST"),
        /// Each value is a template.
        headers = later(Shape::Text.named()).hidden(),
        /// Record headers to pass on. A * in a name stands for any text.
        forward_headers = later(Shape::Text.list()),
        /// Uses HTTP/2 if an https:// target offers it.
        http2: bool = boolean().or("false"),
        /// How Siding logs in.
        auth: Option<HttpAuth> = table(http_auth::Keys::declarations, http_auth::read),
        /// Signs each request as Standard Webhooks specifies.
        signing_secret: Option<Vec<SecretSlice<u8>>> = non_empty_list(text(http_auth::signing_key)).hidden(),
        /// More statuses that count as delivered.
        delivered_on = later(statuses()),
        /// Statuses that use a try.
        failed_on = later(statuses()),
        /// Statuses that mean an outage.
        unavailable_on = later(statuses()),
        /// For a target that answers a repeated Idempotency-Key with its first answer, even an error.
        new_key_after_failure: bool = boolean().or("false"),
        /// An expression that fails a reply which would count as delivered.
        failed_when: Option<String> = source(Syntax::ReplyExpression),
        /// An expression that words a reply's error.
        error_text: Option<String> = source(Syntax::ReplyExpression),
    } with { connection: connection::Keys }
}

pub fn read(table: &Table, batch_format: BatchFormat) -> Option<Http> {
    let keys = Keys::of(table);
    let (source, url) = keys.url.value.unzip();
    let in_url = url.as_ref().is_some_and(|url| !url.username().is_empty() || url.password().is_some());
    if in_url && keys.auth.is_set() {
        keys.auth.reject_key("clashes with the user in `url`", "keep one of the two");
    }
    let login = if in_url { Some("the user in `url`") } else { keys.auth.is_set().then_some("`auth`") };
    let headers = headers(&keys.headers, login);
    let forward_headers = keys.forward_headers.list(|item| forwarded(item, &headers, login));

    let is_secret = |name: &str| {
        headers.iter().any(|(sent, text)| sent == name && credentials::is_secret_header(name, text.expose_secret()))
    };
    let in_headers = keys.headers.entries().into_iter().filter(|(name, _)| is_secret(name)).map(|(_, value)| value);
    let kept: Vec<_> = in_headers.chain(http_auth::secrets(&keys.auth)).collect();
    credentials::warn_if_sent_elsewhere(&keys.url.at, &kept.iter().collect::<Vec<_>>());
    let (tls, proxy) = keys.connection.to(url.as_ref());
    let is_tls = |url: &SecretString| url.expose_secret().parse().is_ok_and(|url: Url| url.scheme() == "https");
    let against_http2 = [
        (
            url.as_ref().is_some_and(|url| url.scheme() != "https"),
            "needs an https:// `url`, since TLS is where it is offered",
        ),
        (proxy.as_ref().is_some_and(is_tls), "does not work through an https:// `proxy`"),
        (
            headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("host")),
            "clashes with the header `host`, which it takes from `url`",
        ),
    ];
    for (_, fault) in against_http2.into_iter().filter(|(holds, _)| *holds && keys.http2.value) {
        keys.http2.reject_key(fault, "remove it, and HTTP/1.1 is used");
    }

    let mut listed = BTreeMap::new();
    let [delivered_on, failed_on, unavailable_on] = [keys.delivered_on, keys.failed_on, keys.unavailable_on]
        .map(|field| field.list(|item| status(item, field.name, &mut listed)).unwrap_or_default());

    Some(Http {
        url: source?.into(),
        method: keys.method.value.into(),
        headers,
        forward_headers: forward_headers.unwrap_or_default(),
        tls,
        proxy,
        http2: keys.http2.value,
        auth: keys.auth.value,
        signing_keys: keys.signing_secret.value.unwrap_or_default(),
        delivered_on,
        failed_on,
        unavailable_on,
        new_key_after_failure: keys.new_key_after_failure.value,
        failed_when: keys.failed_when.value,
        error_text: keys.error_text.value,
        batch_format,
    })
}

/// The text, and the URL that it is if a placeholder is taken for plain text.
fn url(value: &Value) -> Option<(String, Url)> {
    value.parse(|text| {
        let Some(start) = template_start(text) else {
            return plain_url(value, text).map(|url| (url.to_string(), url));
        };
        if !text[..start].split_once("://").is_some_and(|(_, rest)| rest.trim_start_matches('/').contains(['/', '?'])) {
            return Err("a message must not choose its host; put placeholders after the / that follows it".into());
        }
        let url = plain_url(value, text)?;
        value.check(Syntax::Template, text)?;
        Ok((text.into(), url))
    })
}

fn check_header_name(name: &str) -> Result<(), String> {
    let name = HeaderName::try_from(name).map_err(|_| "a header's name is letters, digits and `-`, with no colon")?;
    if Http::sets_itself(name.as_str()) {
        return Err("Siding sets this header itself; remove it".into());
    }
    Ok(())
}

pub fn headers(table: &Value, login: Option<&str>) -> Vec<(String, SecretString)> {
    let mut chosen: Vec<(&str, Value)> = Vec::new();
    for (name, value) in table.entries() {
        if let Err(hint) = check_header_name(name) {
            value.reject_key("cannot be sent", hint);
        } else if let Some(login) = login.filter(|_| name.eq_ignore_ascii_case("authorization")) {
            value.reject_key(format_args!("clashes with {login}"), "keep one of the two");
        }
        match chosen.iter_mut().find(|(other, _)| other.eq_ignore_ascii_case(name)) {
            Some(earlier) if value.overrides(&earlier.1) => *earlier = (name, value),
            Some(later) if later.1.overrides(&value) => {}
            Some(_) => value.reject_key("is set twice", "the names of headers ignore letter case; remove one"),
            None => chosen.push((name, value)),
        }
    }
    let read = |(name, value): (&str, Value)| {
        value.parse(|text| {
            credentials::header(&value, name, text);
            if template_start(text).is_some() {
                if name.eq_ignore_ascii_case("host") {
                    return Err("a message must not choose the host that it goes to; remove the placeholder".into());
                }
                value.check(Syntax::Template, text)?;
            }
            HeaderValue::try_from(text)
                .map_err(|_| "a header's value must be one line of ASCII; percent-encode anything else")?;
            Ok((name.into(), text.into()))
        })
    };
    chosen.into_iter().filter_map(read).collect()
}

fn forwarded(item: &Value, fixed: &[(String, SecretString)], login: Option<&str>) -> Option<String> {
    item.parse(|name| {
        check_header_name(name)?;
        if name.eq_ignore_ascii_case("host") {
            return Err("a message must not choose the host that it goes to; remove it".into());
        }
        if let Some(login) = login.filter(|_| name.eq_ignore_ascii_case("authorization")) {
            return Err(format!("{login} sets this header too; keep one of the two"));
        }
        if fixed.iter().any(|(other, _)| other.eq_ignore_ascii_case(name)) {
            return Err("`headers` sets this header too; keep one of the two".into());
        }
        Ok(name.into())
    })
}

const STATUSES: std::ops::RangeInclusive<u16> = 200..=599;

fn statuses() -> Shape {
    Shape::Number((*STATUSES.start()).into(), (*STATUSES.end()).into()).list()
}

fn status(item: &Value, list: &'static str, listed: &mut BTreeMap<u16, &'static str>) -> Option<u16> {
    let status = item.number(&STATUSES)?;
    let first = *listed.entry(status).or_insert(list);
    if first != list {
        item.reject(
            format_args!("has {status}, and so does `{first}`"),
            "a status has one outcome; keep it in one list",
        );
    }
    Some(status)
}
