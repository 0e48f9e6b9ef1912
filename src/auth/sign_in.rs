//! Sign-ins to the console. One holds on every node, and gives only what the configuration gives now: removing a user
//! or changing their password ends theirs.

use std::{sync::Arc, time::Duration};

use axum::http::HeaderMap;
use parking_lot::Mutex;
use secrecy::ExposeSecret as _;
use serde::{Deserialize, Serialize};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{Browser, Caller, Jar, digest, oidc, password};
use crate::{
    config::{Fingerprint, Part, Role, Settings, User},
    model::{Actor, roughly},
    store::{self, Audit, Store},
};

pub const SESSION_LIFE: Duration = Duration::from_secs(12 * 3600);
pub const OIDC_CALLBACK: &str = "/sign-in/callback";
const ATTEMPTS: u32 = 10;
const ATTEMPT_WINDOW: Duration = Duration::from_secs(300);
const TURN_LIMIT: Duration = Duration::from_secs(10);

/// Each holds a whole sentence for whoever is signing in.
#[derive(Debug, thiserror::Error)]
pub enum SignInError {
    #[error("{0}")]
    Refused(String),
    #[error("There have been too many attempts with this name. Try again in {}.", roughly(*.0))]
    Throttled(Duration),
    #[error("{0}")]
    Unavailable(String),
}

/// The cause stays in the log, since the reader has not signed in.
impl From<store::Error> for SignInError {
    fn from(_: store::Error) -> Self {
        Self::Unavailable("The database does not answer, so no sign-in can be checked. Try again shortly.".into())
    }
}

type Result<T> = std::result::Result<T, SignInError>;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Grounds {
    /// The digest of the user's `password_hash`.
    Password(String),
    /// The issuer, and those of the claim's values that gave a role.
    Oidc(String, Vec<String>),
}

/// Serves every request with the settings of that moment, so a reload needs no word with it.
pub struct SignIn {
    current: Box<dyn Fn() -> Arc<Settings> + Send + Sync>,
    store: Store,
    /// For the OpenID provider, with the `[auth]` that it was made for.
    http: Mutex<Option<(Option<Fingerprint>, reqwest::Client)>>,
    /// One at a time, so that a flood of attempts takes at most one core from delivery.
    hashing: Arc<Semaphore>,
    provider_calls: Arc<Semaphore>,
}

fn users(settings: &Settings) -> &[User] {
    settings.auth.as_ref().map_or(&[], |auth| &auth.users)
}

async fn turn(turns: &Arc<Semaphore>) -> Result<OwnedSemaphorePermit> {
    let turn = tokio::time::timeout(TURN_LIMIT, turns.clone().acquire_owned()).await.ok().and_then(|turn| turn.ok());
    turn.ok_or_else(|| SignInError::Unavailable("Many others are signing in. Try again shortly.".into()))
}

fn random_secret() -> Result<String> {
    let mut bytes = [0; 32];
    openssl::rand::rand_bytes(&mut bytes)
        .map_err(|_| SignInError::Unavailable("No random numbers are to be had.".into()))?;
    Ok(bytes.iter().map(|byte| format!("{byte:02x}")).collect())
}

impl SignIn {
    pub fn new(current: impl Fn() -> Arc<Settings> + Send + Sync + 'static, store: Store) -> Arc<Self> {
        let (hashing, provider_calls) = (Arc::new(Semaphore::new(1)), Arc::new(Semaphore::new(8)));
        Arc::new(Self { current: Box::new(current), store, http: Mutex::default(), hashing, provider_calls })
    }

    pub fn settings(&self) -> Arc<Settings> {
        (self.current)()
    }

    pub fn browser(&self) -> Browser {
        Browser::new(&self.settings().service)
    }

    /// Whoever the request's cookie stands for.
    pub async fn caller(&self, headers: &HeaderMap) -> Result<Option<Caller>> {
        let Some(token) = self.browser().cookie(headers, Jar::Session) else { return Ok(None) };
        let session = self.store.session(&digest(token)).await?;
        Ok(session.and_then(|(name, grounds)| self.admitted(name, &serde_json::from_str(&grounds).ok()?)))
    }

    fn admitted(&self, name: String, grounds: &Grounds) -> Option<Caller> {
        let settings = self.settings();
        let (role, queues) = match grounds {
            Grounds::Password(hash) => {
                let is_them = |user: &&User| user.name == name && digest(user.password_hash.expose_secret()) == *hash;
                users(&settings).iter().find(is_them).map(|user| (user.role, user.queues.clone()))?
            }
            Grounds::Oidc(issuer, claimed) => {
                let oidc = settings.auth.as_ref()?.oidc.as_ref().filter(|oidc| oidc.issuer == *issuer)?;
                let roles = claimed.iter().filter_map(|value| oidc.roles.get(value));
                (*roles.max_by_key(|role| **role == Role::Operator)?, None)
            }
        };
        Some(Caller { kind: "user", name, role, queues })
    }

