//! A stand-in for IBM MQ's AMQP channel, which refuses what IBM's documentation says that MQ refuses. It has never been
//! compared with a real one. It works on frames, so it can also deliver bytes that no client would encode.

use std::{collections::VecDeque, io, sync::Arc};

use fe2o3_amqp::types::{
    definitions::{AmqpError, Error, Role},
    messaging::{Accepted, DeliveryState, MessageId, Rejected, TargetArchetype, message::DecodeIntoMessage as _},
    performatives::{Attach, Begin, Close, Detach, Disposition, End, Flow, Open, Performative, Transfer},
    primitives::{Array, Symbol},
    sasl::{SaslCode, SaslMechanisms, SaslOutcome},
};
use parking_lot::Mutex;
use serde::Serialize;
use serde_amqp::{lazy::LazyValue, read::SliceReader};
use tokio::{
    io::{AsyncReadExt as _, AsyncWriteExt as _},
    net::TcpStream,
};

use super::{AmqpMessage, listener::Listener};

/// How much of a message goes in one frame.
const PIECE: usize = 30_000;

#[derive(Default)]
struct State {
    /// Encoded messages, for a reader of any queue.
    waiting: VecDeque<Vec<u8>>,
    put: Vec<AmqpMessage>,
    refusals: Vec<&'static str>,
    accepted: u32,
}

pub struct QueueManager {
    listener: Listener,
    state: Arc<Mutex<State>>,
}

impl QueueManager {
    pub fn holding(messages: impl IntoIterator<Item = Vec<u8>>) -> Self {
        let state = Arc::new(Mutex::new(State { waiting: messages.into_iter().collect(), ..State::default() }));
        let shared = state.clone();
        let listener = Listener::start(0, move |stream| {
            let channel =
                Channel { stream, state: shared.clone(), attached: None, incoming: Vec::new(), first: None, sent: 0 };
            Box::pin(async move { drop(channel.serve().await) })
        });
        Self { listener, state }
    }

    /// The table `[providers.broker]`.
    pub fn provider(&self, broker: &str) -> String {
        format!(
            "providers.broker = {{ type = 'amqp', broker = '{broker}', urls = 'amqp://{}' }}",
            self.listener.address
        )
    }

    /// The messages that it took.
    pub fn put(&self) -> Vec<AmqpMessage> {
        self.state.lock().put.clone()
    }

    pub fn refusals(&self) -> Vec<&'static str> {
        self.state.lock().refusals.clone()
    }

    /// How many of its messages a reader has accepted.
    pub fn accepted(&self) -> u32 {
        self.state.lock().accepted
    }
}

struct Channel {
    stream: TcpStream,
    state: Arc<Mutex<State>>,
    attached: Option<Attach>,
    /// The message that is arriving, and its delivery's id.
    incoming: Vec<u8>,
    first: Option<u32>,
    sent: u32,
}

impl Channel {
    async fn serve(mut self) -> io::Result<()> {
        self.echo_header().await?;
        self.write(1, SaslMechanisms { sasl_server_mechanisms: Array(vec![Symbol::from("ANONYMOUS")]) }, &[]).await?;
        self.read().await?;
        self.write(1, SaslOutcome { code: SaslCode::Ok, additional_data: None }, &[]).await?;
        self.echo_header().await?;
        loop {
            let frame = self.read().await?;
            if !frame.is_empty() {
                let start = LazyValue::from_reader(&mut SliceReader::new(&frame)).unwrap().into_bytes();
                self.answer(serde_amqp::from_slice(&start).unwrap(), &frame[start.len()..]).await?;
            }
        }
    }

    async fn answer(&mut self, performative: Performative, payload: &[u8]) -> io::Result<()> {
        match performative {
            // A `channel_max` of 0 allows one session.
            Performative::Open(open) => self.say(Open { channel_max: 0.into(), idle_time_out: None, ..open }).await,
            Performative::Begin(begin) => {
                self.say(Begin { remote_channel: Some(0), next_outgoing_id: 0, ..begin }).await
            }
            Performative::Attach(attach) => self.attach(attach).await,
            Performative::Flow(flow) if self.attached.as_ref().is_some_and(|attach| attach.role == Role::Receiver) => {
                self.deliver(flow.delivery_count.unwrap_or(0) + flow.link_credit.unwrap_or(0)).await
            }
            Performative::Flow(_) => Ok(()),
            Performative::Transfer(transfer) => self.take(transfer, payload).await,
            Performative::Disposition(Disposition { first, last, state, .. }) => {
                let is_accepted = matches!(state, Some(DeliveryState::Accepted(_)));
                self.state.lock().accepted += if is_accepted { last.unwrap_or(first) - first + 1 } else { 0 };
                Ok(())
            }
            Performative::Detach(detach) => self.say(Detach { error: None, ..detach }).await,
            Performative::End(_) => self.say(End { error: None }).await,
            Performative::Close(_) => self.say(Close { error: None }).await,
        }
    }

