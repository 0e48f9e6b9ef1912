//! Finds tracked messages by their search value or their id.

use std::collections::HashMap;

use bytes::Bytes;

use super::search_hash;
use crate::{
    model::{EventKind, MessageId, ParkedId, QueueName, Status, TrackedEvent, TrackedMessage},
    store::{Result, Store, connection::Connection, row::Row, search::of_systems, sql::Sql},
};

/// The ids in one stretch of the index `tracked_searches`, whose definition has the same number.
const STRETCH: i64 = 16_384;
const STRETCHES_PER_QUERY: i64 = 16;

fn with_id(sql: Sql, id: &MessageId, systems: Option<&[String]>) -> Sql {
    let sql = sql.push("FROM tracked WHERE queue = ? AND part = ? AND record_offset = ? AND generation = ?");
    of_systems(sql.at(&id.instance).bind(id.offset).bind(&*id.generation), systems)
}

/// Newest first.
async fn by_value(
    db: &mut Connection,
    (queues, systems): (&[QueueName], Option<&[String]>),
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
        // Adding zero keeps the planner from walking the whole table in the order of its ids.
        let sql = of_systems(sql.push("AND queue IN").list(queues), systems)
            .push("AND id + 0 < ? ORDER BY id + 0 DESC LIMIT ?");
        found.extend(db.column::<i64>(sql.bind(before).bind(limit - found.len())).await?);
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

impl Store {
    /// The messages of `queues` whose search value or id is `text`, newest first, each with the cursor that follows it.
    pub async fn tracked(
        &self,
        (queues, systems): (&[QueueName], Option<&[String]>),
        text: &str,
        before: Option<i64>,
        limit: usize,
    ) -> Result<Vec<(i64, TrackedMessage)>> {
        if queues.is_empty() {
            return Ok(Vec::new());
        }
        let (mut db, before) = (self.db.read().await?, before.unwrap_or(i64::MAX));
        let mut ids = by_value(&mut db, (queues, systems), text, before, limit).await?;
        if let Some(id) = MessageId::parse(text).filter(|id| queues.contains(&id.instance.queue)) {
            ids.extend(
                db.column::<i64>(with_id(Sql::new("SELECT id"), &id, systems)).await?.iter().filter(|id| **id < before),
            );
        }
        let select = Sql::new(
            "SELECT t.id, t.queue, t.generation, t.part, t.record_offset, t.search, t.received_at, t.closed_at,
             t.parked_id, t.endpoint, CAST(length(t.payload) AS BIGINT) AS payload_size, p.status,
             t.revision, CAST(length(t.edited_payload) AS BIGINT) AS edited_size
             FROM tracked t LEFT JOIN parked p ON p.id = t.parked_id WHERE t.id IN (?) ORDER BY t.id + 0 DESC LIMIT ?",
        );
        let rows = db.rows(select.bind(ids).bind(limit)).await?;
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
        rows.iter().map(|row| Ok((row.get("id")?, message(row, &mut events)?))).collect()
    }

    /// `None` if the message is not tracked; `Some(None)` if it is, but without a payload.
    pub async fn tracked_payload(
        &self,
        id: &MessageId,
        edited: bool,
        systems: Option<&[String]>,
    ) -> Result<Option<Option<Bytes>>> {
        let select = Sql::new(if edited { "SELECT edited_payload" } else { "SELECT payload" });
        Ok(self.db.read().await?.column(with_id(select, id, systems)).await?.pop())
    }
}
