//! Moves a queue's position. A dry run fixes the offsets, and a seek that names it goes by those.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    Error, Result, Session, partitions_among,
    position::{Position, Spelling},
};
use crate::{
    auth::Permission::Operate,
    config::Queue,
    kafka::{Count, Offsets, Watermarks},
    model::{Offset, Partition, roughly},
    store::{SEEK_PREVIEW_LIFE, Seek, SeekRefusal, Sought, Stretches},
};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SeekRequest {
    #[schema(value_type = Spelling)]
    pub to: Position,
    /// Only this partition. An offset needs one, unless the topic has no other.
    #[schema(value_type = Option<i32>, minimum = 0)]
    pub partition: Option<Partition>,
    /// Count, and change nothing.
    #[serde(default)]
    pub dry_run: bool,
    /// From the dry run of the same request. The seek then skips and replays nothing that that did not count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selection: Option<String>,
    pub note: Option<String>,
}

/// Counts are of messages, not of offsets.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SeekResult {
    /// Never to be delivered.
    pub skipped: i64,
    /// To be delivered again.
    pub replayed: i64,
    /// Delivered or parked since the dry run, and so neither skipped nor delivered again.
    #[serde(default)]
    pub finished_since: i64,
    /// Written to the topic since the dry run. None of them is skipped.
    #[serde(default)]
    pub arrived_since: i64,
    /// The counts may be too high: there were over a million offsets, or Kafka did not give them all within 10 s.
    #[serde(default)]
    pub upper_bound: bool,
    /// Only from a dry run. It lasts an hour.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selection: Option<String>,
    pub partitions: Vec<PartitionSeek>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct PartitionSeek {
    pub partition: i32,
    /// Null if it had no position in this topic.
    pub from: Option<i64>,
    pub to: i64,
    pub skipped: i64,
    pub replayed: i64,
}

/// What a dry run showed.
#[derive(Serialize, Deserialize)]
struct Preview {
    to: Position,
    partition: Option<Partition>,
    topic: (String, Option<String>),
    /// In the order of their partitions, as are `ends` and `counts`.
    moves: Vec<Sought>,
    ends: Vec<Offset>,
    counts: Vec<Counts>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Counts {
    skipped: Count,
    replayed: Count,
    finished_since: Count,
    arrived_since: Count,
}

fn look_again(since: String) -> Error {
    Error::Conflict(format!("nothing was changed, because {since}; count the effect again"))
}

fn refused(queue: &Queue, refusal: SeekRefusal) -> Error {
    match refusal {
        SeekRefusal::Parked { partition, parked, offset } => Error::Conflict(format!(
            "going back would read parked message {parked} (offset {offset} of {}) a second time; deliver or delete the \
             open messages in that stretch first, or seek to {}",
            queue.name.instance(partition),
            offset + 1
        )),
        SeekRefusal::Changed(partition) => look_again(format!(
            "{} has been moved since this seek was counted, or its position has come into doubt",
            queue.name.instance(partition)
        )),
    }
}

impl Session {
    pub async fn seek(&self, name: &str, request: SeekRequest) -> Result<SeekResult> {
        let (queue, actor) = (self.queue(Operate, name)?, self.actor(request.note.clone())?);
        if self.parts.queue(queue).has_moved() {
            return Err(Error::Conflict(format!("another node has given queue {name} another topic; ask that node")));
        }
        let (store, topic, _turn) = (&self.parts.store, self.parts.topic(queue), self.ops.browsers.take().await?);
        let description = topic.describe().await?;
        let identity = (queue.topic.clone(), description.id.clone());
        let preview = self.previewed(queue, &request, &identity).await?;
        let (partitions, offsets) = match &preview {
            Some(preview) => preview.moves.iter().map(|shown| (shown.partition, shown.to)).unzip(),
            None => {
                let partitions = partitions_among(queue, description.partitions, request.partition)?;
                let offsets =
                    self.offsets_of(queue, request.to, &partitions, &topic.watermarks(&partitions).await?).await?;
                (partitions, offsets)
            }
        };
        // Asked afresh, because the offset for a time may belong to a record that has only just arrived.
        let logs = topic.watermarks(&partitions).await?;
        let mut seeks = Vec::new();
        for (index, commit) in topic.committed(&partitions).await?.into_iter().enumerate() {
            let (partition, to, Watermarks { start, end }) = (partitions[index], offsets[index], logs[index]);
            if !(start..=end).contains(&to) {
                let instance = queue.name.instance(partition);
                return Err(Error::Conflict(format!(
                    "offset {to} is outside {instance}; choose from {start} (earliest) to {end} (latest)"
                )));
            }
            seeks.push(Seek { partition, to, topic_id: description.id.clone(), commit: commit.map(|it| it.mark()) });
        }
        let shown = preview.as_ref().map_or(&[][..], |preview| &preview.moves);
        let moves = store.seek(&queue.name, (&seeks, shown), request.dry_run, &actor).await?;
        let moves = moves.map_err(|refusal| refused(queue, refusal))?;
        let counts = self.count_effect(queue, &moves, &logs, preview.as_ref()).await;
        let mut result = result(&moves, &counts);
        if !request.dry_run {
            let touched = counts.iter().map(|counts| counts.skipped.messages + counts.replayed.messages);
            // The seek is made, whatever becomes of this.
            if let Err(error) = store.recount_seek(&Vec::from_iter(moves.iter().zip(touched))).await {
                tracing::warn!(queue = name, "the audit trail counts a seek's offsets, not its messages: {error}");
            }
        } else if preview.is_some() {
            result.selection = request.selection;
        } else {
            let (SeekRequest { to, partition, .. }, ends) = (request, logs.iter().map(|log| log.end).collect());
            let preview = Preview { to, partition, topic: identity, moves, ends, counts };
            result.selection = Some(store.keep_seek_preview(&queue.name, &preview).await?);
        }
        Ok(result)
    }

