//! `[auth.tokens.NAME]` and `[auth.users.NAME]`

use std::collections::BTreeMap;

use argon2::{Algorithm, Params, PasswordHash};

use super::oidc;
use crate::config::{
    Auth, Role, Token, User,
    read::{Table, Value},
};

const ROLES: [(&str, Role); 3] = [("viewer", Role::Viewer), ("operator", Role::Operator), ("sender", Role::Sender)];
pub const CONSOLE_ROLES: [(&str, Role); 2] = [ROLES[0], ROLES[1]];
/// Every attempt to sign in takes what the hash asks for.
const HASH_KIB_LIMIT: u32 = 256 << 10;
const HASH_PASSES_LIMIT: u32 = 16;

pub fn read(section: &Value, queues: &[&str], has_public_url: bool) -> Option<Auth> {
    let mut owners = BTreeMap::new();
    let auth = section.table(|table| {
        let tokens = table.get("tokens").named(|name, table| token(name, table, queues, &mut owners));
        let users = table.get("users").named(|name, table| {
            if tokens.iter().any(|(token, _)| token.eq_ignore_ascii_case(name)) {
                table.reject("has the name of a token", "the audit trail could not tell them apart; rename one");
            }
            user(name, table, queues)
        });
        let provider = table.get("oidc");
        if section.is_table() && tokens.is_empty() && users.is_empty() && !provider.is_set() {
            section.reject_key(
                "has no token or user, so it would let no one in",
                "add [auth.tokens.NAME] with a `token` and a `role`, [auth.users.NAME] or [auth.oidc]",
            );
        }
        Auth {
            tokens: tokens.into_iter().filter_map(|(_, token)| token).collect(),
            users: users.into_iter().filter_map(|(_, user)| user).collect(),
            oidc: provider.is_set().then(|| provider.table(|table| oidc::read(table, has_public_url))).flatten(),
        }
    });
    section.is_set().then_some(auth)
}

fn user(name: &str, table: &Table, queues: &[&str]) -> Option<User> {
    let value = table.require("password_hash", "\"$argon2id$…\", as `siding hash-password` prints it");
    let hash = value.secret().inspect(|hash| {
        let whole = PasswordHash::new(hash)
            .ok()
            .filter(|hash| hash.hash.is_some() && Algorithm::new(hash.algorithm.as_str()).is_ok());
        match whole.and_then(|hash| Params::try_from(&hash).ok()) {
            None => value.reject(
                "is not an Argon2 hash",
                "give what `siding hash-password` prints, not the password; in a shell, put it in single quotes",
            ),
            Some(cost) if cost.m_cost() > HASH_KIB_LIMIT || cost.t_cost() > HASH_PASSES_LIMIT => {
                value.reject(
                    "costs too much to check",
                    "use at most 256 MiB and 16 passes, as `siding hash-password` does",
                );
            }
            Some(_) => {}
        }
    });
    let role = table.require("role", "\"viewer\" (or \"operator\")").choice(&CONSOLE_ROLES);
    let queues = limit(table, queues);
    Some(User { name: name.into(), password_hash: hash?.into(), role: role?, queues })
}

fn limit(table: &Table, queues: &[&str]) -> Option<Vec<crate::model::QueueName>> {
    table.get("queues").non_empty_list(|item| item.reference("queues", queues).map(Into::into))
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
    let queues = limit(table, queues);
    Some(Token { name: name.into(), token: token?.into(), role: role?, queues })
}
