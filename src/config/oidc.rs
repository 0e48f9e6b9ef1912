//! `[auth.oidc]`

use std::collections::BTreeMap;

use secrecy::SecretString;

use super::{
    credentials,
    reader::{Shape, Table, Value, keys, kinds::*},
    role::{CONSOLE_ROLES, Role},
    scope::{self, Scope},
    tls::{Tls, tls},
};
use crate::model::is_loopback_host;

#[derive(Debug)]
pub struct Oidc {
    pub issuer: String,
    pub client_id: String,
    pub client_secret: Option<SecretString>,
    pub role_claim: String,
    /// The role that each value of that claim gives.
    pub roles: BTreeMap<String, (Role, Scope)>,
    /// `openid` is the first.
    pub scopes: Vec<String>,
    pub tls: Tls,
}

keys! {
    pub struct Keys {
        /// The provider's address, without /.well-known/….
        issuer: Option<String> = text(issuer).required("\"https://login.example.com\""),
        /// Siding's name at the provider.
        client_id: Option<String> = line().required("\"siding\""),
        /// Left out for a public client.
        client_secret: Option<String> = secret(),
        /// A claim, or a path with dots.
        role_claim: String = line().or("groups"),
        /// The role for each value of the claim, alone or in a table with its limits.
        roles = later(Shape::Either(vec![words_of(&CONSOLE_ROLES), Shape::Table(RoleKeys::declarations)]).named())
            .required("{ integration-admins = \"operator\", helpdesk = \"viewer\" }"),
        /// openid is always asked for.
        scopes: Vec<String> = list(line()).or("profile, email"),
        /// For the calls to the provider.
        tls: Tls = tls(),
    }
}

keys! {
    struct RoleKeys {
        /// A monitor sees states and counts, a viewer also messages, and an operator also acts.
        role: Option<Role> = choice(&CONSOLE_ROLES).required("\"viewer\" (or \"operator\")"),
    } with { limit: scope::Keys }
}

pub fn read(table: &Table, queues: &[&str], has_public_url: bool) -> Option<Oidc> {
    if !has_public_url {
        let hint = "set service.public_url to the console's address, such as \"https://siding.example.com\"";
        table.reject("needs an address for the provider to send people back to", hint);
    }
    let keys = Keys::of(table);
    credentials::warn_if_sent_elsewhere(&keys.issuer, &[&keys.client_secret]);
    let roles = roles(&keys.roles, queues);
    let others = keys.scopes.value.into_iter().filter(|scope| scope != "openid");
    Some(Oidc {
        issuer: keys.issuer.value?,
        client_id: keys.client_id.value?,
        client_secret: keys.client_secret.value.map(Into::into),
        role_claim: keys.role_claim.value,
        roles,
        scopes: ["openid".to_owned()].into_iter().chain(others).collect(),
        tls: keys.tls.value,
    })
}

fn roles(given: &Value, queues: &[&str]) -> BTreeMap<String, (Role, Scope)> {
    let entries = given.entries();
    if given.is_table() && entries.is_empty() {
        given.reject_key("is empty, so it would let no one in", "give a role to at least one value of the claim");
    }
    let read = |given: &Value| {
        if !given.is_table() {
            return Some((given.choice(&CONSOLE_ROLES)?, Scope::default()));
        }
        let RoleKeys { role, limit } = given.table(RoleKeys::of);
        role.value.zip(Some(limit.among(queues)))
    };
    entries.iter().filter_map(|(value, given)| Some((value.to_string(), read(given)?))).collect()
}

fn issuer(value: &Value) -> Option<String> {
    value.parse(|text| {
        let url = credentials::url(value, text)?;
        let is_local = url.host_str().is_some_and(is_loopback_host);
        if !(url.scheme() == "https" || url.scheme() == "http" && is_local) {
            Err("it must start with https://, unless the provider is on this machine".into())
        } else if url.query().is_some() || text.contains("/.well-known/") {
            Err("give the issuer alone, without /.well-known/… or a query".into())
        } else {
            Ok(text.into())
        }
    })
}
