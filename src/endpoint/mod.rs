//! Delivers a message to its target and classifies the try. When to try is the engine's business.
//!
//! Whatever depends on a message's content is worked out once, by [`Endpoint::prepare`]. A try only sends.

mod amqp;
mod file;
mod http;
mod kafka;
mod kafka_once;
mod maximo;
mod prepared;
mod probe;
mod result;
mod sql;
mod text;

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use tokio::time::Instant;

pub use self::{
    http::Variant,
    prepared::{Delivery, Prepared},
    probe::{Probed, probe},
    result::{BatchResult, TryResult},
};
use self::{
    prepared::{PreparedMessage, Request},
    result::ERROR_LIMIT,
    text::{digest, hex, shown},
};
use crate::{
    config::{self, Secrets, Target},
    engine::MaxInFlight,
    expr::{Expression, Message},
    http::Clients,
    model::{IsolatedValue, MessageId, Outcome, WHOLE_REPLY_LIMIT, storable_text},
    sql::Row,
    store::Store,
};

/// A try that breaks off after this long, or after half its timeout, has timed out: a gateway may give up first.
const SLOW: Duration = Duration::from_secs(10);

/// A longer value of `isolate_by` is cut, which can only make two values share their state.
const ISOLATED_LIMIT: usize = 200;

pub struct Endpoint {
    client: Client,
    timeout: Duration,
    isolate_by: Option<Expression>,
    secrets: Secrets,
}

enum Client {
    Http(http::Client),
    Maximo(maximo::Client),
    Sql(Arc<sql::Client>),
    File(file::Client),
    Kafka(kafka::Client),
    Amqp(Box<amqp::Client>),
}

impl Endpoint {
    /// Connects to nothing.
    pub fn new(settings: &config::Endpoint, secrets: &Secrets, clients: &Clients) -> anyhow::Result<Self> {
        let config::Endpoint { timeout, batch, .. } = *settings;
        let max_in_flight = settings.limits.max_in_flight.values().filter_map(MaxInFlight::fixed).max();
        let isolate_by =
            settings.isolate_by.as_deref().map(Expression::compile).transpose().map_err(anyhow::Error::msg)?;
        let client = match &settings.target {
            Target::Http(target) => Client::Http(http::Client::new(target, timeout, batch.is_some(), clients)?),
            Target::Maximo(target) => Client::Maximo(maximo::Client::new(target, timeout, batch.is_some(), clients)?),
            Target::Sql(target) => Client::Sql(sql::Client::new(target, timeout, max_in_flight, secrets)?.into()),
            Target::File(target) => Client::File(file::Client::new(target, timeout)?),
            Target::Amqp(target) => Client::Amqp(amqp::Client::new(target).into()),
            Target::Kafka(target) => Client::Kafka(kafka::Client::new(target, timeout, secrets)),
        };
        Ok(Self { client, timeout, isolate_by, secrets: secrets.clone() })
    }

