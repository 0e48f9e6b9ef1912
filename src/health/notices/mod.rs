//! Tells people of alerts. Each recipient has a task of its own that works from the store, so a server that is slow or
//! away holds up neither deliveries nor other recipients.

mod email;
mod styles;
mod wording;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use self::{email::Mailer, wording::NoticeText};
use crate::{
    config::{Channel, Recipient, Settings},
    health::alerts,
    model::{Alert, LogDebouncer, Occasion, TestedRecipient, Timestamp, roughly, storable_text},
    store::{self, Store},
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

/// Where notices come from, and whose name they bear.
#[derive(Clone, Copy)]
pub struct Sender<'a> {
    pub store: &'a Store,
    pub settings: &'a Settings,
}

impl Notifier {
    /// Connects to nothing.
    pub fn new(recipient: &Arc<Recipient>) -> anyhow::Result<Self> {
        let transport = match &recipient.channel {
            Channel::Email(email) => Transport::Email(Box::new(Mailer::new(email)?)),
            Channel::Webhook(webhook, _) => Transport::Webhook(Post::new(webhook, &[])?),
        };
        Ok(Self { transport, recipient: recipient.clone() })
    }

    /// Sends what is due until `stop`. A notice that is under way then is finished, and with `once` all that are due.
    pub async fn work(&self, sender: Sender<'_>, stop: &CancellationToken, once: bool) {
        let mut fault = LogDebouncer::default();
        let stored = async {
            loop {
                let stopping = stop.is_cancelled();
                if stopping && !once {
                    return;
                }
                match self.send_next(sender, &mut fault).await {
                    Ok(true) => continue,
                    Ok(false) => {}
                    Err(error) => {
                        tracing::debug!(recipient = self.recipient.name, "could not look for notices: {error}")
                    }
                }
                if stopping {
                    return;
                }
                stop.run_until_cancelled(sleep(LOOK_EVERY)).await;
            }
        };
        tokio::select! {
            () = stored => {}
            () = self.tell_of_database(sender) => {}
        }
    }

    /// Nothing can be stored while the database is down, so each node tells of that by itself, from memory.
    async fn tell_of_database(&self, sender: Sender<'_>) {
        let (Recipient { name, remind_every, .. }, node) = (&*self.recipient, &sender.settings.service.node);
        let (mut told, mut sent, mut failures) = (None::<(Alert, Instant)>, 0, 0);
        loop {
            sleep(if failures == 0 { LOOK_EVERY } else { backoff(failures) }).await;
            let (alert, occasion) = match (alerts::of_database(sender.store, node), &told) {
                (Some(alert), None) => (alert, Occasion::Opened),
                (Some(alert), Some((_, at))) if remind_every.is_some_and(|every| at.elapsed() >= every) => {
                    (alert, Occasion::Reminder)
                }
                (None, Some((alert, _))) if !sender.store.is_in_doubt() => {
                    (Alert { cleared_at: Some(Timestamp::now()), ..alert.clone() }, Occasion::Cleared)
                }
                _ => continue,
            };
            let key = format!("database.{name}.{}.{sent}.{}", alert.opened_at.0, occasion.as_str());
            match self.send(sender, &NoticeText::about(sender.settings, (&alert, None), occasion, &key)).await {
                Ok(()) => {
                    tracing::info!(recipient = name, occasion = occasion.as_str(), "notice about the database sent");
                    (told, sent, failures) =
                        ((occasion != Occasion::Cleared).then(|| (alert, Instant::now())), sent + 1, 0);
                }
                Err(error) => {
                    if failures == 0 {
                        tracing::warn!(recipient = name, error, "a notice could not be sent; it is tried again");
                    }
                    failures += 1;
                }
            }
        }
    }

    /// True if one was sent.
    async fn send_next(&self, sender: Sender<'_>, fault: &mut LogDebouncer) -> store::Result<bool> {
        let Recipient { name, remind_every, clear_after, .. } = &*self.recipient;
        let Some(notice) = sender.store.claim_notice(name, *remind_every, *clear_after, CLAIM).await? else {
            return Ok(false);
        };
        let text =
            NoticeText::about(sender.settings, (&notice.alert, notice.share.as_ref()), notice.occasion, &notice.key);
        let error = self.send(sender, &text).await.err();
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
        while sender
            .store
            .settle_notice(&notice, error.as_deref().map(|error| (error, backoff(notice.failures))))
            .await
            .is_err()
        {
            sleep(LOOK_EVERY).await;
        }
        Ok(error.is_none())
    }

    async fn send(&self, sender: Sender<'_>, text: &NoticeText) -> Result<(), String> {
        let sending = async {
            match (&self.transport, &self.recipient.channel) {
                (Transport::Email(mailer), Channel::Email(email)) => mailer.send(email, text).await,
                (Transport::Webhook(post), Channel::Webhook(_, style)) => {
                    post.send("application/json", Some(&text.key), styles::shaped(text, *style).to_string().into())
                        .await
                }
                _ => Err("it was made for another type of recipient".into()),
            }
        };
        let late = |_| Err(format!("its server did not answer within {}", roughly(SEND_LIMIT)));
        let clean = |error| storable_text(sender.settings.secrets.redact(error).as_bytes(), ERROR_LIMIT);
        timeout(SEND_LIMIT, sending).await.unwrap_or_else(late).map_err(clean)
    }
}

fn backoff(failures: u32) -> Duration {
    Duration::from_secs(2_u64.saturating_pow(failures)).min(LONGEST_BACKOFF)
}

/// Sends a test notice at once, to one recipient or to all.
pub async fn test(
    notifiers: &[Arc<Notifier>],
    sender: Sender<'_>,
    only: Option<&str>,
    actor: &str,
) -> Vec<TestedRecipient> {
    let chosen = notifiers.iter().filter(|notifier| only.is_none_or(|name| notifier.recipient.name == name));
    let tests = chosen.map(|notifier| async move {
        let error = notifier.send(sender, &NoticeText::test(&sender.settings.service, actor)).await.err();
        let doubt = notifier.recipient.doubt.clone().filter(|_| error.is_none());
        TestedRecipient { recipient: notifier.recipient.name.clone(), error, doubt }
    });
    join_all(tests).await
}
