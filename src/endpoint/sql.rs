//! The `sql` end point. A message's statements and its marker commit together, so a repeat finds the marker and does
//! nothing. That makes it safe to try again after any doubt.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep, timeout, timeout_at},
};

use super::{Delivery, PreparedMessage, Request, TryResult, hex};
use crate::{
    config::{Secrets, Sql, SqlStep, SqlUrl},
    expr::{Expression, Message, Scalar},
    model::{Instance, Outcome},
    sql::{Connection, Fault, IDLE_LIMIT, Item, Markers, PRUNED_AT_ONCE, Plan, Row, Server},
};

/// For a server, unless `max_in_flight` says otherwise. SQLite has one writer.
const CONNECTIONS: usize = 16;
/// How often one try starts again after a deadlock.
const CONTENDED_TRIES: u32 = 3;
const PRUNE_INTERVAL: Duration = Duration::from_mins(1);
/// What the values for one statement's `for_each` may take, since each item may repeat the whole payload.
const VALUES_LIMIT: usize = 64 << 20;

pub struct Client {
    server: Server,
    plan: Plan,
    markers: Markers,
    /// One for each of the plan's statements.
    steps: Vec<Step>,
    /// How many of them are for a message with a value. Any other is for tombstones.
    ordinary: usize,
    /// sqlx's own pool would hide why it cannot connect, and keep trying until its timeout.
    idle: Mutex<Vec<(Connection, Instant)>>,
    turns: Semaphore,
    /// When each instance's markers are next pruned. `None` while they are.
    pruning: Mutex<HashMap<Instance, Option<Instant>>>,
    secrets: Secrets,
}

struct Step {
    /// Only those that its statement uses, since a tombstone has no fields. Each with its number.
    parameters: Vec<(usize, Expression)>,
    for_each: Option<Expression>,
}

impl Step {
    fn compile(SqlStep { statement, parameters, for_each }: &SqlStep) -> Result<Self, String> {
        let compile = |number: &usize| Ok((*number, Expression::compile_for_item(&parameters[number - 1])?));
        Ok(Self {
            parameters: statement.uses().iter().map(compile).collect::<Result<_, String>>()?,
            for_each: for_each.as_deref().map(Expression::compile).transpose()?,
        })
    }

    fn add_rows(&self, statement: usize, message: &Message, rows: &mut Vec<Row>) -> Result<(), String> {
        let mut size = 0;
        let mut add = |evaluate: &dyn Fn(&Expression) -> Result<Scalar, String>| {
            if size > VALUES_LIMIT {
                return Err("the values come to over 64 MiB".into());
            }
            let value = |(number, parameter): &(usize, Expression)| {
                evaluate(parameter).map_err(|why| format!("the parameter ${number} has no value: {why}"))
            };
            let row = Row { statement, values: self.parameters.iter().map(value).collect::<Result<_, _>>()? };
            size += row.size();
            rows.push(row);
            Ok::<_, String>(())
        };
        match &self.for_each {
            Some(list) => list.for_each(message, add),
            None => add(&|parameter| parameter.value(message)),
        }
    }
}

impl Client {
    pub fn new(settings: &Sql, timeout: Duration, most: Option<usize>, secrets: &Secrets) -> anyhow::Result<Self> {
        let connections = if let SqlUrl::Sqlite(_) = settings.database { 1 } else { most.unwrap_or(CONNECTIONS) };
        let steps = || settings.steps.iter().chain(&settings.tombstone_step);
        let markers = Markers { table: settings.marker_table.clone(), keep: settings.keep_markers };
        Ok(Self {
            server: Server::new(&settings.database, timeout)?,
            plan: Plan::new(steps().map(|step| step.statement.clone()).collect(), Some(markers.clone()), timeout),
            markers,
            steps: steps().map(Step::compile).collect::<Result<_, _>>().map_err(anyhow::Error::msg)?,
            ordinary: settings.steps.len(),
            idle: Mutex::default(),
            turns: Semaphore::new(connections),
            pruning: Mutex::default(),
            secrets: secrets.clone(),
        })
    }

    pub fn prepare(&self, message: &Message) -> Result<Vec<Row>, String> {
        let has_own = message.body().is_none() && self.steps.len() > self.ordinary;
        let (chosen, mut rows) = (if has_own { self.ordinary..self.steps.len() } else { 0..self.ordinary }, Vec::new());
        for index in chosen.clone() {
            let added = self.steps[index].add_rows(index, message, &mut rows);
            added.map_err(|why| if chosen.len() > 1 { format!("statement {}: {why}", index + 1) } else { why })?;
        }
        Ok(rows)
    }

    pub fn describe(&self, prepared_message: &PreparedMessage, rows: &[Row]) -> String {
        let statements = Vec::from_iter(rows.iter().map(|row| self.describe_row(row))).join("\n\n");
        format!("{statements}\nmarker in {}: {}", self.markers.table, prepared_message.idempotency_key())
    }

    fn describe_row(&self, row: &Row) -> String {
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
        text
    }

    /// Applies all of them or none.
    pub async fn deliver(self: &Arc<Self>, batch: &[Delivery], deadline: Instant) -> TryResult {
        let mut items = Vec::with_capacity(batch.len());
        for prepared_message in batch.iter().map(|delivery| &*delivery.prepared.0) {
            let Request::Sql(rows) = &prepared_message.request else { return TryResult::misrouted() };
            items.push(Item {
                id: prepared_message.idempotency_key(),
                instance: prepared_message.id.instance.to_string(),
                rows,
            });
        }
        let mut sent = false;
        match timeout_at(deadline, self.apply(&items, &mut sent)).await {
            Ok(Ok(())) => {
                batch.iter().take(1).for_each(|first| self.prune_if_due(&first.prepared.0.id.instance));
                TryResult::DELIVERED
            }
            Ok(Err(Fault::Refused { text, detail, blame })) => {
                TryResult { outcome: Outcome::Failed(blame), reply: detail, ..TryResult::failed(text) }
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
            let applied = connection.apply(&self.plan, items).await;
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
        Ok(match kept {
            Some((connection, _)) => (connection, true),
            None => (self.server.connect(&self.plan).await?, false),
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
                let (table, cause) = (&client.markers.table, client.secrets.redact(cause));
                tracing::warn!(%instance, "cannot prune {table}, which will keep growing: {cause}");
            }
            let next = Instant::now() + PRUNE_INTERVAL.min(client.markers.keep);
            client.pruning.lock().insert(instance, Some(next));
        });
    }

    /// A little at a time, taking turns with the deliveries.
    async fn prune(&self, instance: &str) -> Result<(), String> {
        loop {
            let _turn = self.turns.acquire().await;
            let some = async {
                let (mut connection, _) = self.connection().await.map_err(|_| "there is no connection")?;
                let deleted = connection.prune(&self.plan, &self.markers, instance).await;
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
