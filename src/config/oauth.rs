//! OAuth 2's client credentials, with which Siding logs in to end points, Kafka and mail servers.

use secrecy::SecretString;
use url::{Url, form_urlencoded::byte_serialize};

use super::{
    connection, credentials,
    reader::{Declaration, Table, Value, keys, kinds::*},
    tls::Tls,
};

#[derive(Clone, Debug)]
pub struct OAuth2 {
    pub token_url: SecretString,
    pub client_id: String,
    pub client_secret: SecretString,
    pub scopes: Vec<String>,
    pub audience: Option<String>,
    pub credentials_in_form: bool,
}

/// A token server that is reached by itself, and not as an end point is.
#[derive(Debug)]
pub struct TokenServer {
    pub client: OAuth2,
    pub tls: Tls,
    pub proxy: Option<SecretString>,
}

keys! {
    pub struct ClientKeys {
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

pub fn server_keys() -> Vec<Declaration> {
    ClientKeys::declarations().into_iter().chain(connection::Keys::declarations()).collect()
}

pub fn server(table: &Table) -> Option<TokenServer> {
    let (client, (tls, proxy)) = (client(table), connection::Keys::of(table).to(None));
    Some(TokenServer { client: client?, tls, proxy })
}

pub fn client(table: &Table) -> Option<OAuth2> {
    let keys = ClientKeys::of(table);
    credentials::warn_if_sent_elsewhere(&keys.token_url, &[&keys.client_secret]);
    let (client_id, client_secret) = keys.client_id.value.zip(keys.client_secret.value)?;
    let [id, encoded] = [&client_id, &client_secret].map(|text| byte_serialize(text.as_bytes()).collect::<String>());
    keys.client_secret.at.note_secret(&encoded);
    credentials::login(&keys.client_secret.at, &id, &encoded);
    Some(OAuth2 {
        token_url: keys.token_url.value?.as_str().into(),
        client_id,
        client_secret: client_secret.into(),
        scopes: keys.scopes.value.unwrap_or_default(),
        audience: keys.audience.value,
        credentials_in_form: keys.credentials_in.value,
    })
}

fn token_url(value: &Value) -> Option<Url> {
    value.parse(|text| match credentials::plain_url(value, text)? {
        url if url.username().is_empty() => Ok(url),
        _ => Err("the login belongs in `client_id` and `client_secret`".into()),
    })
}
