//! `[auth.oidc]`

use super::{auth::CONSOLE_ROLES, credentials, tls};
use crate::{
    config::{
        Oidc,
        read::{Table, Value},
    },
    model::is_loopback_host,
};

pub fn read(table: &Table, has_public_url: bool) -> Option<Oidc> {
    if !has_public_url {
        let hint = "set service.public_url to the console's address, such as \"https://siding.example.com\"";
        table.reject("needs an address for the provider to send people back to", hint);
    }
    let issuer = issuer(&table.require("issuer", "\"https://login.example.com\""));
    let client_id = table.require("client_id", "\"siding\"").line();
    let client_secret = table.get("client_secret").secret().map(Into::into);
    let role_claim = table.get("role_claim").line().unwrap_or_else(|| "groups".into());
    let given = table.require("roles", "{ integration-admins = \"operator\", helpdesk = \"viewer\" }");
    let entries = given.entries();
    if given.is_table() && entries.is_empty() {
        given.reject_key("is empty, so it would let no one in", "give a role to at least one value of the claim");
    }
    let roles =
        entries.iter().filter_map(|(value, role)| Some((value.to_string(), role.choice(&CONSOLE_ROLES)?))).collect();
    let mut scopes = table.get("scopes").list(Value::line).unwrap_or_else(|| vec!["profile".into(), "email".into()]);
    scopes.retain(|scope| scope != "openid");
    scopes.insert(0, "openid".into());
    let tls = tls::read(&table.get("tls"));
    Some(Oidc { issuer: issuer?, client_id: client_id?, client_secret, role_claim, roles, scopes, tls })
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
