//! The `sql` end point. A message's statement and its marker commit together, so a repeat finds the marker and does
//! nothing. That makes it safe to try again after any doubt.

mod literal;
mod plan;
mod postgres;
mod session;
mod sqlite;

use std::{
    collections::HashMap,
    sync::{Arc, Once},
    time::Duration,
};

use parking_lot::Mutex;
use secrecy::ExposeSecret;
use sqlx::{ConnectOptions as _, SqliteConnection, postgres::PgConnectOptions, sqlite::SqliteConnectOptions};
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep, timeout, timeout_at},
};

pub use self::plan::Row;
use self::plan::{Fault, Item, PRUNED_AT_ONCE, Plan};
use super::{Delivery, PreparedMessage, Request, TryResult, hex};
use crate::{
    config::{Database, Secrets, Sql},
    expr::{Expression, Message, Scalar},
    model::{Instance, Outcome},
};

/// For PostgreSQL, unless `max_in_flight` says otherwise. SQLite has one writer.
const CONNECTIONS: usize = 16;
/// A firewall may have dropped an older idle connection without a word.
const IDLE_LIMIT: Duration = Duration::from_mins(1);
/// How often one try starts again after a deadlock.
const CONTENDED_TRIES: u32 = 3;
const PRUNE_INTERVAL: Duration = Duration::from_mins(1);

pub struct Client {
    server: Server,
    plan: Plan,
    parameters: Vec<Expression>,
    /// sqlx's own pool would hide why it cannot connect, and keep trying until its timeout.
    idle: Mutex<Vec<(Connection, Instant)>>,
    turns: Semaphore,
    /// When each instance's markers are next pruned. `None` while they are.
    pruning: Mutex<HashMap<Instance, Option<Instant>>>,
    secrets: Secrets,
}

enum Server {
    Postgres(Box<PgConnectOptions>),
    Sqlite(Box<SqliteConnectOptions>),
}

enum Connection {
    Postgres(postgres::Connection),
    Sqlite(SqliteConnection),
}

impl Client {
    pub fn new(settings: &Sql, timeout: Duration, most: Option<usize>, secrets: &Secrets) -> anyhow::Result<Self> {
        let (server, connections) = match &settings.database {
            Database::Postgres(url) => {
                let options = url[0].expose_secret().parse::<PgConnectOptions>()?.application_name("siding");
                (
                    Server::Postgres(options.extra_float_digits(None).disable_statement_logging().into()),
                    most.unwrap_or(CONNECTIONS),
                )
            }
            Database::Sqlite(path) => {
                let options = SqliteConnectOptions::new().filename(path).busy_timeout(timeout / 2);
                (Server::Sqlite(options.pragma("synchronous", "EXTRA").disable_statement_logging().into()), 1)
            }
        };
        let statements = [&settings.statement].into_iter().chain(&settings.tombstone_statement).cloned().collect();
        let parameters = settings.parameters.iter().map(|source| Expression::compile(source));
        Ok(Self {
            server,
            plan: Plan {
                statements,
                markers: settings.marker_table.clone(),
                keep: settings.keep_markers,
                timeout,
                time_warning: Once::new(),
            },
            parameters: parameters.collect::<Result<_, _>>().map_err(anyhow::Error::msg)?,
            idle: Mutex::default(),
            turns: Semaphore::new(connections),
            pruning: Mutex::default(),
            secrets: secrets.clone(),
        })
    }

    /// Only the parameters that its statement uses are evaluated, since a tombstone has no fields.
    pub fn prepare(&self, message: &Message) -> Result<Row, String> {
        let statement = if message.body().is_none() { self.plan.statements.len() - 1 } else { 0 };
        let value = |number: &usize| {
            let value = self.parameters[number - 1].value(message);
            value.map_err(|why| format!("the parameter ${number} has no value: {why}"))
        };
        Ok(Row {
            statement,
            values: self.plan.statements[statement].uses().iter().map(value).collect::<Result<_, _>>()?,
        })
    }

    pub fn describe(&self, prepared_message: &PreparedMessage, row: &Row) -> String {
        let statement = &self.plan.statements[row.statement];
        let mut text = statement.with(|place| format!("${}", statement.uses()[place])) + "\n";
        for (number, value) in statement.uses().iter().zip(&row.values) {
            let value = match value {
                Scalar::Null => "NULL".into(),
                Scalar::Bool(truth) => truth.to_string(),
                Scalar::Integer(number) => number.to_string(),
                Scalar::Decimal(digits) => digits.clone(),
                Scalar::Text(text) | Scalar::List { json: text, .. } => {
                    format!("'{}'", text.replace('\'', "''"))
                }
                Scalar::Bytes(bytes) | Scalar::Binary { bytes, .. } => format!("x'{}'", hex(bytes)),
            };
            text += &format!("\n${number} = {value}");
        }
        format!("{text}\nmarker in {}: {}", self.plan.markers, prepared_message.idempotency_key())
    }

