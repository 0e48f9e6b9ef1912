//! The keys of an end point with `type = "http"`.

use std::collections::BTreeMap;

use reqwest::header::{HeaderName, HeaderValue};
use secrecy::SecretString;
use url::Url;

use super::{credentials, http_auth, tls};
use crate::config::{
    BatchFormat, Http, Syntax, Tls,
    read::{Table, Value},
    template_start,
};

const CONNECTION_HEADERS: &[&str] =
    &["connection", "content-length", "expect", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"];

pub fn read(table: &Table, batch_format: BatchFormat) -> Option<Http> {
    let (source, url) = url(&table.require("url", "\"https://erp.example.com/orders\"").hidden()).unzip();
    let method = table.get("method").word(&["POST", "PUT", "PATCH", "DELETE"]).unwrap_or("POST").into();
    let auth = table.get("auth");
    let in_url = url.as_ref().is_some_and(|url| !url.username().is_empty() || url.password().is_some());
    if in_url && auth.is_set() {
        auth.reject_key("clashes with the user in `url`", "keep one of the two");
    }
    let login = if in_url { Some("the user in `url`") } else { auth.is_set().then_some("`auth`") };
    let headers = headers(&table.get("headers").hidden(), login);
    let forward_headers = table.get("forward_headers").list(|item| forwarded(item, &headers, login));
    let (tls, proxy) = connection(table, url.as_ref());

    let mut listed = BTreeMap::new();
    let [delivered_on, failed_on, unavailable_on] = ["delivered_on", "failed_on", "unavailable_on"]
        .map(|key| table.get(key).list(|item| status(item, key, &mut listed)).unwrap_or_default());

    Some(Http {
        method,
        headers,
        forward_headers: forward_headers.unwrap_or_default(),
        tls,
        proxy,
        auth: http_auth::read(&auth),
        signing_keys: table.get("signing_secret").hidden().non_empty_list(http_auth::signing_key).unwrap_or_default(),
        delivered_on,
        failed_on,
        unavailable_on,
        failed_when: table.get("failed_when").source(Syntax::ReplyExpression),
        error_text: table.get("error_text").source(Syntax::ReplyExpression),
        batch_format,
        // This comes last because it may give up.
        url: source?.into(),
    })
}

/// `tls` and `proxy`.
pub fn connection(table: &Table, url: Option<&Url>) -> (Tls, Option<SecretString>) {
    let (tls_table, proxy) = (table.get("tls"), table.get("proxy").hidden());
    if tls_table.is_set() && url.is_some_and(|url| url.scheme() == "http") {
        tls_table.reject_key("is set, but the connection is not encrypted", "start the `url` with https://");
    }
    (tls::read(&tls_table), proxy.parse(|text| plain_url(&proxy, text)).map(|url| url.as_str().into()))
}

pub fn plain_url(value: &Value, text: &str) -> Result<Url, String> {
    let url = credentials::url(value, text)?;
    match url.scheme() {
        "http" | "https" => Ok(url),
        _ => Err("it must start with http:// or https://".into()),
    }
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

/// A secret that goes in a header as it stands.
pub fn token(value: &Value) -> Option<SecretString> {
    let token = value.secret()?;
    if !token.chars().all(|c| c.is_ascii_graphic()) || template_start(&token).is_some() {
        value.reject("cannot be sent in a header", "give only the token: ASCII, with no spaces or placeholders");
    }
    Some(token.into())
}

fn check_header_name(name: &str) -> Result<(), String> {
    let name = HeaderName::try_from(name).map_err(|_| "a header's name is letters, digits and `-`, with no colon")?;
    if name == "idempotency-key" || name.as_str().starts_with("siding-") || CONNECTION_HEADERS.contains(&name.as_str())
    {
        return Err("Siding sets this header itself; remove it".into());
    }
    Ok(())
}

fn headers(table: &Value, login: Option<&str>) -> Vec<(String, SecretString)> {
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

fn status(item: &Value, list: &'static str, listed: &mut BTreeMap<u16, &'static str>) -> Option<u16> {
    let status = item.number(200..=599)?;
    let first = *listed.entry(status).or_insert(list);
    if first != list {
        item.reject(
            format_args!("has {status}, and so does `{first}`"),
            "a status has one outcome; keep it in one list",
        );
    }
    Some(status)
}
