//! The settings for notices and tracking.

use std::time::Duration;

use lettre::message::Mailbox;
use secrecy::SecretString;

use super::{Selector, Tls};
use crate::model::QueueName;

/// One `[alerts.NAME]`.
#[derive(Debug)]
pub struct Recipient {
    pub name: String,
    /// `None` is every queue.
    pub queues: Option<Vec<QueueName>>,
    pub remind_every: Option<Duration>,
    pub clear_after: Duration,
    pub channel: Channel,
}

#[derive(Debug)]
pub enum Channel {
    Email(Box<Email>),
    Webhook(Webhook),
}

#[derive(Debug)]
pub struct Email {
    pub host: String,
    pub port: u16,
    pub encryption: Encryption,
    pub tls: Tls,
    pub login: Option<(String, SecretString)>,
    pub from: Mailbox,
    pub to: Vec<Mailbox>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encryption {
    None,
    /// STARTTLS, if the server offers it.
    Opportunistic,
    /// STARTTLS.
    Required,
    /// TLS from the first byte.
    Implicit,
}

#[derive(Debug)]
pub struct Webhook {
    /// Its path is often the password: never show it.
    pub url: SecretString,
    pub token: Option<SecretString>,
    pub tls: Tls,
    pub proxy: Option<SecretString>,
}

#[derive(Debug)]
pub struct Tracking {
    /// Empty to search by the record's key.
    pub search: Vec<Selector>,
    pub keep: Duration,
    pub store_payload: bool,
}

impl Tracking {
    /// The default, which also applies to what is left of a queue that is no longer tracked.
    pub const KEEP: Duration = Duration::from_secs(7 * 86_400);
}
