//! Looks at a topic's records without moving any position.

use std::{collections::VecDeque, ops::Range, time::Duration};

use tokio::time::{Instant, timeout};

use super::{
    error::{Error, Result},
    fetch_size::FetchSize,
    reader::Polled,
    topic::Topic,
};
use crate::model::{Offset, Partition, Record};

const TIME_LIMIT: Duration = Duration::from_secs(10);
const LOOK_AGAIN: Duration = Duration::from_millis(200);
/// The record that crosses this is the last.
const BYTE_LIMIT: u64 = 4 << 20;

impl Topic {
    /// Takes up to `limit` records from the front of `ranges`, and leaves in it what is still to be read.
    pub async fn browse(
        &self,
        ranges: &mut VecDeque<(Partition, Range<Offset>)>,
        limit: usize,
    ) -> Result<Vec<(Partition, Record)>> {
        let deadline = Instant::now() + TIME_LIMIT;
        let (mut records, mut bytes) = (Vec::new(), 0);
        ranges.retain(|(_, range)| !range.is_empty());
        while let Some((partition, range)) = ranges.front_mut() {
            let open = |from, size| self.provider.read((self.name(), *partition), from, None, size);
            let mut reader = open(range.start, FetchSize::Tiny)?;
            while !range.is_empty() {
                if records.len() >= limit || bytes >= BYTE_LIMIT {
                    return Ok(records);
                }
                if let Some(size) = reader.better_size(BYTE_LIMIT / 4) {
                    reader = open(range.start, size)?;
                }
                match reader.poll() {
                    Some(Polled::Record(record, _)) if record.offset < range.end => {
                        (range.start, bytes) = (record.offset + 1, bytes + record.size());
                        records.push((*partition, record));
                    }
                    Some(Polled::Record(..) | Polled::End(_)) => break,
                    Some(Polled::OutOfRange | Polled::Diverged(_)) => {
                        return Err(Error::Other("the records were discarded as they were read; ask again".into()));
                    }
                    Some(Polled::Failed(error)) => {
                        reader.retire_client();
                        return Err(error);
                    }
                    None if Instant::now() < deadline => drop(timeout(LOOK_AGAIN, reader.arrival()).await),
                    None if records.is_empty() => {
                        reader.retire_client();
                        return Err(Error::Unreachable("no record came in time".into()));
                    }
                    None => return Ok(records),
                }
            }
            ranges.pop_front();
        }
        Ok(records)
    }
}
