//! Finds and removes all that holds a value. Everything is read, a bounded chunk at a time, and judged by the caller.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;

use super::{
    Audit, Error, Result, Store, connection::Backend, purge::remove_resolved, row::Row, servers::Purpose, sql::Sql,
    tracking::search_hash,
};
use crate::{
    model::{Header, OpenMessage, ParkedId, Status, Timestamp},
    tasks,
};

const ERASED: &str = "[erased]";
const CHUNK_ROWS: usize = 500;
const CHUNK_BYTES: u64 = 8 << 20;
/// For SQLite to write its file anew, and then for its readers to let go of the log.
const REWRITE_LIMIT: Duration = Duration::from_hours(1);
const READERS_LIMIT: Duration = Duration::from_secs(70);

/// What is looked for.
pub struct ErasedValue {
    /// If it is set, a message is the person's by this search value or key alone.
    pub search: Option<String>,
    pub is_in: Box<Test>,
}

type Test = dyn Fn(&[u8]) -> bool + Send + Sync;

#[derive(Debug, Default)]
pub struct Holders {
    pub resolved: BTreeSet<ParkedId>,
    pub open: Vec<OpenMessage>,
    /// Each with its parked message, which may be gone.
    pub tracked: BTreeMap<i64, Option<ParkedId>>,
}

/// A table, a column of numbers that leads an index, and the columns that may quote a message or a person.
const TEXTS: &[(&str, &str, &[&str])] = &[
    ("parked", "id", &["error", "error_name", "error_values"]),
    ("tries", "id", &["error", "reply", "rule"]),
    ("revisions", "parked_id", &["note"]),
    ("tracked", "id", &["receipt"]),
    ("tracked_events", "id", &["detail"]),
    ("alerts", "id", &["message", "explanation"]),
    ("notices", "alert_id", &["share"]),
    ("audit", "id", &["target", "note"]),
    ("actions", "id", &["target", "note"]),
    ("cursors", "part", &["report"]),
    ("endpoint_evidence", "length(name)", &["evidence"]),
];
const IN_JSON: [&str; 5] = ["error_values", "rule", "share", "report", "evidence"];
/// The members of those that hold such text.
const QUOTING_MEMBERS: [&str; 4] = ["value", "reason", "error", "fault"];

fn erase_within(json: &mut serde_json::Value, is_quoting: bool, holds: &dyn Fn(&str) -> bool) {
    match json {
        serde_json::Value::String(text) if is_quoting && holds(text) => *text = ERASED.into(),
        serde_json::Value::Array(items) => items.iter_mut().for_each(|item| erase_within(item, is_quoting, holds)),
        serde_json::Value::Object(members) => {
            members.iter_mut().for_each(|(name, it)| erase_within(it, QUOTING_MEMBERS.contains(&&**name), holds));
        }
        _ => {}
    }
}

/// What takes the place of a column's text, if anything.
fn erased(column: &str, text: &str, value: &ErasedValue, messages: &BTreeSet<ParkedId>) -> Option<String> {
    let holds = |text: &str| text != ERASED && (value.is_in)(text.as_bytes());
    if IN_JSON.contains(&column) {
        let before: serde_json::Value = serde_json::from_str(text).ok()?;
        let mut after = before.clone();
        erase_within(&mut after, false, &holds);
        return (after != before).then(|| after.to_string());
    }
    // An alert quotes its message's error, which may hold more of the person's than the value.
    let mut named =
        text.split("parked message ").skip(1).filter_map(|rest| rest.split([' ', ':']).next()?.parse().ok());
    let is_about_them =
        ["message", "explanation"].contains(&column) && named.any(|id| messages.contains(&ParkedId(id)));
    // Unless it is quoted, a number in what an action was done to is an id or an offset.
    let is_own_number = column == "target" && !text.contains('"') && !holds(&text.replace(char::is_numeric, ""));
    (is_about_them || holds(text) && !(is_own_number && value.search.is_some())).then(|| ERASED.into())
}

