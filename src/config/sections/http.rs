//! The keys of an end point with `type = "http"`.

use std::collections::BTreeMap;

use reqwest::header::{HeaderName, HeaderValue};
use secrecy::SecretString;
use url::Url;

use super::{credentials, tls};
use crate::config::{
    Http, Target,
    read::{Table, Value},
};

const CONNECTION_HEADERS: &[&str] =
    &["connection", "content-length", "expect", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"];

pub fn read(table: &Table) -> Option<Target> {
    let url = url(&table.require("url", "\"https://erp.example.com/orders\"").hidden());
    let method = table.get("method").word(&["POST", "PUT", "PATCH", "DELETE"]).unwrap_or("POST").into();
    let has_login = url.as_ref().is_some_and(|url| !url.username().is_empty() || url.password().is_some());
    let headers = headers(&table.get("headers").hidden(), has_login);
    let forward_headers = table.get("forward_headers").list(|item| forwarded(item, &headers)).unwrap_or_default();

    let tls_table = table.get("tls");
    let tls = tls::read(&tls_table);
    if tls_table.is_set() && url.as_ref().is_some_and(|url| url.scheme() == "http") {
        tls_table.reject_key("is set, but the connection is not encrypted", "start the `url` with https://");
    }

    let mut listed = BTreeMap::new();
    let [delivered_on, failed_on, unavailable_on] = ["delivered_on", "failed_on", "unavailable_on"]
        .map(|key| table.get(key).list(|item| status(item, key, &mut listed)).unwrap_or_default());

    let url = url?.as_str().into();
    Some(Target::Http(Http { url, method, headers, forward_headers, tls, delivered_on, failed_on, unavailable_on }))
}

fn url(value: &Value) -> Option<Url> {
    value.parse(|text| {
        let url = credentials::url(value, without_template(text)?)?;
        match url.scheme() {
            "http" | "https" => Ok(url),
            _ => Err("it must start with http:// or https://".into()),
        }
    })
}

/// Whoever writes a placeholder expects it to be filled in, and sending it as it stands would go unnoticed.
fn without_template(text: &str) -> Result<&str, String> {
    if text.contains("{{") || text.contains("{%") {
        return Err("templates are not supported here; remove the {{ or {%".into());
    }
    Ok(text)
}

fn check_header_name(name: &str) -> Result<(), String> {
    let name = HeaderName::try_from(name).map_err(|_| "a header's name is letters, digits and `-`, with no colon")?;
    if name == "idempotency-key" || name.as_str().starts_with("siding-") || CONNECTION_HEADERS.contains(&name.as_str())
    {
        return Err("Siding sets this header itself; remove it".into());
    }
    Ok(())
}

fn headers(table: &Value, has_login: bool) -> Vec<(String, SecretString)> {
    let mut chosen: Vec<(&str, Value)> = Vec::new();
    for (name, value) in table.entries() {
        if let Err(hint) = check_header_name(name) {
            value.reject_key("cannot be sent", hint);
        } else if has_login && name.eq_ignore_ascii_case("authorization") {
            value.reject_key("clashes with the user in `url`", "keep one of the two");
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
            HeaderValue::try_from(without_template(text)?)
                .map_err(|_| "a header's value must be one line of ASCII; percent-encode anything else")?;
            Ok((name.into(), text.into()))
        })
    };
    chosen.into_iter().filter_map(read).collect()
}

fn forwarded(item: &Value, fixed: &[(String, SecretString)]) -> Option<String> {
    item.parse(|name| {
        check_header_name(name)?;
        if name.eq_ignore_ascii_case("host") {
            return Err("a message must not choose the host that it goes to; remove it".into());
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
