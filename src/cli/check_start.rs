//! For `siding check --connect`: where each partition will start, why, and how many messages that is.

use super::output::{messages, number};
use crate::{
    config::{Queue, Start},
    kafka::{self, Offsets, Topic},
    model::{Cursor, Partition},
    queue::{StartReason, first_offsets},
    store::Probed,
};

/// A sentence for each partition, as an `Err` if it will not simply start there. `start` has a group's offsets in place
/// of its name, and `stored` is there if the database has positions in this topic.
pub async fn describe(
    (queue, topic): (&Queue, &Topic),
    start: &Start,
    stored: Option<&Probed>,
    count: Partition,
) -> kafka::Result<Vec<Result<String, String>>> {
    let partitions = Vec::from_iter(0..count);
    let (watermarks, commits) = (topic.watermarks(&partitions).await?, topic.committed(&partitions).await?);
    let first_partitions = stored.and_then(|stored| stored.first_partitions.get(&queue.name).copied());
    let firsts = first_offsets(topic, start, first_partitions, (&partitions, &watermarks, &commits)).await?;
    let place = |(partition, (offset, reason)): (Partition, (_, StartReason))| {
        if let Some(cursor) = stored.and_then(|stored| stored.cursors.get(&queue.name.instance(partition))) {
            return (cursor.clone(), "its position in the database".to_owned());
        }
        let why = match (reason, &queue.start) {
            (StartReason::Commit, _) => format!("the commit of its group {}", queue.group_id),
            (StartReason::Added, _) => "it was added to the topic later".into(),
            (StartReason::Omitted, _) => "the earliest, since `start` has no offset for it".into(),
            (StartReason::Start, Start::Group(group)) => format!("the commit of group {group}, which `start` names"),
            (StartReason::Start, Start::Offsets(_)) => "`start` says so".into(),
            (StartReason::Start, start) => format!("`start` is {start}"),
        };
        (Cursor::at(offset), why)
    };
    let places = Vec::from_iter((0..).zip(firsts).map(place));
    let unread = (0..).zip(&places).zip(&watermarks).map(|((partition, (cursor, _)), marks)| {
        let starts = [cursor.next].into_iter().chain(cursor.finished.iter().map(|range| range.end));
        let ends = cursor.finished.iter().map(|range| range.start).chain([marks.end]);
        let ranges = starts.zip(ends).map(|(start, end)| start..end).filter(|range| !range.is_empty()).collect();
        Offsets { partition, ranges, log: marks.start..marks.end }
    });
    let counts = topic.count(unread.collect()).await;
    let told =
        (0..).zip(places).zip(watermarks.iter().zip(counts)).map(|((partition, (cursor, why)), (marks, count))| {
            let (offset, most) = (cursor.next, if count.is_upper_bound { "up to " } else { "" });
            let verb = if queue.instance(partition).active { "will start" } else { "is inactive, and would start" };
            let unread = messages(count.messages.try_into().unwrap_or(0));
            let line =
                format!("partition {partition} {verb} at offset {offset} ({why}), with {most}{unread} to deliver");
            match &commits[partition as usize] {
                _ if offset > marks.end => {
                    Err(format!("{line}; but it ends at offset {}, so it will wait for a seek", marks.end))
                }
                _ if offset < marks.start => {
                    Err(format!("{line}; Kafka has discarded {} offsets from there on", number(marks.start - offset)))
                }
                Some(commit) if commit.store.is_some() && stored.is_none() => Err(format!(
                    "{line}; but a Siding with another database made that commit, so it will wait for a seek"
                )),
                _ => Ok(line),
            }
        });
    Ok(told.collect())
}