    /// Applies all of them or none.
    pub async fn deliver(self: &Arc<Self>, batch: &[Delivery], deadline: Instant) -> TryResult {
        let mut items = Vec::with_capacity(batch.len());
        for prepared_message in batch.iter().map(|delivery| &*delivery.prepared.0) {
            let Request::Sql(row) = &prepared_message.request else { return TryResult::misrouted() };
            items.push(Item {
                id: prepared_message.idempotency_key(),
                instance: prepared_message.id.instance.to_string(),
                row,
            });
        }
        let mut sent = false;
        match timeout_at(deadline, self.apply(&items, &mut sent)).await {
            Ok(Ok(())) => {
                batch.iter().take(1).for_each(|first| self.prune_if_due(&first.prepared.0.id.instance));
                TryResult::DELIVERED
            }
            Ok(Err(Fault::Refused { text, detail, blame })) => {
                TryResult { outcome: Outcome::Failed(blame), error: Some(text), reply: detail }
            }
            Ok(Err(Fault::Slow(text) | Fault::Lost(text))) => TryResult::unavailable(true, text),
            Ok(Err(Fault::Contended(text) | Fault::Outage(text))) => TryResult::unavailable(false, text),
            Err(_) if sent => TryResult::timed_out(self.plan.timeout),
            Err(_) => {
                TryResult::unavailable(false, format!("no connection to the database within {:?}", self.plan.timeout))
            }
        }
    }

    /// A connection is kept only when its state is known, so dropping this future closes it.
    async fn apply(&self, items: &[Item<'_>], sent: &mut bool) -> Result<(), Fault> {
        let (_turn, mut contended) = (self.turns.acquire().await, 0);
        loop {
            let (mut connection, reused) = self.connection().await?;
            *sent = true;
            let applied = match &mut connection {
                Connection::Postgres(connection) => postgres::apply(connection, &self.plan, items).await,
                Connection::Sqlite(connection) => sqlite::apply(connection, &self.plan, items).await,
            };
            if matches!(applied, Ok(()) | Err(Fault::Refused { .. } | Fault::Contended(_))) {
                self.idle.lock().push((connection, Instant::now()));
            }
            match applied {
                // The server may have closed it while it was idle, and the others with it.
                Err(Fault::Lost(_)) if reused && contended == 0 => self.idle.lock().clear(),
                Err(Fault::Contended(_)) if contended < CONTENDED_TRIES => {
                    sleep(Duration::from_millis(fastrand::u64(..20))).await;
                }
                other => return other,
            }
            contended += 1;
        }
    }

    /// Also says whether it has been used before.
    async fn connection(&self) -> Result<(Connection, bool), Fault> {
        let kept = {
            let mut idle = self.idle.lock();
            idle.retain(|(_, since)| since.elapsed() < IDLE_LIMIT);
            idle.pop()
        };
        Ok(match (kept, &self.server) {
            (Some((connection, _)), _) => (connection, true),
            (None, Server::Postgres(options)) => {
                (Connection::Postgres(postgres::connect(options, &self.plan).await?), false)
            }
            (None, Server::Sqlite(options)) => (Connection::Sqlite(sqlite::connect(options, &self.plan).await?), false),
        })
    }

    fn prune_if_due(self: &Arc<Self>, instance: &Instance) {
        let mut pruning = self.pruning.lock();
        if pruning.get(instance).is_some_and(|next| next.is_none_or(|next| Instant::now() < next)) {
            return;
        }
        pruning.insert(instance.clone(), None);
        let (client, instance) = (self.clone(), instance.clone());
        tokio::spawn(async move {
            if let Err(cause) = client.prune(&instance.to_string()).await {
                let (table, cause) = (&client.plan.markers, client.secrets.redact(cause));
                tracing::warn!(%instance, "cannot prune {table}, which will keep growing: {cause}");
            }
            let next = Instant::now() + PRUNE_INTERVAL.min(client.plan.keep);
            client.pruning.lock().insert(instance, Some(next));
        });
    }

    /// A little at a time, taking turns with the deliveries.
    async fn prune(&self, instance: &str) -> Result<(), String> {
        loop {
            let _turn = self.turns.acquire().await;
            let some = async {
                let (mut connection, _) = self.connection().await.map_err(|_| "there is no connection")?;
                let deleted = match &mut connection {
                    Connection::Postgres(connection) => {
                        postgres::prune(&mut connection.link, &self.plan, instance).await
                    }
                    Connection::Sqlite(connection) => sqlite::prune(connection, &self.plan, instance).await,
                };
                let deleted = deleted.map_err(|error| error.to_string())?;
                self.idle.lock().push((connection, Instant::now()));
                Ok::<_, String>(deleted)
            };
            if timeout(self.plan.timeout, some).await.map_err(|_| "it took too long")?? < PRUNED_AT_ONCE {
                return Ok(());
            }
        }
    }
}
