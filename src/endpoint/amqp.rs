//! The `amqp` end point: a queue or a topic of a broker.

use tokio::time::Instant;

use super::{TryResult, shown};
use crate::{
    amqp::{Outgoing, Sender, Unsent},
    config::{AmqpBody, AmqpTarget},
    expr::Message,
    model::{Blame, Outcome},
};

pub struct Client {
    sender: Sender,
    body: AmqpBody,
    properties: bool,
}

impl Client {
    pub fn new(settings: &AmqpTarget) -> Self {
        Self { sender: Sender::new(settings.address.clone()), body: settings.body, properties: settings.properties }
    }

    pub fn prepare(&self, message: &Message) -> Result<Outgoing, String> {
        let id = message.id.idempotency_key(message.revision);
        let mut outgoing =
            Outgoing::new(id, message.record, message.body().cloned(), message.content_type(), self.body)?;
        // An envelope's names are in no header.
        for (name, value) in [("system", &message.system), ("interface", &message.interface)] {
            let value = value.clone().filter(|_| message.record.header(name).is_none());
            outgoing.properties.extend(value.map(|value| (name.into(), value)));
        }
        if !self.properties {
            outgoing.properties.clear();
        }
        Ok(outgoing)
    }

    pub fn describe(&self, outgoing: &Outgoing) -> String {
        let kind = if outgoing.is_text { "text" } else { "bytes" };
        let mut text = format!("send {kind} to {}\n", self.sender.address());
        text.extend(outgoing.fields.iter().map(|(name, value)| format!("{name}: {value}\n")));
        text.extend(outgoing.properties.iter().map(|(name, value)| format!("{name}: {value}\n")));
        format!("{text}\n{}", shown(outgoing.body.as_deref().unwrap_or_default()))
    }

    pub async fn deliver(&self, outgoing: &Outgoing, deadline: Instant) -> TryResult {
        match self.sender.send(outgoing, deadline).await {
            Ok(()) => TryResult::DELIVERED,
            // A full RabbitMQ queue rejects every message in this way.
            Err(Unsent::Rejected(cause)) => {
                TryResult { outcome: Outcome::Failed(Blame::Unclear), ..TryResult::failed(cause) }
            }
            Err(Unsent::Unavailable(cause)) => TryResult::unavailable(false, cause),
            Err(Unsent::Unanswered(cause)) => TryResult::unavailable(true, cause),
        }
    }
}

/// The bytes that a prepared message holds beside its body.
pub fn size(outgoing: &Outgoing) -> usize {
    outgoing.properties.iter().map(|(name, value)| name.len() + value.len()).sum()
}
