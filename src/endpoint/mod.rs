//! Delivers a message to its target and classifies the try. When to try is the engine's business.

mod http;

use std::time::Duration;

use crate::{
    config::{self, Secrets, Target},
    model::{MessageId, Outcome, REPLY_LIMIT, Record, storable_text},
};

/// How much of an error is kept. The reply beside it keeps more.
const ERROR_LIMIT: usize = 500;

/// One try of one message.
#[derive(Clone, Debug)]
pub struct Delivery {
    pub id: MessageId,
    pub revision: u32,
    /// Counts from 1. A try that found the end point unavailable is not counted.
    pub number: u32,
    pub record: Record,
}

/// What an end point made of a try.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub outcome: Outcome,
    pub error: Option<String>,
    pub reply: Option<String>,
}

impl Finding {
    pub fn invalid(reason: String) -> Self {
        Self { outcome: Outcome::Invalid, error: Some(reason), reply: None }
    }

    /// `broke` if the target may have received it.
    fn unavailable(broke: bool, reason: String) -> Self {
        Self { outcome: Outcome::Unavailable { broke, retry_after: None }, error: Some(reason), reply: None }
    }
}

pub struct Endpoint {
    client: Client,
    timeout: Duration,
    secrets: Secrets,
}

enum Client {
    Http(http::Client),
}

impl Endpoint {
    pub fn new(settings: &config::Endpoint, secrets: &Secrets) -> anyhow::Result<Self> {
        let client = match &settings.target {
            Target::Http(target) => Client::Http(http::Client::new(target, settings.timeout)?),
        };
        Ok(Self { client, timeout: settings.timeout, secrets: secrets.clone() })
    }

    /// Its `type` in the configuration.
    pub fn kind(&self) -> &'static str {
        match self.client {
            Client::Http(_) => "http",
        }
    }

    /// Ends within the end point's timeout.
    pub async fn deliver(&self, delivery: &Delivery) -> Finding {
        let deadline = tokio::time::Instant::now() + self.timeout;
        let Finding { outcome, error, reply } = match &self.client {
            Client::Http(client) => client.deliver(delivery, deadline).await,
        };
        // Secrets go before the cut, which could otherwise leave the start of one.
        let clean = |text: String, limit| storable_text(self.secrets.redact(text).as_bytes(), limit);
        let one_line = |text: String| text.split_whitespace().collect::<Vec<_>>().join(" ");
        let error = error.map(|error| clean(one_line(self.secrets.redact(error)), ERROR_LIMIT));
        Finding { outcome, error, reply: reply.map(|reply| clean(reply, REPLY_LIMIT)) }
    }
}