impl Store {
    /// The ids that `sizes` lists above `after`, as many as fit in memory.
    async fn chunk(&self, sizes: &'static str, after: i64) -> Result<Vec<i64>> {
        let select = Sql::new(sizes).push("WHERE id > ? ORDER BY id LIMIT ?").bind(after).bind(CHUNK_ROWS);
        let (mut ids, mut bytes) = (Vec::new(), 0);
        for row in self.db.read().await?.rows(select).await? {
            ids.push(row.get(0)?);
            bytes += row.get::<u64>(1)?;
            if bytes >= CHUNK_BYTES {
                break;
            }
        }
        Ok(ids)
    }

    /// The ids, of all that `sizes` lists, for which `content` gives a row that `holds`.
    async fn scan(
        &self,
        [sizes, content]: [&'static str; 2],
        holds: impl Fn(&Row) -> Result<bool> + Clone + Send + 'static,
    ) -> Result<BTreeSet<i64>> {
        let (mut found, mut after) = (BTreeSet::new(), 0);
        loop {
            let ids = self.chunk(sizes, after).await?;
            let Some(last) = ids.last() else { return Ok(found) };
            after = *last;
            let (rows, holds) = (self.db.read().await?.rows(Sql::new(content).bind(ids)).await?, holds.clone());
            let holder = move |row: &Row| holds(row)?.then(|| row.get::<i64>("id")).transpose();
            let holders = move || rows.iter().map(holder).filter_map(Result::transpose).collect::<Result<Vec<_>>>();
            found.extend(tasks::blocking(holders).await?);
        }
    }

    async fn holding_text(&self, value: &Arc<ErasedValue>) -> Result<[BTreeSet<i64>; 2]> {
        let any = |value: &ErasedValue, row: &Row, blobs: &[&str], text: &str| {
            let mut all = blobs.iter().map(|name| row.get::<Option<Bytes>>(*name)).collect::<Result<Vec<_>>>()?;
            all.push(row.get::<Option<String>>(text)?.map(Bytes::from));
            Ok(all.iter().flatten().any(|bytes| (value.is_in)(bytes)))
        };
        let (for_parked, for_tracked, for_values) = (value.clone(), value.clone(), value.clone());
        let parked = [
            "SELECT id, stored_bytes FROM parked",
            "SELECT p.id, p.record_key, p.headers, p.business_key, COALESCE(r.unwrapped, r.value) AS payload
             FROM parked p LEFT JOIN revisions r ON r.parked_id = p.id WHERE p.id IN (?)",
        ];
        let parked = self.scan(parked, move |row| {
            let headers: Vec<Header> = row.get("headers")?;
            let in_header = headers.iter().flat_map(|header| &header.value).any(|bytes| (for_parked.is_in)(bytes));
            Ok(in_header || any(&for_parked, row, &["record_key", "payload"], "business_key")?)
        });
        let tracked = [
            "SELECT id, CAST(COALESCE(length(payload), 0) + COALESCE(length(edited_payload), 0) AS BIGINT) FROM tracked",
            "SELECT id, payload, edited_payload, search FROM tracked WHERE id IN (?)",
        ];
        let mut tracked =
            self.scan(tracked, move |row| any(&for_tracked, row, &["payload", "edited_payload"], "search")).await?;
        let values = [
            "SELECT id, size FROM (SELECT tracked_id AS id, 256 * count(*) AS size FROM tracked_values GROUP BY tracked_id) AS v",
            "SELECT tracked_id AS id, search FROM tracked_values WHERE tracked_id IN (?)",
        ];
        tracked.extend(self.scan(values, move |row| any(&for_values, row, &[], "search")).await?);
        Ok([parked.await?, tracked])
    }

    async fn having_value(&self, value: &str) -> Result<[BTreeSet<i64>; 2]> {
        let (hash, mut db) = (search_hash(value), self.db.read().await?);
        let tracked = Sql::new(
            "SELECT id FROM tracked WHERE search_hash = ? UNION SELECT tracked_id FROM tracked_values WHERE search_hash = ?",
        );
        let tracked = db.column(tracked.bind(hash).bind(hash)).await?;
        drop(db);
        let keys = [
            "SELECT id, CAST(COALESCE(length(record_key), 0) AS BIGINT) FROM parked",
            "SELECT id, record_key, business_key FROM parked WHERE id IN (?)",
        ];
        let parked = self.scan(keys, move |row| {
            let key = row.get::<Option<Bytes>>("record_key")?.map(|key| String::from_utf8_lossy(&key).into_owned());
            Ok([key, row.get("business_key")?].iter().flatten().any(|text| search_hash(text) == hash))
        });
        Ok([parked.await?, BTreeSet::from_iter(tracked)])
    }

    /// A tracking entry and its parked message go together, whichever of them holds the value.
    pub async fn holders(&self, value: &Arc<ErasedValue>) -> Result<Holders> {
        let [mut parked, tracked] = match &value.search {
            Some(search) => self.having_value(search).await?,
            None => self.holding_text(value).await?,
        };
        let (mut db, mut holders) = (self.db.read().await?, Holders::default());
        let entries = Sql::new(
            "SELECT id, parked_id FROM tracked WHERE id IN (?)
             UNION SELECT id, parked_id FROM tracked WHERE parked_id IS NOT NULL AND parked_id IN (?)",
        );
        for row in db.rows(entries.bind(Vec::from_iter(tracked)).bind(Vec::from_iter(parked.iter().copied()))).await? {
            holders.tracked.insert(row.get("id")?, row.get("parked_id")?);
        }
        parked.extend(holders.tracked.values().flatten().map(|id| id.0));
        let rows = Sql::new("SELECT id, queue, status, revision FROM parked WHERE id IN (?) ORDER BY id");
        for row in db.rows(rows.bind(Vec::from_iter(parked))).await? {
            let (id, status): (_, Status) = (row.get("id")?, row.get("status")?);
            match status.is_open() {
                true => holders.open.push(OpenMessage {
                    id,
                    queue: row.get("queue")?,
                    status,
                    revision: row.get("revision")?,
                }),
                false => drop(holders.resolved.insert(id)),
            }
        }
        Ok(holders)
    }

    /// Removes those that are not open, and gives the messages and the number of tracking entries that it removed.
    /// `audit` counts them as they go.
    pub async fn erase_messages(&self, holders: &Holders, audit: &mut Audit) -> Result<(BTreeSet<ParkedId>, u64)> {
        let (mut removed, mut entries) = (BTreeSet::new(), 0);
        let parked = Vec::from_iter(holders.resolved.iter().copied().chain(holders.open.iter().map(|open| open.id)));
        for ids in Vec::from_iter(holders.tracked.keys().copied()).chunks(CHUNK_ROWS) {
            let mut tx = self.db.begin().await?;
            let delete =
                Sql::new("DELETE FROM tracked WHERE id IN (?) AND closed_at + 0 IS NOT NULL RETURNING parked_id");
            let gone: Vec<Option<ParkedId>> = tx.column(delete.bind(ids.to_vec())).await?;
            let with_events = Vec::from_iter(gone.iter().flatten().copied());
            tx.run(Sql::new("DELETE FROM tracked_events WHERE parked_id IN (?)").bind(&with_events[..])).await?;
            // A message with a parked row is counted with that.
            let alone = gone.iter().filter(|id| id.is_none_or(|id| !parked.contains(&id))).count();
            audit.write(&mut tx, alone as i64).await?;
            tx.commit().await?;
            entries += gone.len() as u64;
        }
        for ids in parked.chunks(CHUNK_ROWS) {
            let mut tx = self.db.begin().await?;
            let places = tx.rows(Sql::new("SELECT queue, part FROM parked WHERE id IN (?)").bind(ids)).await?;
            let instances = places.iter().map(Row::instance).collect::<Result<_>>()?;
            let gone = remove_resolved(&mut tx, &instances, ids, Timestamp(i64::MAX)).await?;
            // A note on a message may quote any of it.
            let notes = [
                "UPDATE actions SET note = ? WHERE note IS NOT NULL AND id IN (SELECT action_id FROM audit WHERE parked_id IN (?))",
                "UPDATE audit SET note = ? WHERE note IS NOT NULL AND parked_id IN (?)",
            ];
            for update in notes {
                tx.run(Sql::new(update).bind(ERASED).bind(&gone[..])).await?;
            }
            audit.write(&mut tx, gone.len() as i64).await?;
            tx.commit().await?;
            removed.extend(gone);
        }
        let mut tx = self.db.begin().await?;
        audit.write(&mut tx, 0).await?;
        tx.commit().await.map(|()| (removed, entries))
    }

    /// Counts the texts that hold the value or tell of the erased `messages`, and replaces them unless it is a `dry_run`.
    /// Those that belong to a message among `spared` stay with that message.
    pub async fn erase_texts(
        &self,
        value: &Arc<ErasedValue>,
        (messages, spared): (&BTreeSet<ParkedId>, &BTreeSet<ParkedId>),
        dry_run: bool,
    ) -> Result<u64> {
        let (mut count, messages, spared) = (0, Arc::new(messages.clone()), Arc::new(spared.clone()));
        for &(table, key, columns) in TEXTS {
            let owner = match table {
                "parked" => "id",
                "tries" | "revisions" | "tracked" | "tracked_events" => "parked_id",
                _ => "NULL",
            };
            let mut after = Some(-1_i64);
            while let Some(above) = after {
                let key_as_number = Sql::new("SELECT CAST(").push(key).push("AS BIGINT)");
                let from = |sql: Sql| sql.push("FROM").push(table).push("WHERE").push(key).push("> ?").bind(above);
                let mut db = self.db.read().await?;
                let last =
                    from(key_as_number.clone()).push("ORDER BY").push(key).push("LIMIT 1 OFFSET ?").bind(CHUNK_ROWS);
                after = db.column(last).await?.pop();
                let select = key_as_number.push(", CAST(").push(owner).push("AS BIGINT)");
                let select = from(columns.iter().fold(select, |sql, column| sql.push(",").push(column)));
                let rows = db.rows(select.push("AND").push(key).push("<= ?").bind(after.unwrap_or(i64::MAX))).await?;
                drop(db);
                let (value, messages, spared) = (value.clone(), messages.clone(), spared.clone());
                let updates = move || {
                    let mut updates = Vec::new();
                    for (row, column) in rows.iter().flat_map(|row| columns.iter().map(move |column| (row, *column))) {
                        let is_spared = row.get::<Option<ParkedId>>(1)?.is_some_and(|id| spared.contains(&id));
                        let Some(text) = row.get::<Option<String>>(column)?.filter(|_| !is_spared) else { continue };
                        let Some(new) = erased(column, &text, &value, &messages) else { continue };
                        let update =
                            Sql::new("UPDATE").push(table).push("SET").push(column).push("= ? WHERE").bind(new);
                        updates.push(
                            update
                                .push(key)
                                .push("= ? AND")
                                .bind(row.get::<i64>(0)?)
                                .push(column)
                                .push("= ?")
                                .bind(text),
                        );
                    }
                    Ok::<_, Error>(updates)
                };
                for update in tasks::blocking(updates).await? {
                    count += 1;
                    if !dry_run {
                        // One at a time, so that no two locks are held in an order that a checkpoint could cross.
                        self.db.connect(Purpose::Write).await?.run(update).await?;
                    }
                }
            }
        }
        Ok(count)
    }

    /// A preview may hold the values of a correction. One that is being carried out stays.
    pub async fn erase_previews(&self) -> Result<()> {
        let mut tx = self.db.begin().await?;
        let delete = Sql::new(
            "DELETE FROM selections WHERE NOT EXISTS (SELECT 1 FROM actions a WHERE a.id = selections.action_id
             AND a.process IS NOT NULL AND a.done + a.skipped < a.total)",
        );
        tx.run(delete).await?;
        tx.commit().await
    }

    /// Has SQLite write its file anew and empty its log, since both keep what was deleted. Checkpoints wait meanwhile.
    pub async fn overwrite_deleted(&self) -> Result<()> {
        let Backend::Sqlite { write, .. } = &self.db.backend else { return Ok(()) };
        let run = |statement: &'static str| {
            write.with_pool(move |pool| sqlx::query_scalar::<_, bool>(statement).fetch_all(pool))
        };
        tokio::time::timeout(REWRITE_LIMIT, run("VACUUM")).await.map_err(|_| Error::Timeout(REWRITE_LIMIT))??;
        let began = Instant::now();
        while run("PRAGMA wal_checkpoint(TRUNCATE)").await? == [true] {
            if began.elapsed() > READERS_LIMIT {
                return Err(Error::Timeout(READERS_LIMIT));
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Ok(())
    }
}
