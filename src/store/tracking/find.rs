//! Finds tracked messages by a search value, its start, or their id.

use std::collections::{BTreeSet, HashMap};

use bytes::Bytes;

use super::search_hash;
use crate::{
    model::{EventKind, MessageId, ParkedId, QueueName, Status, TrackedEvent, TrackedMessage, hex},
    store::{Result, Store, connection::Connection, row::Row, search::of_systems, sql::Sql},
};

/// The ids in one stretch of the index `tracked_searches`, whose definition has the same number.
const STRETCH: i64 = 16_384;
const STRETCHES_PER_QUERY: i64 = 16;

fn with_id(sql: Sql, id: &MessageId, systems: Option<&[String]>) -> Sql {
    let sql = sql.push("FROM tracked WHERE queue = ? AND part = ? AND record_offset = ? AND generation = ?");
    of_systems(sql.at(&id.instance).bind(id.offset).bind(&*id.generation), systems)
}

/// The tracked messages that a caller may find.
#[derive(Clone, Debug)]
pub struct TrackedScope {
    pub queues: Vec<QueueName>,
    pub systems: Option<Vec<String>>,
    /// In these, a message whose search value holds a masked value is not found by that value.
    pub masked: Vec<QueueName>,
    /// In these, none is.
    pub wholly_masked: Vec<QueueName>,
}

impl TrackedScope {
    pub(super) fn narrow(&self, sql: Sql) -> Sql {
        of_systems(sql.push("AND queue IN").list(&self.queues), self.systems.as_deref())
    }

    /// For a search by value.
    pub(super) fn narrow_search(&self, sql: Sql) -> Sql {
        let hidden = self.wholly_masked.iter().fold(sql, |sql, queue| sql.push("AND queue <> ?").bind(queue));
        let hide = |sql: Sql, queue| sql.push("AND (queue <> ? OR is_masked IS NULL)").bind(queue);
        self.narrow(self.masked.iter().fold(hidden, hide))
    }
}

/// Those in which a record's value starts so, newest first. The databases know no letter case beyond A to Z.
async fn by_prefix(
    db: &mut Connection,
    scope: &TrackedScope,
    prefix: &str,
    before: i64,
    limit: usize,
) -> Result<Vec<i64>> {
    let starts = |sql: Sql| {
        let spellings = [prefix.to_owned(), prefix.to_lowercase(), prefix.to_uppercase()];
        let sql = sql.push("lower(substr(search, 1, CAST(? AS INTEGER))) IN (lower(?), lower(?), lower(?))");
        spellings.into_iter().fold(sql.bind(prefix.chars().count()), Sql::bind)
    };
    let sql = starts(Sql::new("SELECT id FROM tracked WHERE id < ? AND (").bind(before));
    let sql = starts(sql.push("OR id IN (SELECT tracked_id FROM tracked_values WHERE")).push("))");
    db.column(scope.narrow_search(sql).push("ORDER BY id DESC LIMIT ?").bind(limit)).await
}

/// Ends a search by an index. Adding zero keeps the planner from walking the whole table in the order of its ids.
fn newest_found(scope: &TrackedScope, sql: Sql, before: i64, limit: usize) -> Sql {
    scope.narrow_search(sql).push("AND id + 0 < ? ORDER BY id + 0 DESC LIMIT ?").bind(before).bind(limit)
}

/// Those in which a record after the first has that value, newest first.
async fn by_other_value(
    db: &mut Connection,
    scope: &TrackedScope,
    text: &str,
    before: i64,
    limit: usize,
) -> Result<Vec<i64>> {
    let sql =
        Sql::new("SELECT id FROM tracked WHERE id IN (SELECT tracked_id FROM tracked_values WHERE search_hash = ?)");
    db.column(newest_found(scope, sql.bind(search_hash(text)), before, limit)).await
}

/// Those whose first record has that value, newest first.
async fn by_value(
    db: &mut Connection,
    scope: &TrackedScope,
    text: &str,
    before: i64,
    limit: usize,
) -> Result<Vec<i64>> {
    let ends = Sql::new("SELECT (SELECT MIN(id) FROM tracked) AS first, (SELECT MAX(id) FROM tracked) AS last");
    let Some(ends) = db.row(ends).await? else { return Ok(Vec::new()) };
    let Some((first, last)) = ends.get::<Option<i64>>("first")?.zip(ends.get::<Option<i64>>("last")?) else {
        return Ok(Vec::new());
    };
    let (mut found, mut newest) = (Vec::new(), last.min(before) / STRETCH);
    while newest >= first / STRETCH && found.len() < limit {
        let sql = Sql::new("SELECT id FROM tracked WHERE search_hash = ? AND id / 16384 IN").bind(search_hash(text));
        let sql = sql.list((0..STRETCHES_PER_QUERY).map(|back| newest - back));
        found.extend(db.column::<i64>(newest_found(scope, sql, before, limit - found.len())).await?);
        newest -= STRETCHES_PER_QUERY;
    }
    Ok(found)
}

