//! An `http` end point's `auth` and `signing_secret`.

use base64::{Engine, prelude::BASE64_STANDARD};
use secrecy::{SecretSlice, SecretString};
use url::{Url, form_urlencoded::byte_serialize};

use crate::config::{
    credentials,
    reader::{Declarations, Table, Value, keys, kinds::*},
};

#[derive(Debug)]
pub enum HttpAuth {
    Basic { username: String, password: SecretString },
    Bearer(SecretString),
    OAuth2(OAuth2),
}

#[derive(Debug)]
pub struct OAuth2 {
    pub token_url: SecretString,
    pub client_id: String,
    pub client_secret: SecretString,
    pub scopes: Vec<String>,
    pub audience: Option<String>,
    pub credentials_in_form: bool,
}

type ReadAuth = fn(&Table) -> Option<HttpAuth>;

const TYPES: &[(&str, ReadAuth, Declarations)] = &[
    ("basic", basic, BasicKeys::declarations),
    ("bearer", bearer, BearerKeys::declarations),
    ("oauth2", oauth2, OAuth2Keys::declarations),
];

keys! {
    pub struct Keys {
        /// oauth2 is the client credentials grant.
        r#type: Option<ReadAuth> = types(TYPES).required("\"basic\" (or \"bearer\", \"oauth2\")"),
    }
}

keys! {
    struct BasicKeys {
        /// Without a colon.
        username: Option<String> = line().required("\"siding\""),
        /// Readable on the wire with http://.
        password: Option<String> = secret().required("\"${ERP_PASSWORD}\""),
    }
}

keys! {
    struct BearerKeys {
        /// Without the word Bearer.
        token: Option<SecretString> = text(credentials::token).required("\"${ERP_TOKEN}\""),
    }
}

keys! {
    struct OAuth2Keys {
        /// Where tokens are fetched.
        token_url: Option<Url> = text(token_url).hidden().required("\"https://login.example.com/oauth2/token\""),
        /// Siding's name at the token server.
        client_id: Option<String> = line().required("\"siding\""),
        /// Siding's password at the token server.
        client_secret: Option<String> = secret().required("\"${CLIENT_SECRET}\""),
        /// Sent to the token server.
        scopes: Option<Vec<String>> = list(line()),
        /// Sent to the token server.
        audience: Option<String> = line(),
        /// How the token server takes the login.
        credentials_in: bool = choice(&[("header", false), ("form", true)]).or("header"),
    }
}

pub fn read(table: &Table) -> Option<HttpAuth> {
    table.of_type(Keys::of(table).r#type.value)?(table)
}

/// The values in `auth` that give access to the target.
pub fn secrets<'a>(auth: &Value<'a>) -> Vec<Value<'a>> {
    let entries = if auth.is_table() { auth.entries() } else { Vec::new() };
    let is_secret = |name: &str| ["password", "token", "client_secret"].contains(&name);
    entries.into_iter().filter(|(name, _)| is_secret(name)).map(|(_, value)| value).collect()
}

fn basic(table: &Table) -> Option<HttpAuth> {
    let keys = BasicKeys::of(table);
    let (username, password) = keys.username.value.zip(keys.password.value)?;
    if username.contains(':') {
        keys.username.at.reject("holds a colon", "Basic authentication cannot carry one in a user's name");
    }
    credentials::login(&keys.password.at, &username, &password);
    Some(HttpAuth::Basic { username, password: password.into() })
}

fn bearer(table: &Table) -> Option<HttpAuth> {
    BearerKeys::of(table).token.value.map(HttpAuth::Bearer)
}

fn oauth2(table: &Table) -> Option<HttpAuth> {
    let keys = OAuth2Keys::of(table);
    credentials::warn_if_sent_elsewhere(&keys.token_url, &[&keys.client_secret]);
    let (client_id, client_secret) = keys.client_id.value.zip(keys.client_secret.value)?;
    let [id, encoded] = [&client_id, &client_secret].map(|text| byte_serialize(text.as_bytes()).collect::<String>());
    keys.client_secret.at.note_secret(&encoded);
    credentials::login(&keys.client_secret.at, &id, &encoded);
    Some(HttpAuth::OAuth2(OAuth2 {
        token_url: keys.token_url.value?.as_str().into(),
        client_id,
        client_secret: client_secret.into(),
        scopes: keys.scopes.value.unwrap_or_default(),
        audience: keys.audience.value,
        credentials_in_form: keys.credentials_in.value,
    }))
}

fn token_url(value: &Value) -> Option<Url> {
    value.parse(|text| match credentials::plain_url(value, text)? {
        url if url.username().is_empty() => Ok(url),
        _ => Err("the login belongs in `client_id` and `client_secret`".into()),
    })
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
