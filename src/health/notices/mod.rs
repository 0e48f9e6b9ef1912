//! Tells people of alerts. Each recipient has a task of its own that works from the store, so a server that is slow or
//! away holds up neither deliveries nor other recipients.

mod email;
mod wording;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Context as _;
use futures_util::future::join_all;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use self::{email::Mailer, wording::NoticeText};
use crate::{
    config::{Channel, Recipient, Settings},
    model::{LogDebouncer, TestedRecipient, roughly, storable_text},
    node::Node,
    store::{self, Notice},
    telemetry::post::Post,
};

const LOOK_EVERY: Duration = Duration::from_secs(1);
pub const SEND_LIMIT: Duration = Duration::from_secs(20);
/// After this, a notice whose node died while sending it is sent again.
const CLAIM: Duration = Duration::from_secs(60);
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);
const ERROR_LIMIT: usize = 500;

pub struct Notifier {
    recipient: Arc<Recipient>,
    transport: Transport,
}

enum Transport {
    Email(Box<Mailer>),
    Webhook(Post),
}

/// Connects to nothing.
pub fn notifiers(settings: &Settings) -> anyhow::Result<Vec<Notifier>> {
    let notifier = |recipient: &Arc<Recipient>| {
        let transport = match &recipient.channel {
            Channel::Email(email) => Mailer::new(email).map(Box::new).map(Transport::Email),
            Channel::Webhook(webhook) => Post::new(webhook).map(Transport::Webhook),
        };
        Ok(Notifier {
            transport: transport.with_context(|| format!("alerts.{}", recipient.name))?,
            recipient: recipient.clone(),
        })
    };
    settings.recipients.iter().map(notifier).collect()
}

/// Sends what is due until `stop`. A notice that is under way then is finished, and with `--once` all that are due.
pub async fn send_all(node: Arc<Node>, stop: CancellationToken) {
    join_all(node.notifiers.iter().map(|notifier| notifier.work(&node, &stop))).await;
}

impl Notifier {
    async fn work(&self, node: &Node, stop: &CancellationToken) {
        let mut fault = LogDebouncer::default();
        loop {
            let stopping = stop.is_cancelled();
            if stopping && !node.once {
                return;
            }
            match self.send_next(node, &mut fault).await {
                Ok(true) => continue,
                Ok(false) => {}
                Err(error) => tracing::debug!(recipient = self.recipient.name, "could not look for notices: {error}"),
            }
            if stopping {
                return;
            }
            stop.run_until_cancelled(sleep(LOOK_EVERY)).await;
        }
    }

    /// True if one was sent.
    async fn send_next(&self, node: &Node, fault: &mut LogDebouncer) -> store::Result<bool> {
        let Recipient { name, remind_every, clear_after, .. } = &*self.recipient;
        let Some(notice) = node.store.claim_notice(name, *remind_every, *clear_after, CLAIM).await? else {
            return Ok(false);
        };
        let error = self.send(node, &NoticeText::about(&node.settings.service, &notice)).await.err();
        match &error {
            Some(error) if fault.failed(Instant::now()) => {
                tracing::warn!(recipient = name, error, "a notice could not be sent; it is kept and tried again");
            }
            Some(_) => {}
            None => {
                let after = fault.succeeded(Instant::now()).map(roughly);
                let (alert, occasion) = (notice.alert.id, notice.occasion.as_str());
                tracing::info!(recipient = name, alert, occasion, failing_for = after, "notice sent");
            }
        }
        // Unless the store hears of it before the claim ends, the notice goes out twice.
        while node.store.settle_notice(&notice, error.as_deref().map(|error| (error, backoff(&notice)))).await.is_err()
        {
            sleep(LOOK_EVERY).await;
        }
        Ok(error.is_none())
    }

    async fn send(&self, node: &Node, text: &NoticeText) -> Result<(), String> {
        let sending = async {
            match &self.transport {
                Transport::Email(mailer) => mailer.send(text).await,
                Transport::Webhook(post) => post.send("application/json", Some(&text.key), text.json()).await,
            }
        };
        let late = |_| Err(format!("its server did not answer within {}", roughly(SEND_LIMIT)));
        let clean = |error| storable_text(node.settings.secrets.redact(error).as_bytes(), ERROR_LIMIT);
        timeout(SEND_LIMIT, sending).await.unwrap_or_else(late).map_err(clean)
    }
}

fn backoff(notice: &Notice) -> Duration {
    Duration::from_secs(2_u64.saturating_pow(notice.failures)).min(LONGEST_BACKOFF)
}

impl Node {
    /// Sends a test notice at once, to one recipient or to all.
    pub async fn test_notices(&self, only: Option<&str>, actor: &str) -> Vec<TestedRecipient> {
        let chosen = self.notifiers.iter().filter(|notifier| only.is_none_or(|name| notifier.recipient.name == name));
        let tests = chosen.map(|notifier| async move {
            let error = notifier.send(self, &NoticeText::test(&self.settings.service, actor)).await.err();
            TestedRecipient { recipient: notifier.recipient.name.clone(), error }
        });
        join_all(tests).await
    }
}
