//! Shows what is in a queue's topic, without consuming it.

use std::{
    collections::{BTreeMap, VecDeque},
    str::FromStr,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Page, Paging, Position, Result, Session, masking::Inspected, partitions_among};
use crate::{
    auth::{Caller, Permission::Read},
    codec::Decodable,
    model::{Content, Offset, Partition, Record, Timestamp, text_and_base64},
    processor::Masks,
};

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct BrowseQuery {
    /// Only this partition.
    pub partition: Option<i32>,
    /// An offset, an RFC 3339 time, `earliest`, `latest` or `committed`. The default is the queue's own position.
    #[param(value_type = Option<String>, example = "earliest")]
    pub from: Option<Position>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct BrowsedMessage {
    pub partition: i32,
    pub offset: i64,
    pub timestamp: Option<Timestamp>,
    pub key: Option<String>,
    /// Present if the key is not UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_base64: Option<String>,
    /// The bytes of its key, headers and payload.
    pub size: u64,
    #[serde(flatten)]
    pub content: Content,
}

/// A page ends with the message whose inflated payload crosses this.
const UNWRAPPED_BYTES: usize = 4 << 20;
/// It also ends with the message at which this many schemas have been fetched, or this long has gone on them.
const SCHEMAS: usize = 16;
const SCHEMAS_TIME: Duration = Duration::from_secs(5);

/// With the place of the first record that found no room.
fn shown(
    records: Vec<(Partition, Decodable)>,
    caller: &Caller,
    masks: Option<&Masks>,
) -> (Vec<BrowsedMessage>, Option<(Partition, Offset)>) {
    let (mut messages, mut bytes) = (Vec::new(), 0);
    for (partition, loaded) in records {
        let record @ &Record { offset, timestamp, .. } = loaded.record();
        if bytes >= UNWRAPPED_BYTES {
            return (messages, Some((partition, offset)));
        }
        if caller.systems().is_some() && !caller.sees_system(loaded.decode().system.as_deref()) {
            continue;
        }
        let unwrapped = loaded.unwrapped();
        bytes += unwrapped.as_ref().map_or(0, |payload| payload.len());
        let (key, content) = match masks.and_then(|masks| Inspected::of(masks, std::slice::from_ref(&loaded))) {
            Some(inspected) => (loaded.shown_key().map(|key| inspected.hide(key)), inspected.content()),
            None => {
                (loaded.shown_key(), Content::new(&record.headers, unwrapped.as_deref().or(record.value.as_deref())))
            }
        };
        let (key, key_base64) = text_and_base64(key.as_deref());
        messages.push(BrowsedMessage { partition, offset, timestamp, key, key_base64, size: record.size(), content });
    }
    (messages, None)
}

/// Where the next page starts, written `partition:offset`.
struct Resume(Partition, Offset);

impl FromStr for Resume {
    type Err = std::num::ParseIntError;
    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let (partition, offset) = text.split_once(':').unwrap_or((text, ""));
        Ok(Self(partition.parse()?, offset.parse()?))
    }
}

impl Session {
    /// Partition by partition, each in order.
    pub async fn browse(&self, name: &str, query: BrowseQuery, paging: &Paging) -> Result<Page<BrowsedMessage>> {
        let queue = self.queue(Read, name)?;
        let (resume, limit) = (paging.after::<Resume>()?, paging.limit()?);
        let _turn = self.ops.browsers.take().await?;
        let topic = self.parts.topic(queue);
        let partitions = partitions_among(queue, topic.describe().await?.partitions, query.partition)?;
        let watermarks = topic.watermarks(&partitions).await?;
        let starts = match query.from {
            Some(position) => self.offsets_of(queue, position, &partitions, &watermarks).await?,
            None => {
                let rows = self.parts.store.partitions(Some(&queue.name)).await?.into_iter();
                let next: BTreeMap<_, _> =
                    rows.filter_map(|row| Some((row.instance.partition, row.cursor?.next))).collect();
                partitions.iter().map(|partition| next.get(partition).copied().unwrap_or(0)).collect()
            }
        };
        let mut ranges = VecDeque::new();
        for ((partition, start), marks) in partitions.into_iter().zip(starts).zip(watermarks) {
            let start = match resume {
                Some(Resume(at, _)) if partition < at => continue,
                Some(Resume(at, offset)) if partition == at => offset,
                _ => start,
            };
            ranges.push_back((partition, start.max(marks.start)..marks.end));
        }
        let (codec, records) = (self.parts.processor(queue).codec(), topic.browse(&mut ranges, limit).await?);
        let (mut loaded, mut unfetched, began, mut fetched) = (Vec::new(), None, Instant::now(), 0);
        for (partition, record) in records {
            let record = match codec.try_load(record) {
                Ok(record) => record,
                Err(record) if fetched == SCHEMAS || began.elapsed() > SCHEMAS_TIME => {
                    unfetched = Some((partition, record.offset));
                    break;
                }
                Err(record) => {
                    fetched += 1;
                    codec.load(record).await?
                }
            };
            loaded.push((partition, record));
        }
        let (caller, masks) = (self.caller.clone(), self.masks_of(name).cloned());
        let (items, left) = super::compute(move || shown(loaded, &caller, masks.as_deref())).await?;
        for all in items.chunk_by(|one, next| one.partition == next.partition) {
            let (instance, first, last) =
                (queue.name.instance(all[0].partition), all[0].offset, all[all.len() - 1].offset);
            self.audit_reading(&queue.name, format!("offsets {first} to {last} of {instance}"), all.len()).await?;
        }
        let next = left.or(unfetched).or(ranges.front().map(|(partition, range)| (*partition, range.start)));
        Ok(Page { items, next: next.map(|(partition, offset)| format!("{partition}:{offset}")) })
    }
}
