//! Reads URLs, tokens and headers, and finds the secrets in them in each spelling that a server might echo them in.

use base64::{Engine, prelude::BASE64_STANDARD};
use percent_encoding::percent_decode_str;
use secrecy::SecretString;
use url::{Url, form_urlencoded};

use super::reader::{Value, looks_secret};

pub fn url(value: &Value, text: &str) -> Result<Url, String> {
    // The parser would drop these silently.
    if text.contains(char::is_control) {
        return Err("a URL must be one line, without control characters".into());
    }
    let url = Url::parse(text).map_err(|error| {
        format!("it is not a URL ({error}); start with the scheme, and percent-encode any of / ? # @ in a password")
    })?;
    if url.fragment().is_some() {
        return Err("what follows a # in a URL is never sent; write %23 for that character".into());
    }
    let decode = |text| percent_decode_str(text).decode_utf8_lossy();
    let (user, password) = (url.username(), url.password());
    // Without a password, an HTTP URL's user is a token.
    if let Some(secret) = password.or(Some(user).filter(|user| !user.is_empty() && url.scheme().starts_with("http"))) {
        value.note_secret(secret);
        value.note_secret(&decode(secret));
        login(value, &decode(user), &decode(password.unwrap_or("")));
    }
    for pair in url.query().unwrap_or("").split('&') {
        for (_, secret) in form_urlencoded::parse(pair.as_bytes()).filter(|(name, _)| looks_secret(name)) {
            value.note_secret(&secret);
            value.note_secret(pair.split_once('=').unwrap_or_default().1);
        }
    }
    Ok(url)
}

pub fn plain_url(value: &Value, text: &str) -> Result<Url, String> {
    let url = url(value, text)?;
    match url.scheme() {
        "http" | "https" => Ok(url),
        _ => Err("it must start with http:// or https://".into()),
    }
}

pub fn http_url(value: &Value) -> Option<Url> {
    value.parse(|text| plain_url(value, text))
}

/// Where the first placeholder of a URL or a header starts. A `{#` alone is left as text, since passwords hold those.
pub fn template_start(text: &str) -> Option<usize> {
    ["{{", "{%"].iter().filter_map(|opening| text.find(opening)).min()
}

/// A secret that goes in a header as it stands.
pub fn token(value: &Value) -> Option<SecretString> {
    let token = value.secret()?;
    if !token.chars().all(|c| c.is_ascii_graphic()) || template_start(&token).is_some() {
        value.reject("cannot be sent in a header", "give only the token: ASCII, with no spaces or placeholders");
    }
    Some(token.into())
}

/// A later file that changes only an address sends the earlier file's credentials there.
pub fn warn_if_sent_elsewhere(address: &Value, credentials: &[&Value]) {
    if credentials.iter().any(|credential| credential.is_set() && address.overrides(credential))
        && let Some(earlier) = address.replaces()
    {
        address.warn(
            format_args!("replaces the address at {earlier}, but keeps its credentials"),
            "they will be sent to the new address; set them in this file too",
        );
    }
}

/// The two as Basic authentication and `maxauth` carry them.
pub fn login(value: &Value, user: &str, password: &str) -> String {
    let encoded = BASE64_STANDARD.encode(format!("{user}:{password}"));
    value.note_secret(&encoded);
    encoded
}

pub fn is_secret_header(name: &str, text: &str) -> bool {
    looks_secret(name) || text.split_once(' ').is_some_and(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
}

pub fn header(value: &Value, name: &str, text: &str) {
    if !is_secret_header(name, text) {
        return;
    }
    let credential = text.split_once(' ').map_or(text, |(_, after_scheme)| after_scheme).trim();
    value.note_secret(text);
    value.note_secret(credential);
    let login = BASE64_STANDARD.decode(credential).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    if let Some((_, password)) = login.as_deref().and_then(|login| login.split_once(':')) {
        value.note_secret(password);
    }
    if name.eq_ignore_ascii_case("cookie") {
        text.split(';').filter_map(|cookie| cookie.split_once('=')).for_each(|(_, secret)| value.note_secret(secret));
    }
}
