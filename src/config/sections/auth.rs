//! `[auth.tokens.NAME]`

use std::collections::BTreeMap;

use crate::config::{
    Auth, Role, Token,
    read::{Table, Value},
};

const ROLES: [(&str, Role); 3] = [("viewer", Role::Viewer), ("operator", Role::Operator), ("sender", Role::Sender)];

pub fn read(section: &Value, queues: &[&str]) -> Option<Auth> {
    let mut owners = BTreeMap::new();
    let tokens =
        section.table(|table| table.get("tokens").named(|name, table| token(name, table, queues, &mut owners)));
    if section.is_table() && tokens.is_empty() {
        section.reject_key(
            "has no token, so it would let no one in",
            "add [auth.tokens.NAME] with a `token` and a `role`",
        );
    }
    section.is_set().then(|| Auth { tokens: tokens.into_iter().filter_map(|(_, token)| token).collect() })
}

/// `owners` holds each token so far, and its name.
fn token(name: &str, table: &Table, queues: &[&str], owners: &mut BTreeMap<String, String>) -> Option<Token> {
    let value = table.require("token", "\"${OPS_TOKEN}\"");
    let token = value.secret().inspect(|token| {
        if token.len() > 1024 || !token.chars().all(|c| c.is_ascii_graphic()) {
            let hint = "use up to 1024 ASCII characters without spaces, such as `openssl rand -hex 32` prints";
            value.reject("cannot be sent in a header", hint);
        } else if let Some(other) = owners.insert(token.clone(), name.into()) {
            value.reject(format_args!("is also the token of `{other}`"), "a token says who acted; give each its own");
        }
    });
    let role = table.require("role", "\"viewer\" (or \"operator\" or \"sender\")").choice(&ROLES);
    let queues = table.get("queues").non_empty_list(|item| item.reference("queues", queues).map(Into::into));
    Some(Token { name: name.into(), token: token?.into(), role: role?, queues })
}
