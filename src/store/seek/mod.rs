//! Moves cursors by an operator's order. Parked rows stay as they are.

mod plan;
mod previews;

use serde::{Deserialize, Serialize};

use self::plan::{Place, Plan};
pub use self::{plan::Stretches, previews::SEEK_PREVIEW_LIFE};
use super::{
    Audit, Result, Store, actions,
    connection::Connection,
    encoding::{finished_json, json},
    identity::random_id,
    queues::ensure_cursor,
    sql::Sql,
};
use crate::model::{Actor, Halt, Instance, Offset, OwnerState, ParkedId, Partition, QueueName};

#[derive(Clone, Debug)]
pub struct Seek {
    pub partition: Partition,
    pub to: Offset,
    /// The id that the topic has now.
    pub topic_id: Option<String>,
    /// The mark of the group's present commit, which the operator hereby accepts even if another store made it.
    pub commit: Option<String>,
}

/// The stretches are of offsets, of which not each holds a message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sought {
    pub partition: Partition,
    /// `None` if it had no position in this topic.
    pub from: Option<Offset>,
    pub to: Offset,
    pub skipped: Stretches,
    pub replayed: Stretches,
    /// Finished since the preview, and so neither skipped nor replayed.
    pub finished_since: Stretches,
    place: Place,
    #[serde(skip)]
    audit_id: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SeekRefusal {
    /// Going back would read an open parked message a second time.
    Parked { partition: Partition, parked: ParkedId, offset: Offset },
    /// Since the preview it was moved, got a first position beyond the place, or came to wait for a seek.
    Changed(Partition),
}

type Outcome<T> = Result<std::result::Result<T, SeekRefusal>>;

impl Store {
    /// Moves all the partitions or none. One that is among `previewed` gets no other effect than that one had.
    pub async fn seek(
        &self,
        queue: &QueueName,
        (seeks, previewed): (&[Seek], &[Sought]),
        dry_run: bool,
        actor: &Actor,
    ) -> Outcome<Vec<Sought>> {
        let mut seeks: Vec<_> = seeks.iter().collect();
        seeks.sort_by_key(|seek| seek.partition);
        let mut tx = self.db.begin().await?;
        let mut moves = Vec::new();
        for seek in seeks {
            let seen = previewed.iter().find(|shown| shown.partition == seek.partition).map(|shown| &shown.place);
            match move_cursor(&mut tx, &queue.instance(seek.partition), seek, seen, actor).await? {
                Ok(sought) if dry_run => moves.push(Sought { audit_id: None, ..sought }),
                Ok(sought) => moves.push(sought),
                Err(refusal) => return Ok(Err(refusal)),
            }
        }
        if !dry_run {
            self.commit_action(tx).await?;
        }
        Ok(Ok(moves))
    }

    /// Puts the number of messages in place of the number of offsets, in the audit entry of each move that was made.
    pub async fn recount_seek(&self, counted: &[(&Sought, i64)]) -> Result<()> {
        let changed = counted.iter().filter(|(sought, count)| *count != span(sought));
        let update = |(sought, count): &(&Sought, i64)| {
            Some(Sql::new("UPDATE audit SET count = ? WHERE id = ?").bind(*count).bind(sought.audit_id?))
        };
        let updates = Vec::from_iter(changed.filter_map(update));
        if updates.is_empty() {
            return Ok(());
        }
        let mut tx = self.db.begin().await?;
        tx.each(updates).await?;
        tx.commit().await
    }
}

fn span(sought: &Sought) -> i64 {
    sought.skipped.iter().chain(&sought.replayed).map(|range| range.end - range.start).sum()
}

/// The last open parked message of this topic that is in `replayed`.
async fn open_among(
    tx: &mut Connection,
    (instance, topic_id): (&Instance, Option<&str>),
    replayed: &Stretches,
) -> Result<Option<SeekRefusal>> {
    let (Some(first), Some(last)) = (replayed.first(), replayed.last()) else { return Ok(None) };
    let mut below = last.end;
    loop {
        let open = Sql::new(
            "SELECT id, record_offset FROM parked WHERE queue = ? AND part = ? AND status IN ('retry', 'hold', 'waiting')
             AND record_offset >= ? AND record_offset < ? AND COALESCE(topic_id, '') IN ('', ?)
             ORDER BY record_offset DESC LIMIT 1",
        );
        let open = open.at(instance).bind(first.start).bind(below).bind(topic_id.unwrap_or_default());
        let Some(open) = tx.row(open).await? else { return Ok(None) };
        let (parked, offset) = (open.get("id")?, open.get("record_offset")?);
        below = replayed.iter().rfind(|range| range.start <= offset).map_or(first.start, |range| range.end);
        if offset < below {
            return Ok(Some(SeekRefusal::Parked { partition: instance.partition, parked, offset }));
        }
    }
}

async fn move_cursor(
    tx: &mut Connection,
    instance: &Instance,
    seek: &Seek,
    seen: Option<&Place>,
    actor: &Actor,
) -> Outcome<Sought> {
    ensure_cursor(tx, instance).await?;
    let row = actions::lock(tx, instance).await?.ok_or(sqlx::Error::RowNotFound)?;
    let (mut memo, topic_id): (OwnerState, Option<String>) = (row.get("memo")?, row.get("topic_id")?);
    let recreated = matches!(memo.halt, Some(Halt::TopicRecreated | Halt::Truncated { .. } | Halt::Diverged { .. }))
        || topic_id.as_ref().zip(seek.topic_id.as_ref()).is_some_and(|(stored, present)| stored != present);
    let (before, generation) = (row.cursor()?.filter(|_| !recreated), row.get("generation")?);
    let place = Place::new(before.as_ref().map(|cursor| (generation, cursor)), memo.halt);
    let seen = seen.unwrap_or(&place);
    if !place.follows_from(seen, seek.to) {
        return Ok(Err(SeekRefusal::Changed(seek.partition)));
    }
    let Plan { cursor, skipped, replayed, finished_since } = plan::plan(seen, &place, seek.to);
    if before.is_some()
        && let Some(refusal) = open_among(tx, (instance, topic_id.as_deref()), &replayed).await?
    {
        return Ok(Err(refusal));
    }
    let (partition, from) = (seek.partition, before.map(|before| before.next));
    let sought = Sought { partition, from, to: seek.to, skipped, replayed, finished_since, place, audit_id: None };
    let Some(cursor) = cursor else { return Ok(Ok(sought)) };

    memo.forget_position();
    if let Some(run) = &mut memo.instance.open {
        run.end = None;
    }
    let update = Sql::new(
        "UPDATE cursors SET next_offset = ?, finished = ?, generation = ?, topic_id = ?, accepted_commit = ?, memo = ?,
         epoch = epoch + 1, hold_next = NULL, report = NULL WHERE queue = ? AND part = ?",
    );
    let update = update.bind(cursor.next).bind(finished_json(&cursor)).bind(random_id()).bind(seek.topic_id.as_deref());
    tx.run(update.bind(seek.commit.as_deref()).bind(json(&memo)).at(instance)).await?;
    let from = from.map_or_else(|| "no position".to_owned(), |from| format!("offset {from}"));
    let mut audit =
        Audit::new(actor, "seek", Some(&instance.queue), format!("{instance} from {from} to offset {}", seek.to));
    audit.write(tx, span(&sought)).await?;
    Ok(Ok(Sought { audit_id: audit.id(), ..sought }))
}
