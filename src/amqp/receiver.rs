//! Reads a queue or a durable subscription. A message stays the broker's until it is accepted, and none is ever
//! rejected, since RabbitMQ would drop it.

use fe2o3_amqp::{
    link::{CreditMode, delivery::DeliveryInfo},
    types::{
        definitions::SenderSettleMode,
        messaging::{Body, DistributionMode, Outcome, Released, Source, TerminusDurability, TerminusExpiryPolicy},
    },
};
use serde_amqp::{Value, described::Described, descriptor::Descriptor};
use tokio::time::timeout;

use super::{
    Incoming, Result,
    connection::{ANSWER_LIMIT, CLOSE_LIMIT, Connection, attached, lost, terminus},
};
use crate::config::AmqpSource;

/// `apache.org:selector-filter:string`
const SELECTOR_FILTER: u64 = 0x0000_468c_0000_0004;
/// Credit counts messages, so it is cut to about this many bytes of those like the latest.
const PREFETCH_BYTES: usize = 16 << 20;

/// What accepts a message.
pub struct Receipt(DeliveryInfo);

pub struct Receiver<'a> {
    /// Before the link, so that dropping this ends no subscription.
    connection: Connection,
    link: fe2o3_amqp::Receiver,
    source: &'a AmqpSource,
    /// The largest recent message. It fades as smaller ones come.
    typical_size: usize,
}

impl<'a> Receiver<'a> {
    pub async fn open(source: &'a AmqpSource) -> Result<Self> {
        let mut connection = Connection::open(&source.address.provider, &source.client_id).await?;
        let (address, capabilities) = terminus(&source.address);
        // What is still unsettled when the link ends has not failed, and must not count towards a dead-letter limit.
        let mut from = Source::builder()
            .address(address)
            .capabilities(capabilities)
            .default_outcome(Outcome::Released(Released {}));
        if let Some(selector) = &source.selector {
            let filter = Described { descriptor: Descriptor::Code(SELECTOR_FILTER), value: Value::from(&**selector) };
            from = from.add_to_filter("jms-selector", filter);
        }
        if source.subscription.is_some() {
            from = from.durable(TerminusDurability::UnsettledState).expiry_policy(TerminusExpiryPolicy::Never);
            from = from.distribution_mode(DistributionMode::Copy);
        }
        let link = fe2o3_amqp::Receiver::builder()
            .name(source.subscription.as_ref().unwrap_or(&source.client_id))
            .source(from.build())
            .sender_settle_mode(SenderSettleMode::Unsettled)
            .credit_mode(CreditMode::Manual)
            .auto_accept(false);
        let link = attached(&source.address, Box::pin(link.attach(&mut connection.session))).await?;
        Ok(Self { connection, link, source, typical_size: PREFETCH_BYTES / 8 })
    }

    /// Lets the broker send more. Credit is never lowered, since messages may be on their way.
    pub async fn ask(&mut self) -> Result<()> {
        let wanted = ((PREFETCH_BYTES / self.typical_size.max(1)) as u32).clamp(1, self.source.prefetch);
        if self.link.credit() > wanted * 3 / 4 {
            return Ok(());
        }
        answered(self.source, self.link.set_credit(wanted)).await
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> Result<(Incoming, Receipt)> {
        let address = &self.source.address;
        let (receipt, _empty) =
            self.link.recv::<Body<Value>>().await.map_err(|error| lost(address, error))?.into_parts();
        let message = self.connection.messages.lock().remove(&receipt.delivery_id());
        let message = message.ok_or_else(|| lost(address, "the broker gave two deliveries one id"))?;
        self.typical_size = message.len().max(self.typical_size - self.typical_size / 8);
        Ok((Incoming::new(message, &address.name), Receipt(receipt)))
    }

    pub async fn accept(&self, receipts: Vec<Receipt>) -> Result<()> {
        answered(self.source, self.link.accept_all(receipts.into_iter().map(|receipt| receipt.0))).await
    }

    /// Waits for the broker's answer, by when it has seen every acceptance. It takes the other messages back.
    pub async fn close(self) {
        let Self { mut connection, link, source, .. } = self;
        let mut leave = Box::pin(async {
            if source.subscription.is_some() { drop(link.detach().await) } else { drop(link.close().await) }
        });
        if timeout(CLOSE_LIMIT * 3, &mut leave).await.is_ok() {
            let _ = timeout(CLOSE_LIMIT, connection.handle.close()).await;
        }
        connection.socket.shut();
    }
}

async fn answered(
    source: &AmqpSource,
    request: impl Future<Output = std::result::Result<(), impl std::fmt::Display>>,
) -> Result<()> {
    let answer = timeout(ANSWER_LIMIT, request).await.map_err(|_| lost(&source.address, "the broker does not read"))?;
    answer.map_err(|error| lost(&source.address, error))
}
