//! A message as an end point will send it, and one try of it.

use std::sync::Arc;

use bytes::Bytes;

use super::{TryResult, http::Parts};
use crate::{
    model::{IsolatedValue, MessageId, Record, TraceContext},
    sql::Row,
};

/// A message as the end point that prepared it will send it. A clone shares it.
#[derive(Clone)]
pub struct Prepared(pub(super) Arc<PreparedMessage>);

pub(super) struct PreparedMessage {
    pub(super) id: MessageId,
    pub(super) revision: u32,
    /// `None` is a tombstone.
    pub(super) body: Option<Bytes>,
    pub(super) size: usize,
    pub(super) isolated: Option<IsolatedValue>,
    pub(super) request: Request,
}

pub(super) enum Request {
    Http(Parts),
    Sql(Vec<Row>),
    File { name: String },
    Kafka(Record),
    Amqp(crate::amqp::Outgoing),
}

impl Prepared {
    /// The bytes that it holds beyond the record's own.
    pub fn size(&self) -> u64 {
        self.0.size as u64
    }

    /// `None` for a tombstone, and for an end point that sends no body.
    pub fn body(&self) -> Option<&Bytes> {
        self.0.body.as_ref()
    }

    pub fn isolated(&self) -> Option<IsolatedValue> {
        self.0.isolated.clone()
    }

    /// Equal for the messages of one end point that can share a request.
    pub fn batch_key(&self) -> u64 {
        if let Request::Http(request) = &self.0.request { request.batch_key() } else { 0 }
    }
}

impl PreparedMessage {
    pub(super) fn idempotency_key(&self) -> String {
        self.id.idempotency_key(self.revision)
    }

    pub(super) fn bytes(&self) -> Bytes {
        self.body.clone().unwrap_or_default()
    }
}

/// One try of one message.
#[derive(Clone)]
pub struct Delivery {
    pub prepared: Prepared,
    /// Counts from 1. A try that found the end point unavailable is not counted.
    pub number: u32,
    /// How often a target has refused the message, over all its retries and edits.
    pub failures: u32,
    pub trace: Option<TraceContext>,
}

/// For a try of an `http` or `maximo` end point.
pub(super) fn unpack(delivery: &Delivery) -> Result<(&PreparedMessage, &Parts), TryResult> {
    let prepared_message = &*delivery.prepared.0;
    if let Request::Http(parts) = &prepared_message.request {
        Ok((prepared_message, parts))
    } else {
        Err(TryResult::misrouted())
    }
}
