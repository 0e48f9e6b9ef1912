//! The `sql` source. `done_statement` runs for a row only once Kafka has it or it is parked.
//!
//! It keeps no position: each query finds whatever is not done, so a row that commits late is found by the next one.

use std::{collections::HashSet, sync::Arc};

use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use super::{
    forward::Output,
    session::{Halted, SourceSession},
    sql_rows::{self, Selected},
};
use crate::{
    config::SqlSource,
    model::{Condition, Mark},
    sql::{Connection, Fault, IDLE_LIMIT, Item, PAGE_BYTES, Page, Plan, Server},
    table::GROUP_ROWS,
};

/// How many rows are asked for while their size is unknown.
const FIRST_LIMIT: usize = 100;

/// What outlasts a fault, so that trying again does not send the same rows for ever.
#[derive(Default)]
pub struct Progress {
    /// In Kafka, and not yet done.
    sent: HashSet<Mark>,
    /// Done, and not yet seen to be gone.
    done: HashSet<Mark>,
}

struct Database<'a> {
    source: &'a SqlSource,
    plan: Plan,
    /// With when it was last used.
    idle: Option<(Connection, Instant)>,
}

impl<'a> Database<'a> {
    fn new(source: &'a SqlSource) -> Self {
        Self { source, plan: Plan::new(vec![source.done_statement.clone()], None, source.timeout), idle: None }
    }

    async fn in_time<T>(&self, what: &str, work: impl Future<Output = Result<T, Fault>>) -> Result<T, String> {
        let limit = self.source.timeout;
        let late = |_| format!("{what} took more than the `timeout` of {limit:?}");
        timeout(limit, work).await.map_err(late)?.map_err(Fault::into_text)
    }

    async fn connection(&mut self) -> Result<Connection, String> {
        if let Some((connection, _)) = self.idle.take().filter(|(_, used_at)| used_at.elapsed() < IDLE_LIMIT) {
            return Ok(connection);
        }
        let server = Server::new(&self.source.database, self.source.timeout).map_err(|error| error.to_string())?;
        self.in_time("connecting", server.connect(&self.plan)).await
    }

    async fn read(&mut self, limit: usize) -> Result<Page, String> {
        let mut connection = self.connection().await?;
        let page = self.in_time("the query", connection.read(&self.plan, &self.source.query, limit)).await?;
        self.idle = Some((connection, Instant::now()));
        Ok(page)
    }

    async fn finish(&mut self, item: Item<'_>) -> Result<(), String> {
        let mut connection = self.connection().await?;
        self.in_time("it", connection.apply(&self.plan, &[item])).await?;
        self.idle = Some((connection, Instant::now()));
        Ok(())
    }
}

/// Whether the database takes both statements, and the query has the columns that are named.
pub async fn probe(source: &SqlSource) -> Result<(), String> {
    let mut database = Database::new(source);
    let mut page = database.read(1).await?;
    if page.rows.is_empty() {
        let mut connection = database.connection().await?;
        page.columns = database.in_time("the query", connection.columns(&source.query)).await?;
    }
    sql_rows::select(source, &page).map(drop)
}

pub async fn read(
    session: &SourceSession<'_>,
    source: &Arc<SqlSource>,
    progress: &Mutex<Progress>,
) -> Result<(), Halted> {
    let (mut output, mut database) = (session.output().await?, Database::new(source));
    loop {
        if let Some(due) = session.due_run(&source.schedule) {
            run(session, source, (&mut database, &mut output), progress).await?;
            session.finish_run(due);
        }
        database.idle.take_if(|(_, used_at)| used_at.elapsed() >= IDLE_LIMIT);
        if !session.rest(&Condition::Idle).await? {
            return Ok(());
        }
    }
}

/// Until the query finds nothing.
async fn run(
    session: &SourceSession<'_>,
    source: &Arc<SqlSource>,
    (database, output): (&mut Database<'_>, &mut Output),
    progress: &Mutex<Progress>,
) -> Result<(), Halted> {
    let size = output.batch_size();
    let (mut limit, most) =
        (FIRST_LIMIT, if source.grouping.group_by.is_empty() { size.messages } else { GROUP_ROWS + 1 });
    loop {
        let page = session.unless_told(database.read(limit)).await?.map_err(Halted::Fault)?;
        let (count, bytes, settings) = (page.rows.len(), page.bytes, source.clone());
        let selected = tokio::task::spawn_blocking(move || sql_rows::select(&settings, &page)).await;
        let Selected { mut messages, done } = selected.map_err(|it| it.to_string()).flatten().map_err(Halted::Fault)?;
        if count > 0 && messages.is_empty() {
            if limit == most || bytes >= PAGE_BYTES {
                let remedy = "check `group_by`, or leave that group out of the query";
                return Err(Halted::Fault(format!("a group has over {GROUP_ROWS} rows or 64 MiB; {remedy}")));
            }
            limit = most.min(limit * 4);
            continue;
        }
        limit = (count as u64 * size.bytes / bytes.max(1) as u64).clamp(1, most as u64) as usize;

        let marks = HashSet::from_iter(messages.iter().filter_map(|message| message.mark));
        let gone = {
            let Progress { sent, done } = &mut *progress.lock();
            if !done.is_disjoint(&marks) {
                return Err(Halted::Fault(
                    "the query still finds a row after its done_statement; make that take the row out of the query, \
                     and never use a row's id again"
                        .into(),
                ));
            }
            sent.retain(|mark| marks.contains(mark));
            messages.retain(|message| !message.mark.is_some_and(|mark| sent.contains(&mark)));
            std::mem::take(done)
        };
        output.forget(|mark| count == 0 || gone.contains(mark)).await?;
        if count == 0 {
            return Ok(());
        }
        session.forward(output, messages).await?;
        progress.lock().sent.clone_from(&marks);
        // Not even a stop cuts this short, since the rows would be sent again.
        let finished = database.finish(Item { id: String::new(), instance: String::new(), rows: &done }).await;
        finished.map_err(|cause| Halted::Fault(format!("rows were sent, but their done_statement failed: {cause}")))?;
        *progress.lock() = Progress { sent: HashSet::new(), done: marks };
    }
}
