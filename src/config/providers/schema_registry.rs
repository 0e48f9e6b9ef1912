//! A Kafka provider's `schema_registry`.

use std::sync::Arc;

use secrecy::SecretString;
use url::Url;

use crate::config::{
    credentials,
    reader::{Table, Value, keys, kinds::*},
    tls::{Tls, tls},
};

#[derive(Debug)]
pub struct SchemaRegistry {
    /// It holds no login.
    pub url: url::Url,
    pub login: Option<(String, SecretString)>,
    pub tls: Tls,
}

keys! {
    pub struct Keys {
        /// Where Confluent's API starts.
        url: Option<Url> = text(address).hidden().required("\"http://localhost:8081\""),
        /// For Basic authentication.
        username: Option<String> = line(),
        /// For Basic authentication.
        password: Option<String> = secret(),
        /// The certificates to trust, and one to show.
        tls: Tls = tls(),
    }
}

pub fn read(table: &Table) -> Option<Arc<SchemaRegistry>> {
    let Keys { url, username, password, tls } = Keys::of(table);
    if username.is_set() != password.is_set() {
        table.reject("has only one of `username` and `password`", "give both, or neither");
    }
    credentials::warn_if_sent_elsewhere(&url, &[&password]);
    let login = username.value.zip(password.value).map(|(username, secret)| {
        credentials::login(&password.at, &username, &secret);
        (username, secret.into())
    });
    let url = url.value?;
    tls.refuse_if_unencrypted(url.scheme() == "http", "start `url` with https://");
    Some(Arc::new(SchemaRegistry { url, login, tls: tls.value }))
}

fn address(value: &Value) -> Option<Url> {
    value.parse(|text| match credentials::plain_url(value, text)? {
        url if url.username().is_empty() && url.password().is_none() => Ok(url),
        _ => Err("the login belongs in `username` and `password`".into()),
    })
}
