//! Looks at a topic's records without moving any position.

use std::{collections::VecDeque, ops::Range, time::Duration};

use tokio::time::{Instant, timeout_at};

use super::{Error, Polled, Result, Topic};
use crate::model::{Offset, Partition, Record};

const TIME_LIMIT: Duration = Duration::from_secs(10);
/// The record that crosses this is the last.
const BYTE_LIMIT: u64 = 4 << 20;

impl Topic {
    /// Takes up to `limit` records from the front of `ranges`, and leaves in it what is still to be read.
    pub async fn browse(
        &self,
        ranges: &mut VecDeque<(Partition, Range<Offset>)>,
        limit: usize,
    ) -> Result<Vec<(Partition, Record)>> {
        let view = self.separate();
        view.set_prefetch(1 << 20);
        let deadline = Instant::now() + TIME_LIMIT;
        let (mut records, mut bytes) = (Vec::new(), 0);
        ranges.retain(|(_, range)| !range.is_empty());
        while let Some((partition, range)) = ranges.front_mut() {
            let mut reader = view.read(*partition, range.start).await?;
            while !range.is_empty() {
                if records.len() >= limit || bytes >= BYTE_LIMIT {
                    return Ok(records);
                }
                match reader.poll() {
                    Some(Polled::Record(record)) if record.offset < range.end => {
                        (range.start, bytes) = (record.offset + 1, bytes + record.size());
                        records.push((*partition, record));
                    }
                    Some(Polled::Record(_) | Polled::End(_)) => break,
                    Some(Polled::OutOfRange) => {
                        return Err(Error::Other("the records were discarded as they were read; ask again".into()));
                    }
                    Some(Polled::Failed(error)) => return Err(error),
                    None if timeout_at(deadline, reader.arrival()).await.is_ok() => {}
                    None if records.is_empty() => return Err(Error::Unreachable("no record came in time".into())),
                    None => return Ok(records),
                }
            }
            ranges.pop_front();
        }
        Ok(records)
    }
}
