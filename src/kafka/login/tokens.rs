//! Keeps one token fresh for all the clients of a provider. A thread of its own hands it to each, because librdkafka
//! would ask for one only while a client is polled, and for each client apart.

use std::{
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::sources::{self, Token};
use crate::{
    config::{Secrets, TokenSource},
    kafka::{
        diagnosis::Diagnosis,
        ffi::tokens::{Bearer, Holders, LoggedIn, Native},
    },
    model::Timestamp,
};

const TICK: Duration = Duration::from_millis(250);
/// Between attempts that fail: at first, and at most.
const BACKOFF: (Duration, Duration) = (Duration::from_millis(500), Duration::from_secs(5));

pub struct Tokens {
    source: TokenSource,
    extensions: Vec<(String, String)>,
    holders: Arc<Holders>,
    is_started: Mutex<bool>,
    diagnosis: Diagnosis,
    secrets: Secrets,
}

impl Tokens {
    /// Asks for nothing until there is a client.
    pub fn new(
        source: &TokenSource,
        extensions: &[(String, String)],
        diagnosis: &Diagnosis,
        secrets: &Secrets,
    ) -> Arc<Self> {
        Arc::new(Self {
            source: source.clone(),
            extensions: extensions.into(),
            holders: Arc::default(),
            is_started: Mutex::default(),
            diagnosis: diagnosis.clone(),
            secrets: secrets.clone(),
        })
    }

    pub fn supply<T: Native>(self: &Arc<Self>, client: T) -> LoggedIn<T> {
        let mut is_started = self.is_started.lock();
        if !*is_started {
            self.diagnosis.lacks_token(Some("the first OAuth token has not come yet".into()));
            let start = || {
                let (runtime, tokens) =
                    (tokio::runtime::Builder::new_current_thread().enable_all().build()?, Arc::downgrade(self));
                std::thread::Builder::new()
                    .name("kafka-token".into())
                    .spawn(move || runtime.block_on(keep_fresh(tokens)))
            };
            // The next client tries again.
            let started = start().inspect_err(|error: &std::io::Error| {
                self.diagnosis.lacks_token(Some(format!("cannot get an OAuth token: {error}")));
            });
            *is_started = started.is_ok();
        }
        LoggedIn::new(client, Some(&self.holders))
    }

    async fn renew(&self) -> Result<Token, String> {
        let token = sources::fetch(&self.source).await?;
        self.holders.give(Bearer::new(&token.text, token.expires_at, &self.extensions)?)?;
        Ok(token)
    }
}

/// Ends with its provider.
async fn keep_fresh(tokens: Weak<Tokens>) {
    let (mut due, mut expires_at, mut backoff) = (Instant::now(), Timestamp::default(), None::<Duration>);
    while let Some(tokens) = tokens.upgrade() {
        // The wall clock too, since a machine that was suspended finds its token expired.
        if Instant::now() >= due || backoff.is_none() && Timestamp::now() >= expires_at {
            match tokens
                .renew()
                .await
                .map_err(|cause| tokens.secrets.redact(format!("cannot get an OAuth token: {cause}")))
            {
                Ok(token) => {
                    if backoff.take().is_some() {
                        tracing::info!("Kafka's OAuth token is renewed again");
                    }
                    (due, expires_at) = (Instant::now() + token.renew_after, token.expires_at);
                    tokens.diagnosis.lacks_token(None);
                }
                Err(cause) => {
                    if backoff.is_none() {
                        tracing::warn!("Kafka's login is at risk: {cause}");
                    }
                    due = Instant::now() + *backoff.insert(backoff.map_or(BACKOFF.0, |last| BACKOFF.1.min(2 * last)));
                    tokens.diagnosis.lacks_token((Timestamp::now() + BACKOFF.1 >= expires_at).then_some(cause));
                }
            }
        }
        drop(tokens);
        tokio::time::sleep(TICK).await;
    }
}
