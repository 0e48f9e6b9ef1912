//! Looks at a topic's records without moving any position.

use std::{
    collections::VecDeque,
    ops::{ControlFlow, Range},
    time::Duration,
};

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
    /// Shows `visit` the records of `range` in order, and leaves in `range` what it has not seen: nothing, unless `visit`
    /// or the deadline ended it.
    pub async fn scan(
        &self,
        (partition, range): (Partition, &mut Range<Offset>),
        deadline: Instant,
        mut visit: impl FnMut(Record) -> ControlFlow<()>,
    ) -> Result<()> {
        if range.is_empty() || Instant::now() >= deadline {
            return Ok(());
        }
        let open = |from, size| self.provider.read((self.name(), partition), from, None, size);
        let (mut reader, first) = (open(range.start, FetchSize::Tiny)?, range.start);
        while !range.is_empty() && Instant::now() < deadline {
            if let Some(size) = reader.better_size(BYTE_LIMIT / 4) {
                reader = open(range.start, size)?;
            }
            match reader.poll() {
                Some(Polled::Record(record, _)) if record.offset < range.end => {
                    range.start = record.offset + 1;
                    if visit(record).is_break() {
                        return Ok(());
                    }
                    tokio::task::coop::consume_budget().await;
                }
                Some(Polled::Record(..) | Polled::End(_)) => range.start = range.end,
                Some(Polled::OutOfRange | Polled::Diverged(_)) => {
                    return Err(Error::Other("the records were discarded as they were read; ask again".into()));
                }
                Some(Polled::Failed(error)) => {
                    reader.retire_client();
                    return Err(error);
                }
                None => drop(timeout(LOOK_AGAIN, reader.arrival()).await),
            }
        }
        if range.start == first {
            reader.retire_client();
        }
        Ok(())
    }

    /// Takes up to `limit` records from the front of `ranges`, and leaves in it what is still to be read.
    pub async fn browse(
        &self,
        ranges: &mut VecDeque<(Partition, Range<Offset>)>,
        limit: usize,
    ) -> Result<Vec<(Partition, Record)>> {
        let deadline = Instant::now() + TIME_LIMIT;
        let (mut records, mut bytes, mut is_full) = (Vec::new(), 0, false);
        ranges.retain(|(_, range)| !range.is_empty());
        while let Some((partition, range)) = ranges.front_mut().filter(|_| !is_full) {
            let keep = |record: Record| {
                bytes += record.size();
                records.push((*partition, record));
                is_full = records.len() >= limit || bytes >= BYTE_LIMIT;
                if is_full { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            };
            self.scan((*partition, range), deadline, keep).await?;
            if range.is_empty() {
                ranges.pop_front();
            } else if records.is_empty() {
                return Err(Error::Unreachable("no record came in time".into()));
            } else {
                break;
            }
        }
        Ok(records)
    }
}