    async fn open(&self, name: &str, grounds: &Grounds) -> Result<String> {
        let (token, grounds) = (random_secret()?, serde_json::to_string(grounds).unwrap_or_default());
        let audit = Audit::new(&Actor { name: name.into(), note: None }, "sign-in", None, "the console".into());
        self.store.open_session(&digest(&token), (name, &grounds), SESSION_LIFE, audit).await?;
        Ok(token)
    }

    pub async fn close(&self, headers: &HeaderMap) -> Result<()> {
        let Some(token) = self.browser().cookie(headers, Jar::Session) else { return Ok(()) };
        if self.store.session(&digest(token)).await?.is_some() {
            self.store.close_session(&digest(token)).await?;
        }
        Ok(())
    }

    /// The cookie's value. An unknown name gets the same answers as a known one, after the same work.
    pub async fn with_password(&self, name: &str, password: String) -> Result<String> {
        let wrong = || SignInError::Refused("The name or the password is wrong.".into());
        let (settings, name) = (self.settings(), name.trim().to_ascii_lowercase());
        let user = users(&settings).iter().find(|user| user.name.eq_ignore_ascii_case(&name));
        let hash = user.or(users(&settings).first()).ok_or_else(wrong)?.password_hash.clone();
        let turn = turn(&self.hashing).await?;
        // Unknown names share 4,096 counters, which bounds the table.
        let account = user.map_or_else(|| format!("?{}", &digest(&name)[..2]), |user| user.name.clone());
        let (attempts, left) = self.store.count_attempt(&account, ATTEMPT_WINDOW).await?;
        if attempts > ATTEMPTS {
            return Err(SignInError::Throttled(left));
        }
        let checked = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            password::matches(hash.expose_secret(), &password)
        });
        match (checked.await, user) {
            (Ok(true), Some(user)) => {
                self.open(&user.name, &Grounds::Password(digest(user.password_hash.expose_secret()))).await
            }
            _ => {
                // A name that is no user's may be a password in the wrong box, so it is not logged.
                tracing::warn!(user = user.map(|user| &user.name), attempts, "a sign-in was refused");
                Err(wrong())
            }
        }
    }

    fn provider<'a>(&self, settings: &'a Settings) -> Result<oidc::Provider<'a>> {
        let callback = settings.service.public_url.as_ref().and_then(|url| url.join(OIDC_CALLBACK).ok());
        let Some((oidc, callback)) = settings.auth.as_ref().and_then(|auth| auth.oidc.as_ref()).zip(callback) else {
            return Err(SignInError::Refused("Single sign-on is not set up here.".into()));
        };
        let (mut kept, wanted) = (self.http.lock(), settings.fingerprint(Part::Auth));
        let http = match &*kept {
            Some((made_for, http)) if *made_for == wanted => http.clone(),
            _ => oidc::client(oidc).map_err(|error| self.provider_failed(&error))?,
        };
        *kept = Some((wanted, http.clone()));
        Ok(oidc::Provider { settings: oidc, http, callback: callback.into() })
    }

    fn provider_failed(&self, error: &anyhow::Error) -> SignInError {
        tracing::warn!(cause = self.settings().secrets.redact(format!("{error:#}")), "single sign-on failed");
        SignInError::Unavailable("Single sign-on failed. Try again; if it lasts, the service's log says why.".into())
    }

    /// Where to send the browser, and the secret that it must bring back.
    pub async fn begin_oidc(&self) -> Result<(String, String)> {
        let settings = self.settings();
        let (provider, secret, _turn) =
            (self.provider(&settings)?, random_secret()?, turn(&self.provider_calls).await?);
        let url = provider.begin(&secret).await.map_err(|error| self.provider_failed(&error))?;
        Ok((url.into(), secret))
    }

    /// The cookie's value. `answer` is the provider's code, or its error.
    pub async fn finish_oidc(
        &self,
        secret: &str,
        state: &str,
        answer: std::result::Result<&str, &str>,
    ) -> Result<String> {
        let settings = self.settings();
        let provider = self.provider(&settings)?;
        if secret.is_empty() || !oidc::Provider::began(secret, state) {
            return Err(SignInError::Refused(
                "That sign-in took too long, or began in another browser. Try again.".into(),
            ));
        }
        let code =
            answer.map_err(|error| SignInError::Refused(format!("The provider refused the sign-in: {error}")))?;
        let _turn = turn(&self.provider_calls).await?;
        let identity = provider.finish(secret, code).await.map_err(|error| self.provider_failed(&error))?;
        let (oidc::Identity { name, mut claimed }, oidc) = (identity, provider.settings);
        claimed.retain(|value| oidc.roles.contains_key(value));
        if claimed.is_empty() {
            return Err(SignInError::Refused(format!(
                "{name} has no role here: nothing in their {} claim is listed in auth.oidc.roles. Ask an administrator.",
                oidc.role_claim
            )));
        }
        self.open(&format!("oidc:{name}"), &Grounds::Oidc(oidc.issuer.clone(), claimed)).await
    }
}
