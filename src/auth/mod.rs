//! Who is calling, and what they may do.

mod browser;
mod grounds;
mod jwt;
mod oidc;
mod password;
mod revocations;
mod sign_in;

use base64::{Engine as _, prelude::BASE64_URL_SAFE_NO_PAD};
use openssl::{memcmp, sha::sha256};
use secrecy::ExposeSecret;

pub use self::{
    browser::{Browser, Jar},
    password::{PASSWORD_LIMIT, hash_password},
    sign_in::{OIDC_CALLBACK, SESSION_LIFE, SignIn, SignInError, SignedOut},
};
use crate::{
    config::{Auth, Role, Scope},
    model::{Glob, QueueName},
};

/// SHA-256, in base64 for URLs.
pub fn digest(text: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(sha256(text.as_bytes()))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permission {
    /// States, counts and causes.
    View,
    /// What messages and replies hold.
    Read,
    Operate,
    Send,
}

impl Permission {
    /// Those that have it.
    pub fn roles(self) -> &'static [Role] {
        match self {
            Self::View => &[Role::Monitor, Role::Viewer, Role::Operator],
            Self::Read => &[Role::Viewer, Role::Operator],
            Self::Operate => &[Role::Operator],
            Self::Send => &[Role::Sender, Role::Operator],
        }
    }
}

/// What the caller may not do, and what would allow it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Denied(String);

#[derive(Clone, Debug)]
pub struct Caller {
    /// What a refusal calls them.
    kind: &'static str,
    name: String,
    role: Role,
    scope: Scope,
    /// What an operator may see, if another of their roles makes that more than they may act on.
    viewing: Option<Scope>,
}

impl Caller {
    /// Anyone on this machine, when there is no `[auth]`. `user` is their own word for who they are.
    pub fn local(user: Option<&str>) -> Self {
        let name = user.map_or_else(|| "local".into(), |user| format!("local:{user}"));
        Self { kind: "user", name, role: Role::Operator, scope: Scope::default(), viewing: None }
    }

    /// Digests are compared, all of them, so that the time taken tells nothing of a token's length, bytes or place.
    pub fn with_token(auth: &Auth, presented: &[u8]) -> Option<Self> {
        let presented = sha256(presented);
        let token = auth.tokens.iter().fold(None, |found, token| {
            let matches = memcmp::eq(&sha256(token.token.expose_secret().as_bytes()), &presented);
            found.or(matches.then_some(token))
        })?;
        Some(Self {
            kind: "token",
            name: token.name.clone(),
            role: token.role,
            scope: token.scope.clone(),
            viewing: None,
        })
    }

    /// For a request that only reads.
    pub fn into_reader(mut self) -> Self {
        match self.viewing.take() {
            Some(scope) => Self { role: Role::Viewer, scope, ..self },
            None => self,
        }
    }

    pub fn role(&self) -> Role {
        self.role
    }

    pub fn is_unmasked(&self) -> bool {
        self.scope.unmasked
    }

    /// Whether they may see what messages and replies hold, and so an error, which may quote those.
    pub fn reads(&self) -> bool {
        self.may(Permission::Read).is_ok()
    }

    pub fn may_unmask(&self, what: &str) -> Result<(), Denied> {
        let Self { kind, name, .. } = self;
        let denied = || Denied(format!("{what}, so this needs a {kind} with unmasked = true, which {name} has not"));
        self.is_unmasked().then_some(()).ok_or_else(denied)
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// `None` is every queue.
    pub fn queues(&self) -> Option<&[QueueName]> {
        self.scope.queues.as_deref()
    }

    pub fn sees(&self, queue: &str) -> bool {
        self.queues().is_none_or(|queues| queues.iter().any(|allowed| &**allowed == queue))
    }

    /// `None` is every system.
    pub fn systems(&self) -> Option<&[String]> {
        self.scope.systems.as_deref()
    }

    /// Someone who is limited to some systems sees no message that has none.
    pub fn sees_system(&self, system: Option<&str>) -> bool {
        self.systems().is_none_or(|all| system.is_some_and(|name| all.iter().any(|own| Glob::new(own).matches(name))))
    }

    /// For a message of this system.
    pub fn may_as(&self, system: Option<&str>) -> Result<(), Denied> {
        if self.sees_system(system) {
            return Ok(());
        }
        let (Self { kind, name, .. }, systems) = (self, self.systems().unwrap_or_default().join(", "));
        let cause = if system.is_some() { "this concerns another" } else { "this is not about one of those alone" };
        Err(Denied(format!(
            "{kind} {name} is limited to the systems {systems}, and {cause}; it needs a {kind} that covers it"
        )))
    }

    /// For what touches the messages of every system, such as a pause or a seek.
    pub fn may_control(&self, queue: &str) -> Result<(), Denied> {
        self.may_on(Permission::Operate, queue)?;
        self.may_as(None)
    }

    pub fn may(&self, permission: Permission) -> Result<(), Denied> {
        if permission.roles().contains(&self.role) {
            return Ok(());
        }
        let needed = Vec::from_iter(permission.roles().iter().map(|role| role.as_str())).join(" or ");
        let role = self.role.as_str();
        Err(Denied(format!("{} {} has the role {role}; this needs the role {needed}", self.kind, self.name)))
    }

    pub fn may_on(&self, permission: Permission, queue: &str) -> Result<(), Denied> {
        self.may(permission)?;
        if self.sees(queue) { Ok(()) } else { Err(self.limited("this concerns another queue")) }
    }

    pub fn may_everywhere(&self, permission: Permission) -> Result<(), Denied> {
        self.may(permission)?;
        if self.queues().is_none() { self.may_as(None) } else { Err(self.limited("this concerns every queue")) }
    }

    fn limited(&self, cause: &str) -> Denied {
        let (Self { kind, name, .. }, queues) = (self, self.queues().unwrap_or_default().join(", "));
        Denied(format!("{kind} {name} is limited to {queues}, and {cause}; it needs a {kind} that covers it"))
    }
}
