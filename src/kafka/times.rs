//! Finds where a time is in a topic.

use std::{ops::ControlFlow, time::Duration};

use futures_util::future::try_join_all;
use tokio::time::Instant;

use super::{
    error::{Error, Result},
    mock,
    questions::Watermarks,
    topic::Topic,
};
use crate::model::{Offset, Partition, Timestamp};

const READ_LIMIT: Duration = Duration::from_secs(10);

impl Topic {
    /// For each partition, the first offset at or after `time`, or its end if there is none.
    pub async fn offsets_at(&self, partitions: &[Partition], time: Timestamp) -> Result<Vec<Offset>> {
        // The ends first, so that a record that arrives between the two calls is not passed over.
        let logs = self.watermarks(partitions).await?;
        let found = if mock::listens_at(self.provider.connector.bootstrap_servers()) {
            try_join_all(partitions.iter().zip(&logs).map(|(partition, log)| self.read_to(*partition, *log, time)))
                .await?
        } else {
            let ask = |leader, places: Vec<_>| async move {
                self.provider.questions.offsets(&leader, &places, time.0.max(0)).await
            };
            self.ask_leaders(partitions, ask).await?
        };
        Ok(found.into_iter().zip(logs).map(|(found, log)| found.unwrap_or(log.end)).collect())
    }

    /// The in-memory broker has no index of times, and keeps little enough to be read through.
    async fn read_to(&self, partition: Partition, log: Watermarks, time: Timestamp) -> Result<Option<Offset>> {
        let (mut unread, mut found) = (log.start..log.end, None);
        let read = self.scan((partition, &mut unread), Instant::now() + READ_LIMIT, |record| {
            found = record.timestamp.is_some_and(|at| at >= time).then_some(record.offset);
            if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        read.await?;
        if found.is_none() && !unread.is_empty() {
            return Err(Error::Unreachable("no record came in time".into()));
        }
        Ok(found)
    }
}