    /// `topic` is its name and its id.
    async fn previewed(
        &self,
        queue: &Queue,
        request: &SeekRequest,
        topic: &(String, Option<String>),
    ) -> Result<Option<Preview>> {
        let Some(selection) = &request.selection else { return Ok(None) };
        match self.parts.store.seek_preview::<Preview>(&queue.name, selection).await? {
            None => Err(look_again(format!(
                "the selection is not from a dry run of a seek of {} in the last {}",
                queue.name,
                roughly(SEEK_PREVIEW_LIFE)
            ))),
            Some(Preview { to, partition, .. }) if (to, partition) != (request.to, request.partition) => {
                let which = partition.map_or("every partition".into(), |number| format!("partition {number}"));
                Err(Error::Invalid(format!(
                    "the selection is for another seek, of {which} to {to}; send it with that one"
                )))
            }
            Some(preview) if preview.topic != *topic => {
                Err(look_again(format!("{} has had another topic since this seek was counted", queue.name)))
            }
            preview => Ok(preview),
        }
    }

    /// One for each move. What the dry run has counted is not read again.
    async fn count_effect(
        &self,
        queue: &Queue,
        moves: &[Sought],
        logs: &[Watermarks],
        preview: Option<&Preview>,
    ) -> Vec<Counts> {
        let (mut asked, mut known) = (Vec::new(), Vec::new());
        for (index, (sought, log)) in moves.iter().zip(logs).enumerate() {
            let shown = preview.map(|preview| (&preview.moves[index], preview.counts[index]));
            let arrived = Vec::from_iter(preview.map(|preview| preview.ends[index]..log.end));
            let questions: [(&Stretches, _); 4] = [
                (&sought.skipped, shown.filter(|(was, _)| was.skipped == sought.skipped).map(|(_, it)| it.skipped)),
                (&sought.replayed, shown.map(|(_, it)| it.replayed)),
                (&sought.finished_since, None),
                (&arrived, None),
            ];
            for (ranges, count) in questions {
                let ranges = if count.is_some() { Vec::new() } else { ranges.clone() };
                asked.push(Offsets { partition: sought.partition, ranges, log: log.start..log.end });
                known.push(count);
            }
        }
        let read = self.parts.topic(queue).count(asked).await;
        let all = Vec::from_iter(known.into_iter().zip(read).map(|(known, read)| known.unwrap_or(read)));
        let of_move = |&[skipped, replayed, finished_since, arrived_since]: &[Count; 4]| Counts {
            skipped,
            replayed,
            finished_since,
            arrived_since,
        };
        all.as_chunks().0.iter().map(of_move).collect()
    }
}

fn result(moves: &[Sought], counts: &[Counts]) -> SeekResult {
    let total = |of: fn(&Counts) -> Count| counts.iter().map(of).sum::<Count>();
    let totals =
        [total(|it| it.skipped), total(|it| it.replayed), total(|it| it.finished_since), total(|it| it.arrived_since)];
    let [skipped, replayed, finished_since, arrived_since] = totals.map(|count| count.messages);
    let shown = |(&Sought { partition, from, to, .. }, counts): (&Sought, &Counts)| PartitionSeek {
        partition,
        from,
        to,
        skipped: counts.skipped.messages,
        replayed: counts.replayed.messages,
    };
    SeekResult {
        skipped,
        replayed,
        finished_since,
        arrived_since,
        upper_bound: totals.iter().any(|count| count.is_upper_bound),
        selection: None,
        partitions: moves.iter().zip(counts).map(shown).collect(),
    }
}
