//! Sign-ins to the console. One holds on every node, and gives only what the configuration gives now: removing a user
//! or changing their password ends theirs, for good.

use std::{sync::Arc, time::Duration};

use axum::http::HeaderMap;
use parking_lot::Mutex;
use secrecy::ExposeSecret as _;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, watch},
    time::timeout,
};

use super::{
    Browser, Caller, Jar, digest,
    grounds::{Grounds, admitted, users},
    oidc, password,
    revocations::Revocations,
};
use crate::{
    config::{Fingerprint, Part, Settings},
    model::{Actor, printable, roughly, storable_text},
    parts::Parts,
    store::{self, Audit, Store},
    tasks::{self, Task},
};

pub const SESSION_LIFE: Duration = Duration::from_secs(12 * 3600);
pub const OIDC_CALLBACK: &str = "/sign-in/callback";
const ATTEMPTS: u32 = 10;
const ATTEMPT_WINDOW: Duration = Duration::from_secs(300);
const TURN_LIMIT: Duration = Duration::from_secs(10);
/// How long a sign-out waits for the database. The browser keeps its cookie until it has the answer.
const CLOSE_LIMIT: Duration = Duration::from_secs(2);
const CAUSE_LIMIT: usize = 2000;
const SAVE_EVERY: Duration = Duration::from_millis(500);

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

/// How far a sign-out has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SignedOut {
    Everywhere,
    /// This node refuses the sign-in, and ends it in the database as soon as it can.
    Here,
    /// Only the browser can forget it.
    NotAtAll,
}

/// Serves every request with the settings of that moment.
pub struct SignIn {
    parts: watch::Receiver<Arc<Parts>>,
    store: Store,
    revocations: Revocations,
    /// For the OpenID provider, with the `[auth]` that it was made for.
    http: Mutex<Option<(Option<Fingerprint>, reqwest::Client)>>,
    /// One at a time, so that a flood of attempts takes at most one core from delivery.
    hashing: Arc<Semaphore>,
    provider_calls: Arc<Semaphore>,
}

async fn turn(turns: &Arc<Semaphore>) -> Result<OwnedSemaphorePermit> {
    let turn = timeout(TURN_LIMIT, turns.clone().acquire_owned()).await.ok().and_then(|turn| turn.ok());
    turn.ok_or_else(|| SignInError::Unavailable("Many others are signing in. Try again shortly.".into()))
}

/// `cause` is for the log, and `told` for whoever was signing in.
fn refused(user: Option<&str>, cause: &str, told: String) -> SignInError {
    tracing::warn!(
        user,
        cause = printable(&storable_text(cause.as_bytes(), CAUSE_LIMIT)),
        "a single sign-on was refused"
    );
    SignInError::Refused(told)
}

fn random_secret() -> Result<String> {
    let mut bytes = [0; 32];
    openssl::rand::rand_bytes(&mut bytes)
        .map_err(|_| SignInError::Unavailable("No random numbers are to be had.".into()))?;
    Ok(bytes.iter().map(|byte| format!("{byte:02x}")).collect())
}

impl SignIn {
    pub fn new(parts: watch::Receiver<Arc<Parts>>) -> Arc<Self> {
        let (hashing, provider_calls) = (Arc::new(Semaphore::new(1)), Arc::new(Semaphore::new(8)));
        let (store, revocations) = (parts.borrow().store.clone(), Revocations::default());
        revocations.add_configuration(parts.borrow().settings.clone());
        Arc::new(Self { parts, store, revocations, http: Mutex::default(), hashing, provider_calls })
    }

    /// Ends the sign-ins that a reload takes away, and tells the database of those that it has missed.
    pub fn keep_revoking(self: &Arc<Self>) -> Task {
        let sign_in = self.clone();
        tasks::keep("sign-ins", move || {
            let sign_in = sign_in.clone();
            async move {
                // Apart, so that waiting for the database lets no configuration pass unseen.
                tokio::join!(sign_in.follow_reloads(), sign_in.keep_saving());
            }
        })
    }

    async fn follow_reloads(&self) {
        let mut parts = self.parts.clone();
        while parts.changed().await.is_ok() {
            self.revocations.add_configuration(parts.borrow_and_update().settings.clone());
        }
    }

    async fn keep_saving(&self) {
        loop {
            if let Err(error) = self.revocations.save(&self.store).await {
                tracing::debug!("cannot end sign-ins in the database: {error}");
            }
            tasks::tick(SAVE_EVERY).await;
        }
    }

    /// For a node that stops.
    pub async fn finish(&self) {
        let _ = timeout(CLOSE_LIMIT, self.revocations.save(&self.store)).await;
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.parts.borrow().settings.clone()
    }

    pub fn browser(&self) -> Browser {
        Browser::new(&self.settings().service)
    }

    /// What the database knows the request's cookie by.
    fn presented(&self, headers: &HeaderMap) -> Option<String> {
        self.browser().cookie(headers, Jar::Session).map(digest)
    }

    /// Whoever the request's cookie stands for.
    pub async fn caller(&self, headers: &HeaderMap) -> Result<Option<Caller>> {
        let Some(digest) = self.presented(headers).filter(|it| !self.revocations.has_sign_out(it)) else {
            return Ok(None);
        };
        let session =
            self.store.session(&digest).await?.filter(|(name, grounds)| self.revocations.admit(name, grounds));
        Ok(session.and_then(|(name, grounds)| admitted(&self.settings(), &name, &grounds)))
    }

