//! Follows retried messages until each has an outcome, or nothing moves.

use std::{
    fmt,
    time::{Duration, Instant},
};

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use super::{
    Client,
    arguments::Wait,
    output::{number, progress},
};
use crate::{
    model::{Outcomes, ParkedId},
    ops::OUTCOMES_LIMIT,
};

impl Wait {
    pub fn patience(&self) -> Option<Duration> {
        self.wait.then_some(self.timeout)
    }
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Waited {
    delivered: u64,
    failed: u64,
    behind: u64,
    deleted: u64,
    pending: u64,
}

impl Waited {
    pub fn all_delivered(&self) -> bool {
        self.failed + self.behind + self.deleted + self.pending == 0
    }
}

impl fmt::Display for Waited {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} delivered, {} failed again", number(self.delivered), number(self.failed))?;
        for (count, what) in [
            (self.behind, "still behind a held or failed message"),
            (self.deleted, "deleted meanwhile"),
            (self.pending, "still to be sent (siding status says why)"),
        ] {
            if count > 0 {
                write!(f, ", {} {what}", number(count))?;
            }
        }
        f.write_str(if self.failed > 0 { ". To see why: siding parked groups" } else { "." })
    }
}

pub async fn outcomes(client: &Client, mut pending: Vec<ParkedId>, patience: Duration) -> Result<Waited> {
    let total = pending.len();
    let bar = progress("Sent", total as u64);
    let (mut waited, mut moved_at) = (Waited::default(), Instant::now());
    loop {
        let (asked_at, asked) = (Instant::now(), std::mem::take(&mut pending));
        for ids in asked.chunks(OUTCOMES_LIMIT) {
            let found: Outcomes = client.post(&["parked", "outcomes"], &json!({ "ids": ids })).await?;
            let undelivered = found.failed + found.behind + found.deleted + found.pending.len() as u64;
            // With a short keep_resolved, a delivered message may be gone before it is asked about.
            waited.delivered += (ids.len() as u64).saturating_sub(undelivered);
            waited.failed += found.failed;
            waited.behind += found.behind;
            waited.deleted += found.deleted;
            pending.extend(found.pending);
        }
        bar.set_position((total - pending.len()) as u64);
        if pending.len() < asked.len() {
            moved_at = Instant::now();
        }
        if pending.is_empty() || moved_at.elapsed() >= patience {
            return Ok(Waited { pending: pending.len() as u64, ..waited });
        }
        // Asking about many messages takes time from delivering them.
        tokio::time::sleep((asked_at.elapsed() * 3).max(Duration::from_millis(100))).await;
    }
}
