//! Moves cursors by an operator's order. Parked rows stay as they are.

use super::{
    Audit, Result, Store, actions,
    connection::Connection,
    encoding::{finished_json, json},
    identity::random_id,
    queues::ensure_cursor,
    sql::Sql,
};
use crate::model::{Actor, Cursor, Halt, Instance, Offset, OwnerState, ParkedId, Partition, QueueName};

#[derive(Clone, Debug)]
pub struct Seek {
    pub partition: Partition,
    pub to: Offset,
    /// The id that the topic has now.
    pub topic_id: Option<String>,
    /// The mark of the group's present commit, which the operator hereby accepts even if another store made it.
    pub commit: Option<String>,
}

/// Counts are of offsets, so gaps from compaction and transactions count too.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sought {
    pub partition: Partition,
    /// `None` if it had no position in this topic.
    pub from: Option<Offset>,
    pub to: Offset,
    pub skipped: i64,
    pub replayed: i64,
}

/// Going back would read an open parked message a second time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SeekRefusal {
    pub partition: Partition,
    pub parked: ParkedId,
    pub offset: Offset,
}

type Outcome<T> = Result<std::result::Result<T, SeekRefusal>>;

impl Store {
    /// Moves all the partitions or none.
    pub async fn seek(&self, queue: &QueueName, seeks: &[Seek], dry_run: bool, actor: &Actor) -> Outcome<Vec<Sought>> {
        let mut seeks: Vec<_> = seeks.iter().collect();
        seeks.sort_by_key(|seek| seek.partition);
        let mut tx = self.db.begin().await?;
        let mut moves = Vec::new();
        for seek in seeks {
            match move_cursor(&mut tx, &queue.instance(seek.partition), seek, actor).await? {
                Ok(sought) => moves.push(sought),
                Err(refusal) => return Ok(Err(refusal)),
            }
        }
        if !dry_run {
            self.commit_action(tx).await?;
        }
        Ok(Ok(moves))
    }
}

async fn move_cursor(tx: &mut Connection, instance: &Instance, seek: &Seek, actor: &Actor) -> Outcome<Sought> {
    ensure_cursor(tx, instance).await?;
    let row = actions::lock(tx, instance).await?.ok_or(sqlx::Error::RowNotFound)?;
    let (mut memo, topic_id): (OwnerState, Option<String>) = (row.get("memo")?, row.get("topic_id")?);
    let recreated = matches!(memo.halt, Some(Halt::TopicRecreated | Halt::Truncated { .. } | Halt::Diverged { .. }))
        || topic_id.as_ref().zip(seek.topic_id.as_ref()).is_some_and(|(stored, present)| stored != present);
    let before = row.cursor()?.filter(|_| !recreated);
    let from = before.as_ref().map(|before| before.next);
    let mut sought = Sought { partition: seek.partition, from, to: seek.to, skipped: 0, replayed: 0 };
    let cursor = match before {
        None => Cursor::at(seek.to),
        Some(before) if seek.to >= before.next => {
            sought.skipped = before.unfinished_below(seek.to);
            before.advanced_to(seek.to)
        }
        Some(before) => {
            let open = Sql::new(
                "SELECT id, record_offset FROM parked WHERE queue = ? AND part = ? AND status IN ('retry', 'hold', 'waiting')
                 AND record_offset >= ? AND COALESCE(topic_id, '') IN ('', ?) ORDER BY record_offset DESC LIMIT 1",
            );
            if let Some(open) =
                tx.row(open.at(instance).bind(seek.to).bind(topic_id.clone().unwrap_or_default())).await?
            {
                let (parked, offset) = (open.get("id")?, open.get("record_offset")?);
                return Ok(Err(SeekRefusal { partition: seek.partition, parked, offset }));
            }
            sought.replayed =
                before.next - seek.to + before.finished.iter().map(|range| range.end - range.start).sum::<i64>();
            Cursor::at(seek.to)
        }
    };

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
    let target = format!("{instance} from {from} to offset {}", seek.to);
    Audit::new(actor, "seek", Some(&instance.queue), target).write(tx, sought.skipped + sought.replayed).await?;
    Ok(Ok(sought))
}