    /// Its `type` in the configuration.
    pub fn kind(&self) -> &'static str {
        match self.client {
            Client::Http(_) => "http",
            Client::Maximo(_) => "maximo",
            Client::Sql(_) => "sql",
            Client::File(_) => "file",
            Client::Kafka(_) => "kafka",
            Client::Amqp(_) => "amqp",
        }
    }

    /// Before its first try. `name` tells it from every other end point that writes to the same Kafka.
    pub fn keep_marks_in(&self, store: &Store, name: String) {
        if let Client::Kafka(kafka::Client { writers: Some(writers), .. }) = &self.client {
            writers.keep_marks_in(store, name);
        }
    }

    /// The requests of one route.
    pub fn vary(&self, request: &config::RouteRequest) -> anyhow::Result<Variant> {
        let Client::Http(client) = &self.client else {
            anyhow::bail!("only an http end point's request can be varied")
        };
        client.vary(request)
    }

    /// Messages in which `isolate_by` finds nothing share the empty value, since the value only decides who waits.
    fn isolated(&self, message: &Message) -> Option<IsolatedValue> {
        let text = self.isolate_by.as_ref()?.text(message).ok().flatten().unwrap_or_default();
        Some(storable_text(self.secrets.redact(text).as_bytes(), ISOLATED_LIMIT).into())
    }

    /// Does no I/O. An error makes the message invalid.
    pub fn prepare(&self, message: &Message, variant: Option<&Variant>) -> Result<Prepared, String> {
        let mut flat_file = None;
        let request = match &self.client {
            Client::Http(client) => client.prepare(message, variant).map(Request::Http),
            Client::Maximo(client) => client.prepare(message).map(Request::Http),
            Client::Sql(client) => client.prepare(message).map(Request::Sql),
            Client::File(client) => client.prepare(message).map(|(name, content)| {
                flat_file = content;
                Request::File { name }
            }),
            Client::Kafka(_) => kafka::prepare(message).map(Request::Kafka),
            Client::Amqp(client) => client.prepare(message).map(Request::Amqp),
        };
        let request = request.map_err(|reason| self.error(reason, ERROR_LIMIT))?;
        let (body, request_size) = match &request {
            Request::Http(request) => (message.body(), request.size()),
            Request::Sql(rows) => (None, rows.iter().map(Row::size).sum()),
            Request::File { name } => (flat_file.as_ref().or(message.body()), name.len()),
            Request::Amqp(outgoing) => (message.body(), amqp::size(outgoing)),
            Request::Kafka(record) => (message.body(), size_of_val(record.headers.as_slice())),
        };
        let is_the_records = body.map(|body| body.as_ptr()) == message.record.value.as_ref().map(|own| own.as_ptr());
        let size = size_of::<PreparedMessage>() + request_size + body.filter(|_| !is_the_records).map_or(0, Bytes::len);
        let (Message { id, revision, .. }, isolated) = (message, self.isolated(message));
        let (revision, size) = (*revision, size + isolated.as_deref().map_or(0, str::len));
        Ok(Prepared(Arc::new(PreparedMessage {
            id: MessageId::clone(id),
            revision,
            body: body.cloned(),
            size,
            isolated,
            request,
        })))
    }

    /// What a first try would send, with secrets hidden.
    pub fn describe(&self, prepared: &Prepared) -> String {
        let (prepared_message, first) =
            (&*prepared.0, Delivery { prepared: prepared.clone(), number: 1, failures: 0, trace: None });
        let text = match (&self.client, &prepared_message.request) {
            (Client::Http(client), _) => client.describe(&first),
            (Client::Maximo(client), _) => client.describe(&first),
            (Client::Sql(client), Request::Sql(rows)) => Ok(client.describe(prepared_message, rows)),
            (Client::File(client), Request::File { name }) => Ok(client.describe(name, prepared_message)),
            (Client::Kafka(client), Request::Kafka(record)) => Ok(client.describe(record)),
            (Client::Amqp(client), Request::Amqp(outgoing)) => Ok(client.describe(outgoing)),
            _ => Err(TryResult::misrouted()),
        };
        self.secrets.redact(text.unwrap_or_else(|try_result| try_result.error.unwrap_or_default()))
    }

    /// Ends within the end point's timeout. A result has yet to be [cut](TryResult::cut).
    pub async fn deliver(&self, delivery: &Delivery) -> TryResult {
        let (prepared_message, deadline) = (&*delivery.prepared.0, Instant::now() + self.timeout);
        // The others are boxed so that their size is not copied about with every http try.
        let try_result = match (&self.client, &prepared_message.request) {
            (Client::Http(client), _) => client.deliver(delivery, deadline).await,
            (Client::Maximo(client), _) => Box::pin(client.deliver(delivery, deadline)).await,
            (Client::Sql(client), _) => Box::pin(client.deliver(std::slice::from_ref(delivery), deadline)).await,
            (Client::File(client), Request::File { name }) => {
                Box::pin(client.deliver(name, prepared_message, deadline)).await
            }
            (Client::Kafka(client), _) => Box::pin(client.deliver(std::slice::from_ref(delivery), deadline)).await,
            (Client::Amqp(client), Request::Amqp(outgoing)) => Box::pin(client.deliver(outgoing, deadline)).await,
            _ => TryResult::misrouted(),
        };
        self.clean(deadline, try_result)
    }

    /// For an end point with `batch`, and messages with one [`Prepared::batch_key`]. Ends within the timeout.
    pub async fn deliver_batch(&self, batch: &[Delivery]) -> BatchResult {
        let deadline = Instant::now() + self.timeout;
        let found = match &self.client {
            Client::Http(client) => BatchResult::Whole(client.deliver_batch(batch, deadline).await),
            Client::Maximo(client) => client.deliver_batch(batch, deadline).await,
            Client::Sql(client) => BatchResult::Whole(client.deliver(batch, deadline).await),
            Client::Kafka(client) => BatchResult::Whole(client.deliver(batch, deadline).await),
            Client::File(_) | Client::Amqp(_) => BatchResult::Whole(TryResult::misrouted()),
        };
        match found {
            BatchResult::Whole(try_result) => BatchResult::Whole(self.clean(deadline, try_result)),
            BatchResult::Each(each) => {
                BatchResult::Each(each.into_iter().map(|one| self.clean(deadline, one)).collect())
            }
        }
    }

    fn clean(&self, deadline: Instant, TryResult { mut outcome, error, reply, status }: TryResult) -> TryResult {
        let took = self.timeout.saturating_sub(deadline - Instant::now());
        if matches!(outcome, Outcome::Unavailable { broke: true, retry_after: None })
            && took >= SLOW.min(self.timeout / 2)
        {
            outcome = Outcome::TimedOut;
        }
        // Secrets go before the cut, which could otherwise leave the start of one.
        let reply = reply.map(|reply| storable_text(self.secrets.redact(reply).as_bytes(), WHOLE_REPLY_LIMIT));
        TryResult { outcome, error: error.map(|error| self.error(error, WHOLE_REPLY_LIMIT)), reply, status }
    }

    fn error(&self, text: String, limit: usize) -> String {
        let one_line = self.secrets.redact(text).split_whitespace().take(limit).collect::<Vec<_>>().join(" ");
        storable_text(self.secrets.redact(one_line).as_bytes(), limit)
    }
}
