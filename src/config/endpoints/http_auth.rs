//! An `http` end point's `auth` and `signing_secret`.

use base64::{Engine, prelude::BASE64_STANDARD};
use secrecy::{SecretSlice, SecretString};

use crate::config::{
    credentials,
    oauth::{self, OAuth2},
    reader::{Declarations, Table, Value, keys, kinds::*},
};

#[derive(Debug)]
pub enum HttpAuth {
    Basic { username: String, password: SecretString },
    Bearer(SecretString),
    OAuth2(OAuth2),
}

type ReadAuth = fn(&Table) -> Option<HttpAuth>;

const TYPES: &[(&str, ReadAuth, Declarations)] = &[
    ("basic", basic, BasicKeys::declarations),
    ("bearer", bearer, BearerKeys::declarations),
    ("oauth2", |table| oauth::client(table).map(HttpAuth::OAuth2), oauth::ClientKeys::declarations),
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

pub fn signing_key(item: &Value) -> Option<SecretSlice<u8>> {
    item.parse(|text| {
        let encoded = text.strip_prefix("whsec_").unwrap_or(text);
        item.note_secret(encoded);
        let key = BASE64_STANDARD.decode(encoded).ok().filter(|key| (24..=64).contains(&key.len()));
        key.map(Into::into)
            .ok_or_else(|| "write whsec_ and 24 to 64 bytes in base64, as from `openssl rand -base64 32`".into())
    })
}
