//! Finds the secrets inside URLs and headers, in each spelling that a server might echo them in.

use base64::{Engine, prelude::BASE64_STANDARD};
use percent_encoding::percent_decode_str;
use url::{Url, form_urlencoded};

use crate::config::read::{Value, looks_secret};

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

/// The two as Basic authentication and `maxauth` carry them.
pub fn login(value: &Value, user: &str, password: &str) -> String {
    let encoded = BASE64_STANDARD.encode(format!("{user}:{password}"));
    value.note_secret(&encoded);
    encoded
}

pub fn header(value: &Value, name: &str, text: &str) {
    let (scheme, after_scheme) = text.split_once(' ').unwrap_or(("", text));
    if !looks_secret(name) && !scheme.eq_ignore_ascii_case("bearer") {
        return;
    }
    let credential = after_scheme.trim();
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
