//! Sends over one shared link, which is opened when first needed and again after any fault.

use fe2o3_amqp::{
    link::SendError,
    types::{
        definitions::{AmqpError, ErrorCondition, SenderSettleMode},
        messaging::{Outcome, Target},
    },
};
use tokio::{
    sync::Mutex,
    time::{Instant, timeout_at},
};
use tokio_util::sync::CancellationToken;

use super::{
    Error, Outgoing,
    connection::{Connection, anonymous_id, attached, lost, terminus},
};
use crate::config::{AmqpAddress, Broker};

/// Why the broker does not have a message.
#[derive(Debug)]
pub enum Unsent {
    Rejected(String),
    /// It was not sent, or the broker gave it back.
    Unavailable(String),
    /// The broker may have it after all.
    Unanswered(String),
}

pub struct Sender {
    address: AmqpAddress,
    link: Mutex<Option<AttachedSender>>,
}

struct AttachedSender {
    connection: Connection,
    sender: fe2o3_amqp::Sender,
    /// Cancelled by a try that finds the link broken.
    broken: CancellationToken,
}

impl Sender {
    pub fn new(address: AmqpAddress) -> Self {
        Self { address, link: Mutex::default() }
    }

    pub fn address(&self) -> &AmqpAddress {
        &self.address
    }

    async fn open(&self) -> Result<AttachedSender, Error> {
        let (id, (address, capabilities)) = (anonymous_id(), terminus(&self.address));
        let mut connection = Connection::open(&self.address.provider, &id).await?;
        let link = fe2o3_amqp::Sender::builder()
            .name(id)
            .target(Target::builder().address(address).capabilities(capabilities).build())
            .sender_settle_mode(SenderSettleMode::Unsettled);
        let sender = attached(&self.address, Box::pin(link.attach(&mut connection.session))).await?;
        Ok(AttachedSender { connection, sender, broken: CancellationToken::new() })
    }

    /// `Ok` once the broker has accepted it. Several may be under way at once.
    pub async fn send(&self, message: &Outgoing, deadline: Instant) -> Result<(), Unsent> {
        let late = |what| format!("{} {what} within the end point's timeout", self.address);
        let unreached = |_| Unsent::Unavailable(late("could not be reached"));
        let mut slot = timeout_at(deadline, self.link.lock()).await.map_err(unreached)?;
        let mut link = match slot.take() {
            Some(link) if !link.broken.is_cancelled() && !link.connection.session.is_ended() => link,
            _ => {
                let opened = timeout_at(deadline, self.open()).await.map_err(unreached)?;
                opened.map_err(|error| Unsent::Unavailable(error.0))?
            }
        };
        // IBM MQ takes the destination from each message, not from the link.
        let to = matches!(self.address.provider.broker, Broker::IbmMq).then_some(&*self.address.name);
        // The link is put back only if the message went out whole.
        let settlement = match timeout_at(deadline, link.sender.send_batchable(message.message(to))).await {
            Ok(Ok(settlement)) => settlement,
            Ok(Err(error @ SendError::MessageSizeExceeded(_))) => {
                *slot = Some(link);
                return Err(Unsent::Rejected(format!("it is larger than {} accepts: {error}", self.address)));
            }
            Ok(Err(error)) => return Err(Unsent::Unavailable(lost(&self.address, error).0)),
            Err(_) => return Err(Unsent::Unavailable(late("may be full: it had no room for the message"))),
        };
        let broken = link.broken.clone();
        *slot = Some(link);
        drop(slot);

        let cause = match timeout_at(deadline, settlement).await {
            Ok(Ok(outcome)) => return self.judge(outcome),
            Ok(Err(error)) => lost(&self.address, error).0,
            Err(_) => late("did not settle the message"),
        };
        broken.cancel();
        Err(Unsent::Unanswered(cause))
    }

    fn judge(&self, outcome: Outcome) -> Result<(), Unsent> {
        let address = &self.address;
        let error = match outcome {
            Outcome::Accepted(_) => return Ok(()),
            Outcome::Rejected(rejected) => rejected.error,
            _ => return Err(Unsent::Unavailable(format!("{address} gave the message back; check that it exists"))),
        };
        let said = error.as_ref().and_then(|error| error.description.as_deref()).unwrap_or("it gave no reason");
        let text = format!("{address} rejected the message: {said}");
        match error.map(|error| error.condition) {
            Some(ErrorCondition::AmqpError(AmqpError::ResourceLimitExceeded | AmqpError::UnauthorizedAccess)) => {
                Err(Unsent::Unavailable(text))
            }
            _ => Err(Unsent::Rejected(text)),
        }
    }
}
