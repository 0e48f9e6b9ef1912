//! What a sign-in rests on. It gives only what a configuration gives for that.

use secrecy::ExposeSecret as _;
use serde::{Deserialize, Serialize};

use super::{Caller, digest};
use crate::config::{Role, Scope, Settings, User};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Grounds {
    /// The digest of the user's `password_hash`.
    Password(String),
    /// The issuer, and those of the claim's values that gave a role.
    Oidc(String, Vec<String>),
}

pub(super) fn users(settings: &Settings) -> &[User] {
    settings.auth.as_ref().map_or(&[], |auth| &auth.users)
}

/// `grounds` is as the store keeps it.
pub(super) fn admitted(settings: &Settings, name: &str, grounds: &str) -> Option<Caller> {
    let (role, scope, viewing) = match serde_json::from_str(grounds).ok()? {
        Grounds::Password(hash) => {
            let is_them = |user: &&User| user.name == name && digest(user.password_hash.expose_secret()) == hash;
            users(settings).iter().find(is_them).map(|user| (user.role, user.scope.clone(), None))?
        }
        Grounds::Oidc(issuer, claimed) => {
            let oidc = settings.auth.as_ref()?.oidc.as_ref().filter(|oidc| oidc.issuer == issuer)?;
            let of = |wanted: Role, start: Option<Scope>| {
                let given = oidc.roles.iter().filter(|(value, (role, _))| *role == wanted && claimed.contains(value));
                given.fold(start, |all, (_, (_, scope))| Some(all.map_or_else(|| scope.clone(), |all| all.or(scope))))
            };
            let acting = of(Role::Operator, None);
            match (of(Role::Viewer, acting.clone()), acting) {
                (viewing, Some(acting)) => (Role::Operator, acting.clone(), viewing.filter(|it| *it != acting)),
                (Some(viewing), None) => (Role::Viewer, viewing, None),
                (None, None) => (Role::Monitor, of(Role::Monitor, None)?, None),
            }
        }
    };
    Some(Caller { kind: "user", name: name.into(), role, scope, viewing })
}