fn message(row: &Row, events: &mut HashMap<ParkedId, Vec<TrackedEvent>>) -> Result<TrackedMessage> {
    let (instance, offset, parked_id) = (row.instance()?, row.get("record_offset")?, row.get("parked_id")?);
    let (endpoint, parked_status) = (row.get::<Option<String>>("endpoint")?, row.get::<Option<Status>>("status")?);
    let mut story =
        vec![TrackedEvent { event: EventKind::Received, at: row.get("received_at")?, detail: None, revision: None }];
    match parked_id {
        Some(id) => story.extend(events.remove(&id).unwrap_or_default()),
        None => {
            let event = if endpoint.is_some() { EventKind::Delivered } else { EventKind::Skipped };
            story.push(TrackedEvent { event, at: row.get("closed_at")?, detail: None, revision: None });
        }
    }
    let generation = row.get::<String>("generation")?.into();
    Ok(TrackedMessage {
        id: MessageId { instance: instance.clone(), generation, offset }.to_string(),
        queue: instance.queue,
        partition: instance.partition,
        offset,
        search: row.get("search")?,
        other_values: Vec::new(),
        is_masked: row.get::<Option<bool>>("is_masked")?.is_some(),
        system: row.get("system")?,
        interface: row.get("interface")?,
        sha256: row.get::<Option<Bytes>>("sha256")?.map(|digest| hex(&digest)),
        receipt: row.get("receipt")?,
        endpoint,
        status: story
            .iter()
            .map(|it| it.event)
            .rfind(|event| *event != EventKind::Edited)
            .unwrap_or(EventKind::Received),
        parked_id: parked_id.filter(|_| parked_status.is_some()),
        parked_status,
        payload_size: row.get("payload_size")?,
        revision: row.get("revision")?,
        edited_payload_size: row.get("edited_size")?,
        events: story,
    })
}

/// Those of `ids` that exist, in rising order.
pub(super) async fn read(db: &mut Connection, ids: Vec<i64>) -> Result<Vec<(i64, TrackedMessage)>> {
    let mut others = HashMap::<i64, Vec<String>>::new();
    let select =
        Sql::new("SELECT tracked_id, search FROM tracked_values WHERE tracked_id IN (?) ORDER BY tracked_id, place");
    for row in db.rows(select.bind(ids.clone())).await? {
        others.entry(row.get("tracked_id")?).or_default().push(row.get("search")?);
    }
    let select = Sql::new(
        "SELECT t.id, t.queue, t.generation, t.part, t.record_offset, t.search, t.received_at, t.closed_at,
         t.parked_id, t.endpoint, CAST(length(t.payload) AS BIGINT) AS payload_size, p.status, t.system, t.interface,
         t.is_masked, t.sha256, t.receipt, t.revision, CAST(length(t.edited_payload) AS BIGINT) AS edited_size
         FROM tracked t LEFT JOIN parked p ON p.id = t.parked_id WHERE t.id IN (?) ORDER BY t.id + 0",
    );
    let rows = db.rows(select.bind(ids)).await?;
    let parked = rows.iter().filter_map(|row| row.get::<Option<ParkedId>>("parked_id").transpose());
    let parked = parked.collect::<Result<Vec<_>>>()?;
    let mut events = HashMap::<_, Vec<_>>::new();
    let select = Sql::new("SELECT * FROM tracked_events WHERE parked_id IN (?) ORDER BY parked_id, id");
    for row in db.rows(select.bind(&parked[..])).await? {
        let event = TrackedEvent {
            event: row.get("event")?,
            at: row.get("at")?,
            detail: row.get("detail")?,
            revision: row.get("revision")?,
        };
        events.entry(row.get("parked_id")?).or_default().push(event);
    }
    let read = |row: &Row| {
        let id = row.get("id")?;
        Ok((id, TrackedMessage { other_values: others.remove(&id).unwrap_or_default(), ..message(row, &mut events)? }))
    };
    rows.iter().map(read).collect()
}

impl Store {
    /// The messages with `text` as a search value or as their id, newest first, each with the cursor that follows it. A
    /// `*` at the end stands for any text.
    pub async fn tracked(
        &self,
        scope: &TrackedScope,
        text: &str,
        before: Option<i64>,
        limit: usize,
    ) -> Result<Vec<(i64, TrackedMessage)>> {
        let (mut db, before) = (self.db.read().await?, before.unwrap_or(i64::MAX));
        let mut ids = BTreeSet::new();
        if let Some(prefix) = text.strip_suffix('*') {
            ids.extend(by_prefix(&mut db, scope, prefix, before, limit).await?);
        } else {
            ids.extend(by_value(&mut db, scope, text, before, limit).await?);
            ids.extend(by_other_value(&mut db, scope, text, before, limit).await?);
        }
        if let Some(id) = MessageId::parse(text).filter(|id| scope.queues.contains(&id.instance.queue)) {
            let select = with_id(Sql::new("SELECT id"), &id, scope.systems.as_deref());
            ids.extend(db.column::<i64>(select).await?.iter().filter(|id| **id < before));
        }
        Ok(read(&mut db, ids.into_iter().rev().take(limit).collect()).await?.into_iter().rev().collect())
    }

    /// With its system and its interface. `None` if the message is not tracked.
    pub async fn tracked_payload(
        &self,
        id: &MessageId,
        edited: bool,
        systems: Option<&[String]>,
    ) -> Result<Option<(Option<Bytes>, [Option<String>; 2])>> {
        let select =
            Sql::new(if edited { "SELECT edited_payload" } else { "SELECT payload" }).push(", system, interface");
        let row = self.db.read().await?.row(with_id(select, id, systems)).await?;
        row.map(|row| Ok((row.get(0)?, [row.get("system")?, row.get("interface")?]))).transpose()
    }
}