    async fn open(&self, headers: &HeaderMap, name: &str, grounds: &Grounds) -> Result<String> {
        self.revocations.save_configurations(&self.store).await?;
        let (token, grounds) = (random_secret()?, serde_json::to_string(grounds).unwrap_or_default());
        let audit = Audit::new(&Actor { name: name.into(), note: None }, "sign-in", None, "the console".into());
        let earlier = self.presented(headers);
        self.store.open_session(&digest(&token), earlier.as_deref(), (name, &grounds), SESSION_LIFE, audit).await?;
        Ok(token)
    }

    pub async fn close(&self, headers: &HeaderMap) -> SignedOut {
        let Some(digest) = self.presented(headers) else { return SignedOut::Everywhere };
        let is_noted = self.revocations.add_sign_out(&digest);
        // On a task of its own, since a statement that is dropped halfway would keep its connection busy.
        let store = self.store.clone();
        match timeout(CLOSE_LIMIT, tokio::spawn(async move { store.close_session(&digest).await })).await {
            Ok(Ok(Ok(()))) => SignedOut::Everywhere,
            _ if is_noted => SignedOut::Here,
            _ => SignedOut::NotAtAll,
        }
    }

    /// The cookie's value. An unknown name gets the same answers as a known one, after the same work.
    pub async fn with_password(&self, headers: &HeaderMap, name: &str, password: String) -> Result<String> {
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
                self.open(headers, &user.name, &Grounds::Password(digest(user.password_hash.expose_secret()))).await
            }
            _ => {
                // A name that is no user's may be a password in the wrong box, so it is not logged.
                tracing::warn!(user = user.map(|user| &user.name), attempts, "a sign-in was refused");
                Err(wrong())
            }
        }
    }

    fn provider<'a>(&self, settings: &'a Settings) -> Result<oidc::Provider<'a>> {
        let callback = settings.service.public_url.as_ref().map(|_| settings.service.link(OIDC_CALLBACK));
        let Some((oidc, callback)) = settings.auth.as_ref().and_then(|auth| auth.oidc.as_ref()).zip(callback) else {
            return Err(SignInError::Refused("Single sign-on is not set up here.".into()));
        };
        let (mut kept, wanted) = (self.http.lock(), settings.fingerprint(Part::Auth));
        let http = match &*kept {
            Some((made_for, http)) if *made_for == wanted => http.clone(),
            _ => oidc::client(oidc).map_err(|error| self.provider_failed(&error))?,
        };
        *kept = Some((wanted, http.clone()));
        Ok(oidc::Provider { settings: oidc, http, callback })
    }

    fn provider_failed(&self, error: &anyhow::Error) -> SignInError {
        tracing::warn!(cause = self.settings().secrets.redact(format!("{error:#}")), "single sign-on failed");
        SignInError::Unavailable("Single sign-on failed. Try again; if it lasts, the service's log says why.".into())
    }

    /// Where to send the browser, the `state` that the provider will answer with, and the secret to bring back.
    pub async fn begin_oidc(&self) -> Result<(String, String, String)> {
        let settings = self.settings();
        let (provider, secret, _turn) =
            (self.provider(&settings)?, random_secret()?, turn(&self.provider_calls).await?);
        let url = provider.begin(&secret).await.map_err(|error| self.provider_failed(&error))?;
        Ok((url.into(), oidc::Provider::state(&secret), secret))
    }

    /// The cookie's value. `answer` is the provider's code, or its error.
    pub async fn finish_oidc(
        &self,
        headers: &HeaderMap,
        secret: &str,
        state: &str,
        answer: std::result::Result<&str, &str>,
    ) -> Result<String> {
        let settings = self.settings();
        let provider = self.provider(&settings)?;
        if secret.is_empty() || !oidc::Provider::began(secret, state) {
            let cause =
                "the browser came back without its cookie; it took too long, or public_url is not the address in use";
            return Err(refused(
                None,
                cause,
                "That sign-in took too long, or began in another browser. Try again.".into(),
            ));
        }
        let code = answer.map_err(|error| {
            refused(
                None,
                &format!("the provider answered: {error}"),
                format!("The provider refused the sign-in: {error}"),
            )
        })?;
        let _turn = turn(&self.provider_calls).await?;
        let unnamed = |error: &anyhow::Error| {
            let cause = settings.secrets.redact(format!("{error:#}"));
            tracing::warn!(cause, "single sign-on gave no account name, so the audit trail may show an id");
        };
        let identity = provider.finish(secret, code, unnamed).await.map_err(|error| self.provider_failed(&error))?;
        let (oidc::Identity { name, claimed }, oidc) = (identity, provider.settings);
        let told = |why: &str| format!("{name} has no role here: {why}. Ask an administrator.");
        let values = claimed.map_err(|why| refused(Some(&name), &why, told(&why)))?;
        let (claimed, others): (Vec<_>, Vec<_>) = values.into_iter().partition(|value| oidc.roles.contains_key(value));
        if claimed.is_empty() {
            let why = format!("nothing in their {} claim is listed in auth.oidc.roles", oidc.role_claim);
            return Err(refused(Some(&name), &format!("{why}; it has [{}]", others.join(", ")), told(&why)));
        }
        self.open(headers, &format!("oidc:{name}"), &Grounds::Oidc(oidc.issuer.clone(), claimed)).await
    }
}
