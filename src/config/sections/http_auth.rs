//! An `http` end point's `auth` and `signing_secret`.

use base64::{Engine, prelude::BASE64_STANDARD};
use secrecy::SecretSlice;
use url::form_urlencoded::byte_serialize;

use super::{credentials, http};
use crate::config::{
    HttpAuth, OAuth2,
    read::{Table, Value},
};

type ReadAuth = fn(&Table) -> Option<HttpAuth>;

const TYPES: &[(&str, ReadAuth)] = &[("basic", basic), ("bearer", bearer), ("oauth2", oauth2)];

pub fn read(value: &Value) -> Option<HttpAuth> {
    value.table(|table| {
        let read = table.require("type", "\"basic\" (or \"bearer\", \"oauth2\")").choice(TYPES);
        if read.is_none() {
            table.abandon();
        }
        read?(table)
    })
}

fn basic(table: &Table) -> Option<HttpAuth> {
    let (user, secret) = (table.require("username", "\"siding\""), table.require("password", "\"${ERP_PASSWORD}\""));
    let (username, password) = user.line().zip(secret.secret())?;
    if username.contains(':') {
        user.reject("holds a colon", "Basic authentication cannot carry one in a user's name");
    }
    credentials::login(&secret, &username, &password);
    Some(HttpAuth::Basic { username, password: password.into() })
}

fn bearer(table: &Table) -> Option<HttpAuth> {
    http::token(&table.require("token", "\"${ERP_TOKEN}\"")).map(HttpAuth::Bearer)
}

fn oauth2(table: &Table) -> Option<HttpAuth> {
    let url = table.require("token_url", "\"https://login.example.com/oauth2/token\"").hidden();
    let token_url = url.parse(|text| match http::plain_url(&url, text)? {
        url if url.username().is_empty() => Ok(url),
        _ => Err("the login belongs in `client_id` and `client_secret`".into()),
    });
    let secret = table.require("client_secret", "\"${CLIENT_SECRET}\"");
    let login = table.require("client_id", "\"siding\"").line().zip(secret.secret());
    let scopes = table.get("scopes").list(Value::line).unwrap_or_default();
    let audience = table.get("audience").line();
    let credentials_in_form = table.get("credentials_in").choice(&[("header", false), ("form", true)]).unwrap_or(false);

    let (client_id, client_secret) = login?;
    let [id, encoded] = [&client_id, &client_secret].map(|text| byte_serialize(text.as_bytes()).collect::<String>());
    secret.note_secret(&encoded);
    credentials::login(&secret, &id, &encoded);
    let (token_url, client_secret) = (token_url?.as_str().into(), client_secret.into());
    Some(HttpAuth::OAuth2(OAuth2 { token_url, client_id, client_secret, scopes, audience, credentials_in_form }))
}

pub fn signing_key(item: &Value) -> Option<SecretSlice<u8>> {
    item.parse(|text| {
        let encoded = text.strip_prefix("whsec_").unwrap_or(text);
        item.note_secret(encoded);
        let key = BASE64_STANDARD.decode(encoded).ok().filter(|key| (24..=64).contains(&key.len()));
        key.map(Into::into)
            .ok_or_else(|| "write whsec_ and 24 to 64 bytes in base64, as from `openssl rand -base64 32`".into())
    })
}
