//! `[auth.tokens.NAME]` and `[auth.users.NAME]`

use std::collections::BTreeMap;

use argon2::{Algorithm, Params, PasswordHash};
use secrecy::SecretString;

use super::{
    oidc::{self, Oidc},
    reader::{Shape, Table, Value, keys, kinds::*},
    role::{CONSOLE_ROLES, ROLES, Role},
    scope::{self, Scope},
};

/// Every attempt to sign in takes what the hash asks for.
const HASH_KIB_LIMIT: u32 = 256 << 10;
const HASH_PASSES_LIMIT: u32 = 16;

#[derive(Debug)]
pub struct Auth {
    pub tokens: Vec<Token>,
    pub users: Vec<User>,
    pub oidc: Option<Oidc>,
}

#[derive(Debug)]
pub struct Token {
    pub name: String,
    pub token: SecretString,
    pub role: Role,
    pub scope: Scope,
}

#[derive(Debug)]
pub struct User {
    pub name: String,
    /// Argon2, in the PHC format.
    pub password_hash: SecretString,
    pub role: Role,
    pub scope: Scope,
}

keys! {
    pub struct Keys {
        /// Bearer tokens, by name.
        tokens = later(Shape::Table(TokenKeys::declarations).named()),
        /// People who sign in with a password, by name.
        users = later(Shape::Table(UserKeys::declarations).named()),
        /// Sign-in through an OpenID provider.
        oidc = later(Shape::Table(oidc::Keys::declarations)),
    }
}

keys! {
    struct TokenKeys {
        /// Such as `openssl rand -hex 32` prints.
        token: Option<String> = secret().required("\"${OPS_TOKEN}\""),
        /// A monitor sees states and counts, a viewer also messages, an operator also acts, and a sender may only send.
        role: Option<Role> = choice(&ROLES).required("\"viewer\" (or \"operator\" or \"sender\")"),
    } with { limit: scope::Keys }
}

keys! {
    struct UserKeys {
        /// From `siding hash-password`.
        password_hash: Option<String> =
            text(password_hash).required("\"$argon2id$…\", as `siding hash-password` prints it"),
        /// A monitor sees states and counts, a viewer also messages, and an operator also acts.
        role: Option<Role> = choice(&CONSOLE_ROLES).required("\"viewer\" (or \"operator\")"),
    } with { limit: scope::Keys }
}

pub fn read(section: &Value, queues: &[&str], has_public_url: bool) -> Option<Auth> {
    let mut owners = BTreeMap::new();
    let auth = section.table(|table| {
        let Keys { tokens, users, oidc } = Keys::of(table);
        let tokens = tokens.named(|name, table| token(name, table, queues, &mut owners));
        let users = users.named(|name, table| {
            if tokens.contains(name) {
                table.reject("has the name of a token", "the audit trail could not tell them apart; rename one");
            }
            user(name, table, queues)
        });
        if section.is_table() && tokens.0.is_empty() && users.0.is_empty() && !oidc.is_set() {
            section.reject_key(
                "has no token or user, so it would let no one in",
                "add [auth.tokens.NAME] with a `token` and a `role`, [auth.users.NAME] or [auth.oidc]",
            );
        }
        let oidc = oidc.is_set().then(|| oidc.table(|table| oidc::read(table, queues, has_public_url))).flatten();
        Some(Auth { tokens: tokens.into_list()?, users: users.into_list()?, oidc })
    });
    auth.filter(|_| section.is_set())
}

fn user(name: &str, table: &Table, queues: &[&str]) -> Option<User> {
    let UserKeys { password_hash, role, limit } = UserKeys::of(table);
    let scope = limit.among(queues);
    Some(User { name: name.into(), password_hash: password_hash.value?.into(), role: role.value?, scope })
}

fn password_hash(value: &Value) -> Option<String> {
    let hash = value.secret()?;
    let whole = PasswordHash::new(&hash)
        .ok()
        .filter(|hash| hash.hash.is_some() && Algorithm::new(hash.algorithm.as_str()).is_ok());
    match whole.and_then(|hash| Params::try_from(&hash).ok()) {
        None => value.reject(
            "is not an Argon2 hash",
            "give what `siding hash-password` prints, not the password; in a shell, put it in single quotes",
        ),
        Some(cost) if cost.m_cost() > HASH_KIB_LIMIT || cost.t_cost() > HASH_PASSES_LIMIT => {
            value
                .reject("costs too much to check", "use at most 256 MiB and 16 passes, as `siding hash-password` does");
        }
        Some(_) => {}
    }
    Some(hash)
}

/// `owners` holds each token so far, and its name.
fn token(name: &str, table: &Table, queues: &[&str], owners: &mut BTreeMap<String, String>) -> Option<Token> {
    let TokenKeys { token, role, limit } = TokenKeys::of(table);
    let (scope, text) = (limit.among(queues), token.value?);
    if text.len() > 1024 || !text.chars().all(|c| c.is_ascii_graphic()) {
        let hint = "use up to 1024 ASCII characters without spaces, such as `openssl rand -hex 32` prints";
        token.at.reject("cannot be sent in a header", hint);
    } else if let Some(other) = owners.insert(text.clone(), name.into()) {
        token.at.reject(format_args!("is also the token of `{other}`"), "a token says who acted; give each its own");
    }
    Some(Token { name: name.into(), token: text.into(), role: role.value?, scope })
}