    async fn attach(&mut self, attach: Attach) -> io::Result<()> {
        let sends = self.attached.insert(attach.clone()).role == Role::Sender;
        let role = if sends { Role::Receiver } else { Role::Sender };
        self.say(Attach { role, initial_delivery_count: Some(0), ..attach.clone() }).await?;
        let credit = Flow {
            next_incoming_id: Some(0),
            incoming_window: 100_000,
            next_outgoing_id: 0,
            outgoing_window: 100_000,
            handle: Some(attach.handle),
            delivery_count: Some(0),
            link_credit: Some(100_000),
            available: None,
            drain: false,
            echo: false,
            properties: None,
        };
        if sends { self.say(credit).await } else { Ok(()) }
    }

    /// Without the capability `queue`, the address is a topic that nobody publishes or subscribes to.
    fn is_on_a_queue(&self) -> bool {
        let attach = self.attached.as_ref().unwrap();
        let capabilities = match (&attach.role, attach.target.as_deref()) {
            (Role::Sender, Some(TargetArchetype::Target(target))) => target.capabilities.as_ref(),
            _ => attach.source.as_ref().and_then(|source| source.capabilities.as_ref()),
        };
        capabilities.is_some_and(|all| all.0.contains(&Symbol::from("queue")))
    }

    async fn deliver(&mut self, up_to: u32) -> io::Result<()> {
        while self.sent < up_to && self.is_on_a_queue() {
            let Some(message) = self.state.lock().waiting.pop_front() else { break };
            for (index, piece) in message.chunks(PIECE).enumerate() {
                let transfer = Transfer {
                    handle: self.attached.as_ref().unwrap().handle.clone(),
                    delivery_id: (index == 0).then_some(self.sent),
                    delivery_tag: (index == 0).then(|| self.sent.to_be_bytes().to_vec().into()),
                    message_format: (index == 0).then_some(0),
                    settled: Some(false),
                    more: (index + 1) * PIECE < message.len(),
                    rcv_settle_mode: None,
                    state: None,
                    resume: false,
                    aborted: false,
                    batchable: false,
                };
                self.write(0, transfer, piece).await?;
            }
            self.sent += 1;
        }
        Ok(())
    }

    async fn take(&mut self, transfer: Transfer, payload: &[u8]) -> io::Result<()> {
        self.incoming.extend(payload);
        self.first = self.first.or(transfer.delivery_id);
        if transfer.more {
            return Ok(());
        }
        let (bytes, first) = (std::mem::take(&mut self.incoming), self.first.take().unwrap());
        let message: AmqpMessage = <_>::decode_message_from_reader(SliceReader::new(&bytes)).unwrap();
        let state = match refusal(&message) {
            Some(text) => {
                self.state.lock().refusals.push(text);
                DeliveryState::Rejected(Rejected {
                    error: Some(Error::new(AmqpError::NotFound, text.to_owned(), None)),
                })
            }
            None => {
                self.state.lock().put.extend(self.is_on_a_queue().then_some(message));
                DeliveryState::Accepted(Accepted {})
            }
        };
        let role = Role::Receiver;
        self.say(Disposition { role, first, last: None, settled: true, state: Some(state), batchable: false }).await
    }

    async fn echo_header(&mut self) -> io::Result<()> {
        let header = self.stream.read_u64().await?;
        self.stream.write_u64(header).await
    }

    /// A frame's body.
    async fn read(&mut self) -> io::Result<Vec<u8>> {
        let mut frame = vec![0; self.stream.read_u32().await? as usize - 4];
        self.stream.read_exact(&mut frame).await?;
        Ok(frame.split_off(4))
    }

    async fn say(&mut self, performative: impl Serialize) -> io::Result<()> {
        self.write(0, performative, &[]).await
    }

    async fn write(&mut self, kind: u8, performative: impl Serialize, payload: &[u8]) -> io::Result<()> {
        let start = serde_amqp::to_vec(&performative).unwrap();
        let size = (8 + start.len() + payload.len()) as u32;
        self.stream.write_all(&[&size.to_be_bytes()[..], &[2, kind, 0, 0], &start, payload].concat()).await
    }
}

fn refusal(message: &AmqpMessage) -> Option<&'static str> {
    let properties = message.properties.clone().unwrap_or_default();
    let mut ids = [properties.message_id, properties.correlation_id].into_iter().flatten();
    if properties.to.is_none() {
        Some("AMQXR0032E: the client has not specified an address to obtain the destination name")
    } else if ids.any(|id| matches!(id, MessageId::Uuid(_) | MessageId::Ulong(_))) {
        Some("an id of this type is not supported")
    } else if message.message_annotations.is_some() {
        Some("message annotations are not supported")
    } else {
        None
    }
}
