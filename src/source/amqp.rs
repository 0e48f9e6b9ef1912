//! The `amqp` source. A message is accepted at the broker only once Kafka has it or its parked row is committed.
//!
//! While one batch goes to Kafka the broker sends the next. The connection is kept while Kafka is away, since a broker
//! may count each lost connection against the messages that it had sent.

use std::time::Duration;

use futures_util::FutureExt as _;
use tokio::{task::coop::unconstrained, time::timeout};

use super::{
    forward::Output,
    message::SourceMessage,
    session::{Halted, SourceSession},
};
use crate::{
    amqp::{self, Incoming, Receiver},
    config::AmqpSource,
    model::{Condition, Mark, Record},
};

/// A single run ends when the broker has sent nothing for this long.
const QUIET: Duration = Duration::from_secs(2);

impl From<amqp::Error> for Halted {
    fn from(error: amqp::Error) -> Self {
        Self::Fault(error.to_string())
    }
}

pub async fn read(session: &SourceSession<'_>, source: &AmqpSource) -> Result<(), Halted> {
    let mut output = session.output().await?;
    let mut receiver = session.unless_told(Receiver::open(source)).await??;
    let ended = relay(session, source, &mut output, &mut receiver).await;
    receiver.close().await;
    ended
}

async fn relay(
    session: &SourceSession<'_>,
    source: &AmqpSource,
    output: &mut Output,
    receiver: &mut Receiver<'_>,
) -> Result<(), Halted> {
    let wait = if session.runner.once { QUIET } else { Duration::MAX };
    session.report(Condition::Running);
    loop {
        receiver.ask().await?;
        let Ok(first) = session.unless_told(timeout(wait, receiver.next())).await? else { return Ok(()) };
        let (mut next, mut batch, mut receipts, mut bytes) = (Some(first), Vec::new(), Vec::new(), 0);
        while let Some(received) = next {
            let (message, receipt) = received?;
            let message = convert(source, message, session.runner.settings.exactly_once);
            bytes += message.record.size();
            batch.push(message);
            receipts.push(receipt);
            let has_room = output.batch_size().has_room(batch.len(), bytes);
            // Tokio's budget would otherwise end every batch after a hundred messages or so.
            next = has_room.then(|| unconstrained(receiver.next()).now_or_never()).flatten();
        }
        receiver.ask().await?;
        session.forward(output, batch).await?;
        receiver.accept(receipts).await?;
    }
}

fn convert(source: &AmqpSource, Incoming { headers, body, is_encoded, fault }: Incoming, once: bool) -> SourceMessage {
    let mut record = Record { headers, value: body, ..Record::default() };
    record.key = source.key.as_ref().and_then(|name| record.header(name)).cloned();
    // With the body, so that a sender who uses an id again loses nothing that differs.
    let id = record.header("JMSMessageID").filter(|id| once && !id.is_empty());
    let mark = id.map(|id| Mark::of([id].into_iter().chain(&record.value)));
    let mut message = match fault {
        Some(fault) => SourceMessage::undecoded(record, fault),
        None if is_encoded => SourceMessage::from_amqp(record),
        None => record.into(),
    };
    if once && mark.is_none() {
        let fault =
            "it has no message id, by which exactly_once would know a repeat; have its sender set one, and retry it";
        message.fault.get_or_insert_with(|| fault.into());
    }
    SourceMessage { mark, ..message }
}
